"""Carries the tests' reports to the session that has the last word, whose plugins write or judge from them all."""

from __future__ import annotations

import builtins
import glob
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import listeners, plugins
from jenkins_resilient.worker.plugin.messages import REPORTS, Order


class Reports:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.wanted = False
        self.early_warnings: list[warnings.WarningMessage] = []
        """Those from importing the tests."""
        self.failures = 0
        """How many of pytest's `testsfailed` are failed reports, and not the doing of a plugin."""

    def configure(self, config: pytest.Config, wanted_elsewhere: bool) -> None:
        self._config = config
        self.wanted = wanted_elsewhere or listeners.wants_reports(config) or plugins.most_warnings(config) is not None

    def count(self, report: Any) -> None:
        """Called for every report that this process hears."""
        self.failures += report.failed and not hasattr(report, "wasxfail")
        if self.wanted or not hasattr(self._config, "workerinput"):
            plugins.count_for_summaries(self._config, report)

    def save(self, order: Order, reports: Sequence[Any], seen: Sequence[warnings.WarningMessage]) -> None:
        if not self.wanted:
            return
        config = self._config
        worker = getattr(config, "workerinput", {}).get("workerid")
        data = [config.hook.pytest_report_to_serializable(config=config, report=report) for report in reports]
        self._append([order["test"], order["number"], data, list(map(_plain_warning, seen)), worker])

    def save_warnings_of_collection(self) -> None:
        if self.wanted:
            self._append(["", 0, [], list(map(_plain_warning, self.early_warnings)), None])

    def _append(self, record: list[Any]) -> None:
        line = json.dumps(record, default=str, skipkeys=True)
        with open(os.path.join(self._folder, f"{REPORTS}{os.getpid()}"), "a", encoding="utf-8") as file:
            file.write(f"\n{line}")

    def _saved(self) -> Iterator[list[Any]]:
        """Each test's attempts, the last one last."""
        lines: dict[str, list[tuple[int, str]]] = {}
        for path in sorted(glob.glob(os.path.join(glob.escape(self._folder), f"{REPORTS}*")), key=os.path.getmtime):
            with open(path, encoding="utf-8") as file:
                for line in file:
                    try:
                        test, number, *_ = json.loads(line)
                    except ValueError:
                        continue  # Its writer was killed in the middle.
                    lines.setdefault(test, []).append((number, line))
        return ([json.loads(line) for _, line in sorted(attempts)] for attempts in lines.values())

    def replay(self, nodes: dict[str, Any]) -> None:
        """Plugins hear each test's last attempt, so that a flake is no failure. The earlier ones come as sections.

        pytest-html also hears the earlier failures, as the reruns that it knows from pytest-rerunfailures.
        """
        hook = self._config.hook
        listening = hook.pytest_runtest_logreport.get_hookimpls()
        html = [each.function for each in listening if each.function.__module__.startswith("pytest_html.")]
        for attempts in self._saved():
            *earlier, reports = (self._restored(test, data) for test, _, data, *_ in attempts)
            _, _, _, warned, worker = attempts[-1]
            sections = [(f"Attempt {number}", _evidence(each)) for number, each in enumerate(earlier, 1)]
            if reports:
                hook.pytest_runtest_logstart(nodeid=reports[0].nodeid, location=reports[0].location)
            for number, failure in enumerate(report for each in earlier for report in each if report.failed):
                failure.outcome, failure.rerun = "rerun", number
                for hear in html:
                    hear(report=failure)
            for report in reports:
                report.sections += sections
                if worker in nodes:
                    report.node, report.worker_id = nodes[worker], worker
                hook.pytest_runtest_logreport(report=report)
            if reports:
                hook.pytest_runtest_logfinish(nodeid=reports[0].nodeid, location=reports[0].location)
            for category, text, file, line in warned:
                kind = getattr(builtins, category, None) or type(category, (Warning,), {})
                message = warnings.WarningMessage(kind(text), kind, file, line)
                keywords = {"warning_message": message, "when": "runtest", "nodeid": attempts[-1][0], "location": None}
                hook.pytest_warning_recorded.call_historic(kwargs=keywords)

    def _restored(self, test: str, data: Any) -> list[Any]:
        config = self._config
        if isinstance(data, list):
            return [
                config.hook.pytest_report_from_serializable(config=config, data=_with_tuples(each)) for each in data
            ]
        plugins.record_crash(config, test, data["message"], data["output"])
        place, sections = (test.partition("::")[0], 0, test), [("Captured stdout call", data["output"])]
        phases: list[Any] = [
            ("setup", "passed", None),
            ("call", "failed", data["message"]),
            ("teardown", "passed", None),
        ]
        return [
            pytest.TestReport(test, place, {}, outcome, text, when, sections, data["seconds"] * (when == "call"))
            for when, outcome, text in phases
        ]


def _with_tuples(data: dict[str, Any]) -> dict[str, Any]:
    """JSON has made lists of them."""
    for name in ("location", "longrepr"):
        if isinstance(data.get(name), list):
            data[name] = tuple(data[name])
    for name in ("sections", "user_properties"):
        data[name] = [tuple(pair) for pair in data.get(name, ())]
    return data


def _plain_warning(seen: warnings.WarningMessage) -> list[Any]:
    return [seen.category.__name__, str(seen.message), seen.filename, seen.lineno]


def _evidence(reports: Sequence[Any]) -> str:
    sections = dict.fromkeys(section for report in reports for section in report.sections)
    parts = [report.longreprtext for report in reports if not report.passed]
    return "\n".join([*parts, *(f"--- {title} ---\n{text}" for title, text in sections)])
