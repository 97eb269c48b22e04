"""Standard streams for tests.

pytest's capture files would be shared by every forked process and lost in a crash, so output goes straight to a file
that the controller reads.
"""

from __future__ import annotations

import io
import sys


class _NoInput(io.RawIOBase):
    """Fails a test that reads, as pytest does; an end of file could let it pass here and fail there."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        raise OSError("pytest: reading from stdin while output is captured!  Consider using `-s`.")

    def close(self) -> None:
        """Stay open for the next test."""


def forbid_input() -> None:
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_NoInput()), encoding="utf-8")


def _unbuffered(descriptor: int) -> io.TextIOWrapper:
    raw = io.FileIO(descriptor, "w", closefd=False)
    raw.name = "<stdout>" if descriptor == 1 else "<stderr>"
    stream = io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", newline="", write_through=True)
    stream.mode = "w"  # type: ignore[misc]
    return stream


class Output:
    def __init__(self) -> None:
        self._out, self._err = _unbuffered(1), _unbuffered(2)
        self.restore()

    def restore(self) -> None:
        """Undo what an earlier test in this process did to the streams."""
        if self._out.closed or self._err.closed:
            self._out, self._err = _unbuffered(1), _unbuffered(2)
        sys.stdout, sys.stderr = self._out, self._err
