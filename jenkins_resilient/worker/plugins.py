"""Living with other pytest plugins: those that distribute, retry, report or measure coverage."""

from __future__ import annotations

import argparse
import os
import sys
import uuid
import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import pytest

_RETRYING = {"pytest_rerunfailures", "flaky.flaky_pytest_plugin", "pytest_retry.retry_plugin"}
_OVERRIDES: dict[str, object] = {
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "maxfail": 0,
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "xmlpath": None,
}
_NEED_ONE_PROCESS_OR_RUN_NOTHING = {
    "collectonly": "--collect-only",
    "setuponly": "--setup-only",
    "setupplan": "--setup-plan",
    "help": "--help",
    "version": "--version",
    "markers": "--markers",
    "showfixtures": "--fixtures",
    "update_snapshots": "--snapshot-update",
    "benchmark_compare_fail": "--benchmark-compare-fail",
    "benchmark_save": "--benchmark-save",
    "benchmark_autosave": "--benchmark-autosave",
    "benchmark_json": "--benchmark-json",
    "show_fixtures_per_test": "--fixtures-per-test",
    "cacheshow": "--cache-show",
    "usepdb": "--pdb",
    "trace": "--trace",
}
_COVERAGE = "_cov"
_TERMINAL = "terminalreporter"


def override_options(options: argparse.Namespace) -> None:
    """jr distributes, decides when to stop, and writes the JUnit XML."""
    for name, value in _OVERRIDES.items():
        if hasattr(options, name):
            setattr(options, name, value)


def refuse_options(options: argparse.Namespace) -> None:
    for name, flag in _NEED_ONE_PROCESS_OR_RUN_NOTHING.items():
        if getattr(options, name, False):
            raise pytest.UsageError(f"{flag} cannot be used under jr; run pytest itself for that")


def stop_retrying(config: pytest.Config) -> None:
    """Their options and markers are still accepted, but a retry inside a process would be hidden from us."""
    for plugin in config.pluginmanager.get_plugins():
        if getattr(plugin, "__name__", None) in _RETRYING:
            config.pluginmanager.unregister(plugin)
            config.addinivalue_line("markers", "flaky: accepted, but jr decides the retries")


class _Muted:
    """Stands in for a plugin that others look up by name, but has only the hooks to `keep`."""

    def __init__(self, plugin: object, keep: Sequence[str]) -> None:
        vars(self).update({name: getattr(plugin, name) for name in keep if hasattr(plugin, name)})
        self.plugin = plugin

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plugin, name)


def _mute(config: pytest.Config, name: str, keep: Sequence[str] = ()) -> None:
    plugin = config.pluginmanager.get_plugin(name)
    if plugin is not None:
        config.pluginmanager.unregister(plugin)
        config.pluginmanager.register(_Muted(plugin, keep), name)


def mute_idle_plugins(config: pytest.Config) -> None:
    """Their hooks run for every test, and would do nothing."""
    _mute(config, "lfplugin")
    if config.pluginmanager.has_plugin("faulthandler") and not float(config.getini("faulthandler_timeout") or 0):
        _mute(config, "faulthandler", keep=["pytest_unconfigure"])


def mute_snapshot_reports(config: pytest.Config) -> None:
    """syrupy would take every snapshot that another process checked for an unused one."""
    for name, plugin in config.pluginmanager.list_name_plugin():
        if getattr(plugin, "__name__", None) == "syrupy":
            _mute(config, name, keep=["pytest_assertrepr_compare"])


def fails_on_leaks(config: pytest.Config) -> bool:
    """From 8.4 on, pytest collects garbage as it exits, and an unclosed file then fails it if warnings are errors."""
    filters = [*config.getini("filterwarnings"), *(config.getoption("pythonwarnings", None) or ()), *sys.warnoptions]
    return pytest.version_tuple[:2] >= (8, 4) and any(entry.strip().startswith("e") for entry in filters)


def mute_terminal(config: pytest.Config) -> None:
    _mute(config, _TERMINAL)


def count_for_summaries(config: pytest.Config, report: Any) -> None:
    """Summaries look at the terminal's tally."""
    if terminal := config.pluginmanager.get_plugin(_TERMINAL):
        category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        terminal.stats.setdefault(category, []).append(report)


def most_warnings(config: pytest.Config) -> int | None:
    """pytest's --max-warnings, which the terminal would have enforced."""
    if not hasattr(config.option, "max_warnings"):
        return None
    most = config.getini("max_warnings") if config.option.max_warnings is None else config.option.max_warnings
    return None if most in (None, "") else int(most)


def write_summaries(config: pytest.Config, status: int) -> None:
    """Let plugins add their sections, such as the coverage table."""
    muted = config.pluginmanager.get_plugin(_TERMINAL)
    if isinstance(muted, _Muted):
        config.hook.pytest_terminal_summary(terminalreporter=muted.plugin, exitstatus=status, config=config)


def leave_coverage_report_to_others(config: pytest.Config) -> None:
    """This process measures; only the first template combines and reports."""
    _mute(config, _COVERAGE)


def coverage_of(config: pytest.Config) -> Any:
    return getattr(getattr(config.pluginmanager.get_plugin(_COVERAGE), "cov_controller", None), "cov", None)


def save_coverage(config: pytest.Config, coverage: Any) -> None:
    os.chdir(config.invocation_params.dir)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        coverage.stop()
        coverage.save()


def has_xdist(config: pytest.Config) -> bool:
    return hasattr(config.hook, "pytest_configure_node") and config.hook.pytest_configure_node.has_spec()


def worker_inputs(config: pytest.Config, slots: int) -> list[dict[str, Any]]:
    """What xdist would tell each worker, with whatever plugins add to that. pytest-django names its databases by it."""
    run = uuid.uuid4().hex
    inputs = [{"workerid": f"gw{index}", "workercount": slots, "testrunuid": run} for index in range(slots)]
    if has_xdist(config):
        left_out = [config.pluginmanager.get_plugin(_COVERAGE)]
        configure = config.pluginmanager.subset_hook_caller("pytest_configure_node", list(filter(None, left_out)))
        for given in inputs:
            configure(
                node=SimpleNamespace(workerinput=given, config=config, gateway=SimpleNamespace(id=given["workerid"]))
            )
    return inputs


def become_worker(config: Any, given: dict[str, Any]) -> None:
    config.workerinput, config.workeroutput = given, {}


class WorkerFixtures:
    """xdist's fixtures, for when it is not installed."""

    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        return os.environ["PYTEST_XDIST_WORKER"]

    @pytest.fixture(scope="session")
    def testrun_uid(self) -> str:
        return os.environ["PYTEST_XDIST_TESTRUNUID"]
