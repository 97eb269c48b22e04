"""Reads the JUnit XML of any tool.

`read_report` gives each `testcase` element as it stands, with its output. `fold` turns those into one result a test.
"""

import codecs
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import Attempt, Case, Outcome, TestResult, Value, with_distinct_ids
from jenkins_resilient.policy.scheduling.ladder import verdict_of
from jenkins_resilient.store.files import read_bytes

if TYPE_CHECKING:
    from lxml.etree import _Element

MOST_MEGABYTES = 256  # The tree is held in memory.
MOST_DEPTH = 100  # Far from the limit on recursion.
_FAILURES = ("failure", "error")
_EARLIER_FAILURES = ("flakyfailure", "flakyerror")
_LATER_FAILURES = ("rerunfailure", "rerunerror")
_STATUSES = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "ignored", "pending"), Outcome.SKIPPED),
    **dict.fromkeys(("fail", "failed", "failure", "error"), Outcome.FAILED),
}
_AMBIGUOUS_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}")


class CaseElement(Value, frozen=True):
    """One `testcase` element."""

    case: Case
    """Its id is `classname::name`, which other entries may share."""
    attempts: tuple[Attempt, ...]
    """In order. There are several where the element holds `flakyFailure`, `rerunFailure` or their like."""
    output: str = ""
    """Its own `system-out` and `system-err`."""


class Suite(Value, frozen=True):
    """The `testcase` elements directly inside one element."""

    entries: tuple[CaseElement, ...]
    declared: int | None = None
    """How many tests it says it has."""
    tool: str = ""
    """Set where the file shows that "pytest" or "go" wrote it; these two write reruns in ways of their own."""


class Report(Value, frozen=True):
    suites: tuple[Suite, ...]
    started: float | None = None
    """The earliest time stamp, in seconds since the epoch."""
    name: str = ""

    @property
    def entries(self) -> list[CaseElement]:
        return [entry for suite in self.suites for entry in suite.entries]


def _tag(element: "_Element") -> str:
    return element.tag.rpartition("}")[2].lower()


def _attributes(element: "_Element") -> dict[str, str]:
    return {str(name).lower(): str(value) for name, value in element.items()}


def _text(element: "_Element", *tags: str) -> str:
    return "\n".join(child.text for child in element if child.text and _tag(child) in tags)


def _seconds(text: str) -> float:
    """0 stands for a duration that is missing, impossible or ambiguous, as "1,234" is."""
    text = "".join(text.split()).removesuffix("s")
    if "," in text:
        if _AMBIGUOUS_COMMA.fullmatch(text):
            return 0.0
        decimal_comma = text.rfind(",") > text.rfind(".")
        text = text.replace(".", "").replace(",", ".") if decimal_comma else text.replace(",", "")
    try:
        seconds = float(text)
    except ValueError:
        return 0.0
    return seconds if 0 < seconds < math.inf else 0.0


def _moment(text: str) -> float | None:
    from email.utils import parsedate_to_datetime

    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.strip())
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            return seconds if seconds > 0 else None
    return None


def _attempt(outcome: Outcome, elements: Sequence["_Element"], seconds: float) -> Attempt:
    first = _attributes(elements[0])
    texts = (text for element in elements for text in (element.text or "", _text(element, "stacktrace")))
    detail = "\n".join(filter(None, map(str.strip, texts)))
    message = first.get("message") or detail.partition("\n")[0] or first.get("type", "")
    return Attempt(outcome, seconds, message=message, detail=detail)


def _entry(element: "_Element", suite: str) -> CaseElement:
    given = _attributes(element)
    name = given.get("name", "")
    classname = given.get("classname") or given.get("class") or suite
    test_id = f"{classname}::{name}" if name and classname not in ("", name) else name or classname
    if not test_id.strip():
        raise ValueError(f"the testcase on line {element.sourceline} has no name")
    case = Case(test_id, file=given.get("file", ""), classname=classname, name=name, suite=suite)
    seconds = _seconds(given.get("time", ""))
    outcome = _STATUSES.get(given.get("status", "").strip().lower(), Outcome.PASSED)
    if not len(element):
        return CaseElement(case, (Attempt(outcome, seconds),))

    def children(*tags: str) -> list["_Element"]:
        return [child for child in element if _tag(child) in tags]

    def reruns(*tags: str) -> list[Attempt]:
        return [_attempt(Outcome.FAILED, [child], _seconds(child.get("time", ""))) for child in children(*tags)]

    # Jenkins lets a skip beat a failure in the same case; here that would hide the failure.
    if failures := children(*_FAILURES):
        own = _attempt(Outcome.FAILED, failures, seconds)
    elif skips := children("skipped"):
        own = _attempt(Outcome.SKIPPED, skips, seconds)
    else:
        own = Attempt(outcome, seconds)
    earlier, later = reruns(*_EARLIER_FAILURES), reruns(*_LATER_FAILURES)
    attempts = (*earlier, own, *later) if own.failed else (*earlier, *later, own)
    return CaseElement(case, attempts, _text(element, "system-out", "system-err"))


