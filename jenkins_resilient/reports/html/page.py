"""The page. Each list has its own allowance of bytes, and together they stay under 2 MB whatever the record holds."""

import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from jenkins_resilient import __version__
from jenkins_resilient.model import Outcome, RunRecord, TestResult, Tier
from jenkins_resilient.reports import summary
from jenkins_resilient.reports.curve import success_svg
from jenkins_resilient.reports.html import elements as html
from jenkins_resilient.reports.html.cards import Cards, file_sections, marks
from jenkins_resilient.reports.html.elements import Element, fitting, listing, more, section, table, tag, test_name
from jenkins_resilient.reports.html.timeline import timeline
from jenkins_resilient.reports.summary import Standing
from jenkins_resilient.reports.wording import counted, duration, first_line, moment
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.outputs import HISTORY_PAGE, JUNIT, RESULTS, STYLESHEET

Groups = dict[Standing, list[TestResult]]
_CARDS = {
    Standing.FAILED: ("failed", "Failed", 800_000),
    Standing.REGRESSED: ("regressed", "Regressed", 150_000),
    Standing.FLAKY: ("flaky", "Flaky", 400_000),
    Standing.EXCUSED: ("excused", "Failed in quarantine", 150_000),
}
_MOST_SLOWEST = 10


def _bar(groups: Groups) -> Element:
    """The share of each verdict. A single test among thousands still gets a visible piece."""
    total = sum(map(len, groups.values()))
    weights = {kind: max(len(tests), total / 150) for kind, tests in groups.items() if tests}
    svg = tag("svg.shares", width="100%", height="10", aria_hidden="true")
    left = 0.0
    for kind, weight in weights.items():
        width = 100 * weight / sum(weights.values())
        svg.append(tag(f"rect.{kind.name.lower()}", x=f"{left:.2f}%", width=f"{width:.2f}%", height="10", fill="none"))
        left += width
    return svg


def _header(record: RunRecord, groups: Groups) -> Element:
    facts = [
        f"{moment(record.started)} UTC",
        duration(record.seconds),
        clip(record.framework, 100),
        counted(record.slots, "slot"),
        *([f"shard {record.shard}"] if record.shard else []),
        *([f"--last-failed left out {record.left_out:,}"] if record.last_failed else []),
        *([f"daily tier, {record.left_out:,} left to nightly"] if record.tier is Tier.DAILY else []),
        f"exit status {record.exit_status}",
    ]
    title = tag("h1", tag("span.verdict", summary.colour(record)), " ", summary.headline(record))
    return tag(f"header.{'green' if record.green else 'red'}", title, tag("p.faint", " · ".join(facts)), _bar(groups))


def _problems(record: RunRecord) -> Iterator[Element]:
    troubles = [(summary.abort_text(record), "")] if record.aborted else []
    troubles += [(problem.message, problem.remedy) for problem in record.problems]
    if troubles:
        boxes = (
            tag("div.card.failed.problem", tag("p", clip(message, 4000)), tag("p.faint", clip(remedy, 1000)))
            for message, remedy in troubles
        )
        shown = fitting(boxes, 50_000)
        yield section("problems", "Problems", len(troubles), *shown, more(len(troubles) - len(shown)))


def _verdicts(record: RunRecord, groups: Groups, out: Path) -> Iterator[Element]:
    cards = Cards(record, out)
    for kind, tests in groups.items():
        if tests and kind in _CARDS:
            anchor, title, most_bytes = _CARDS[kind]
            yield section(anchor, title, len(tests), *cards.listing(tests, most_bytes))
        elif tests and kind is Standing.NOT_RUN:
            rows = ((test_name(test.id), first_line(summary.why_not_run(test), 400)) for test in tests)
            yield section("not-run", "Not run", len(tests), table(("Test", "Why"), rows, len(tests)))


def _causes(record: RunRecord) -> Element | None:
    causes = summary.shared_causes(record)
    rows = ((summary.cause_title(each), f"{len(each.tests):,}", test_name(each.tests[0])) for each in causes)
    return listing("causes", "Causes", ("Cause", "Tests", "First"), rows, len(causes))


def _from_history(record: RunRecord) -> Iterator[Element | None]:
    """The findings, the tests behind the red runs, and the quarantine."""

    def history(test: str) -> Element | None:
        return marks(record.insights.recent.get(test, ""))

    tables = []
    for title, found in summary.by_title(record.insights.findings).items():
        findings = ((test_name(each.id), clip(each.text, 600), history(each.id)) for each in found)
        tables.append(table((title, "", ""), findings, len(found), 25_000))
    if tables:
        yield section("findings", "From history", len(record.insights.findings), *tables)
    if recent := summary.recent_runs(record):
        red = ((test_name(test.id), f"{test.runs} of the last {recent.runs}") for test in recent.red_tests)
        listed, total = table(("Test", "Red runs"), red, len(recent.red_tests)), len(recent.red_tests)
        yield section("red-runs", "Behind the red runs", total + recent.more_red_tests, listed) if total else None
    verdicts = {test.id: test.verdict.replace("_", " ") for test in record.tests if test.attempts}
    entries = (
        (
            test_name(entry.id),
            f"{clip(entry.reason, 600)} (since {entry.added})",
            tag("b.outcome.failed" if entry.expired else "b", summary.days_text(entry)),
            verdicts.get(entry.id, "not in this run"),
            history(entry.id),
        )
        for entry in record.quarantine
    )
    headings = ("Test", "Reason", "Term", "This run", "Recent runs")
    yield listing("quarantine", "Quarantine", headings, entries, len(record.quarantine))


