"""A session's checks, which no single test owns: its hooks, the teardowns of its wide fixtures, and late errors."""

from __future__ import annotations

import dis
import inspect
import os
import re
import traceback
from collections.abc import Iterator
from functools import cache
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import internals

_ENDING = ("pytest_runtestloop", "pytest_sessionfinish", "pytest_terminal_summary", "pytest_testnodedown")
_REPORTING = ("pytest_runtest_logreport", "pytest_runtest_logfinish", "pytest_terminal_summary")
# Their hooks need no other session's reports, or else jr handles them itself.
_SELF_CONTAINED = re.compile(
    r"(_pytest|jenkins_resilient|xdist|pytest_cov|_?hypothesis\w*|pytest_asyncio|anyio|pytest_django|pytest_timeout"
    r"|pytest_randomly|pytest_benchmark|pytest_playwright\w*|pytest_base_url|pytest_metadata|pytest_subtests)\b"
)
_REPLAYABLE = ("pytest_html", "pytest_jsonreport", "pytest_reportlog")
_ONLY_REPORTING = (*_REPLAYABLE, "pytest_split", "pytest_regressions", "pytest_bdd")
_HEARING_FAILURES = ("pytest_runtest_logreport", "pytest_runtest_makereport", "pytest_exception_interact")
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]|^<")
_PYTHON_AND_OURS = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep)
_CLASSIC = ("xunit", "unittest")
_LATE = ("PytestUnraisableExceptionWarning", "PytestUnhandledThreadExceptionWarning")


@cache
def _is_project(file: str) -> bool:
    """Whether this is the project's own code, and not Python's or an installed package's."""
    return not (_INSTALLED.search(file) or file.startswith(_PYTHON_AND_OURS))


def implementing(config: pytest.Config, *hooks: str) -> list[Any]:
    """The functions that implement these hooks, apart from those of the self-contained plugins."""
    functions = (each.function for hook in hooks for each in getattr(config.hook, hook).get_hookimpls())
    return [function for function in functions if not _SELF_CONTAINED.match(str(function.__module__))]


def wants_reports(config: pytest.Config) -> bool:
    """Whether the session that has the last word must hear the reports of the others."""
    summaries = config.getoption("durations", None) is not None or config.getoption("hypothesis_show_statistics", False)
    return bool(summaries or implementing(config, *_ENDING, *_REPORTING, "pytest_unconfigure"))


def builds_report(config: pytest.Config) -> bool:
    """Whether something is written from the tests' reports, which a retry's session would replace with its own."""
    installed = (not _is_project(function.__code__.co_filename) for function in implementing(config, *_ENDING))
    return bool(implementing(config, *_REPORTING)) or any(installed)


def report_writers(config: pytest.Config) -> list[Any]:
    """The installed plugins' objects that gather reports, may be unable to do so from a replay, and set no status."""
    return [
        hook.__self__
        for hook in implementing(config, "pytest_sessionfinish")
        if hasattr(getattr(hook, "__self__", None), "pytest_runtest_logreport")
        and not (_is_project(hook.__code__.co_filename) or hook.__module__.startswith(_REPLAYABLE))
        and not _uses(hook, "session")
    ]


def _main_wrappers(config: pytest.Config) -> list[Any]:
    """They are handed the exit status, and may replace it."""
    return list(filter(inspect.isgeneratorfunction, implementing(config, "pytest_cmdline_main")))


def judges(config: pytest.Config) -> list[Any]:
    """The hooks that could fail a session at its end. Any can, if only by raising, unless we know its plugin."""
    functions = [*implementing(config, *_ENDING, "pytest_unconfigure"), *_main_wrappers(config)]
    return [function for function in functions if not str(function.__module__).startswith(_ONLY_REPORTING)]


def _uses(function: Any, argument: str) -> bool:
    """Whether a hook takes this argument and does anything with it. Many name arguments that they never touch."""
    if argument not in inspect.signature(function).parameters:
        return False
    code = function.__code__
    if argument not in code.co_varnames or argument in code.co_cellvars:
        return True  # A decorator or a closure has it.
    operands = (each.argval for each in dis.get_instructions(code))
    return any(argument in (operand if isinstance(operand, tuple) else [operand]) for operand in operands)


class FailureWitness:
    """Sees whether the hooks and wide fixtures that judge a session have had to do with its failed tests.

    One that reads the status may skip its check, and one that sets it may change nothing. Others have given their word.
    """

    def __init__(self) -> None:
        self._config: pytest.Config | None = None
        self._noticed = False

    def begin(self, session: pytest.Session) -> None:
        """Call it when a test has failed."""
        if self._config:
            return
        config = self._config = session.config
        # syrupy always sets the status, but it can be asked what it has found.
        hooks = [hook for hook in judges(config) if hook.__module__ != "syrupy"]
        tallying = {each.__module__ for each in implementing(config, *_HEARING_FAILURES)}
        self._codes = [hook.__code__ for hook in hooks]
        self._noticed = bool(_main_wrappers(config)) or any(
            _uses(hook, "exitstatus") or (hook.__module__ in tallying and _uses(hook, "session")) for hook in hooks
        )
        internals.watch(session, "exitstatus", self._touched)
        internals.watch(session, "testsfailed", self._touched)
        internals.watch(config.pluginmanager.get_plugin("terminalreporter"), "stats", self._touched)

    def _touched(self) -> None:
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            fixture = internals.fixture_being_finished(frame)
            is_wide = bool(fixture) and fixture.scope != "function" and is_the_projects(fixture)
            self._noticed |= is_wide or frame.f_code in self._codes

    def may_hide_a_check(self) -> bool:
        snapshots = None if hasattr(self._config, "workerinput") else getattr(self._config, "_syrupy", None)
        return self._noticed or bool(snapshots and snapshots.report.num_unused)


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
    return code is not None and (_is_project(code.co_filename) or fixture.argname.lstrip("_").startswith(_CLASSIC))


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
