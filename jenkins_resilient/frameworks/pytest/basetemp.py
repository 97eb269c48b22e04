"""The run's own folder in --basetemp, where nothing else is touched."""

from contextlib import suppress
from pathlib import Path

from jenkins_resilient.store.files import writing
from jenkins_resilient.worker.removal import remove_tree

_MARK = ".jr-basetemp"


def claim_basetemp(parent: str, name: str) -> tuple[Path, object]:
    """Make the run's folder, and return it with the lock that keeps it. Those that earlier runs made are removed."""
    from filelock import FileLock

    for mark in Path(parent).glob(f"jr-*/{_MARK}"):
        with suppress(OSError), FileLock(f"{mark}.lock", blocking=False):
            remove_tree(mark.parent)
    with writing(folder := Path(parent, name)):
        folder.mkdir(parents=True)
        held = FileLock(folder / f"{_MARK}.lock", thread_local=False).acquire()
        (folder / _MARK).touch()
    return folder, held
