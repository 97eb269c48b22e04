"""The numbers that tests see in JR_SLOT, which no two runs of one user have at the same time on a machine."""

import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

FOLDER_VARIABLE = "JR_SLOT_DIR"


def _folder() -> Path:
    """TMPDIR is passed over where that is possible, since each build often has its own."""
    if given := os.environ.get(FOLDER_VARIABLE):
        Path(given).mkdir(parents=True, exist_ok=True)
        return Path(given)
    if sys.platform == "win32":
        folder = Path(tempfile.gettempdir(), "jr-slots")
    else:
        folder = Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir(), f"jr-slots-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    if sys.platform != "win32" and (folder.is_symlink() or folder.stat().st_uid != os.getuid()):
        raise PermissionError(f"{folder} is not this user's folder")
    return folder


class SlotNumbers:
    """Each number is a lock on an empty file, which the system lets go however the run ends."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._numbers: list[int] = []
        self._locks = ExitStack()

    def of(self, slot: int) -> int:
        """The number of the run's slot, which is the lowest that was free when it was first needed."""
        while len(self._numbers) < slot:
            try:
                self._numbers.append(self._take())
            except OSError as error:
                self._notice(f"JR_SLOT may be the same as in another run ({error}); set {FOLDER_VARIABLE} to a folder")
                self._numbers.append(max(self._numbers, default=0) + 1)
        return self._numbers[slot - 1]

    def _take(self) -> int:
        import filelock

        folder = _folder()
        for number in itertools.filterfalse(self._numbers.__contains__, itertools.count(1)):
            lock = filelock.FileLock(folder / str(number), thread_local=False)
            try:
                self._locks.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                continue
            break
        return number

    def close(self) -> None:
        self._locks.close()
