"""The text of `jr history` and `jr quarantine`, and the phrases that it shares with the history page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jenkins_resilient.model import Finding, QuarantineEntry, Tier, Verdict
from jenkins_resilient.reports.summary import by_title, days_text
from jenkins_resilient.reports.wording import between, columns, counted, duration, inline, moment
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.history import Added

if TYPE_CHECKING:
    from jenkins_resilient.policy.history.listing import HistoryListing, ListedTest
    from jenkins_resilient.policy.history.runs import PastRun
    from jenkins_resilient.policy.history.stories import Onset, PastResult, Story

LEGEND = ". passed, K flaky, R regressed, F failed, S skipped; newest last"
_MOST_TESTS = 40  # This and the limits below keep an answer to about a screen.
_RECENT = 20
MOST_STORIES = 5
_MOST_CAUSES = 8
_MOST_RESULTS = 10


def added_line(added: Added) -> str:
    new = f"added {counted(added.results, 'test result')}" if added.results else "nothing new"
    return f"{new}; history now has {counted(added.tests, 'test')}"


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    for title, found in by_title(findings).items():
        yield from ("", title)
        yield from (f"  {inline(each.id)}: {each.text}" for each in found)


def _row(test: ListedTest) -> tuple[str, ...]:
    rate = test.flake_rate
    return (
        str(test.runs),
        str(test.failures),
        str(test.flakes),
        "-" if rate is None else between(rate.low, rate.high),
        test.tier,
        "-" if test.seconds is None else duration(test.seconds),
        "-" if test.learned_limit is None else duration(test.learned_limit),
        test.recent[-_RECENT:].replace("P", "."),
        inline(test.id) + (" (in quarantine)" if test.quarantined else ""),
    )


def listing_lines(listing: HistoryListing, everything: bool) -> Iterator[str]:
    tests = listing.tests
    nightly = sum(test.tier is Tier.NIGHTLY for test in tests)
    yield f"{counted(len(tests), 'test')}: {len(tests) - nightly:,} daily, {nightly:,} nightly"
    yield ""
    heading = ("runs", "failures", "flakes", "flake rate", "tier", "time", "limit", "latest", "test")
    yield from columns([heading, *map(_row, tests)], ">>><<>>>", 0 if everything else _MOST_TESTS, "--all")
    yield "flake rate: the 95% credible interval."
    yield f"latest: {LEGEND}."
    if listing.gone:
        yield f"Not counted: {counted(len(listing.gone), 'test')} that recent runs no longer held."
    yield from _findings(listing.findings)
    for warning in listing.warnings:
        yield from ("", f"Warning: {warning}")


def quarantine_lines(entries: Sequence[QuarantineEntry], limit: int, findings: Sequence[Finding]) -> Iterator[str]:
    yield f"{len(entries)} of {counted(limit, 'place')} in the quarantine taken"
    for entry in entries:
        yield from ("", inline(entry.id), f"  {inline(entry.reason)}", f"  added {entry.added}; {days_text(entry)}")
    yield from _findings(findings)


def revision(run: PastResult | PastRun) -> str:
    return inline(" on ".join(filter(None, (run.commit[:10], clip(run.branch, 60)))))


def _place(result: PastResult) -> str:
    when = moment(result.started)
    return f"{revision(result)} ({when[:10]})" if result.commit else f"{when} UTC"


def since(onset: Onset) -> str:
    if onset.certain and onset.clean_runs:
        return f"{_place(onset.first)}, after {counted(onset.clean_runs, 'clean run')}"
    return _place(onset.first) + ("" if onset.certain else " or earlier")


def _onset_rows(title: str, onset: Onset | None) -> Iterator[tuple[str, str]]:
    if onset is None:
        return
    yield title, since(onset)
    first, before = onset.first, onset.before
    if not onset.certain and onset.clean_runs:
        yield "", f"the {counted(onset.clean_runs, 'clean run')} before it may have been luck"
    elif onset.certain and before and before.commit and first.commit:
        changes = f"git log {before.commit[:10]}..{first.commit[:10]}"
        yield "", inline(changes) if before.commit != first.commit else "it had passed on that same commit"


def _facts(story: Story) -> Iterator[tuple[str, str]]:
    counts = Counter(result.verdict for result in story.results)
    verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    yield "Runs", f"{story.runs}: {verdicts}" + (f"; it made {story.red_runs} red" if story.red_runs else "")
    yield "Latest", f"{story.recent.replace('P', '.')}  ({LEGEND})"
    if rate := story.flake_rate:
        yield "Flake rate", f"{between(rate.low, rate.high)} of attempts (95% interval)"
    yield from _onset_rows("Flaky since", story.flaky_since)
    yield from _onset_rows("Failing since", story.failing_since)
    if story.retry_seconds:
        yield "Time lost", f"{duration(story.retry_seconds)} in retries"
    if story.seconds is not None:
        limit = f"; learned limit {duration(story.learned_limit)}" if story.learned_limit else ""
        yield "Usual time", duration(story.seconds) + limit
    yield "Tier", story.tier + (", in quarantine" if story.quarantined else "")
    if story.owners:
        yield "Owners", inline(" ".join(story.owners))


def _table(title: str, rows: Sequence[Sequence[str]], most: int, alignments: str) -> Iterator[str]:
    """`rows` starts with the headings."""
    if len(rows) > 1:
        yield from ("", title)
        yield from (f"  {line}" for line in columns(rows, alignments, most))


def story_lines(story: Story) -> Iterator[str]:
    yield inline(story.id) + (" (no longer in the suite)" if story.gone else "")
    yield ""
    yield from columns(list(_facts(story)), "<")
    causes = [(str(each.runs), moment(each.latest.started), inline(each.message)) for each in story.causes]
    yield from _table("Causes", [("runs", "last seen (UTC)", "latest message"), *causes], _MOST_CAUSES, "><")
    results = [
        (moment(each.started), revision(each) or "-", each.verdict, clip(inline("; ".join(each.messages)), 80))
        for each in reversed(story.results)
        if each.verdict not in (Verdict.PASSED, Verdict.SKIPPED)
    ]
    headings = ("started (UTC)", "commit", "verdict", "message")
    yield from _table("Flaky and failed runs, newest first", [headings, *results], _MOST_RESULTS, "<<<")


def stories_lines(stories: Sequence[Story], found: int) -> Iterator[str]:
    for index, story in enumerate(stories):
        yield from ("", "") if index else ()
        yield from story_lines(story)
    if found > len(stories):
        yield from ("", f"and {counted(found - len(stories), 'more test')} with such an id, which --all lists")
