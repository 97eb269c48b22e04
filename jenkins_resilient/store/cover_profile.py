"""Adds up coverage profiles, in the format of `go test -coverprofile`, from many processes or machines."""

from pathlib import Path

from jenkins_resilient.store.files import replacing


class CoverProfile:
    def __init__(self) -> None:
        self._mode = b"mode: set"
        self._counts: dict[tuple[bytes, int], int] = {}
        """By a block's place and its number of statements."""

    def add(self, path: Path) -> None:
        """A process that crashed has written none, or a part."""
        self.add_text(path.read_bytes() if path.exists() else b"")

    def add_text(self, profile: bytes) -> None:
        """Raises `ValueError` for what is no profile."""
        lines = profile.split(b"\n")[:-1]
        self._mode = lines[0] if lines else self._mode
        for line in lines[1:]:
            place, size, count = line.rsplit(b" ", 2)
            block = place, int(size)
            self._counts[block] = self._counts.get(block, 0) + int(count)

    @property
    def empty(self) -> bool:
        return not self._counts

    def text(self) -> bytes:
        capped = self._mode == b"mode: set"
        lines = (b"%b %d %d\n" % (*block, min(count, 1) if capped else count) for block, count in self._counts.items())
        return self._mode + b"\n" + b"".join(lines)

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.text())

    @property
    def percentage(self) -> float:
        covered = sum(size for (_, size), count in self._counts.items() if count)
        return 100 * covered / max(1, sum(size for _, size in self._counts))
