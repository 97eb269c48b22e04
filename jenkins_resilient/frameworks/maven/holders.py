"""Test classes as containers: their ids, their source files, and the selectors of what is in them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from jenkins_resilient.frameworks.fingerprint import fingerprint
from jenkins_resilient.frameworks.maven.forks import Fork
from jenkins_resilient.model import Case, Value
from jenkins_resilient.store.files import relative

_LANGUAGES = (".java", ".kt", ".groovy", ".scala")


class Selector(Value, frozen=True):
    """A holder, a method in it, or one test. It names no path, so it means the same on every machine."""

    holder: str
    owner: str = ""
    """The class that has the method: a nested one, or one that a suite runs."""
    method: str = ""
    label: str = ""
    """A digest of the test's name and its parameters' values."""
    key: str = ""
    """The JUnit Platform's id of a test that its method generates."""
    name: str = ""
    """JUnit 4's name for the test."""
    nameless: bool = False
    """It is a row that only its number tells from others, so it can be retried only along with them."""
    optional: bool = False
    """The method was listed without regard to the project's groups, which may leave it out."""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def selector_of(case: Case) -> Selector:
    return msgspec.json.decode(case.selector, type=Selector)


class Holder(Value, frozen=True):
    """A class with its nested classes, or all of an execution whose TestNG classes cannot be parted."""

    id: str
    fork: Fork
    classes: tuple[str, ...]
    classname: str = ""
    """Empty for a whole execution."""
    path: Path | None = None
    file: str = ""
    source: str = ""
    batch: str = ""
    tied: bool = False
    """Its tests depend on each other, so a retry runs them all."""

    def case(self, owner: str = "", method: str = "", *, optional: bool = False) -> Case:
        """The container for all of it, or for one method."""
        return Case(
            f"{self.qualified(owner, method)}[*]" if owner else self.id,
            file=self.file,
            classname=owner or self.classname,
            name=method or self.classname.rpartition(".")[2],
            suite=self.classname,
            selector=Selector(self.id, owner, method, optional=optional).encode(),
            source=self.source,
            batch="" if owner else self.batch,
            services=self.fork.execution.services,
            container=True,
        )

    def qualified(self, owner: str, name: str) -> str:
        """The id of something in one of its classes."""
        inner = "" if owner == self.classname else owner.removeprefix(f"{self.classname}$").replace("$", "::")
        return "::".join(filter(None, (self.id, inner, name)))


def _relative(path: Path | str, root: Path) -> str:
    return Path(relative(os.path.realpath(path), root.resolve())).as_posix()


def _source_file(fork: Fork, classname: str) -> Path | None:
    stem = classname.partition("$")[0].replace(".", "/")
    paths = (Path(folder, stem + suffix) for folder in fork.execution.sources for suffix in _LANGUAGES)
    return next(filter(Path.is_file, paths), None)


def _families(classes: Sequence[str]) -> dict[str, list[str]]:
    """A nested class goes with the outermost listed class around it, which would otherwise run it a second time."""
    families: dict[str, list[str]] = {}
    for name in sorted(classes):
        outer = (name[:index] for index, letter in enumerate(name) if letter == "$")
        families.setdefault(next((each for each in outer if each in families), name), []).append(name)
    return families


class Namer:
    """Gives ids of the form MODULE/CLASS. A class that a second execution runs again has `@EXECUTION` there."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._taken: set[str] = set()
        self._files: set[Path] = set()

    def _claim(self, fork: Fork, name: str) -> str:
        suffixes = ("", f"@{fork.execution.id}", f"@{fork.execution.id}.{fork.provider}")
        ids = [*(name + suffix for suffix in suffixes), f"{name}@{len(self._taken)}"]
        chosen = next(each for each in ids if each not in self._taken)
        self._taken.add(chosen)
        return chosen

    def _prefix(self, fork: Fork) -> str:
        module = _relative(fork.execution.module, self._root)
        return "" if module == "." else f"{module}/"

    def classes(self, fork: Fork) -> Iterator[Holder]:
        prefix, execution = self._prefix(fork), fork.execution
        batch = ""
        if execution.reuses:
            batch = f"{execution.coordinates} {execution.failsafe:d} {execution.id} {fork.provider}"
        backwards = execution.run_order == "reversealphabetical"
        for name, classes in sorted(_families(fork.numbered("tc.")).items(), reverse=backwards):
            identity = self._claim(fork, prefix + name)
            path, file, source = _source_file(fork, name), identity, ""
            if path:
                source = fingerprint(str(path))
                # `--isolation file` gives the cases of one file to one JVM, which can serve only one execution.
                if path not in self._files:
                    self._files.add(path)
                    file = _relative(path, self._root)
            yield Holder(identity, fork, tuple(classes), name, path, file, source, batch)

    def whole(self, fork: Fork) -> Holder:
        identity = self._claim(fork, f"{self._prefix(fork)}{'failsafe' if fork.execution.failsafe else 'surefire'}")
        return Holder(identity, fork, tuple(fork.numbered("tc.")), file=identity, tied=True)
