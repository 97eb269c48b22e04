"""What the conftest files and plugins do with the tests' reports and at the end of a session."""

from __future__ import annotations

import inspect
import os
import re
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import pytest

_ENDING = ("pytest_runtestloop", "pytest_sessionfinish", "pytest_terminal_summary", "pytest_testnodedown")
_REPORTING = ("pytest_runtest_logreport", "pytest_runtest_logfinish", "pytest_terminal_summary")
# Their hooks need no other session's reports, or else jr handles them itself.
_SELF_CONTAINED = re.compile(
    r"(_pytest|jenkins_resilient|xdist|pytest_cov|_?hypothesis\w*|pytest_asyncio|anyio|pytest_django|pytest_timeout"
    r"|pytest_randomly|pytest_benchmark|pytest_playwright\w*|pytest_base_url|pytest_metadata|pytest_subtests)\b"
)
_REPLAYABLE = ("pytest_html", "pytest_jsonreport", "pytest_reportlog")
_SETS_STATUS = re.compile(r"""\.exitstatus\s*\|?=(?!=|\s*(0|[\w.]*\bOK)\s*(#|$))|["']exitstatus["']\s*,""", re.M)
_EXITS = re.compile(r"\b(pytest|sys)\.exit\(")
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
    """The installed plugins' objects that gather reports, may not be able to do so from a replay, and judge nothing."""
    spared = (*_REPLAYABLE, *gates(config))
    functions = (each for each in implementing(config, "pytest_runtest_logreport") if not is_project(_file(each)))
    ending = [getattr(each, "__self__", None) for each in implementing(config, "pytest_sessionfinish")]
    objects = (getattr(each, "__self__", None) for each in functions if not each.__module__.startswith(spared))
    return [each for each in objects if each is not None and each in ending]


def has_checks(config: pytest.Config) -> bool:
    """Whether a session's end may be failed by what its tests did."""
    functions = implementing(config, *_ENDING, "pytest_unconfigure")
    return any(is_project(_file(function)) for function in functions) or bool(gates(config))


def gates(config: pytest.Config) -> list[str]:
    """The modules whose hooks seem to set the exit status. A wrong guess makes a session run again for nothing."""
    functions = implementing(config, *_ENDING, "pytest_unconfigure")
    return [
        function.__module__
        for function in functions
        if _sets_status(_file(function))
        or _exits(function)
        or (is_project(_file(function)) and any(map(_sets_status, _project_files())))
    ]


def _exits(function: Any) -> bool:
    with suppress(OSError, TypeError):
        return bool(_EXITS.search(inspect.getsource(function)))
    return False


@cache
def _sets_status(file: str) -> bool:
    with suppress(OSError), open(file, encoding="utf-8", errors="replace") as opened:
        source = opened.read()
        return "exitstatus" in source and bool(_SETS_STATUS.search(source))
    return False


def _project_files() -> list[str]:
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(sys))
    return [file for file in files if isinstance(file, str) and is_project(file)]
