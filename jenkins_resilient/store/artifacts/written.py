"""Files of any kind in the output folder. Nothing in them shows that jr wrote them, so it keeps a list."""

import errno
import itertools
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from jenkins_resilient.store.artifacts.naming import ARTIFACTS
from jenkins_resilient.store.files import writing

COVERAGE = "coverage"
_LIST = ".jr-files"


class WrittenFiles:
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
