"""What the conftest files and plugins do with the tests' reports and at the end of a session."""

from __future__ import annotations

import dis
import inspect
import os
import re
import traceback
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


@cache
def is_project(file: str) -> bool:
    """Whether this is the project's own code, and not Python's or an installed package's."""
    return not (_INSTALLED.search(file) or file.startswith(_PYTHON_AND_OURS))


def implementing(config: pytest.Config, *hooks: str) -> list[Any]:
    """The functions that implement these hooks, apart from those of the self-contained plugins."""
    functions = (each.function for hook in hooks for each in getattr(config.hook, hook).get_hookimpls())
    return [function for function in functions if not _SELF_CONTAINED.match(str(function.__module__))]


def _file(function: Any) -> str:
    return str(getattr(getattr(function, "__code__", None), "co_filename", ""))


def wants_reports(config: pytest.Config) -> bool:
    """Whether the session that has the last word must hear the reports of the others."""
    option: Any = config.option
    summaries = getattr(option, "durations", None) is not None or getattr(option, "hypothesis_show_statistics", False)
    return bool(summaries or implementing(config, *_ENDING, *_REPORTING, "pytest_unconfigure"))


def reads_output(config: pytest.Config) -> bool:
    return wants_reports(config) or bool(implementing(config, "pytest_runtest_makereport"))


def builds_report(config: pytest.Config) -> bool:
    """Whether something is written from the tests' reports, which a retry's session would replace with its own."""
    installed = (not is_project(_file(function)) for function in implementing(config, *_ENDING))
    return bool(implementing(config, *_REPORTING)) or any(installed)


def report_writers(config: pytest.Config) -> list[Any]:
    """The installed plugins' objects that gather reports, may be unable to do so from a replay, and set no status."""
    ending = implementing(config, "pytest_sessionfinish")
    writers = [getattr(each, "__self__", None) for each in ending if not _uses(each, "session")]
    functions = (each for each in implementing(config, "pytest_runtest_logreport") if not is_project(_file(each)))
    objects = (getattr(each, "__self__", None) for each in functions if not each.__module__.startswith(_REPLAYABLE))
    return [each for each in objects if each is not None and each in writers]


def judges(config: pytest.Config) -> list[Any]:
    """The hooks that could fail a session at its end. Any can, if only by raising, unless we know its plugin."""
    functions = implementing(config, *_ENDING, "pytest_unconfigure")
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
    """Sees whether the hooks that judge a session have had to do with its failed tests, which may yet pass.

    One that reads the status may skip its check, and one that sets it may change nothing. Others have given their word.
    """

    def __init__(self, session: pytest.Session) -> None:
        config = self._config = session.config
        # syrupy always sets the status, but it can be asked what it has found.
        hooks = [hook for hook in judges(config) if hook.__module__ != "syrupy"]
        tallying = {each.__module__ for each in implementing(config, *_HEARING_FAILURES)}
        self._codes = [hook.__code__ for hook in hooks]
        self._noticed = any(
            _uses(hook, "exitstatus") or (hook.__module__ in tallying and _uses(hook, "session")) for hook in hooks
        )
        if hooks:
            internals.watch(session, "exitstatus", self._touched)
            internals.watch(session, "testsfailed", self._touched)
            internals.watch(config.pluginmanager.get_plugin("terminalreporter"), "stats", self._touched)

    def _touched(self) -> None:
        self._noticed |= any(frame.f_code in self._codes for frame, _ in traceback.walk_stack(inspect.currentframe()))

    def may_hide_a_check(self) -> bool:
        snapshots = None if hasattr(self._config, "workerinput") else getattr(self._config, "_syrupy", None)
        return self._noticed or bool(snapshots and snapshots.report.num_unused)
