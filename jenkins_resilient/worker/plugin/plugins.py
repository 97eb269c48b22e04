"""The options, hooks and fixtures of pytest and of particular plugins that jr takes over or refuses."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import internals
from jenkins_resilient.worker.plugin.messages import Launch

HONOURED_BY_JR = ("basetemp", "xmlpath", "junitprefix", "maxfail", "lf", "fail_on_flaky", "maxworkerrestart")
_TAKEN_OVER = {"dist": "no", "distload": False, "maxfail": 0, "lf": False, "xmlpath": None}
_WITHOUT_WRITING = {"htmlpath": None, "json_report": False, "report_log": None, "store_durations": False}
_WITHOUT_CLEARING = {"cacheclear": False, "clean_alluredir": False, "cov_append": True, "log_file_mode": "a"}
_UNDONE_BY = {
    "numprocesses": "-n0",
    "maxfail": "--maxfail=0",
    "reruns": "--reruns=0",
    "retries": "--retries=0",
    "cov_source": "--no-cov",
    "randomly_reorganize": "--randomly-dont-reorganize",
    "random_order_enabled": "--random-order-bucket=none",
}
_RUNNING_NO_TESTS = ("--collect-only", "--setup-only", "--setup-plan")
_ONLY_PRINTING = ("--help", "--version", "--markers", "--fixtures", "--fixtures-per-test", "--cache-show")
_INTERACTIVE = ("--pdb", "--trace", "--stepwise", "--stepwise-skip", "--stepwise-reset", "--looponfail")
_NOT_IMITATED = ("--tx", "--px", "--ramp", "--snapshot-update")
_BENCHMARKING = ("--benchmark-compare-fail", "--benchmark-save", "--benchmark-autosave", "--benchmark-json")


def _set(options: argparse.Namespace, values: Mapping[str, object]) -> None:
    for name, value in values.items():
        if hasattr(options, name):
            setattr(options, name, value)


def take_over(options: argparse.Namespace, launch: Launch) -> None:
    """jr distributes, decides when to stop, and writes the JUnit XML.

    Only the first session may clear a plugin's output, and only one that can have the last word may write it.
    """
    role, seed = launch["role"], launch["seed"]
    _set(options, {**_TAKEN_OVER, "basetemp": launch["basetemp"]})
    if getattr(options, "numprocesses", None):
        options.numprocesses = 0
    if role != "first" or not launch["reports"]:
        _set(options, _WITHOUT_CLEARING)
    if role == "later" or not launch["reports"]:
        _set(options, _WITHOUT_WRITING)
    if not launch["reports"]:
        _set(options, {"no_cov": True})
    if getattr(options, "randomly_seed", None) == "default":
        options.randomly_seed = seed
    if str(getattr(options, "random_order_seed", "")).startswith("default:"):
        options.random_order_seed = f"default:{seed}"


def plain_arguments(asked: dict[str, object]) -> list[str]:
    return [argument for name, argument in _UNDONE_BY.items() if asked.get(name)]


def refuse(config: pytest.Config) -> None:
    """Raise a usage error for an option that jr cannot honour."""
    flags = (*_RUNNING_NO_TESTS, *_ONLY_PRINTING, *_INTERACTIVE, *_NOT_IMITATED, *_BENCHMARKING)
    options, refused = config.option, [flag for flag in flags if config.getoption(flag, None)]
    if getattr(options, "max_suite_reruns", None) is not None:
        refused.append("--max-suite-reruns")
    if re.search("create|fix|update|trim|review", str(getattr(options, "inline_snapshot", ""))):
        refused.append(f"--inline-snapshot={options.inline_snapshot}")
    if getattr(options, "dist", "") == "each":
        refused.append("--dist each")
    if getattr(options, "lf", False) and getattr(options, "last_failed_no_failures", "") == "none":
        refused.append("--last-failed-no-failures none")
    if refused:
        raise pytest.UsageError(f"{refused[0]} cannot be used under jr; run pytest itself for that")


def keep_ids_out_of_cache(config: pytest.Config) -> None:
    """An id may hold a secret, so pytest stores ids only under --ff and --nf, which need them."""
    for plugin, option in (("lfplugin", "failedfirst"), ("nfplugin", "newfirst")):
        if not getattr(config.option, option, False):
            internals.silence(config, config.pluginmanager.get_plugin(plugin))


def fails_on_leaks(config: pytest.Config) -> bool:
    """From 8.4 on, pytest collects garbage as it exits, and an unclosed file then fails it if warnings are errors."""
    filters = [*config.getini("filterwarnings"), *(config.getoption("pythonwarnings", None) or ()), *sys.warnoptions]
    return pytest.version_tuple[:2] >= (8, 4) and any(entry.strip().startswith("e") for entry in filters)


def why_one_session(config: Any) -> str:
    """Without `DeferXDist`, syrupy passes over unused snapshots in a worker, where plain pytest would be red."""
    syrupy = sys.modules.get("syrupy")
    if not config.pluginmanager.is_registered(syrupy or object()) or hasattr(syrupy, "DeferXDist"):
        return ""
    if config.option.warn_unused_snapshots or not any(config.rootpath.rglob("__snapshots__")):
        return ""
    return "syrupy before 5.5.1 finds unused snapshots only in a single session"


def override_fixtures(config: pytest.Config, launch: Launch, record: Callable[[str, object], None]) -> None:
    """Wrap those that would lose something under jr. `record` gives a property to the test in hand."""

    @pytest.fixture(scope="session")
    def record_testsuite_property() -> Callable[[str, object], None]:
        """pytest's own keeps nothing, since it writes no JUnit XML here."""
        return record

    @pytest.fixture(scope="session")
    def delete_output_dir(request: pytest.FixtureRequest) -> None:
        """Under Playwright, each session would begin by deleting the traces of those before it."""
        try:
            os.mkdir(os.path.join(launch["folder"], "playwright"))
        except FileExistsError:
            return
        if launch["reports"]:
            request.getfixturevalue("delete_output_dir")

    # A module, since pytest warns of a wide fixture that is a method.
    plugin = ModuleType("jr-fixtures")
    vars(plugin)["record_testsuite_property"] = record_testsuite_property
    if any(config.pluginmanager.has_plugin(name) for name in ("playwright", "playwright-asyncio")):
        vars(plugin)["delete_output_dir"] = delete_output_dir
    config.pluginmanager.register(plugin)
