"""pytest's options, and those of its plugins, that jr takes over or refuses."""

from __future__ import annotations

import argparse
import re

import pytest

from jenkins_resilient.worker.plugin.messages import Launch

_TAKEN_OVER: dict[str, object] = {"dist": "no", "distload": False, "maxfail": 0, "lf": False, "xmlpath": None}
_WITHOUT_WRITING: dict[str, object] = {
    "htmlpath": None,
    "json_report": False,
    "report_log": None,
    "store_durations": False,
}
_WITHOUT_CLEARING: dict[str, object] = {
    "cacheclear": False,
    "clean_alluredir": False,
    "cov_append": True,
    "log_file_mode": "a",
}
_UNDONE_BY = {
    "numprocesses": "-n0",
    "maxfail": "--maxfail=0",
    "reruns": "--reruns=0",
    "retries": "--retries=0",
    "cov_source": "--no-cov",
    "randomly_reorganize": "--randomly-dont-reorganize",
    "random_order_enabled": "--random-order-bucket=none",
}
_REFUSED = {
    "collectonly": "--collect-only",
    "setuponly": "--setup-only",
    "setupplan": "--setup-plan",
    "help": "--help",
    "version": "--version",
    "markers": "--markers",
    "showfixtures": "--fixtures",
    "show_fixtures_per_test": "--fixtures-per-test",
    "cacheshow": "--cache-show",
    "usepdb": "--pdb",
    "trace": "--trace",
    "stepwise": "--stepwise",
    "stepwise_skip": "--stepwise-skip",
    "stepwise_reset": "--stepwise-reset",
    "looponfail": "--looponfail",
    "tx": "--tx",
    "px": "--px",
    "ramp": "--ramp",
    "update_snapshots": "--snapshot-update",
    "benchmark_compare_fail": "--benchmark-compare-fail",
    "benchmark_save": "--benchmark-save",
    "benchmark_autosave": "--benchmark-autosave",
    "benchmark_json": "--benchmark-json",
}


def _set(options: argparse.Namespace, values: dict[str, object]) -> None:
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


def refuse(options: argparse.Namespace) -> None:
    refused = [flag for name, flag in _REFUSED.items() if getattr(options, name, False)]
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
