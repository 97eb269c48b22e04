"""The owners of tests: finds the CODEOWNERS file, and the source file that a test's id stands for."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from jenkins_resilient.policy.owners import Owners
from jenkins_resilient.store import git
from jenkins_resilient.store.files import excerpt, read_text

_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
"""GitHub looks in the first three and GitLab in the last three, both in this order."""
_MOST_MEGABYTES = 3  # GitHub's own limit.
_MOST_SOURCE_BYTES = 4_000_000
_GO_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)
_CLASS_SUFFIXES = (".java", ".kt", ".groovy", ".scala", ".py")


class Codeowners:
    """Raises `UsageError` for a file that cannot be read."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._top = git.top_of(root) or self._root
        self._owners: Owners | None = None
        if place := next((place for place in _PLACES if (self._top / place).is_file()), None):
            gitlab = place == _PLACES[-1] or (place != _PLACES[0] and "gitlab" in git.origin_host(self._top))
            self._owners = Owners(read_text(self._top / place, _MOST_MEGABYTES), gitlab)

    def of(self, test: str, file: str = "") -> tuple[str, ...]:
        """`file` is the one that its framework or its report names, if any."""
        if self._owners is None:
            return ()
        source = next(chain(self._sources(file) if file else (), self._sources(test)), None)
        return self._owners.of(source) if source else ()

    def _sources(self, test: str) -> Iterator[str]:
        """An id starts with a path, a Go package or a class, and imported ones do too."""
        holder, _, name = test.partition("::")
        # The JavaScript tools name a project in brackets after the file.
        for path in (holder, holder.rpartition("[")[0].rstrip()):
            file = Path(os.path.normpath(self._root / path))
            if os.path.isfile(file) and file.is_relative_to(self._top):
                yield file.relative_to(self._top).as_posix()
        yield from self._only_file(holder)
        yield from self._go_files(holder, name.partition("/")[0])
        module, _, dotted = holder.rpartition("/")
        parts = re.split(r"[^\w.]", dotted)[0].split(".")
        # The name of a class may follow that of its file, as in pytest's own reports.
        for end in range(len(parts), 0, -1):
            for suffix in _CLASS_SUFFIXES:
                yield from self._only_file("/".join(parts[:end]) + suffix, module)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for file in git.tracked_files(self._top):
            files.setdefault(file.rpartition("/")[2], []).append(file)
        return files

    def _only_file(self, ending: str, module: str = "") -> list[str]:
        """The file whose path ends so, unless there are several and the project's own folder does not decide."""
        found = [file for file in self._by_name.get(ending.rpartition("/")[2], ()) if f"/{file}".endswith(f"/{ending}")]
        if len(found) > 1:
            found = [file for file in found if (self._top / file).is_relative_to(self._root / module)]
        return found if len(found) == 1 else []

    @cached_property
    def _go_modules(self) -> dict[str, Path]:
        files = (self._top / file for file in self._by_name.get("go.mod", ()))
        return {
            line[1]: file.parent for file in files if (line := _GO_MODULE.search(excerpt(file, _MOST_SOURCE_BYTES)))
        }

    def _go_files(self, package: str, name: str) -> Iterator[str]:
        path, declaration = PurePosixPath(package), re.compile(rf"^func {re.escape(name)}\(", re.MULTILINE)
        for module in (path, *path.parents):
            if folder := self._go_modules.get(str(module)):
                for file in sorted((folder / path.relative_to(module)).glob("*_test.go")):
                    if declaration.search(excerpt(file, _MOST_SOURCE_BYTES)):
                        yield file.relative_to(self._top).as_posix()
