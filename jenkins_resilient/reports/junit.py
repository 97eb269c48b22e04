"""JUnit XML as Jenkins reads it: one case for each test, failing exactly when the run is not green."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from lxml import etree

from jenkins_resilient.model import Attempt, Phase, RunRecord, TestResult, Verdict
from jenkins_resilient.reports import evidence, summary
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.ownership import OUR_SUITE

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
# Jenkins holds the whole report in memory, and keeps 500 characters from each end of a passing test's output.
_FAILED_OUTPUT = 32_000
_RETRY_OUTPUT = 4_000
_PASSED_OUTPUT = 2_000
_MOST_EVIDENCE = 16_000_000
_LEAST_EVIDENCE = 400  # A shorter excerpt says nothing.


def _legal(text: str) -> str:
    """Spelled as pytest spells it, so that a test keeps its name in Jenkins' trends."""
    return _FORBIDDEN.sub(lambda match: f"#x{ord(match[0]):0{2 if match[0] <= chr(255) else 4}X}", text)


def _add(parent: etree._Element, tag: str, text: str = "", **attributes: str) -> etree._Element:
    element = etree.SubElement(parent, tag, {name: _legal(value) for name, value in attributes.items()})
    element.text = _legal(text) or None
    return element


def _mark(record: RunRecord, test: TestResult) -> str:
    """The element that gives a case its status; none for a pass."""
    if record.aborted and test.verdict is Verdict.NOT_RUN:
        # The abort is the one error.
        return "skipped"
    if not record.gates(test):
        return "skipped" if test.verdict in (Verdict.SKIPPED, Verdict.FAILED) else ""
    furthest = test.furthest
    return "failure" if test.verdict is not Verdict.NOT_RUN and furthest and furthest.phase is Phase.CALL else "error"


def _names(test: TestResult) -> dict[str, str]:
    case = test.case
    if case.name:
        return {"classname": _legal(case.classname), "name": _legal(case.name)}
    # Jenkins splits a class name at its last dot, so a path must lose its extension.
    holder, _, name = test.id.partition("::")
    classname = re.sub(r"\.\w+$", "", holder).replace("/", ".") if name else case.suite or "tests"
    return {"classname": _legal(case.classname or classname), "name": _legal(name or test.id)}


def _narrative(test: TestResult) -> str:
    """No page of Jenkins shows flakyFailure or rerunFailure, so the output starts by saying it."""
    lines = [f"{test.verdict.replace('_', ' ').upper()}: {summary.attempts_text(test)}"]
    lines += ["In quarantine"] if test.quarantined else []
    for number, attempt in enumerate(test.executions, 1):
        message = f": {summary.cause(attempt)}" if attempt.message else ""
        lines.append(f"Attempt {number} {summary.outcome_text(attempt)}{message}")
        lines += (f"  {place}" for place in (evidence.log_name(attempt), evidence.build_url(attempt)) if place)
    lines += (f"{title}: {text}" for title, text in summary.facts(test))
    return "\n".join(lines) + "\n\n"


