"""Folders of jr's own that experiments may change: a copy of the project, and the means to set one back."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from jenkins_resilient.store.files import MEGABYTE
from jenkins_resilient.worker.removal import remove_tree

MOST_FILES = 20_000  # With the size below, this bounds the time to list and set back a copy between trials.
MOST_MEGABYTES = 200
_MOST_DEPTH = 100  # Far from the limits on a path's length and on recursion.
_CACHES = {"__pycache__", ".pytest_cache"}

Entries = dict[str, os.stat_result]
"""By relative path, each folder before what it holds."""


class NoCopy(Exception):
    """Says why a faithful copy cannot be made."""


def _walk(folder: Path, enters: Callable[[str], bool], prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """List a folder without following links."""
    with os.scandir(folder / prefix) as listing:
        entries = list(listing)
    for entry in entries:
        name, status = os.path.join(prefix, entry.name), entry.stat(follow_symlinks=False)
        yield name, status
        if stat.S_ISDIR(status.st_mode) and enters(name):
            yield from _walk(folder, enters, name)


def _is_environment(folder: Path) -> bool:
    """Whether it is one of Python's, which works only in the place where it was made."""
    return any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))


def _copy(source: Path, target: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        target.mkdir(stat.S_IMODE(status.st_mode) | 0o700, exist_ok=True)
    elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        shutil.copy2(source, target, follow_symlinks=False)


def _list_project(top: Path, scratch: Path) -> Entries:
    entries: Entries = {}
    size = 0
    for name, status in _walk(top, lambda name: top / name != scratch and not _is_environment(top / name)):
        entries[name] = status
        size += status.st_size
        if len(entries) > MOST_FILES or size > MOST_MEGABYTES * MEGABYTE or name.count(os.sep) > _MOST_DEPTH:
            raise NoCopy(f"it has more than {MOST_FILES:,} files, {MOST_MEGABYTES} MB or {_MOST_DEPTH} levels")
    if (top / ".git").is_file():
        raise NoCopy("its repository lies outside of it, as that of a git worktree or submodule does")
    return entries


def _mirror_surroundings(top: Path, mirror: Path) -> Path:
    """Make the folders that lead to `top` again, with a link to all else that they hold. Return the place for `top`.

    Tools look upwards for files such as .env, and without them a test may fall back on somebody's real data.
    """
    mirror.mkdir()
    for folder in reversed((top, *top.parents[:-1])):
        for name in set(os.listdir(folder.parent)) - {folder.name}:
            (mirror / name).symlink_to(folder.parent / name, os.path.isdir(folder.parent / name))
        mirror /= folder.name
        mirror.mkdir()
    return mirror


def copy_project(top: Path, scratch: Path, mirror: Path) -> Path:
    """Copy all of the project to a place under `mirror`, and return that; or else raise `NoCopy`.

    What cannot be copied and still work is linked: a Python environment, a socket or a pipe.
    """
    try:
        entries = _list_project(top, scratch)
        copy = _mirror_surroundings(top, mirror)
        for name, status in entries.items():
            source, is_folder = top / name, stat.S_ISDIR(status.st_mode)
            if stat.S_ISLNK(status.st_mode):
                target = Path(os.readlink(source))
                target = copy / target.relative_to(top) if target.is_relative_to(top) else target
                (copy / name).symlink_to(target, os.path.isdir(source))
            elif stat.S_ISREG(status.st_mode) or (is_folder and not _is_environment(source)):
                _copy(source, copy / name, status)
            else:
                (copy / name).symlink_to(source, is_folder)
    except OSError as error:
        remove_tree(mirror)
        raise NoCopy(str(error)) from error
    return copy


def _state(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (stat.S_IFDIR,)
    return status.st_mode, status.st_size, status.st_mtime_ns


class Snapshot:
    """Only for a folder that jr has made, since setting it back deletes what has been added."""

    def __init__(self, folder: Path, store: Path) -> None:
        self.folder, self._store = folder, store
        self._real = folder.resolve()
        self._entries = self._list()
        store.mkdir()
        for name, status in self._entries.items():
            _copy(folder / name, store / name, status)

    def _enters(self, name: str) -> bool:
        is_open = os.access(self.folder / name, os.R_OK | os.X_OK)
        return is_open and os.path.basename(name) not in _CACHES and name.count(os.sep) <= _MOST_DEPTH

    def _list(self) -> Entries:
        if self.folder.resolve() != self._real:
            raise OSError("a test has put a link in its place")
        self.folder.mkdir(exist_ok=True)
        found = _walk(self.folder, self._enters)
        return {name: status for name, status in found if os.path.basename(name) not in _CACHES}

    def _changes(self, entries: Entries) -> list[str]:
        then, now = ({name: _state(status) for name, status in each.items()} for each in (self._entries, entries))
        return sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))

    def changes(self) -> list[str]:
        """What has been added, changed or removed, each folder before what it holds."""
        return self._changes(self._list())

    def restore(self) -> None:
        """Set the folder back. Neither listing passes through a link, and no link returns before all is removed."""
        now = self._list()
        changes = self._changes(now)
        for name in changes:
            if name in now:
                remove_tree(self.folder / name)
        if left := next((name for name in changes if name in now and os.path.islink(self.folder / name)), None):
            raise OSError(f"the link {left} cannot be removed")
        for name in changes:
            if name in self._entries:
                _copy(self._store / name, self.folder / name, self._entries[name])
