"""A suite's chance of green, from each test's own rate. Every report and `jr estimate` take it from here.

Each run ends with this, so it needs only the standard library, and works once for all tests that have the same record.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from jenkins_resilient.model import Value
from jenkins_resilient.policy.chance.beta import interval, log_beta
from jenkins_resilient.policy.history.flakiness import Evidence, evidence_of
from jenkins_resilient.policy.history.past import SKIPPED, Past

MOST_RAISED = 30
"""The cap on the attempts that a target gives one test."""
_MARGIN = 0.5
"""Aim at this share of the red builds that the target allows, since the rates are estimates."""
_NEGLIGIBLE = 1e-4
"""An attempt that removes less than this share of them is not worth what it hides."""
_LARGEST_SIZE = 1e9
"""Beyond this, a beta distribution's parameters cost more digits than they add."""


class Component(NamedTuple):
    """Beta(a, b), as one part of a distribution."""

    weight: float
    a: float
    b: float


@lru_cache(maxsize=4096)
def posterior(evidence: Evidence) -> tuple[Component, ...]:
    """The distribution of a test's flake rate, from Jeffreys' prior.

    A run that used up its attempts is not in the evidence, so a plain beta posterior would read a rate of 50% as 25%
    where the limit is 2. The remedy is to sum over how many such runs there were. Failed runs only bound that sum:
    however many there are, the rate stays at what the runs that passed imply.
    """
    orders = {0: 1}
    for limit, passed, most in evidence.cut_off:
        before, orders = orders, Counter[int]()
        for lost in range(most + 1):
            ways = math.comb(passed + lost - 1, lost)
            for unseen, count in before.items():
                orders[unseen + limit * lost] += count * ways
    a, b = evidence.failures + 0.5, evidence.passes + 0.5
    logs = {unseen: math.log(count) + log_beta(a + unseen, b) for unseen, count in orders.items()}
    peak = max(logs.values())
    weights = {unseen: math.exp(log - peak) for unseen, log in logs.items()}
    total = sum(weights.values())
    return tuple(Component(weight / total, a + unseen, b) for unseen, weight in weights.items() if weight > 1e-15)


def moment(parts: Collection[Component], k: int) -> float:
    """The mean of p^k: the chance of k failed attempts in a row, over all likely rates."""
    return sum(weight * math.exp(log_beta(a + k, b) - log_beta(a, b)) for weight, a, b in parts)


@cache
def _harmonic(count: int) -> float:
    return sum(1 / term for term in range(1, count + 1))


class Chance(NamedTuple):
    """With its 95% credible interval."""

    mean: float
    low: float
    high: float


class Allocation(Value, frozen=True):
    raised: dict[str, int]
    success_probability: float


class Budgets(Value, frozen=True):
    """The tests whose attempts are not simply the suite's."""

    fixed: Mapping[str, int] = {}
    """By a rule."""
    least: Mapping[str, int] = {}
    """By the test's own marker, or by a target."""

    def of(self, test: str, k: int) -> int:
        return self.fixed.get(test) or max(k, self.least.get(test, 0))


