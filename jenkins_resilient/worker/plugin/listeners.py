"""The conftest files and plugins that act as a session ends, and so need whole sessions and every test's report."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

import pytest

from jenkins_resilient.worker.plugin.origins import is_project, source

_ENDING_HOOKS = (
    "pytest_runtestloop",
    "pytest_sessionfinish",
    "pytest_terminal_summary",
    "pytest_unconfigure",
    "pytest_configure_node",
    "pytest_testnodeready",
    "pytest_testnodedown",
    "pytest_runtest_logreport",
)
# In an installed plugin these alone gather nothing from other sessions.
_ONLY_THE_PROJECTS = ("pytest_unconfigure", "pytest_runtest_logreport")
# Their hooks neither stop what forks would share nor need the other sessions' reports, or else jr handles them itself.
_HARMLESS = re.compile(
    r"(_pytest|jenkins_resilient|xdist|pytest_cov|_?hypothesis\w*|pytest_asyncio|anyio|pytest_django|pytest_timeout"
    r"|pytest_randomly|pytest_benchmark|pytest_playwright\w*|pytest_base_url|pytest_metadata|pytest_subtests)\b"
)
_SETS_STATUS = re.compile(r"""\.exitstatus\s*\|?=[^=]|["']exitstatus["']\s*,""")
_EXITS = re.compile(r"\b(pytest|sys)\.exit\(")
_KNOWS_OF_WORKERS = re.compile(r"workerinput|is_xdist_|get_xdist_|add_cleanup")


class Listener(NamedTuple):
    hook: str
    file: str


def listeners(config: pytest.Config) -> list[Listener]:
    found = []
    for hook in _ENDING_HOOKS:
        for each in getattr(config.hook, hook).get_hookimpls():
            file = getattr(getattr(each.function, "__code__", None), "co_filename", "")
            counts = is_project(file) or hook not in _ONLY_THE_PROJECTS
            if counts and not _HARMLESS.match(str(each.function.__module__)):
                found.append(Listener(hook, file))
    return found


def may_fail_the_session(config: pytest.Config) -> bool:
    """Whether one of them seems to set the exit status, itself or through other code of the project."""
    files = {listener.file for listener in listeners(config)}
    if any(_SETS_STATUS.search(source(file)) or _EXITS.search(source(file)) for file in files):
        return True
    modules = _project_files(sys.modules.values()) if files else ()
    return any(_SETS_STATUS.search(source(file)) for file in modules)


def has_checks(config: pytest.Config) -> bool:
    """Whether a session's end may be failed by what its tests did."""
    at_the_end = [listener.file for listener in listeners(config) if listener.hook != "pytest_runtest_logreport"]
    return any(is_project(file) or _SETS_STATUS.search(source(file)) for file in at_the_end)


def acts_on_unconfigure(config: pytest.Config) -> bool:
    """An installed plugin that does is no listener, and yet may fail the process in which a test ran."""
    hooks = config.hook.pytest_unconfigure.get_hookimpls()
    return not all(_HARMLESS.match(str(each.function.__module__)) for each in hooks)


def has_installed(config: pytest.Config) -> bool:
    """Whether one of them is an installed plugin, such as pytest-html."""
    return not all(is_project(listener.file) for listener in listeners(config))


def obstacle(config: pytest.Config) -> str:
    """Why a fork would not be a whole session: it would stop what it never started, or be told too late who it is."""
    for listener in listeners(config):
        return f"{_name(config, listener.file)} has {listener.hook}"
    for file in _project_files(config.pluginmanager.get_plugins()):
        if word := _KNOWS_OF_WORKERS.search(source(file)):
            return f"{_name(config, file)} uses {word[0]}"
    return ""


def wants_reports(config: pytest.Config) -> bool:
    option: Any = config.option
    summaries = getattr(option, "durations", None) is not None or getattr(option, "hypothesis_show_statistics", False)
    asks_terminal = any(
        "terminalreporter" in source(file) for file in _project_files(config.pluginmanager.get_plugins())
    )
    return bool(summaries or asks_terminal or listeners(config))


def reads_reports(config: pytest.Config) -> bool:
    hooks = (
        *config.hook.pytest_runtest_makereport.get_hookimpls(),
        *config.hook.pytest_runtest_logreport.get_hookimpls(),
    )
    return wants_reports(config) or not all(_HARMLESS.match(str(each.function.__module__)) for each in hooks)


def _project_files(modules: Iterable[object]) -> list[str]:
    files = (vars(module).get("__file__") for module in list(modules) if type(module) is ModuleType)
    return sorted(file for file in files if isinstance(file, str) and is_project(file))


def _name(config: pytest.Config, file: str) -> str:
    root = f"{config.rootpath}{os.sep}"
    return file[len(root) :] if file.startswith(root) and is_project(file) else file.rpartition(f"packages{os.sep}")[2]
