"""Failures that a retry would pass only by dodging the bug."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath

import pytest

_GOLDEN = re.compile(r"golden|snapshot|\bsnap\b|baseline|expected|approved|reference|cassette", re.I)
_SAYS_WRITTEN = re.compile(r"creat|generat|writ|wrote|record|saved|stored|updat|modified", re.I)
_FAILED = pytest.fail.Exception
_FILE_CLOCK_LAG = 0.01
_OUR_OUTPUT = ".jr-lock"
_MOST_FILES = 2000


def counterexample(error: BaseException) -> bool:
    """Whether Hypothesis has found an input on which the test fails every time."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return "hypothesis.core" in modules and _is_the_tests(error)


def _is_the_tests(error: BaseException) -> bool:
    """With errors of its own, Hypothesis says that a failure did not repeat, or that the test was slow."""
    if type(error).__module__ == "hypothesis.errors":
        return False
    inside = getattr(error, "exceptions", None)
    return any(map(_is_the_tests, inside)) if isinstance(inside, tuple) else isinstance(error, (Exception, _FAILED))


def _paths_at_hand(error: BaseException) -> Iterator[str]:
    """The paths that the failing code held in its variables."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if not str(frame.f_globals.get("__name__")).startswith(("_pytest", "pluggy", "jenkins_resilient")):
            used = (frame.f_globals.get(name) for name in frame.f_code.co_names)
            for value in (*frame.f_locals.values(), *used, *frame.f_code.co_consts):
                if issubclass(type(value), PurePath) or (type(value) is str and 0 < len(value) < 300):
                    yield os.path.abspath(str(value))


def _golden_files(item: pytest.Item) -> Iterator[str]:
    """Those near the test that have a telling name, or lie in a folder that is named after its module."""
    top, left = str(item.path.parent), _MOST_FILES
    for folder, folders, names in os.walk(top):
        if _OUR_OUTPUT in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__", "node_modules", "venv"))]
        inside = folder[len(top) + 1 :]
        telling = inside.partition(os.sep)[0] == item.path.stem or _GOLDEN.search(inside)
        yield from (os.path.join(folder, name) for name in names if telling or _GOLDEN.search(name))
        if (left := left - len(names) - 10) < 0:
            return


def golden_file(item: pytest.Item, error: BaseException, began: float) -> str:
    """A file of expected output in the project that this failed attempt has written, if there is one.

    A file counts as that by its name, or if the failure says that it was written.
    """
    root = f"{item.config.rootpath}{os.sep}"

    def written(path: str) -> bool:
        if not path.startswith(root) or path.endswith((".log", ".py", ".pyc")):
            return False
        with suppress(OSError, ValueError):
            return os.path.isfile(path) and os.stat(path).st_mtime >= began - _FILE_CLOCK_LAG
        return False

    message = "".join(traceback.format_exception_only(type(error), error))
    for path in filter(written, _paths_at_hand(error)):
        named = _GOLDEN.search(message) or os.path.basename(path) in message
        if _GOLDEN.search(os.path.relpath(path, item.path.parent)) or (named and _SAYS_WRITTEN.search(message)):
            return path[len(root) :]
    return next((path[len(root) :] for path in _golden_files(item) if written(path)), "")