class _Cases:
    """Builds one case at a time. Attempts share one allowance of evidence, so a mass failure cannot swamp Jenkins."""

    def __init__(self, record: RunRecord, out: Path) -> None:
        self._record = record
        self._out = out
        attempts = [attempt for test in record.tests for attempt in test.executions]
        self._failed_share = _MOST_EVIDENCE // max(1, sum(attempt.failed for attempt in attempts))
        self._passed_share = _MOST_EVIDENCE // 4 // max(1, sum(bool(attempt.log) for attempt in attempts))

    def _shortened(self, text: str) -> str:
        return clip(text, max(_LEAST_EVIDENCE, self._failed_share))

    def _output(self, attempt: Attempt, most: int) -> str:
        share = self._failed_share - len(evidence.stack(attempt)) if attempt.failed else self._passed_share
        return evidence.output(self._out, attempt, min(most, share)) if share >= _LEAST_EVIDENCE else ""

    def build(self, test: TestResult, mark: str) -> etree._Element:
        furthest = test.furthest
        # The reported attempt's own time keeps Jenkins' duration trend free of retries.
        shown = furthest if furthest and mark else next((each for each in test.attempts if not each.failed), None)
        element = etree.Element("testcase", _names(test), time=f"{shown.seconds if shown else 0:.3f}")
        if test.case.file:
            element.set("file", _legal(test.case.file))
        self._properties(element, test, shown)
        if mark:
            self._status(element, test, mark, shown)
        others = test.failures
        if shown and shown.failed:
            others.remove(shown)
        for attempt in others:
            self._retry(element, attempt, "flakyFailure" if test.verdict is Verdict.FLAKY else "rerunFailure")
        text = _narrative(test) if furthest else ""
        if shown and shown.log:
            text += self._output(shown, _FAILED_OUTPUT if shown.failed else _PASSED_OUTPUT)
        if text:
            _add(element, "system-out", text)
        return element

    def _properties(self, element: etree._Element, test: TestResult, shown: Attempt | None) -> None:
        pairs = list(shown.properties) if shown else []
        if len(test.executions) > 1 or test.verdict is Verdict.REGRESSED:
            pairs += [("jr.verdict", str(test.verdict)), ("jr.attempts", str(len(test.executions)))]
        if test.owners:
            pairs.append(("jr.owners", " ".join(test.owners)))
        if test.quarantined:
            pairs.append(("jr.quarantined", "true"))
        if pairs:
            holder = _add(element, "properties")
            for name, value in pairs:
                _add(holder, "property", name=name, value=value)

    def _status(self, element: etree._Element, test: TestResult, mark: str, shown: Attempt | None) -> None:
        stack = self._shortened(evidence.stack(shown)) if shown else ""
        if test.verdict is Verdict.NOT_RUN:
            _add(element, mark, stack, message=f"not run: {summary.why_not_run(test)}", type="not_run")
        elif not shown or (test.verdict is Verdict.REGRESSED and not shown.failed):
            _add(element, mark, message=test.note or str(test.verdict))
        elif test.verdict is Verdict.SKIPPED:
            kind = "xfail" if shown.expected else "skip"
            kind = f"pytest.{kind}" if self._record.framework == "pytest" else kind
            _add(element, mark, "" if shown.expected else stack, type=kind, message=shown.message)
        else:
            message = self._shortened(shown.message) or summary.outcome_text(shown)
            if mark == "skipped":
                message = f"failed in quarantine: {message}"
            elif test.verdict is Verdict.FLAKY:
                message = f"flaky, which fails this run ({summary.attempts_text(test)}): {message}"
            elif test.verdict is Verdict.REGRESSED:
                message = f"regressed ({summary.attempts_text(test)}): {message}"
            elif test.varied:
                message = f"{message} (failed at different points; this attempt got furthest)"
            _add(element, mark, stack, message=message, type="quarantined" if mark == "skipped" else shown.outcome)

    def _retry(self, element: etree._Element, attempt: Attempt, tag: str) -> None:
        """Never flakyError or rerunError, which Jenkins does not read."""
        retry = _add(element, tag, message=summary.cause(attempt), type=attempt.outcome)
        retry.set("time", f"{attempt.seconds:.3f}")
        _add(retry, "stackTrace", self._shortened(evidence.stack(attempt)))
        if output := self._output(attempt, _RETRY_OUTPUT):
            _add(retry, "system-out", output)


def _troubles(record: RunRecord) -> Iterator[etree._Element]:
    """What makes the run fail apart from its tests. Without these, Jenkins would show a clean test report."""
    troubles = [(f"problem {number}", each.message, each.remedy) for number, each in enumerate(record.problems, 1)]
    if record.aborted:
        # Most problems follow from the abort, as a missing shard does.
        troubles = [("aborted", summary.abort_text(record), "\n".join(each.message for each in record.problems))]
    for name, message, remedy in troubles:
        element = etree.Element("testcase", classname="jr.run", name=name, time="0.000")
        _add(element, "error", f"{message}\n{remedy}".strip(), message=message.strip().partition("\n")[0], type="run")
        yield element


def _counts(marks: Sequence[str]) -> dict[str, str]:
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(marks))} | {name: str(marks.count(mark)) for name, mark in totals.items()}


def write_junit(record: RunRecord, out: Path, file: BinaryIO) -> None:
    suites: dict[str, list[tuple[TestResult, str]]] = {}
    for test in record.tests:
        suites.setdefault(test.case.suite or record.framework, []).append((test, _mark(record, test)))
    troubles = list(_troubles(record))
    everything = [mark for members in suites.values() for _, mark in members] + ["error"] * len(troubles)
    stamp = datetime.fromtimestamp(record.started, UTC).isoformat(timespec="seconds")
    cases = _Cases(record, out)
    with etree.xmlfile(file, encoding="utf-8") as xml:
        xml.write_declaration()
        with xml.element("testsuites", _counts(everything), name=OUR_SUITE, time=f"{record.seconds:.3f}"):
            for name, members in suites.items():
                seconds = sum(attempt.seconds for test, _ in members for attempt in test.attempts)
                counts = _counts([mark for _, mark in members])
                with xml.element("testsuite", counts, name=_legal(name), time=f"{seconds:.3f}", timestamp=stamp):
                    for test, mark in members:
                        xml.write("\n", cases.build(test, mark))
            # A report needs a suite to be valid, even when an empty tier or shard gives it no case.
            if troubles or not suites:
                counts = _counts(["error"] * len(troubles))
                with xml.element("testsuite", counts, name=OUR_SUITE, time="0.000", timestamp=stamp):
                    for element in troubles:
                        xml.write("\n", element)
