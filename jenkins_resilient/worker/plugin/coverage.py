"""pytest-cov where this machine runs only a part of the suite: what it measures is handed on, and judged as a whole."""

from __future__ import annotations

import json
import os
import re
import sys
import warnings
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import plugins

_TABLES = ("term", "term-missing")


class CoveragePart:
    def __init__(self, config: pytest.Config, file: str) -> None:
        """This takes the threshold and the table away from pytest-cov."""
        self._file, self._top = file, str(config.invocation_params.dir)
        plugin: Any = config.pluginmanager.get_plugin(plugins.COVERAGE)
        self._plugin, options = plugin, plugin.options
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
        try:
            return os.path.relpath(whole, os.path.realpath(self._top)).replace(os.sep, "/")
        except ValueError:
            return whole  # It is on another drive.

    def _analysed(self, coverage: Any) -> dict[str, Any]:
        report = f"{self._file}.report"
        try:
            coverage.json_report(outfile=report, ignore_errors=True)
        except sys.modules["coverage.exceptions"].NoDataError:
            return {}
        with open(report, encoding="utf-8") as file:
            return dict(json.load(file)["files"])

    def save(self) -> None:
        """Call it once pytest-cov has combined the data of this machine's sessions."""
        coverage = self._plugin.cov_controller.cov
        self._plugin.cov_total = None  # Or the merge would repeat its summary, which speaks of this part's files.
        os.chdir(self._top)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            analysed = self._analysed(coverage)
        data = coverage.get_data()
        raw_names = {self._portable(name): name for name in data.measured_files()}
        files = {}
        for path, found in analysed.items():
            name, summary = self._portable(path), found["summary"]
            raw = raw_names.get(name, path)
            measures = {"statements": {"total": summary["num_statements"], "missed": _texts(found["missing_lines"])}}
            if "num_branches" in summary:
                measures["branches"] = {"total": summary["num_branches"], "missed": _texts(found["missing_branches"])}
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


def _texts(places: list[Any]) -> list[str]:
    return [str(place) for place in places]
