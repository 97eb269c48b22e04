"""The lines with which the console ends. Their number is bounded, however many tests fail."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from jenkins_resilient.model import Attempt, Phase, Problem, RunRecord, TestResult
from jenkins_resilient.policy.causes import FailureGroup
from jenkins_resilient.reports import evidence, summary
from jenkins_resilient.reports.screen import Line
from jenkins_resilient.reports.summary import MOST_COMMAND, Figure, Standing
from jenkins_resilient.reports.wording import block, counted, duration, first_line, inline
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
_MOST_IN_FULL = 10  # This and the limits below keep the ending of a mass failure to about 1,000 lines.
_MOST_LISTED = 30
_STACK_LINES = 50
_OUTPUT_LINES = 15
_MOST_COLUMNS = 400
_MOST_RED_TESTS = 3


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


def _failure(test: TestResult, attempt: Attempt, out: Path) -> Iterator[Line]:
    """The stack and the last output of the attempt that got furthest, and how the others differed."""
    (number, _), *others = summary.furthest_first(test)
    which = f"Attempt {number}" + (", which got furthest," if test.varied else "")
    if len(test.attempts) > 1 or attempt.phase is not Phase.COLLECT:
        yield [f"    {which} {summary.outcome_text(attempt)} after {duration(attempt.seconds)}"]
    if stack := evidence.full_stack(attempt):
        yield from _quoted(stack, _STACK_LINES // 5, _STACK_LINES * 4 // 5)
    if (output := evidence.output(out, attempt, 8000)).strip():
        yield [("    Its output ended with", "dim")]
        yield from _quoted(output, 0, _OUTPUT_LINES)
    if test.varied:
        for each, other in others[:6]:
            yield [f"    Attempt {each} {summary.outcome_text(other)}", (f"  {first_line(other.message)}", "dim")]


def _test(test: TestResult, out: Path, in_full: bool) -> Iterator[Line]:
    yield ["  ", (name(test.id), "bold"), f": {summary.attempts_text(test)}", "; in quarantine" * test.quarantined]
    if attempt := test.furthest:
        yield from _failure(test, attempt, out) if in_full else [_field("cause", summary.cause(attempt))]
        if log := evidence.log_name(attempt):
            yield _field("log", _near(out / log))
        if folder := evidence.files_folder(attempt):
            yield _field("files", _near(out / folder))
        if url := evidence.build_url(attempt):
            yield _field("build", url)
    for title, text in summary.facts(test):
        yield _field(title.lower(), text, "cyan" if title in summary.COMMANDS else "")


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
    yield [f"  {first_line(first, MOST_COMMAND)}"]
    if rest:
        yield from _quoted(rest, 5, _OUTPUT_LINES)
    if problem.remedy:
        yield _field("hint", clip(inline(problem.remedy), MOST_COMMAND))


def _pair(test: str, text: str) -> Iterator[Line]:
    yield [f"  {name(test)}: {clip(inline(text), _MOST_COLUMNS)}"]


def _cause(cause: FailureGroup) -> Iterator[Line]:
    count = counted(len(cause.tests), "test")
    yield [f"  {count}: {inline(summary.cause_title(cause))}", (f"  first: {name(cause.tests[0])}", "dim")]


def _figure(figure: Figure) -> Line:
    remark = f" ({figure.remark})" if figure.remark else ""
    return [(f"{figure.title:<13}", "dim"), f"{figure.value} {figure.unit}".rstrip(), (remark, "dim")]


def _figures(record: RunRecord) -> Iterator[Figure]:
    yield from summary.costs(record)
    yield from summary.chances(record, "P(green)")
    if recent := summary.recent_runs(record):
        yield from (Figure("", name(test.id), f"red in {test.runs}") for test in recent.red_tests[:_MOST_RED_TESTS])
        if others := len(recent.red_tests[_MOST_RED_TESTS:]) + recent.more_red_tests:
            yield Figure("", f"and {counted(others, 'other test')}")


def _verdict(record: RunRecord, out: Path, report_url: str) -> Iterator[Line]:
    # A build's log is long enough without the figures of a run in which nothing happened, and they are a click away.
    uneventful = record.green and not any(attempt.failed for test in record.tests for attempt in test.executions)
    if not (report_url and uneventful):
        yield from ([], *map(_figure, _figures(record)))
    if tiers := summary.tier_text(record):
        yield _figure(Figure("Tiers", tiers))
    if (out / HTML).exists():
        yield _figure(Figure("Report", inline(report_url) or _near(out / HTML)))
    line = f"GREEN: {summary.one_line(record)}" if record.green else summary.one_line(record)
    status = "" if record.green else f", exit status {record.exit_status}"
    yield [(line, "bold green" if record.green else "bold red"), f" ({duration(record.seconds)}{status})"]


def closing(record: RunRecord, out: Path, report_url: str = "") -> Iterator[Line]:
    """What went wrong and how to reproduce it, and then the figures and the verdict."""
    groups = summary.by_standing(record.tests)
    shown = (test for kind in STYLES for test in groups[kind] if kind is not Standing.NOT_RUN)
    in_full = {test.id for test in islice(filter(record.gates, shown), _MOST_IN_FULL)}

    def draw(test: TestResult) -> Iterator[Line]:
        return _test(test, out, test.id in in_full)

    yield from _section("Failed", STYLES[Standing.FAILED], groups[Standing.FAILED], draw)
    yield from _section("Regressed", STYLES[Standing.REGRESSED], groups[Standing.REGRESSED], draw)
    yield from _not_run(groups[Standing.NOT_RUN])
    flaky = "Flaky, which fails this run" if summary.gating_flakes(record) else "Flaky"
    # The tests that only an outage has failed are one line among the causes.
    flakes = [test for test in groups[Standing.FLAKY] if test.flaked or record.gates(test) or not test.met_outage]
    yield from _section(flaky, STYLES[Standing.FLAKY], flakes, draw)
    yield from _section("Failed in quarantine", STYLES[Standing.EXCUSED], groups[Standing.EXCUSED], draw)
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
