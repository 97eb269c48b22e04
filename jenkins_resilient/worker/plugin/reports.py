"""Carries the tests' reports to the session that has the last word, whose plugins write or judge from them all."""

from __future__ import annotations

import builtins
import json
import os
import sys
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import checks, internals
from jenkins_resilient.worker.plugin.messages import REPORTS


class Reports:
    """It also stands in for pytest's terminal, which prints nothing but keeps the tallies at which plugins look."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.wanted = False
        self.early_warnings: list[warnings.WarningMessage] = []
        """Those from importing the tests."""
        self.failures = 0
        """How many of pytest's `testsfailed` are failed reports, and not the doing of a plugin."""

    def mute_terminal(self, config: pytest.Config) -> None:
        self._config = config
        self._terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
        tallies = ["pytest_warning_recorded", "pytest_collectreport", "pytest_deselected", "pytest_internalerror"]
        internals.silence(config, self._terminal, keep=tallies)

    def configure(self, wanted_elsewhere: bool) -> None:
        """Call it once collection has loaded every conftest."""
        self.wanted = wanted_elsewhere or checks.wants_reports(self._config) or _most_warnings(self._config) is not None

    def count(self, report: Any) -> None:
        """Called for every report that this process hears."""
        self.failures += report.failed and not hasattr(report, "wasxfail")
        if self._terminal and (self.wanted or not hasattr(self._config, "workerinput")):
            category = self._config.hook.pytest_report_teststatus(report=report, config=self._config)[0]
            self._terminal.stats.setdefault(category, []).append(report)

    def write_summaries(self, session: pytest.Session, status: int) -> bool:
        """Let plugins add their sections, such as the coverage table. Say whether there were too many warnings."""
        config, terminal = self._config, self._terminal
        if terminal is None:
            return False
        config.hook.pytest_terminal_summary(terminalreporter=terminal, exitstatus=status, config=config)
        most, count = _most_warnings(config), len(terminal.stats.get("warnings", ()))
        if too_many := most is not None and count > most:
            terminal.write_line(f"FAIL {count} warnings are more than the {most} that --max-warnings allows")
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        return too_many

    def save(self, test: str, number: int, reports: Sequence[Any], seen: Sequence[warnings.WarningMessage]) -> None:
        """Write a line of `REPORTS`. The warnings of collection come under the name ""."""
        if not self.wanted:
            return
        config = self._config
        worker = getattr(config, "workerinput", {}).get("workerid")
        data = [config.hook.pytest_report_to_serializable(config=config, report=report) for report in reports]
        warned = [[each.category.__name__, str(each.message), each.filename, each.lineno] for each in seen]
        line = json.dumps([test, number, data, warned, worker], default=str, skipkeys=True)
        with open(os.path.join(self._folder, f"{REPORTS}{os.getpid()}"), "a", encoding="utf-8") as file:
            file.write(f"\n{line}")

    def _saved(self) -> Iterator[list[Any]]:
        """Each test's attempts, the last one last."""
        lines: dict[str, list[tuple[int, bytes]]] = {}
        for path in sorted(Path(self._folder).glob(f"{REPORTS}*"), key=os.path.getmtime):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # Its writer was killed in the middle.
                    test, number, *_ = json.loads(line)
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
            restore = config.hook.pytest_report_from_serializable
            return [restore(config=config, data=_with_tuples(each)) for each in data]
        if config.pluginmanager.has_plugin("allure_listener"):
            _tell_allure_of_crash(test, data["message"], data["output"])
        place, sections = (test.partition("::")[0], 0, test), [("Captured stdout call", data["output"])]
        report = partial(pytest.TestReport, test, place, {}, sections=sections)
        call = report("failed", data["message"], "call", duration=data["seconds"])
        return [report("passed", None, "setup"), call, report("passed", None, "teardown")]


def _with_tuples(data: dict[str, Any]) -> dict[str, Any]:
    """JSON has made lists of them."""
    for name in ("location", "longrepr"):
        if isinstance(data.get(name), list):
            data[name] = tuple(data[name])
    for name in ("sections", "user_properties"):
        data[name] = [tuple(pair) for pair in data.get(name, ())]
    return data


def _most_warnings(config: pytest.Config) -> int | None:
    """pytest's --max-warnings, which the terminal would have enforced."""
    if not hasattr(config.option, "max_warnings"):
        return None
    most = config.getini("max_warnings") if config.option.max_warnings is None else config.option.max_warnings
    return None if most in (None, "") else int(most)


def _tell_allure_of_crash(test: str, message: str, output: str) -> None:
    """Allure writes a test's result from the process that ran it, which for this test did not live to do so."""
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


def _evidence(reports: Sequence[Any]) -> str:
    sections = dict.fromkeys(section for report in reports for section in report.sections)
    parts = [report.longreprtext for report in reports if not report.passed]
    return "\n".join([*parts, *(f"--- {title} ---\n{text}" for title, text in sections)])
