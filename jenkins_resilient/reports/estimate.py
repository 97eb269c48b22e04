"""The text of `jr estimate`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jenkins_resilient.model import RecentRuns
from jenkins_resilient.policy.chance.from_one_rate import Estimate, Price
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.reports.summary import SHORT_RECORD, chance_of_green, green_runs, interval
from jenkins_resilient.reports.wording import between, chance, columns, counted, duration, estimated, inline, percent

if TYPE_CHECKING:
    from jenkins_resilient.policy.chance.from_history import HistoryEstimate, Suspect
    from jenkins_resilient.policy.shards.sizing import ExpectedTime

_MOST_SUSPECTS = 15  # The table fits a screen.


def _exact(probability: float) -> str:
    return f"{100 * probability:.12g}%"


def _green(probability: float, red: float) -> str:
    if red == 0 or probability == 0:
        return f"{probability:.0%}"
    if red < 1e-5:
        return ">99.999%"
    return f"{100 * probability:.3f}%" if probability >= 1e-5 else "<0.001%"


def _one_in(red: float) -> str:
    if red < 1e-300:
        return "never"
    builds = 1 / red
    return "1 in " + (f"{builds:.3g}" if builds < 100 else f"{builds:,.0f}" if builds < 1e9 else f"{builds:.1e}")


def _amount(number: float) -> str:
    return f"{number:,.2f}" if number >= 0.1 else f"{number:.2g}"


def _remark(k: int, allowed: int, needed: int | None) -> str:
    return ", ".join(text for text, at in (("meets the target", needed), ("allowed", allowed)) if at == k)


def _price(k: int, price: Sequence[Price]) -> Iterator[str]:
    yield ""
    yield f"The price of {counted(k, 'attempt')}: a real intermittent bug slips through"
    for each in price:
        yield f"  {chance(each.survives):>7} of builds if it fails {percent(each.strikes)} of attempts"
    if k > 1:
        yield "Where it failed at first, its test is reported as flaky; --fail-on-flaky makes that a red build."
        yield "With history, a steady test that starts to fail a fifth of the time or more is red as regressed."


def estimate_lines(estimate: Estimate) -> Iterator[str]:
    n, k, needed = estimate.n, estimate.k, estimate.needed_k
    rule = max_attempts(n)
    chosen = next(row for row in estimate.table if row.k == k)
    yield f"{counted(n, 'test')}, each failing falsely in {_exact(estimate.pf)} of attempts"
    yield ""
    yield from columns(
        [
            ("Attempts allowed", f"{k} (max(2, ceil(ln n)))" if k == rule else f"{k} (the runner's rule gives {rule})"),
            ("Chance of green", _green(chosen.success_probability, chosen.failure_probability)),
            (f"Fewest for {_exact(estimate.target)}", f"{needed:,}" if needed else "no number of attempts is enough"),
        ],
        "<",
    )
    yield ""
    rows = [
        (
            f"{row.k:,}",
            _green(row.success_probability, row.failure_probability),
            _one_in(row.failure_probability),
            _amount(row.extra_attempts),
            _remark(row.k, k, needed),
        )
        for row in estimate.table
    ]
    yield from columns([("k", "green", "falsely red", "extra attempts", ""), *rows], ">>>>")
    yield from _price(k, estimate.price)


def _suspect(test: "Suspect") -> tuple[str, ...]:
    rate = test.flake_rate
    remarks = [
        text for text, holds in (("in quarantine", test.quarantined), ("newly flaky", test.newly_flaky)) if holds
    ]
    return (
        f"{test.flakes}/{test.runs}",
        f"{estimated(rate.mean, rate.low, rate.high)} ({between(rate.low, rate.high)})",
        "-" if test.quarantined else f"+{100 * test.gain:.3f}" if test.gain >= 5e-6 else "<0.001",
        duration(test.extra_seconds),
        inline(test.id) + "".join(f" ({remark})" for remark in remarks),
    )


def _suspects(tests: Sequence["Suspect"]) -> Iterator[str]:
    yield ""
    if not tests:
        yield "No test has failed and then passed within a run."
        return
    yield "The tests that cost the most"
    heading = ("flaky runs", "flake rate (95% interval)", "gain", "retry time", "test")
    yield from columns([heading, *map(_suspect, tests)], "><>>", _MOST_SUSPECTS)
    yield "gain: the percentage points of green from fixing the test, or from quarantining it while that lasts."
    yield "retry time: what fixing it also saves in each run."


def _red_tests(recent: RecentRuns) -> Iterator[str]:
    if recent.red_tests:
        yield ""
        yield "The tests behind the red runs"
        rows = [(f"{test.runs}/{recent.runs}", inline(test.id)) for test in recent.red_tests]
        yield from columns([("red runs", "test"), *rows], ">")
        if recent.more_red_tests:
            yield f"and {recent.more_red_tests:,} more"
        yield "The chance of green leaves out what no retry passes: a real bug, the time of day, a long outage."


def _warnings(estimate: "HistoryEstimate") -> Iterator[str]:
    retries = estimate.retries
    if retries.dependent:
        yield ""
        yield (
            f"Retries fail more often than independence predicts: {retries.failed:,} of {retries.made:,} failed,"
            f" where {retries.expected:,.1f} would be expected."
        )
        yield "The chance of green may therefore be too high. Look for a cause that outlasts an attempt."
        yield from (f"  {inline(test)}" for test in retries.tests[:_MOST_SUSPECTS])
    if estimate.runs < SHORT_RECORD:
        yield ""
        yield f"The median test has only {counted(estimate.runs, 'passing run')} on record, so these figures are rough."


def history_estimate_lines(estimate: "HistoryEstimate") -> Iterator[str]:
    from jenkins_resilient.policy.chance.odds import MOST_RAISED

    k, needed, raised = estimate.k, estimate.needed_k, estimate.with_target.raised
    figures = [
        ("Attempts allowed", str(k)),
        ("Chance of green", f"{chance_of_green(estimate)} ({interval(estimate.low, estimate.high)})"),
        ("Really green", green_runs(estimate.recent)),
        (f"Fewest for {_exact(estimate.target)}", str(needed) if needed else f"more than {MOST_RAISED}"),
    ]
    if raised:
        given = f"up to {max(raised.values())} attempts for {counted(len(raised), 'test')}"
        reached = chance(estimate.with_target.success_probability)
        figures.append((f"jr run --target {estimate.target}", f"{reached}, with {given} (the cap is {MOST_RAISED})"))
    flaky = f"{len(estimate.tests):,} known to flake"
    yield f"{counted(estimate.n, 'test')} in history, {flaky}; {percent(estimate.pf)} of attempts failed falsely"
    yield ""
    yield from columns(figures, "<")
    yield ""
    rows = [(str(step.k), chance(step.success_probability), _remark(step.k, k, needed)) for step in estimate.table]
    yield from columns([("k", "green", ""), *rows], ">>")
    yield from _red_tests(estimate.recent)
    yield from _suspects(estimate.tests)
    yield from _warnings(estimate)
    yield from _price(k, estimate.price)


def time_lines(times: Sequence["ExpectedTime"]) -> Iterator[str]:
    if not times:
        return
    yield ""
    yield "The expected time of the first attempts, by agents and by slots on each"
    heading = [counted(slots, "slot") for slots in sorted({each.slots for each in times})]
    rows = [
        (counted(agents, "agent"), *(duration(each.seconds) for each in times if each.agents == agents), "")
        for agents in sorted({each.agents for each in times})
    ]
    yield from columns([("", *heading, ""), *rows], "<" + ">" * len(heading))
    yield "Checkout, setup and retries come on top. More slots than CPUs help only tests that wait."
