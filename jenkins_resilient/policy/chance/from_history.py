"""A suite's chance of green at its measured flake rates, and the attempts that a target needs. This loads scipy."""

import heapq
import math
from collections.abc import Collection, Mapping

import numpy as np

from jenkins_resilient.model import Value
from jenkins_resilient.policy.chance.from_one_rate import Price, price_of
from jenkins_resilient.policy.chance.rates import (
    Floats,
    Rate,
    RetryStatistics,
    chance_of_green,
    exhaustion,
    rate_of,
    retry_statistics,
)
from jenkins_resilient.policy.history.flakiness import Evidence, evidence_of, newly_flaky
from jenkins_resilient.policy.history.past import FAILED, Past

MOST_RAISED = 30
"""The cap on the attempts that a target gives one test."""
_MARGIN = 0.5
"""Aim at this share of the red builds that the target allows, since the rates are estimates."""
_NEGLIGIBLE = 1e-4
"""An attempt that removes less than this share of them is not worth what it hides."""


class Allocation(Value, frozen=True):
    raised: dict[str, int]
    success_probability: float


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


class _Odds:
    """Each test's chance of using up its attempts. `fixed` has the attempts that the user's rules set."""

    def __init__(
        self, evidences: dict[str, Evidence], k: int, fixed: Mapping[str, int], quarantined: Collection[str]
    ) -> None:
        self.tests = list(evidences)
        self.k = k
        self.evidences = list(evidences.values())
        self.fixed = np.array([fixed.get(test, 0) for test in evidences], dtype=int)
        self.gating = np.array([test not in quarantined for test in evidences], dtype=bool)
        counts = {k, *fixed.values(), *range(1, MOST_RAISED + 1)}
        self._ks = sorted(counts | {2 * count for count in counts})
        self._table = exhaustion(self.evidences, self._ks)

    def red(self, k: int, power: int = 1) -> Floats:
        columns = np.searchsorted(self._ks, power * np.where(self.fixed, self.fixed, k))
        return self._table[np.arange(len(self.tests)), columns]

    def green(self, k: int) -> float:
        return float(np.exp(np.sum(np.log1p(-self.red(k)[self.gating]))))

    def _hazard(self, index: int, k: int) -> float:
        return -math.log1p(-self._table[index, k - 1])

    def allocate(self, target: float) -> Allocation:
        """Give each further attempt to the known-flaky test on which it gains most."""
        hazards = -np.log1p(-self.red(self.k)) * self.gating
        raisable = np.array([each.flakes > 0 for each in self.evidences]) & self.gating & (self.fixed == 0)
        budget, hazard, floor = -math.log(target), float(hazards.sum()), float(hazards[~raisable].sum())
        # Where the other tests alone miss the target, no number of attempts for these would make up for it.
        goal = floor + _MARGIN * (budget - floor if floor < budget else budget)
        raised: dict[str, int] = {}
        offers: list[tuple[float, int, int]] = []

        def offer(index: int, k: int) -> None:
            if k < MOST_RAISED:
                heapq.heappush(offers, (self._hazard(index, k + 1) - self._hazard(index, k), index, k + 1))

        for index in np.flatnonzero(raisable).tolist():
            offer(index, self.k)
        negligible = _NEGLIGIBLE * budget / max(1, len(offers))
        while offers and hazard > goal and -offers[0][0] > negligible:
            change, index, k = heapq.heappop(offers)
            hazard += change
            raised[self.tests[index]] = k
            offer(index, k)
        return Allocation(raised, math.exp(-hazard))


def allocate(
    pasts: Mapping[str, Past], k: int, target: float, fixed: Mapping[str, int], quarantined: Collection[str]
) -> Allocation:
    return _Odds({test: evidence_of(past) for test, past in pasts.items()}, k, fixed, quarantined).allocate(target)


def _suspect(test: str, past: Past, evidence: Evidence, k: int, red: float, green: float, gates: bool) -> Suspect:
    rate = rate_of(evidence)
    extra = (rate.mean - rate.mean**k) / (1 - rate.mean)
    durations = past.durations(len(past.marks))
    return Suspect(
        test,
        runs=len(past.marks),
        flakes=evidence.flakes,
        failures=past.letters.count(FAILED),
        flake_rate=rate,
        red_probability=red,
        gain=green * red / (1 - red) if gates else 0.0,
        extra_attempts=extra,
        extra_seconds=extra * sum(durations) / max(1, len(durations)),
        quarantined=not gates,
        newly_flaky=bool(newly_flaky(past)),
    )


def estimate_from_history(
    pasts: Mapping[str, Past], k: int, target: float, fixed: Mapping[str, int], quarantined: Collection[str]
) -> HistoryEstimate:
    """`pasts` must not be empty. Tests that are `quarantined` run, but cannot turn the build red."""
    evidences = {test: evidence_of(past) for test, past in pasts.items()}
    odds = _Odds(evidences, k, fixed, quarantined)
    red = odds.red(k)
    green, low, high = chance_of_green(red[odds.gating], odds.red(k, 2)[odds.gating])
    steps = [Step(each, odds.green(each)) for each in sorted({k, *range(1, MOST_RAISED + 1)})]
    needed = next((step.k for step in steps if step.success_probability >= target), None)
    suspects = [
        _suspect(test, pasts[test], evidence, fixed.get(test, k), float(red[index]), green, test not in quarantined)
        for index, (test, evidence) in enumerate(evidences.items())
        if evidence.flakes
    ]
    passes = sorted(evidence.passes for evidence in evidences.values())
    return HistoryEstimate(
        n=len(pasts),
        pf=Evidence(sum(passes), failures=sum(evidence.failures for evidence in evidences.values())).share,
        k=k,
        success_probability=green,
        low=low,
        high=high,
        target=target,
        needed_k=needed,
        table=tuple(step for step in steps if step.k <= max(k, needed or k)),
        with_target=odds.allocate(target),
        tests=tuple(sorted(suspects, key=lambda each: (each.quarantined, -each.red_probability, each.id))),
        retries=retry_statistics(evidences),
        price=price_of(k),
        runs=passes[len(passes) // 2],
    )
