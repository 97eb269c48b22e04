"""Failures that the test in hand may not have caused: a wide fixture's teardown, and errors that surface late."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from typing import Any

from jenkins_resilient.worker.plugin import internals
from jenkins_resilient.worker.plugin.listeners import is_project

_CLASSIC = ("xunit", "unittest")
_LATE = ("PytestUnraisableExceptionWarning", "PytestUnhandledThreadExceptionWarning")


def _leaves(error: BaseException, fixture: Any = None) -> Iterator[tuple[BaseException, Any]]:
    """Each error in a group, with the fixture whose teardown raised it, if one did."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        fixture = internals.fixture_being_finished(frame) or fixture
    inside = getattr(error, "exceptions", None)
    if isinstance(inside, tuple) and type(error).__name__.endswith("ExceptionGroup"):
        for each in inside:
            yield from _leaves(each, fixture)
    else:
        yield error, fixture


def late_errors(error: BaseException) -> list[BaseException]:
    return [leaf for leaf, _ in _leaves(error) if type(leaf).__name__ in _LATE]


def is_the_projects(fixture: Any) -> bool:
    """pytest calls methods such as `tearDownClass` from fixtures of its own."""
    code = getattr(inspect.unwrap(fixture.func), "__code__", None)
    return code is not None and (is_project(code.co_filename) or fixture.argname.lstrip("_").startswith(_CLASSIC))


class WideFixtures:
    """Those of class scope or wider. Tests are numbered from 0 in the order in which this process ran them."""

    def __init__(self) -> None:
        self._first_users: dict[Any, int] = {}
        self._checking: dict[Any, int] = {}

    def set_up(self, fixture: Any, test: int, *, tears_down: bool) -> None:
        self._first_users[fixture] = test
        if tears_down and is_the_projects(fixture):
            self._checking[fixture] = test

    def torn_down(self, fixture: Any) -> None:
        self._checking.pop(fixture, None)

    def unchecked_since(self) -> int | None:
        """The first test whose doings a crash would now keep from being checked."""
        return min(self._checking.values(), default=None)

    def blame(self, error: BaseException) -> tuple[dict[str, int], bool]:
        """The teardowns that raised this, each with its first user; and whether nothing else did."""
        fixtures = [fixture for _, fixture in _leaves(error)]
        wide = [fixture for fixture in fixtures if fixture in self._first_users]
        failed = {f"teardown of fixture {fixture.argname}": self._first_users[fixture] for fixture in wide}
        return failed, len(wide) == len(fixtures)
