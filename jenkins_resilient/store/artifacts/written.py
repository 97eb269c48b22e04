"""Files of any kind in the output folder, under paths that are safe on any file system, in a URL and for Jenkins."""

import errno
import hashlib
import itertools
import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from jenkins_resilient.store.files import writing

ARTIFACTS = "artifacts"
_OURS = re.compile(rf"{ARTIFACTS}(/[\w-][\w.-]*){{2,}}", re.ASCII)
_MOST_PART = 80  # Well within the 255 bytes that file systems allow a name.
# The output folder is in the project, where pytest, Go and Jest look for tests, packages and snapshots.
_SOURCE = re.compile(r"(\.(py|go|[cm]?[jt]sx?|snap)|/go\.(mod|work)|/package\.json)$", re.IGNORECASE)
_MAY_HOLD_DOCTESTS = (".txt", ".rst", ".md")
COVERAGE = "coverage"
_LIST = ".jr-files"


def attempt_name(test: str, number: int) -> str:
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", test)[-60:].strip("-")
    return f"{slug}.{hashlib.sha256(test.encode()).hexdigest()[:12]}.{number}"


def plain_path(name: str) -> str:
    return "/".join(re.sub(r"[^\w.-]|^\.|\.$|^$", "_", part[-_MOST_PART:], flags=re.ASCII) for part in name.split("/"))


def artifact_path(folder: str, name: str, data: bytes) -> str:
    path = f"{ARTIFACTS}/{re.sub('[._]', '-', folder)}/{plain_path(name)}"
    if _SOURCE.search(path) or (path.endswith(_MAY_HOLD_DOCTESTS) and b">>>" in data):
        return f"{path}.log"
    return path


def is_artifact(path: str) -> bool:
    return bool(_OURS.fullmatch(path))


class WrittenFiles:
    """Nothing in such a file shows that jr wrote it, so a list of them is kept."""

    def __init__(self, out: Path) -> None:
        self._out = out

    def _is_direct(self, relative: str) -> bool:
        """Whether it lies in one of our two folders, with no `..` or link on the way."""
        top, _, rest = relative.partition("/")
        if top not in (ARTIFACTS, COVERAGE) or not rest:
            return False
        return Path(os.path.realpath(self._out / relative)) == self._out.resolve() / relative

    def add(self, relative: str, data: bytes) -> str:
        """Return the path that it got, which has a number if the one asked for is taken."""
        wanted = PurePosixPath(relative)
        numbered = (str(wanted.with_stem(f"{wanted.stem}-{number}")) for number in itertools.count(2))
        free = next(each for each in itertools.chain([relative], numbered) if not self._is_taken(each))
        if not self._is_direct(free):
            raise OSError(errno.ELOOP, "a symbolic link is in the way")
        path = self._out / free
        path.parent.mkdir(parents=True, exist_ok=True)
        with (self._out / _LIST).open("a", encoding="utf-8") as listing:
            listing.write(f"{free}\n")
        try:
            path.write_bytes(data)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return free

    def _is_taken(self, relative: str) -> bool:
        return (self._out / relative).is_symlink() or (self._out / relative).exists()

    def remove(self) -> None:
        """Remove what an earlier run wrote, and the folders that are then empty."""
        listing = self._out / _LIST
        with writing(listing):
            text = listing.read_text(encoding="utf-8", errors="replace") if listing.is_file() else ""
            for relative in text.splitlines():
                if relative.isprintable() and self._is_direct(relative) and (self._out / relative).is_file():
                    (self._out / relative).unlink()
                    with suppress(OSError):
                        for folder in PurePosixPath(relative).parents[:-1]:
                            (self._out / folder).rmdir()
            listing.unlink(missing_ok=True)
