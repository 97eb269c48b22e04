"""Folders of jr's own that experiments may change: a copy of the project, and the means to set one back."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from jenkins_resilient.store.files import MEGABYTE

MOST_FILES = 20_000
MOST_MEGABYTES = 200
_LINKED = {".git", ".hg", ".jr", ".tox", ".nox", ".mypy_cache", ".ruff_cache", "node_modules"}
_CACHES = {"__pycache__", ".pytest_cache"}

Entries = dict[str, os.stat_result]
"""By relative path, each folder before what it holds."""


def _walk(folder: Path, enters: Callable[[str, str], bool], prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder / prefix) as listing:
        entries = list(listing)
    for entry in entries:
        name, status = os.path.join(prefix, entry.name), entry.stat(follow_symlinks=False)
        yield name, status
        if stat.S_ISDIR(status.st_mode) and enters(entry.name, entry.path):
            yield from _walk(folder, enters, name)


def _is_copied(name: str, path: str) -> bool:
    is_environment = any(os.path.exists(os.path.join(path, sign)) for sign in ("pyvenv.cfg", "conda-meta"))
    return name not in _LINKED and not is_environment


def _copy(source: Path, target: Path, status: os.stat_result) -> None:
    """Sockets and the like are left out."""
    if stat.S_ISDIR(status.st_mode):
        target.mkdir(exist_ok=True)
    elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        shutil.copy2(source, target, follow_symlinks=False)


def list_project(top: Path, ours: Collection[Path]) -> Entries | None:
    """What a copy would hold; None if that is too much. `ours` are jr's own folders, whose content stays behind."""
    entries: Entries = {}
    size = 0
    for name, status in _walk(top, lambda name, path: _is_copied(name, path) and Path(path) not in ours):
        entries[name] = status
        size += status.st_size
        if len(entries) > MOST_FILES or size > MOST_MEGABYTES * MEGABYTE:
            return None
    return entries


def copy_project(top: Path, entries: Entries, copy: Path) -> None:
    """Installed packages and git's own folder are linked, not copied."""
    copy.mkdir(parents=True)
    for name, status in entries.items():
        if stat.S_ISDIR(status.st_mode) and not _is_copied(os.path.basename(name), str(top / name)):
            (copy / name).symlink_to(top / name, target_is_directory=True)
        else:
            _copy(top / name, copy / name, status)


def _state(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (stat.S_IFDIR,)
    return status.st_mode, status.st_size, status.st_mtime_ns


class Snapshot:
    """Only for a folder that jr has made, since setting it back deletes what has been added."""

    def __init__(self, folder: Path, store: Path) -> None:
        self.folder, self._store = folder, store
        self._entries = self._list()
        store.mkdir()
        for name, status in self._entries.items():
            _copy(folder / name, store / name, status)

    def _list(self) -> Entries:
        self.folder.mkdir(exist_ok=True)
        found = _walk(self.folder, lambda name, path: name not in _CACHES and os.access(path, os.R_OK | os.X_OK))
        return {name: status for name, status in found if os.path.basename(name) not in _CACHES}

    def changes(self) -> list[str]:
        """What has been added, changed or removed, each folder before what it holds."""
        then, now = (
            {name: _state(each) for name, each in entries.items()} for entries in (self._entries, self._list())
        )
        return sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))

    def restore(self) -> None:
        for name in self.changes():
            path = self.folder / name
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            elif os.path.lexists(path):
                path.unlink()
            if name in self._entries:
                _copy(self._store / name, path, self._entries[name])
