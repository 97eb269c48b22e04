"""The lines with which the console ends. Their number is bounded, however many tests fail."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from jenkins_resilient.model import Attempt, Phase, Problem, RunRecord, TestResult
from jenkins_resilient.policy.causes import FailureGroup
from jenkins_resilient.reports import evidence, summary
from jenkins_resilient.reports.screen import Line
from jenkins_resilient.reports.summary import Standing
from jenkins_resilient.reports.wording import block, counted, duration, first_line, inline, percent
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.outputs import HTML, RESULTS

Item = TypeVar("Item")
STYLES = {
    Standing.FAILED: "bold red",
    Standing.REGRESSED: "bold red",
    Standing.NOT_RUN: "bold red",
    Standing.FLAKY: "bold yellow",
    Standing.EXCUSED: "bold magenta",
    Standing.PASSED: "green",
}
_MOST_IN_FULL = 10
_MOST_LISTED = 30
_STACK_LINES = 50
_OUTPUT_LINES = 15
_MOST_COLUMNS = 400
_MOST_RED_TESTS = 3
_MOST_COMMAND = 4000


def label(text: str, style: str) -> tuple[str, str]:
    return f"{text:>8} ", style


def name(test: str) -> str:
    return clip(inline(test), _MOST_COLUMNS)


def _field(title: str, text: str, style: str = "") -> Line:
    return [(f"    {title + ':':<11}", "dim"), (text, style)]


def _quoted(text: str, head: int, tail: int) -> Iterator[Line]:
    lines = block(text).strip("\n").split("\n")
    if len(lines) > head + tail + 1:
        lines[head:-tail] = [f"[... {len(lines) - head - tail:,} lines left out ...]" if head else "[...]"]
    for line in lines:
        yield [("    | ", "dim"), clip(line, _MOST_COLUMNS)]


def _section(title: str, style: str, items: Sequence[Item], draw: Callable[[Item], Iterator[Line]]) -> Iterator[Line]:
    if items:
        yield []
        yield [(f"{title} ({len(items):,})", style)]
        for item in items[:_MOST_LISTED]:
            yield from draw(item)
        if len(items) > _MOST_LISTED:
            yield [f"  and {len(items) - _MOST_LISTED:,} more, all in {RESULTS}"]


def _near(path: Path) -> str:
    try:
        return inline(str(path.relative_to(Path.cwd())))
    except (ValueError, OSError):
        return inline(str(path))


class _Tests:
    def __init__(self, record: RunRecord, out: Path) -> None:
        self._record = record
        self._out = out
        self._in_full = _MOST_IN_FULL

    def draw(self, test: TestResult) -> Iterator[Line]:
        gates = self._record.gates(test)
        marks = [summary.attempts_text(test), *(["in quarantine"] if test.quarantined else [])]
        yield ["  ", (name(test.id), "bold"), f": {'; '.join(marks)}"]
        if attempt := test.furthest:
            if gates and self._in_full:
                self._in_full -= 1
                yield from self._failure(test, attempt)
            else:
                yield _field("cause", summary.cause(attempt))
            if log := evidence.log_name(attempt):
                yield _field("log", _near(self._out / log))
            if folder := evidence.files_folder(attempt):
                yield _field("files", _near(self._out / folder))
            if url := evidence.build_url(attempt):
                yield _field("build", url)
        if test.note:
            yield _field("note", first_line(test.note, _MOST_COLUMNS))
        if test.owners:
            yield _field("owners", name(" ".join(test.owners)))
        if test.suspects:
            yield _field("suspects", summary.suspects_text(test.suspects), "bold")
        if test.why:
            yield _field("diagnose", clip(inline(test.why), _MOST_COMMAND), "cyan")
        if test.reproduce:
            yield _field("reproduce", clip(inline(test.reproduce), _MOST_COMMAND), "cyan")

    def _failure(self, test: TestResult, attempt: Attempt) -> Iterator[Line]:
        (number, _), *others = summary.furthest_first(test)
        which = f"Attempt {number}" + (", which got furthest," if test.varied else "")
        if len(test.attempts) > 1 or attempt.phase is not Phase.COLLECT:
            yield [f"    {which} {summary.outcome_text(attempt)} after {duration(attempt.seconds)}"]
        if stack := evidence.full_stack(attempt):
            yield from _quoted(stack, _STACK_LINES // 5, _STACK_LINES * 4 // 5)
        if (output := evidence.output(self._out, attempt, 8000)).strip():
            yield [("    Its output ended with", "dim")]
            yield from _quoted(output, 0, _OUTPUT_LINES)
        if test.varied:
            for each, other in others[:6]:
                yield [f"    Attempt {each} {summary.outcome_text(other)}", (f"  {first_line(other.message)}", "dim")]


def _not_run(tests: Sequence[TestResult]) -> Iterator[Line]:
    """After an abort thousands share one reason, which is then said once."""
    reasons: dict[str, list[str]] = {}
    for test in tests:
        reasons.setdefault(summary.why_not_run(test), []).append(test.id)
    if tests:
        yield []
        yield [(f"Not run ({len(tests):,})", STYLES[Standing.NOT_RUN])]
    for reason, ids in list(reasons.items())[:_MOST_IN_FULL]:
        yield [f"  {first_line(reason, _MOST_COLUMNS)}"]
        yield from ([f"    {name(test)}"] for test in ids[:5])
        if len(ids) > 5:
            yield [f"    and {len(ids) - 5:,} more"]
    if len(reasons) > _MOST_IN_FULL:
        yield [f"  and others for {counted(len(reasons) - _MOST_IN_FULL, 'more reason')}, all in {RESULTS}"]


def _problem(problem: Problem) -> Iterator[Line]:
    first, _, rest = problem.message.strip().partition("\n")
    yield [f"  {first_line(first, _MOST_COMMAND)}"]
    if rest:
        yield from _quoted(rest, 5, _OUTPUT_LINES)
    if problem.remedy:
        yield _field("hint", clip(inline(problem.remedy), _MOST_COMMAND))


def _pair(test: str, text: str) -> Iterator[Line]:
    yield [f"  {name(test)}: {clip(inline(text), _MOST_COLUMNS)}"]


def _cause(cause: FailureGroup) -> Iterator[Line]:
    count = counted(len(cause.tests), "test")
    yield [f"  {count}: {inline(summary.cause_title(cause))}", (f"  first: {name(cause.tests[0])}", "dim")]


def _figure(title: str, figure: str, remark: str = "") -> Line:
    return [(f"{title:<13}", "dim"), figure, (f" ({remark})" if remark else "", "dim")]


def _figures(record: RunRecord) -> Iterator[Line]:
    yield []
    if any(test.attempts for test in record.tests):
        yield _figure("Re-executed", *summary.retries(record))
    if repeats := summary.repeats(record):
        yield _figure("Examined", *repeats)
    if outlook := record.outlook:
        within = summary.interval(percent(outlook.pf_low), percent(outlook.pf_high))
        yield _figure("Flake rate", f"{percent(outlook.pf)} of this run's attempts", within)
        green = f"{summary.chance_of_green(outlook)} with {counted(record.max_attempts, 'attempt')}"
        yield _figure("P(green)", green, summary.caveats(record, outlook))
        if plain := summary.without_retries(outlook):
            yield _figure("", f"{plain} with one attempt, as without jr")
    if recent := summary.recent_runs(record):
        yield _figure("Really green", summary.green_runs(recent))
        for test in recent.red_tests[:_MOST_RED_TESTS]:
            yield _figure("", name(test.id), f"red in {test.runs}")
        if others := len(recent.red_tests[_MOST_RED_TESTS:]) + recent.more_red_tests:
            yield _figure("", f"and {counted(others, 'other test')}")


def _verdict(record: RunRecord, out: Path, report_url: str) -> Iterator[Line]:
    # A build's log is long enough without the figures of a run in which nothing happened, and they are a click away.
    uneventful = record.green and not any(attempt.failed for test in record.tests for attempt in test.executions)
    if not (report_url and uneventful):
        yield from _figures(record)
    if tiers := summary.tier_text(record):
        yield _figure("Tiers", tiers)
    if (out / HTML).exists():
        yield _figure("Report", inline(report_url) or _near(out / HTML))
    line = f"GREEN: {summary.one_line(record)}" if record.green else summary.one_line(record)
    status = "" if record.green else f", exit status {record.exit_status}"
    yield [(line, "bold green" if record.green else "bold red"), f" ({duration(record.seconds)}{status})"]


def closing(record: RunRecord, out: Path, report_url: str = "") -> Iterator[Line]:
    groups = summary.by_standing(record.tests)
    tests = _Tests(record, out)
    yield from _section("Failed", STYLES[Standing.FAILED], groups[Standing.FAILED], tests.draw)
    yield from _section("Regressed", STYLES[Standing.REGRESSED], groups[Standing.REGRESSED], tests.draw)
    yield from _not_run(groups[Standing.NOT_RUN])
    flaky = "Flaky, which fails this run" if summary.gating_flakes(record) else "Flaky"
    # The tests that only an outage has failed are one line among the causes.
    flakes = [test for test in groups[Standing.FLAKY] if test.flaked or record.gates(test) or not test.met_outage]
    yield from _section(flaky, STYLES[Standing.FLAKY], flakes, tests.draw)
    yield from _section("Failed in quarantine", STYLES[Standing.EXCUSED], groups[Standing.EXCUSED], tests.draw)
    yield from _section("Causes", "bold", summary.shared_causes(record), _cause)
    yield from _section(
        "Quarantine", "bold", record.quarantine, lambda one: _pair(one.id, f"{summary.days_text(one)} ({one.reason})")
    )
    for title, findings in summary.by_title(record.insights.findings).items():
        yield from _section(title, "bold", findings, lambda finding: _pair(finding.id, finding.text))
    yield from _section("Problems", "bold red", record.problems, _problem)
    if record.aborted:
        yield []
        yield [(summary.abort_text(record), "bold red")]
    if record.shard:
        yield [f"{summary.headline(record)} ({duration(record.seconds)}); the merge has the verdict"]
    else:
        yield from _verdict(record, out, report_url)
