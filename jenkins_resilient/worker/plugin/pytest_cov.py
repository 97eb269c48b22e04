"""Has pytest-cov measure in every session, and report and judge only in the one that has the last word."""

from __future__ import annotations

import json
import os
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import internals
from jenkins_resilient.worker.plugin.outcomes import relative

_TABLES = ("term", "term-missing")


def plugin_in(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("_cov")


def measurer(config: pytest.Config) -> Any:
    """coverage.py's own object; None if nothing is measured."""
    return getattr(getattr(plugin_in(config), "cov_controller", None), "cov", None)


def expect_no_data(config: pytest.Config) -> None:
    """For a session that only combines what the others have measured."""
    if coverage := measurer(config):
        quiet = [*coverage.get_option("run:disable_warnings"), "module-not-imported", "no-data-collected"]
        coverage.set_option("run:disable_warnings", quiet)


def is_under_threshold(config: pytest.Config) -> bool:
    plugin = plugin_in(config)
    if getattr(plugin, "cov_total", None) is None or plugin.options.cov_fail_under is None:
        return False
    # pytest-cov has an option for the precision only from version 6 on.
    precision = getattr(plugin.options, "cov_precision", plugin.cov_controller.cov.config.precision)
    judge = sys.modules["coverage.results"].should_fail_under
    return bool(judge(plugin.cov_total, plugin.options.cov_fail_under, precision))


def start_as_usual(config: pytest.Config) -> None:
    """In a worker pytest-cov would start again, to talk to xdist's controller."""
    if plugin := plugin_in(config):
        plugin.pytest_sessionstart(SimpleNamespace(config=SimpleNamespace(pluginmanager=config.pluginmanager)))
        keep_one_collector(config)


def keep_one_collector(config: pytest.Config) -> None:
    """Before version 7, pytest-cov also starts another for each test that runs in a fork."""
    internals.silence(config, plugin_in(config), keep=["pytest_runtest_call"])


def hand_over(config: pytest.Config) -> None:
    """Save what this process has measured, and leave the report to the one that has the last word."""
    if coverage := measurer(config):
        os.chdir(config.invocation_params.dir)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            coverage.stop()
            coverage.save()
        # Before version 7, pytest-cov gives a session and its forks one file, which each would replace.
        with suppress(FileNotFoundError):
            os.rename(file := coverage.get_data().data_filename(), f"{file}.{os.getpid()}")
        plugin = plugin_in(config)
        plugin.cov_controller, plugin.options.cov_report, plugin.options.cov_fail_under = None, {}, None


class Part:
    """Where this machine runs only a part of the suite, what it measures is handed on, and judged as a whole."""

    def __init__(self, config: pytest.Config, file: str) -> None:
        """This takes the threshold and the table away from pytest-cov."""
        self._file, self._top = file, str(config.invocation_params.dir)
        plugin = self._plugin = plugin_in(config)
        options = plugin.options
        least, options.cov_fail_under = options.cov_fail_under, None
        precision = getattr(options, "cov_precision", 0) or 0
        self._thresholds = [{"least": least, "precision": precision}] if least else []
        asked = options.cov_report if isinstance(options.cov_report, dict) else dict.fromkeys(options.cov_report)
        self._reporting = {
            "kinds": list(asked),
            "config": self._portable(options.cov_config),
            "sources": [self._portable(source) for source in options.cov_source or ()],
            "precision": precision,
            "skip_covered": "skip-covered" in asked.values(),
            "unless_failed": bool(options.no_cov_on_fail),
        }
        options.cov_report = {kind: place for kind, place in asked.items() if kind not in _TABLES}
        plugin.cov_controller.cov_report = options.cov_report

    def _portable(self, path: Any) -> str:
        """The same on every machine, wherever its workspace and its installed packages are."""
        whole = os.path.realpath(os.path.join(self._top, path))
        if installed := re.search(r".*[/\\]((site|dist)-packages[/\\].*)", whole):
            return installed[1].replace(os.sep, "/")
        return relative(whole, os.path.realpath(self._top)).replace(os.sep, "/")

    def save(self) -> None:
        """Call it once pytest-cov has combined the data of this machine's sessions."""
        coverage = self._plugin.cov_controller.cov
        self._plugin.cov_total = None  # Or the merge would repeat its summary, which speaks of this part's files.
        os.chdir(self._top)
        analysed = {}
        with warnings.catch_warnings(), suppress(sys.modules["coverage.exceptions"].NoDataError):
            warnings.simplefilter("ignore")
            coverage.json_report(outfile=(report := f"{self._file}.report"), ignore_errors=True)
            analysed = json.loads(Path(report).read_bytes())["files"]
        data = coverage.get_data()
        raw_names = {self._portable(name): name for name in data.measured_files()}
        files = {}
        for path, found in analysed.items():
            name, summary = self._portable(path), found["summary"]
            raw = raw_names.get(name, path)
            measures = {
                kind: {"total": summary[f"num_{kind}"], "missed": list(map(str, found[missed]))}
                for kind, missed in (("statements", "missing_lines"), ("branches", "missing_branches"))
                if f"num_{kind}" in summary
            }
            lines, arcs = data.lines(raw) or [], data.arcs(raw) or []
            files[name] = {
                "measures": measures,
                "ran": bool(lines),
                "lines": [] if arcs else lines,
                "arcs": arcs,
                "tracer": data.file_tracer(raw) or "",
            }
        with open(self._file, "w", encoding="utf-8") as file:
            json.dump({"files": files, "thresholds": self._thresholds, "reporting": self._reporting}, file)
