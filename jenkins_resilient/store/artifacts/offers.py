"""Files that may be kept. A link is never followed, since it could lead to anything on the machine."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jenkins_resilient.store.files import MEGABYTE

MOST_FILE_BYTES = 100 * MEGABYTE  # A file is searched for secrets in memory.
MOST_DEPTH = 20  # Far from the limits on a path's length and on recursion.
NOT_DELIVERED = "left out: it did not arrive from the machine that ran the test"


class LeftOut(Exception):
    """Says why a file is not kept."""


class Offer(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]
    """It gives no more than `size` bytes, or raises `LeftOut` or `OSError`."""


def refusing(reason: str) -> bytes:
    raise LeftOut(reason)


def _read(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def offers_in(path: Path, name: str = "", since: int = -1) -> Iterator[Offer]:
    """The files at or under `path` that changed after `since`, in nanoseconds. Their names start with `name`."""
    try:
        facts = path.lstat()
        children = sorted(os.listdir(path)) if stat.S_ISDIR(facts.st_mode) else None
    except FileNotFoundError:
        return
    except OSError as error:
        yield Offer(name or ".", 0, partial(refusing, f"left out: it could not be read ({error.strerror})"))
        return
    if children is None and not stat.S_ISREG(facts.st_mode):
        kind = "a symbolic link" if stat.S_ISLNK(facts.st_mode) else "not a plain file"
        yield Offer(name or ".", 0, partial(refusing, f"left out: it is {kind}"))
    elif children is None:
        if since < 0 or facts.st_mtime_ns > since:
            yield Offer(name or ".", facts.st_size, partial(_read, path, facts.st_size))
    elif children and name.count("/") >= MOST_DEPTH:
        yield Offer(name, 0, partial(refusing, f"left out: past the limit of {MOST_DEPTH} levels of folders"))
    else:
        for child in children:
            yield from offers_in(path / child, f"{name}/{child}" if name else child, since)


def inside(folder: Path, relative: str) -> Path | None:
    """A file that another machine has named, so neither `..` nor a link may lead out of the resolved `folder`."""
    with suppress(OSError, RuntimeError):
        path = (folder / relative).resolve()
        if path.is_relative_to(folder) and path.is_file():
            return path
    return None


def delivered(folder: Path, relative: str) -> Offer:
    path = inside(folder, relative)
    missing = Offer(relative, 0, partial(refusing, NOT_DELIVERED))
    return next(offers_in(path, relative), missing) if path else missing
