"""What `jr estimate` says of a history: the chance of green, and the tests that cost the most. This loads scipy."""

from collections.abc import Collection

from jenkins_resilient.model import RecentRuns, Value
from jenkins_resilient.policy.chance.from_one_rate import Price, price_of
from jenkins_resilient.policy.chance.odds import MOST_RAISED, Allocation, Budgets, Odds
from jenkins_resilient.policy.chance.rates import Rate, RetryStatistics, rate_of, retry_statistics
from jenkins_resilient.policy.history.flakiness import Evidence, newly_flaky
from jenkins_resilient.policy.history.past import FAILED, History, Past
from jenkins_resilient.policy.history.runs import of_latest_kind, recent_runs


class Suspect(Value, frozen=True):
    """A test that has flaked."""

    id: str
    runs: int
    flakes: int
    failures: int
    flake_rate: Rate
    red_probability: float
    """The chance that it uses up its attempts."""
    gain: float
    """What fixing or quarantining it adds to the suite's chance of green; 0 if it is in quarantine."""
    extra_attempts: float
    extra_seconds: float
    """What its retries cost in a run. Fixing it saves these; quarantine does not."""
    quarantined: bool
    newly_flaky: bool


class Step(Value, frozen=True):
    k: int
    success_probability: float


class HistoryEstimate(Value, frozen=True):
    n: int
    pf: float
    """The share of attempts that failed falsely, over all tests."""
    k: int
    success_probability: float
    low: float
    high: float
    target: float
    needed_k: int | None
    """The least k for every test that meets the target; None if that is above `MOST_RAISED`."""
    table: tuple[Step, ...]
    with_target: Allocation
    tests: tuple[Suspect, ...]
    """The costliest first."""
    retries: RetryStatistics
    price: tuple[Price, ...]
    runs: int
    """The passing runs on record for the median test."""
    recent: RecentRuns


def _suspect(test: str, past: Past, odds: Odds, k: int, gain: float, quarantined: bool) -> Suspect:
    evidence = odds.evidences[test]
    rate, red = rate_of(evidence), odds.red(evidence, k)
    extra = (rate.mean - rate.mean**k) / (1 - rate.mean)
    durations = past.durations(len(past.marks))
    return Suspect(
        test,
        runs=len(past.marks),
        flakes=evidence.flakes,
        failures=past.letters.count(FAILED),
        flake_rate=rate,
        red_probability=red,
        gain=gain,
        extra_attempts=extra,
        extra_seconds=extra * sum(durations) / max(1, len(durations)),
        quarantined=quarantined,
        newly_flaky=bool(newly_flaky(past)),
    )


def estimate_from_history(
    history: History, k: int, target: float, budgets: Budgets, quarantined: Collection[str], *, aimed: bool = False
) -> HistoryEstimate:
    """Estimate from a history that has tests. Runs that are `aimed` at the target have the attempts that it adds."""
    pasts = of_latest_kind(history).suite
    odds = Odds(pasts, budgets, quarantined)
    chance, allocation = odds.chance(k, target if aimed else None), odds.allocate(k, target)
    raised = allocation.raised if aimed else {}
    steps = [Step(each, odds.green(each)) for each in sorted({k, *range(1, MOST_RAISED + 1)})]
    needed = next((step.k for step in steps if step.success_probability >= target), None)
    gains = odds.gains(k, raised)
    suspects = [
        _suspect(
            test, pasts[test], odds, raised.get(test, budgets.of(test, k)), gains.get(test, 0.0), test in quarantined
        )
        for test, evidence in odds.evidences.items()
        if evidence.flakes
    ]
    evidences = odds.evidences.values()
    return HistoryEstimate(
        n=len(pasts),
        pf=Evidence(sum(each.passes for each in evidences), failures=sum(each.failures for each in evidences)).share,
        k=k,
        success_probability=chance.mean,
        low=chance.low,
        high=chance.high,
        target=target,
        needed_k=needed,
        table=tuple(step for step in steps if step.k <= max(k, needed or k)),
        with_target=allocation,
        tests=tuple(sorted(suspects, key=lambda each: (each.quarantined, -each.red_probability, each.id))),
        retries=retry_statistics(odds.evidences),
        price=price_of(k),
        runs=odds.runs,
        recent=recent_runs(history, quarantined),
    )
