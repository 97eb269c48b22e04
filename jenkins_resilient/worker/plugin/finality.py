"""Failures that a known plugin declares, and that a retry would pass only by dodging the bug."""

from __future__ import annotations

import traceback

import pytest

_FAILED = pytest.fail.Exception
# These call `pytest.fail` when they have written the expected output, and raise AssertionError when it merely differs.
_SNAPSHOT_WRITERS = ("pytest_regressions.common", "pytest_snapshot.plugin")


def why_final(error: BaseException) -> str:
    """Why this failure must not be retried; "" if it may be."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    if "hypothesis.core" in modules and _is_the_tests(error):
        return "a retry could pass by not drawing this counterexample"
    if isinstance(error, _FAILED) and any(module in modules for module in _SNAPSHOT_WRITERS):
        return "it has written its expected output, on which a retry would pass"
    return ""


def _is_the_tests(error: BaseException) -> bool:
    """With errors of its own, Hypothesis says that a failure did not repeat, or that the test was slow."""
    if type(error).__module__ == "hypothesis.errors":
        return False
    inside = getattr(error, "exceptions", None)
    return any(map(_is_the_tests, inside)) if isinstance(inside, tuple) else isinstance(error, (Exception, _FAILED))