class Odds:
    """Tests that are `quarantined` run, but cannot turn the build red. Nor can those that are being skipped."""

    def __init__(self, pasts: Mapping[str, Past], budgets: Budgets, quarantined: Collection[str]) -> None:
        self.budgets = budgets
        shared: dict[Evidence, Evidence] = {}
        self.evidences = {test: shared.setdefault(each := evidence_of(past), each) for test, past in pasts.items()}
        self.gating = {
            test: evidence
            for test, evidence in self.evidences.items()
            if test not in quarantined and pasts[test].marks[-1:].upper() != SKIPPED
        }
        self._alike = Counter(
            (evidence, budgets.fixed.get(test, 0), budgets.least.get(test, 0)) for test, evidence in self.gating.items()
        )
        # Tests that never flaked share a Beta(a, 1) prior, fitted to how many of the suite's tests did. Each on its own
        # would be under so much doubt that a large suite with a short, clean record would seem sure to fail.
        counts = Counter(self.evidences.values())
        exposure = math.fsum(count * _harmonic(evidence.passes) for evidence, count in counts.items())
        flaky = sum(count for evidence, count in counts.items() if evidence.flakes)
        self._prior = min(0.5, (flaky + 0.5) / max(exposure, 1))
        self._reds: dict[tuple[Evidence, int], float] = {}

    @property
    def runs(self) -> int:
        """The passing runs on record for the median test."""
        passes = sorted(evidence.passes for evidence in self.evidences.values())
        return passes[len(passes) // 2]

    def red(self, evidence: Evidence, k: int) -> float:
        """The chance that such a test uses up k attempts."""
        if (evidence, k) not in self._reds:
            parts = posterior(evidence) if evidence.flakes else [Component(1, self._prior, evidence.passes + 1)]
            self._reds[evidence, k] = moment(parts, k)
        return self._reds[evidence, k]

    def _hazard(self, evidence: Evidence, k: int) -> float:
        return -math.log1p(-self.red(evidence, k))

    def _groups(self, k: int, raised: Mapping[str, int]) -> Counter[tuple[Evidence, int]]:
        """How many tests have each record and number of attempts."""
        groups = Counter[tuple[Evidence, int]]()
        for (evidence, fixed, least), count in self._alike.items():
            groups[evidence, fixed or max(k, least)] += count
        for test, attempts in raised.items():
            groups[self.gating[test], self.budgets.of(test, k)] -= 1
            groups[self.gating[test], attempts] += 1
        return groups

    def _suite_hazard(self, groups: Counter[tuple[Evidence, int]]) -> float:
        return math.fsum(count * self._hazard(*group) for group, count in groups.items())

    def green(self, k: int) -> float:
        return math.exp(-self._suite_hazard(self._groups(k, {})))

    def chance(self, k: int, target: float | None = None) -> Chance:
        """Of a run that gives each test k attempts, and more where they serve the `target`."""
        groups = self._groups(k, self.allocate(k, target).raised if target else {})
        mean = math.exp(-self._suite_hazard(groups))
        if not 1e-100 < mean < 1 - 1e-12:
            return Chance(mean, mean, mean)
        spreads = []
        for (evidence, attempts), count in groups.items():
            once, twice = self.red(evidence, attempts), self.red(evidence, 2 * attempts)
            spreads.append(count * math.log1p(max(twice - once**2, 0) / (1 - once) ** 2))
        variance = mean**2 * math.expm1(math.fsum(spreads))
        # The beta distribution with that mean and variance. It can be so lopsided that its mean lies in a tail.
        size = min(max(mean * (1 - mean) / max(variance, 1e-30 * mean**2) - 1, 1e-9), _LARGEST_SIZE)
        low, high = interval(mean * size, (1 - mean) * size)
        return Chance(mean, min(low, mean), max(high, mean))

    def allocate(self, k: int, target: float) -> Allocation:
        """Give each further attempt to the known-flaky test on which it gains most."""
        usual = {
            test: self.budgets.of(test, k)
            for test, evidence in self.gating.items()
            if evidence.flakes and test not in self.budgets.fixed
        }
        budget, hazard = -math.log(target), self._suite_hazard(self._groups(k, {}))
        floor = hazard - math.fsum(self._hazard(self.gating[test], attempts) for test, attempts in usual.items())
        # Where the other tests alone miss the target, no number of attempts for these would make up for it.
        goal = floor + _MARGIN * (budget - floor if floor < budget else budget)
        raised: dict[str, int] = {}
        offers: list[tuple[float, str, int]] = []

        def offer(test: str, attempts: int) -> None:
            if attempts < MOST_RAISED:
                evidence = self.gating[test]
                change = self._hazard(evidence, attempts + 1) - self._hazard(evidence, attempts)
                heapq.heappush(offers, (change, test, attempts + 1))

        for test, attempts in usual.items():
            offer(test, attempts)
        negligible = _NEGLIGIBLE * budget / max(1, len(offers))
        while offers and hazard > goal and -offers[0][0] > negligible:
            change, test, raised[test] = heapq.heappop(offers)
            hazard += change
            offer(test, raised[test])
        return Allocation(raised, math.exp(-hazard))
