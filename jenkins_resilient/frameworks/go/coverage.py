"""Adds up the coverage profiles of many processes."""

from pathlib import Path

from jenkins_resilient.store.files import replacing


class CoverProfile:
    def __init__(self) -> None:
        self._mode = b"mode: set"
        self._counts: dict[bytes, int] = {}

    def add(self, path: Path) -> None:
        """A process that crashed has written none, or a part."""
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        self._mode = lines[0] if lines else self._mode
        for line in lines[1:]:
            block, _, count = line.rpartition(b" ")
            self._counts[block] = self._counts.get(block, 0) + int(count)

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self._mode + b"\n")
            for block, count in self._counts.items():
                file.write(b"%b %d\n" % (block, min(count, 1) if self._mode == b"mode: set" else count))

    @property
    def percentage(self) -> float:
        sizes = [(int(block.rpartition(b" ")[2]), count) for block, count in self._counts.items()]
        return 100 * sum(size for size, count in sizes if count) / max(1, sum(size for size, _ in sizes))
