"""Removes a folder of jr's own, whatever tests have made of it.

Run as a script, it removes the folder that it is given once its input ends, which is when jr has gone.
"""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress


def _is_folder(path: str) -> bool:
    """A link to a folder is none, and nor is a junction on Windows."""
    status = os.lstat(path)
    return stat.S_ISDIR(status.st_mode) and not getattr(status, "st_reparse_tag", 0)


def _unlink(path: str) -> None:
    if sys.platform == "win32" and not os.path.islink(path):
        os.chmod(path, stat.S_IWRITE)
    os.unlink(path)


def remove_tree(path: str | os.PathLike[str]) -> None:
    """Remove a file, a link or a folder with all that it holds, as far as that is possible. No link is followed.

    Each folder is first moved to the top. So no depth is too great, and what is mounted inside, which cannot be moved,
    is left alone.
    """
    top, folders = os.fspath(path), []
    with suppress(OSError):
        if not _is_folder(top):
            _unlink(top)
            return
        folders.append(top)
        os.chmod(top, 0o700)
    for folder in folders:
        with suppress(OSError):
            for name in os.listdir(folder):
                with suppress(OSError):
                    if _is_folder(entry := os.path.join(folder, name)):
                        if not os.access(entry, os.R_OK | os.W_OK | os.X_OK):
                            os.chmod(entry, 0o700)
                        os.rename(entry, moved := os.path.join(top, f".jr-removed-{os.getpid()}-{len(folders)}"))
                        folders.append(moved)
                    else:
                        _unlink(entry)
    for folder in reversed(folders):
        with suppress(OSError):
            os.rmdir(folder)


if __name__ == "__main__":
    sys.stdin.read()
    remove_tree(sys.argv[1])
