"""Test classes as units: their ids, their source files, and which of them the paths on the command line name."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.adapter import fingerprint
from jenkins_resilient.frameworks.jvm.stages import Fork, Stage
from jenkins_resilient.model import Case, Value
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative

_LANGUAGES = (".java", ".kt", ".groovy", ".scala")


class Unit(Value, frozen=True):
    """A class with its nested classes, or the whole of a TestNG suite file."""

    id: str
    stage: Stage
    fork: Fork
    classes: tuple[str, ...] = ()
    path: Path | None = None
    file: str = ""
    batch: str = ""
    methods: tuple[str, ...] = ()
    """Those that the paths name, if they leave others out."""

    @property
    def classname(self) -> str:
        return self.classes[0] if self.classes else ""

    @property
    def case(self) -> Case:
        identity = f"{self.id}::{','.join(self.methods)}[*]" if self.methods else self.id
        return Case(
            identity,
            self.file or self.id,
            classname=self.classname,
            name=self.classname.rpartition(".")[2],
            suite=self.classname,
            selector=self.id,
            source=fingerprint(str(self.path)) if self.path else "",
            batch=self.batch,
            container=True,
        )


def _source_file(stage: Stage, classname: str) -> Path | None:
    stem = classname.partition("$")[0].replace(".", "/")
    paths = (Path(folder, stem + suffix) for folder in stage.sources for suffix in _LANGUAGES)
    return next(filter(Path.is_file, paths), None)


def _families(classes: Sequence[str]) -> list[tuple[str, ...]]:
    """Group each nested class with the outermost listed class around it, which would otherwise run it again."""
    families: dict[str, list[str]] = {}
    for name in sorted(classes):
        outer = (name[:index] for index, letter in enumerate(name) if letter == "$")
        families.setdefault(next((each for each in outer if each in families), name), []).append(name)
    return [tuple(families[name]) for name in dict.fromkeys(classes) if name in families]


class Catalogue:
    """Gives ids of the form MODULE/CLASS. A class that a second stage runs again has `@STAGE` there."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ids: set[str] = set()
        self._files: set[Path] = set()
        self._matched: set[str] = set()

    def _from_root(self, path: Path | str) -> str:
        return Path(relative(os.path.realpath(path), self._settings.root.resolve())).as_posix()

    def _claim(self, stage: Stage, fork: Fork, name: str) -> str:
        module = self._from_root(stage.module)
        plain = name if module == "." else f"{module}/{name}"
        suffixes = ("", f"@{stage.name}", f"@{stage.name}.{fork.drivers[0].removesuffix('Driver')}")
        ids = [*(plain + suffix for suffix in suffixes[stage.borrows_classes :]), f"{plain}@{len(self._ids)}"]
        chosen = next(each for each in ids if each not in self._ids)
        self._ids.add(chosen)
        return chosen

    def units(self, stage: Stage) -> Iterator[Unit]:
        for number, fork in enumerate(stage.forks):
            if not fork.classes:
                yield Unit(self._claim(stage, fork, stage.kind), stage, fork)
            for place, classes in enumerate(_families(fork.classes)):
                path, file = _source_file(stage, classes[0]), ""
                # `--isolation file` gives the cases of one file to one JVM, which can serve only one stage.
                if path and path not in self._files:
                    self._files.add(path)
                    file = self._from_root(path)
                jvm = place // stage.classes_per_jvm if stage.classes_per_jvm else 0
                batch = "" if stage.classes_per_jvm == 1 else f"{stage.target} {stage.name} {number} {jvm}"
                yield Unit(self._claim(stage, fork, classes[0]), stage, fork, classes, path, file, batch)

    def chosen(self, unit: Unit) -> Unit | None:
        """The unit as far as the paths name it: by folder, source file or class, the last two with `::METHOD` too."""
        names = (unit.id, unit.classname, unit.classname.rpartition(".")[2])
        home = (unit.path or Path(unit.stage.module)).resolve()
        methods = []
        for path in self._settings.paths:
            place, _, inside = path.partition("::")
            if place in names or home.is_relative_to((self._settings.cwd / place).resolve()):
                self._matched.add(path)
                methods.append(re.split(r"[\[({]", inside)[0])
        if self._settings.paths and not methods:
            return None
        return replace(unit, methods=tuple(dict.fromkeys(methods))) if all(methods) else unit

    def unmatched(self) -> list[str]:
        """The paths that have named no class so far, and are no folder or file either."""
        paths = self._settings.paths
        return [path for path in paths if path not in self._matched and not (self._settings.cwd / path).exists()]
