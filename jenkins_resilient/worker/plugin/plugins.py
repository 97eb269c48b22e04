"""Living with particular plugins: pytest's terminal and cache, pytest-cov, syrupy, Playwright and Allure."""

from __future__ import annotations

import os
import sys
import uuid
import warnings
from contextlib import suppress
from types import ModuleType, SimpleNamespace
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import internals

COVERAGE = "_cov"
_TERMINAL = "terminalreporter"


def mute_terminal(config: pytest.Config) -> None:
    """It prints nothing, but keeps the tallies at which plugins look."""
    tallies = ["pytest_warning_recorded", "pytest_collectreport", "pytest_deselected", "pytest_internalerror"]
    internals.silence(config, config.pluginmanager.get_plugin(_TERMINAL), keep=tallies)


def mute_idle_plugins(config: pytest.Config) -> None:
    """Their hooks run for every test or session, and would do nothing."""
    get = config.pluginmanager.get_plugin
    internals.silence(config, get("lfplugin"))
    if not getattr(config.option, "newfirst", False):
        internals.silence(config, get("nfplugin"))
    if get("faulthandler") and not float(config.getini("faulthandler_timeout") or 0):
        internals.silence(config, get("faulthandler"), keep=["pytest_unconfigure"])


def fails_on_leaks(config: pytest.Config) -> bool:
    """From 8.4 on, pytest collects garbage as it exits, and an unclosed file then fails it if warnings are errors."""
    filters = [*config.getini("filterwarnings"), *(config.getoption("pythonwarnings", None) or ()), *sys.warnoptions]
    return pytest.version_tuple[:2] >= (8, 4) and any(entry.strip().startswith("e") for entry in filters)


def count_for_summaries(config: pytest.Config, report: Any) -> None:
    if terminal := config.pluginmanager.get_plugin(_TERMINAL):
        category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        terminal.stats.setdefault(category, []).append(report)


def most_warnings(config: pytest.Config) -> int | None:
    """pytest's --max-warnings, which the terminal would have enforced."""
    if not hasattr(config.option, "max_warnings"):
        return None
    most = config.getini("max_warnings") if config.option.max_warnings is None else config.option.max_warnings
    return None if most in (None, "") else int(most)


def write_summaries(session: pytest.Session, status: int) -> None:
    """Let plugins add their sections, such as the coverage table."""
    config = session.config
    if (terminal := config.pluginmanager.get_plugin(_TERMINAL)) is None:
        return
    config.hook.pytest_terminal_summary(terminalreporter=terminal, exitstatus=status, config=config)
    most, count = most_warnings(config), len(terminal.stats.get("warnings", ()))
    if most is not None and count > most:
        terminal.write_line(f"FAIL {count} warnings are more than the {most} that --max-warnings allows")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED if session.exitstatus == 0 else session.exitstatus


def _coverage(config: pytest.Config) -> Any:
    return getattr(getattr(config.pluginmanager.get_plugin(COVERAGE), "cov_controller", None), "cov", None)


def measures_coverage(config: pytest.Config) -> bool:
    return _coverage(config) is not None


def expect_no_coverage(config: pytest.Config) -> None:
    """For a session that only combines what the others have measured."""
    if coverage := _coverage(config):
        quiet = [*coverage.get_option("run:disable_warnings"), "module-not-imported", "no-data-collected"]
        coverage.set_option("run:disable_warnings", quiet)


def coverage_failed(config: pytest.Config) -> bool:
    plugin: Any = config.pluginmanager.get_plugin(COVERAGE)
    if getattr(plugin, "cov_total", None) is None or plugin.options.cov_fail_under is None:
        return False
    # pytest-cov has an option for the precision only from version 6 on.
    precision = getattr(plugin.options, "cov_precision", plugin.cov_controller.cov.config.precision)
    judge = sys.modules["coverage.results"].should_fail_under
    return bool(judge(plugin.cov_total, plugin.options.cov_fail_under, precision))


def start_coverage_as_usual(config: pytest.Config) -> None:
    """In a worker pytest-cov would start again, to talk to xdist's controller."""
    if plugin := config.pluginmanager.get_plugin(COVERAGE):
        plugin.pytest_sessionstart(SimpleNamespace(config=SimpleNamespace(pluginmanager=config.pluginmanager)))
        keep_one_coverage_collector(config)


def keep_one_coverage_collector(config: pytest.Config) -> None:
    """Before version 7, pytest-cov also starts another for each test that runs in a fork."""
    internals.silence(config, config.pluginmanager.get_plugin(COVERAGE), keep=["pytest_runtest_call"])


def hand_over_coverage(config: pytest.Config) -> None:
    """Save what this process has measured, and leave the report to the one that has the last word."""
    if coverage := _coverage(config):
        os.chdir(config.invocation_params.dir)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            coverage.stop()
            coverage.save()
        # Before version 7, pytest-cov gives a session and its forks one file, which each would replace.
        with suppress(FileNotFoundError):
            os.rename(file := coverage.get_data().data_filename(), f"{file}.{os.getpid()}")
        plugin: Any = config.pluginmanager.get_plugin(COVERAGE)
        plugin.cov_controller, plugin.options.cov_report, plugin.options.cov_fail_under = None, {}, None


def why_one_session(config: Any) -> str:
    """Without `DeferXDist`, syrupy passes over unused snapshots in a worker, where plain pytest would be red."""
    syrupy = sys.modules.get("syrupy")
    if not config.pluginmanager.is_registered(syrupy or object()) or hasattr(syrupy, "DeferXDist"):
        return ""
    if config.option.warn_unused_snapshots or not any(config.rootpath.rglob("__snapshots__")):
        return ""
    return "syrupy before 5.5.1 finds unused snapshots only in a single session"


def clear_playwright_output_once(config: pytest.Config, folder: str, *, wanted: bool) -> None:
    """Each session would begin by deleting the traces of those before it."""

    @pytest.fixture(scope="session")
    def delete_output_dir(request: pytest.FixtureRequest) -> None:
        try:
            os.mkdir(os.path.join(folder, "playwright"))
        except FileExistsError:
            return
        if wanted:
            request.getfixturevalue("delete_output_dir")

    if any(config.pluginmanager.has_plugin(name) for name in ("playwright", "playwright-asyncio")):
        # A module, since pytest warns of a wide fixture that is a method.
        plugin = ModuleType("jr-playwright")
        vars(plugin)["delete_output_dir"] = delete_output_dir
        config.pluginmanager.register(plugin)


def record_crash(config: pytest.Config, test: str, message: str, output: str) -> None:
    """Allure writes a test's result from the process that ran it, which for this test did not live to do so."""
    if not config.pluginmanager.has_plugin("allure_listener"):
        return
    model, commons = sys.modules["allure_commons.model2"], sys.modules["allure_commons"]
    file, *inside = test.partition("[")[0].split("::")
    result = model.TestResult(
        uuid=str(uuid.uuid4()),
        name=test.rpartition("::")[2],
        fullName=".".join([file.removesuffix(".py").replace("/", "."), *inside[:-1]]) + f"#{''.join(inside[-1:])}",
        status=model.Status.BROKEN,
        statusDetails=model.StatusDetails(message=message, trace=output),
    )
    commons.plugin_manager.hook.report_result(result=result)
