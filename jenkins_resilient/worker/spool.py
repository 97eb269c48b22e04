"""A job's output: a named pipe, whose contents are moved to the end of a file.

A job that wrote to the file itself would empty it with `echo x > /dev/stderr`, which opens it again with O_TRUNC.
"""

from __future__ import annotations

import os
import sys
from contextlib import closing, suppress
from io import FileIO

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl

OUTPUT_VARIABLE = "JR_OUTPUT"
"""Names the file of a command's output, for `SizeRequests`."""

_CHUNK = 1 << 16
# Enough for the largest pipe that Linux gives an ordinary user.
_MOST_CHUNKS = 16


class _system:
    """Bound now, before a test can patch them, and in a class, where pyfakefs does not look for them."""

    open, close, read, write, lseek = os.open, os.close, os.read, os.write, os.lseek
    if sys.platform != "win32":
        mkfifo, lockf = os.mkfifo, fcntl.lockf
        LOCK, UNLOCK = fcntl.LOCK_EX, fcntl.LOCK_UN
        TO_APPEND, TO_POLL = os.O_WRONLY | os.O_APPEND | os.O_CREAT, os.O_RDWR | os.O_NONBLOCK


if sys.platform == "win32":
    # FILE_GENERIC_WRITE without FILE_WRITE_DATA, and FILE_READ_ATTRIBUTES.
    _APPEND_ONLY = 0x120114 | 0x80
    _SHARE_ALL, _OPEN_ALWAYS = 7, 4

    class Spool:
        """Windows has no /dev/stderr, so there it is only the file."""

        error = ""

        def __init__(self, path: str) -> None:
            self._path = path
            self._file = self.writer()

        def writer(self) -> FileIO:
            # O_APPEND is the C library's pretence, and is not inherited. A job would go on at its old position in a
            # file that we have emptied, and the gap would read as NUL bytes.
            handle = _winapi.CreateFile(self._path, _APPEND_ONLY, _SHARE_ALL, 0, _OPEN_ALWAYS, 0, 0)
            return FileIO(msvcrt.open_osfhandle(handle, os.O_APPEND | os.O_NOINHERIT), "w")

        def drain(self) -> int:
            return self._file.seek(0, 2)

        def close(self) -> None:
            self._file.close()

else:

    class Spool:
        """Any number of processes may have the same one open."""

        error = ""
        """Why this process had to drop some output, if it had to. Leaving it in the pipe would hang the job."""

        def __init__(self, path: str) -> None:
            self._pipe_path = f"{path}.pipe"
            self._file = _system.open(path, _system.TO_APPEND, 0o666)
            try:
                self._pipe = _open_pipe(self._pipe_path)
            except OSError:
                _system.close(self._file)
                raise

        def writer(self) -> FileIO:
            """A new, blocking file for a job to write to."""
            return FileIO(self._pipe_path, "w")

        def fileno(self) -> int:
            return self._pipe

        def drain(self) -> int:
            """Return the size of the file, once it holds all that was written before this call."""
            # Not flock, which a process that is killed here would leave locked for as long as any fork of it lives.
            _system.lockf(self._file, _system.LOCK)
            try:
                for _ in range(_MOST_CHUNKS):
                    if self._move() < _CHUNK:
                        break
                return _system.lseek(self._file, 0, 2)
            finally:
                _system.lockf(self._file, _system.UNLOCK)

        def _move(self) -> int:
            try:
                chunk = rest = _system.read(self._pipe, _CHUNK)
            except BlockingIOError:
                return 0
            try:
                while rest:
                    rest = rest[_system.write(self._file, rest) :]
            except OSError as error:
                self.error = error.strerror or str(error)
            return len(chunk)

        def close(self) -> None:
            _system.close(self._pipe)
            _system.close(self._file)


def _open_pipe(path: str) -> int:
    """For writing too, so that it never reads as ended."""
    with suppress(FileExistsError):
        _system.mkfifo(path, 0o600)
    return _system.open(path, _system.TO_POLL)


class SizeRequests:
    """Lets a job in any language learn how much it has written, and so tell one test's output from the next.

    It writes a byte to the pipe FILE.ask and reads one from FILE.done. FILE then holds all that came before.
    """

    def __init__(self, path: str, spool: Spool) -> None:
        self._spool = spool
        self._asked, self._done = _open_pipe(f"{path}.ask"), _open_pipe(f"{path}.done")

    def fileno(self) -> int:
        return self._asked

    def drain(self) -> None:
        requests = _system.read(self._asked, 256)
        self._spool.drain()
        _system.write(self._done, requests)

    def close(self) -> None:
        _system.close(self._asked)
        _system.close(self._done)


def drained_size(path: str | os.PathLike[str]) -> int:
    """Drain a spool that this process does not keep open. One that cannot be opened is empty."""
    with suppress(OSError), closing(Spool(os.fspath(path))) as spool:
        return spool.drain()
    return 0