def _timeouts(record: RunRecord) -> Element | None:
    attempts = ((test, n, each) for test in record.tests for n, each in enumerate(test.attempts, 1))
    struck = [(test, n, each) for test, n, each in attempts if each.outcome is Outcome.TIMED_OUT]
    rows = (
        (test_name(test.id), str(n), duration(each.seconds), "learned" if each.learned else "full", test.verdict)
        for test, n, each in struck
    )
    return listing("timeouts", "Timeouts", ("Test", "Attempt", "Ended after", "Limit", "Verdict"), rows, len(struck))


def _curve(record: RunRecord) -> Iterator[Element]:
    if outlook := record.outlook:
        size = sum(not test.quarantined and summary.standing(test) is not Standing.SKIPPED for test in record.tests)
        # At a rate of 0 every curve is flat, which would promise more than one run can show.
        pf = outlook.pf or outlook.pf_high
        figure = summary.chance_of_green(outlook)
        svg = etree.fromstring(success_svg(pf, max(1, size), record.max_attempts, outlook.success_probability, figure))
        rate = "this run's flake rate" if outlook.pf else "the highest flake rate that this clean run leaves plausible"
        notes = tag(
            "figcaption",
            tag("p", "A suite of n tests with k attempts each is green with probability (1 − pᵏ)ⁿ."),
            tag("p", f"The curves take p to be {rate}, alike for all tests and independent between attempts."),
            tag("p", "The dot is this suite at each test's own rate: a few bad tests can put it far below its curve."),
            tag("p", "Retrying also lets a real bug pass if it strikes only sometimes, so each flake deserves a look."),
        )
        yield section("curve", "Chance of green", None, tag("figure.panel.curve", svg, notes))


def _tiers(record: RunRecord) -> Iterator[Element]:
    if text := summary.tier_text(record):
        rule = "A long streak of passes moves a test to the nightly tier; a failure, a flake or an edit brings it back."
        yield section("tiers", "Tiers", None, tag("div.panel.prose", tag("p", tag("b", text)), tag("p.faint", rule)))


def _slowest(record: RunRecord) -> Iterator[Element]:
    timed = ((sum(attempt.seconds for attempt in test.attempts), test) for test in record.tests if test.attempts)
    if slowest := heapq.nlargest(_MOST_SLOWEST, timed, key=lambda pair: pair[0]):
        rows = ((test_name(test.id), duration(seconds), str(len(test.attempts))) for seconds, test in slowest)
        yield section("slowest", "Slowest", None, table(("Test", "Time", "Attempts"), rows, len(slowest)))


def _skipped(tests: Sequence[TestResult]) -> Element | None:
    def reason(test: TestResult) -> str:
        last = test.attempts[-1] if test.attempts else None
        return ("expected failure: " if last and last.expected else "") + (last.message if last else test.note)

    rows = ((test_name(test.id), first_line(reason(test)).removesuffix(":")) for test in tests)
    return listing("skipped", "Skipped", ("Test", "Reason"), rows, len(tests))


def _sections(record: RunRecord, groups: Groups, out: Path) -> Iterator[Element | None]:
    yield from _problems(record)
    yield _causes(record)
    yield from _verdicts(record, groups, out)
    yield from _from_history(record)
    yield _timeouts(record)
    yield from file_sections(record)
    yield from _curve(record)
    yield timeline(record)
    yield from _tiers(record)
    yield from _slowest(record)
    yield _skipped(groups[Standing.SKIPPED])


def _notices(record: RunRecord) -> Element | None:
    def item(notice: str) -> Element:
        first, _, rest = notice.strip().partition("\n")
        text = clip(first, 2000)
        return tag("li", tag("details", tag("summary", text), tag("pre", clip(rest, 8000))) if rest else text)

    notices = dict.fromkeys(record.notices)
    shown = fitting(map(item, notices), 60_000)
    return tag("aside", tag("ul", *shown), more(len(notices) - len(shown))) if notices else None


def page(record: RunRecord, out: Path) -> bytes:
    groups = summary.by_standing(record.tests)
    sections = [each for each in _sections(record, groups, out) if each is not None]
    figures = html.figure_panels([*summary.chances(record, "Chance of green"), *summary.costs(record)])
    trends = tag("p", tag("a", "How earlier runs went, and which tests to fix first", href=HISTORY_PAGE))
    main = tag("main", figures, trends if (out / HISTORY_PAGE).is_file() else None, _notices(record), *sections)
    origin = f"jenkins-resilient {__version__} · run {clip(record.run_id, 100)} · "
    footer = tag("footer.faint", origin, tag("a", RESULTS, href=RESULTS), " · ", tag("a", JUNIT, href=JUNIT))
    header = _header(record, groups)
    return html.document(summary.one_line(record), STYLESHEET, header, html.navigation(sections), main, footer)
