"""A suite's chance of green, from each test's own rate. Every report and `jr estimate` take it from here.

Each run ends with this, so it works once for all tests that have the same record, and loads scipy only after a flake.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from jenkins_resilient.model import RunEstimate, RunRecord, Value, Verdict
from jenkins_resilient.policy.chance import priors
from jenkins_resilient.policy.history.flakiness import Evidence, evidence_of, false_failures
from jenkins_resilient.policy.history.past import SKIPPED, History, Past
from jenkins_resilient.policy.history.runs import of_kind, recent_runs

TAILS = (0.025, 0.975)  # The ends of a 95% interval.
MOST_RAISED = 30
"""The cap on the attempts that a target gives one test."""
_MARGIN = 0.5
"""Aim at this share of the red builds that the target allows, since the rates are estimates."""
_NEGLIGIBLE = 1e-4
"""An attempt that removes less than this share of them is not worth what it hides."""
_LARGEST_SIZE = 1e9
"""Beyond this, a beta distribution's parameters cost more digits than they add."""


def beta_interval(a: float, b: float) -> tuple[float, float]:
    """The central 95% of Beta(a, b)."""
    from scipy.special import betaincinv

    low, high = betaincinv(a, b, TAILS).tolist()
    return low, high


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
        self._priors = priors.fitted_priors(Counter(self.evidences.values()))
        self._reds: dict[tuple[Evidence, int, int], list[float]] = {}

    @property
    def runs(self) -> int:
        """The passing runs on record for the median test."""
        passes = sorted(evidence.passes for evidence in self.evidences.values())
        return passes[len(passes) // 2]

    def _red_by_prior(self, evidence: Evidence, k: int, builds: int = 1) -> list[float]:
        if (evidence, k, builds) not in self._reds:
            self._reds[evidence, k, builds] = [priors.red(evidence, prior, k, builds) for prior in self._priors]
        return self._reds[evidence, k, builds]

    def _mean(self, by_prior: Iterable[float]) -> float:
        return min(
            1.0, math.fsum(weight * value for weight, value in zip(self._priors.values(), by_prior, strict=True))
        )

    def red(self, evidence: Evidence, k: int) -> float:
        """The chance that such a test uses up k attempts."""
        return self._mean(self._red_by_prior(evidence, k))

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

    def _green_by_prior(self, groups: Counter[tuple[Evidence, int]], *, twice: bool = False) -> list[float]:
        """The chance of one green build, or of two in a row, which is the mean of that chance's square."""
        logs = [0.0] * len(self._priors)
        for (evidence, attempts), count in groups.items():
            reds = self._red_by_prior(evidence, attempts)
            if twice:
                reds = [
                    2 * red - both for red, both in zip(reds, self._red_by_prior(evidence, attempts, 2), strict=True)
                ]
            logs = [log + count * math.log1p(-red) for log, red in zip(logs, reds, strict=True)]
        return list(map(math.exp, logs))

    def green(self, k: int, raised: Mapping[str, int] | None = None) -> float:
        return self._mean(self._green_by_prior(self._groups(k, raised or {}))) if self.gating else 1.0

    def green_without_retries(self) -> float:
        return self._mean(self._green_by_prior(Counter((evidence, 1) for evidence in self.gating.values())))

    def gains(self, k: int, raised: Mapping[str, int]) -> dict[str, float]:
        """For each test that has flaked and gates, what the chance of green would gain without it."""
        greens, gains = self._green_by_prior(self._groups(k, raised)), {}
        for test, evidence in self.gating.items():
            if evidence.flakes:
                reds = self._red_by_prior(evidence, raised.get(test, self.budgets.of(test, k)))
                gains[test] = self._mean(green * red / (1 - red) for green, red in zip(greens, reds, strict=True))
        return gains

    def chance(self, k: int, target: float | None = None) -> Chance:
        """The chance of green for a run that gives each test k attempts, and more where they serve the `target`."""
        raised = self.allocate(k, target).raised if target else {}
        mean = self.green(k, raised)
        if not 1e-100 < mean < 1 - 1e-12:
            return Chance(mean, mean, mean)
        if not any(evidence.flakes for evidence in self.evidences.values()):
            # Without a flake there is no shape to fit. Markov's inequality holds for any.
            return Chance(mean, max(0.0, 1 - (1 - mean) / (2 * TAILS[0])), 1.0)
        variance = self._mean(self._green_by_prior(self._groups(k, raised), twice=True)) - mean**2
        # The beta distribution with that mean and variance. It can be so lopsided that its mean lies in a tail.
        size = min(max(mean * (1 - mean) / max(variance, 1e-30 * mean**2) - 1, 1e-9), _LARGEST_SIZE)
        low, high = beta_interval(mean * size, (1 - mean) * size)
        return Chance(mean, min(low, mean), max(high, mean))

    def allocate(self, k: int, target: float) -> Allocation:
        """Give each further attempt to the known-flaky test on which it gains most."""
        usual = {
            test: self.budgets.of(test, k)
            for test, evidence in self.gating.items()
            if evidence.flakes and test not in self.budgets.fixed
        }
        budget = -math.log(target)
        hazard = math.fsum(count * self._hazard(*group) for group, count in self._groups(k, {}).items())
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
        return Allocation(raised, self.green(k, raised))


def estimate_from_run(
    record: RunRecord, history: History, budgets: Budgets, target: float | None
) -> RunEstimate | None:
    """A run's own flake rate, and its tests' chance of green by `history`, which includes the run.

    Only tests that passed in the end give a rate, since any other may be broken.
    """
    passed = [
        test
        for test in record.tests
        if test.verdict in (Verdict.PASSED, Verdict.FLAKY) and not (test.quarantined or test.case.ending)
    ]
    alike = of_kind(history, parallel=record.parallel).tests
    pasts = {test.id: past for test in record.tests if (past := alike.get(test.id)) and not past.container}
    if record.aborted or not (passed and pasts):
        return None
    failures = sum(false_failures(test) for test in passed if test.verdict is Verdict.FLAKY)
    # Jeffreys' interval, or the exact one where nothing failed.
    low, high = (
        beta_interval(failures + 0.5, len(passed) + 0.5) if failures else (0.0, 1 - TAILS[0] ** (1 / len(passed)))
    )
    if target is None:
        # A merge does not know the target of its plan, only the attempts that it gave.
        budgets = replace(budgets, least={**budgets.least, **record.raised})
    quarantined = {test.id for test in record.tests if test.quarantined}
    odds = Odds(pasts, budgets, quarantined)
    return RunEstimate(
        failures / (failures + len(passed)),
        low,
        high,
        *odds.chance(record.max_attempts, target),
        runs=odds.runs,
        without_retries=odds.green_without_retries(),
        recent=recent_runs(history, quarantined),
    )