def _groups(element: "_Element", depth: int = 0) -> Iterator["_Element"]:
    if depth > MOST_DEPTH:
        raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
    yield element
    for child in element:
        if len(child) and _tag(child) not in ("testcase", "properties"):
            yield from _groups(child, depth + 1)


def _suite(element: "_Element", root: "_Element") -> Suite:
    given = _attributes(element)
    name = given.get("name", "")
    properties = {item.get("name") for child in element if _tag(child) == "properties" for item in child}
    by_pytest = name == "pytest" or root.get("name") == "pytest tests"
    declared = given.get("tests", "").strip()
    entries = [_entry(child, name) for child in element if _tag(child) == "testcase"]
    # Ant reports a class that failed to start as an error of the suite itself.
    if errors := [child for child in element if _tag(child) in _FAILURES]:
        case = Case(f"{name}::<init>", classname=name, name="<init>", suite=name)
        entries.append(CaseElement(case, (_attempt(Outcome.FAILED, errors, 0.0),)))
    return Suite(
        tuple(entries),
        declared=int(declared) if re.fullmatch(r"[0-9]{1,9}", declared) else None,
        tool="pytest" if by_pytest else "go" if "go.version" in properties else "",
    )


def parse_report(data: bytes, origin: str) -> Report:
    """`origin` names the data in errors."""
    from lxml import etree

    # huge_tree admits a test's output of over 10 MB; size, depth and entities are bounded here instead.
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, huge_tree=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data.removeprefix(codecs.BOM_UTF8).lstrip(), parser)
        if root.getroottree().docinfo.internalDTD is not None and next(root.iter(etree.Entity), None) is not None:
            raise ValueError("it uses XML entities, which are never resolved")
        groups = list(_groups(root))
        suites = tuple(suite for group in groups if (suite := _suite(group, root)).entries)
        if not suites and _tag(root) not in ("testsuite", "testsuites"):
            raise ValueError(f"its root is <{_tag(root)}> and it has no <testcase>")
    except (etree.XMLSyntaxError, ValueError) as error:
        remedy = "give the complete report, as the test tool wrote it"
        raise UsageError(f"{origin} is not a JUnit XML report: {getattr(error, 'msg', error)}", remedy) from error
    stamps = {_attributes(group).get("timestamp", "") for group in groups}
    return Report(suites, min(filter(None, map(_moment, stamps - {""})), default=None), root.get("name", ""))


def read_report(path: Path) -> Report:
    return parse_report(read_bytes(path, MOST_MEGABYTES), str(path))


def _reruns(suite: Suite, repeats: list[CaseElement], distinct: int) -> list[Attempt] | None:
    """The attempts of one test, if the file shows that these entries of one name are that; else None."""
    attempts = [attempt for entry in repeats for attempt in entry.attempts]
    if suite.tool == "go":
        # Go gives each test of a package its own name, and gotestsum sorts by outcome, not by time.
        passes = [attempt for attempt in attempts if attempt.outcome is Outcome.PASSED]
        return [attempt for attempt in attempts if attempt.failed] + passes[-1:] or attempts[-1:]
    if suite.tool == "pytest" and suite.declared not in (None, len(suite.entries)):
        # pytest-rerunfailures writes each failed attempt but the last as a bare testcase, and does not count it.
        return [*(replace(attempt, outcome=Outcome.FAILED) for attempt in attempts[:-1]), attempts[-1]]
    if suite.declared == distinct and all(attempt.failed for attempt in attempts[:-1]):
        return attempts
    return None


def _tests(suite: Suite) -> Iterator[CaseElement]:
    by_name: dict[str, list[CaseElement]] = {}
    for entry in suite.entries:
        by_name.setdefault(entry.case.id, []).append(entry)
    for repeats in by_name.values():
        if len(repeats) > 1 and (attempts := _reruns(suite, repeats, len(by_name))):
            yield CaseElement(repeats[0].case, tuple(attempts))
        else:
            yield from repeats


def fold(report: Report) -> list[TestResult]:
    """One result for each test. Tests that merely share a name get the ids `ID`, `ID #2` and so on."""
    entries = [entry for suite in report.suites for entry in _tests(suite)]
    cases = with_distinct_ids([entry.case for entry in entries])
    return [
        TestResult(case.id, verdict_of(entry.attempts), entry.attempts, case)
        for case, entry in zip(cases, entries, strict=True)
    ]
