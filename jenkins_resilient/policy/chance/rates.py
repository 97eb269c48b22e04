"""What `jr estimate` and `jr history show` say of single tests' flake rates. Importing this loads scipy."""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from jenkins_resilient.model import Value
from jenkins_resilient.policy.chance.odds import TAILS
from jenkins_resilient.policy.chance.priors import Beta, unseen_runs
from jenkins_resilient.policy.history.flakiness import Evidence

_HALVINGS = 30  # They find an end of the interval to nine digits.
_CHANCE = 0.01
"""Retries that fail more often than chance would allow this rarely are called dependent."""


class Rate(Value, frozen=True):
    """The chance that one attempt fails falsely, with its 95% credible interval."""

    mean: float
    low: float
    high: float


@lru_cache(maxsize=4096)
def rate_of(evidence: Evidence) -> Rate:
    """The flake rate that a test's own record shows, from Jeffreys' prior."""
    prior = Beta(0.5, 0.5)
    unseen = unseen_runs(evidence)
    parts = [prior.after(evidence.failures + failures, evidence.passes) for _, failures in unseen]
    weights = special.softmax(
        [math.log(ways) + part.log_size for ways, part in zip(unseen.values(), parts, strict=True)]
    )
    a, b = np.array(parts).T
    # Each end of the interval lies between those of the posterior's parts.
    ends = special.betaincinv(a[:, None], b[:, None], TAILS)
    least, most = ends.min(axis=0), ends.max(axis=0)
    for _ in range(_HALVINGS if len(parts) > 1 else 0):
        middle = (least + most) / 2
        short = weights @ special.betainc(a[:, None], b[:, None], middle) < np.array(TAILS)
        least, most = np.where(short, middle, least), np.where(short, most, middle)
    return Rate(float(weights @ (a / (a + b))), float(least[0]) if evidence.failures else 0.0, float(most[1]))


class RetryStatistics(Value, frozen=True):
    """How retries fared, against what independent attempts predict."""

    made: int
    failed: int
    expected: float
    dependent: bool
    tests: tuple[str, ...]
    """Those that show it on their own."""


def _surprise(failed: int, most: int, expected: float) -> float:
    """A bound on the chance of so many failed retries: no sum of such counts spreads wider than the binomial."""
    return float(special.bdtrc(failed - 1, most, expected / most)) if failed > expected else 1.0


def retry_statistics(evidences: dict[str, Evidence]) -> RetryStatistics:
    """Test whether attempts are independent, which spreads failures evenly over runs, whatever their rate."""
    counts = {
        test: (
            each.failures - each.flakes,
            each.failures - 1,
            each.failures * (each.failures - 1) / (each.passes + each.failures - 1),
        )
        for test, each in evidences.items()
        if each.failures > 1
    }
    tests = tuple(sorted(test for test, count in counts.items() if _surprise(*count) * len(counts) < _CHANCE / 2))
    failed, most = (sum(int(count[index]) for count in counts.values()) for index in (0, 1))
    expected = sum(count[2] for count in counts.values())
    dependent = bool(tests) or _surprise(failed, most, expected) < _CHANCE / 2
    return RetryStatistics(sum(each.failures for each in evidences.values()), failed, expected, dependent, tests)
