"""The text of `jr history` and `jr quarantine`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jenkins_resilient.model import Finding, QuarantineEntry, Tier
from jenkins_resilient.reports.summary import by_title, days_text
from jenkins_resilient.reports.wording import columns, counted, duration, inline, percent
from jenkins_resilient.store.history import Added

if TYPE_CHECKING:
    from jenkins_resilient.policy.history.listing import HistoryListing, ListedTest

LEGEND = ". passed, K flaky, R regressed, F failed, S skipped; newest last"
_MOST_TESTS = 40
_RECENT = 20


def added_line(added: Added) -> str:
    new = f"added {counted(added.results, 'test result')}" if added.results else "nothing new"
    return f"{new}; history now has {counted(added.tests, 'test')}"


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    for title, found in by_title(findings).items():
        yield from ("", title)
        yield from (f"  {inline(each.id)}: {each.text}" for each in found)


def _row(test: "ListedTest") -> tuple[str, ...]:
    rate = test.flake_rate
    return (
        str(test.runs),
        str(test.failures),
        str(test.flakes),
        "-" if rate is None else f"{percent(rate.low)} to {percent(rate.high)}",
        test.tier,
        "-" if test.seconds is None else duration(test.seconds),
        "-" if test.learned_limit is None else duration(test.learned_limit),
        test.recent[-_RECENT:].replace("P", "."),
        inline(test.id) + (" (in quarantine)" if test.quarantined else ""),
    )


def listing_lines(listing: "HistoryListing", everything: bool) -> Iterator[str]:
    tests = listing.tests
    nightly = sum(test.tier is Tier.NIGHTLY for test in tests)
    yield f"{counted(len(tests), 'test')}: {len(tests) - nightly:,} daily, {nightly:,} nightly"
    yield ""
    shown = tests if everything else tests[:_MOST_TESTS]
    heading = ("runs", "failures", "flakes", "flake rate", "tier", "time", "limit", "latest", "test")
    yield from columns([heading, *map(_row, shown)], ">>><<>>>")
    if len(shown) < len(tests):
        yield f"and {len(tests) - len(shown):,} more, which --all lists"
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
