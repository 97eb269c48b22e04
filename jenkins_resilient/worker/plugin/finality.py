"""Failures that a retry would pass only by dodging the bug."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

import pytest

_COUNTEREXAMPLE = re.compile(r"(Falsifying|Failing) (explicit )?(example|test case)")
# With these Hypothesis says that the example is not to blame.
_NO_COUNTEREXAMPLE = {"Flaky", "DeadlineExceeded", "FailedHealthCheck"}
_GOLDEN = re.compile(r"golden|snapshot|\bsnap\b|baseline|expected|approved|reference|regression|cassette", re.I)
_SAYS_WRITTEN = re.compile(r"creat|generat|writ|wrote|record|saved|stored|updat|modified", re.I)
_FILE_CLOCK_LAG = 0.01
_MOST_FILES = 5000


def counterexample(error: BaseException) -> bool:
    """Whether Hypothesis has found an input on which the test fails every time."""
    if any(kind.__name__ in _NO_COUNTEREXAMPLE for kind in type(error).__mro__):
        return False
    inside = getattr(error, "exceptions", ())
    notes = (str(note) for note in getattr(error, "__notes__", ()))
    return any(map(_COUNTEREXAMPLE.match, notes)) or (isinstance(inside, tuple) and any(map(counterexample, inside)))


def _paths_at_hand(error: BaseException) -> Iterator[str]:
    """The paths that the failing code held in its variables."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if not str(frame.f_globals.get("__name__")).startswith(("_pytest", "pluggy", "jenkins_resilient")):
            used = (frame.f_globals.get(name) for name in frame.f_code.co_names)
            for value in (*frame.f_locals.values(), *used, *frame.f_code.co_consts):
                if issubclass(type(value), PurePath) or (type(value) is str and 0 < len(value) < 300):
                    yield os.path.abspath(str(value))


def _golden_files(item: pytest.Item) -> Iterator[str]:
    """Those beside the test: under a telling name, or in a folder named after its module."""
    left = _MOST_FILES
    with suppress(OSError):
        for name in os.listdir(item.path.parent):
            if name == item.path.stem or (_GOLDEN.search(name) and not name.endswith(".py")):
                path = os.path.join(item.path.parent, name)
                yield path
                for folder, _, names in os.walk(path):
                    yield from (os.path.join(folder, each) for each in names if not each.endswith(".pyc"))
                    if (left := left - len(names)) < 0:
                        return


def golden_file(item: pytest.Item, error: BaseException, began: float) -> str:
    """A file of expected output in the project that this failed attempt has written, if there is one.

    A file counts as that by its name, or if the failure says that it was written.
    """
    root = f"{item.config.rootpath}{os.sep}"

    def written(path: str) -> bool:
        with suppress(OSError, ValueError):
            return path.startswith(root) and os.path.isfile(path) and os.stat(path).st_mtime >= began - _FILE_CLOCK_LAG
        return False

    message = "".join(traceback.format_exception_only(type(error), error))
    for path in filter(written, _paths_at_hand(error)):
        named = _GOLDEN.search(message) or os.path.basename(path) in message
        if _GOLDEN.search(path[len(root) :]) or (named and _SAYS_WRITTEN.search(message)):
            return path[len(root) :]
    return next((path[len(root) :] for path in _golden_files(item) if written(path)), "")
