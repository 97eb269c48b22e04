"""Flake rates as probability distributions. Importing this loads scipy."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jenkins_resilient.model import Value
from jenkins_resilient.policy.history.flakiness import Evidence

Floats = NDArray[np.float64]
TAILS = (0.025, 0.975)
_LOGITS = np.linspace(-20, 20, 2001)
_RATES = special.expit(_LOGITS)
_LOG_RATE = special.log_expit(_LOGITS)
_LOG_REST = special.log_expit(-_LOGITS)
_CHANCE = 0.01
"""Retries that fail more often than chance would allow this rarely are called dependent."""


class Rate(Value, frozen=True):
    """The chance that one attempt fails falsely, with its 95% credible interval."""

    mean: float
    low: float
    high: float


def _posterior(evidence: Evidence) -> Floats:
    """Weights over `_RATES`, from Jeffreys' prior.

    A run that used up its attempts is not in the evidence, so a plain beta posterior would read a rate of 50% as 25%
    where the limit is 2. The remedy is to sum over how many such runs there were. Failed runs only bound that sum:
    however many there are, the rate stays at what the runs that passed imply.
    """
    density: Floats = (evidence.failures + 0.5) * _LOG_RATE + (evidence.passes + 0.5) * _LOG_REST
    for limit, passed, most in evidence.cut_off:
        lost = np.arange(most + 1)
        orders = special.gammaln(passed + lost) - special.gammaln(lost + 1)
        density += special.logsumexp(orders + limit * np.outer(_LOG_RATE, lost), axis=1)
    return special.softmax(density)


@lru_cache(maxsize=4096)
def rate_of(evidence: Evidence) -> Rate:
    weights = _posterior(evidence)
    low, high = np.interp(TAILS, np.cumsum(weights) - weights / 2, _RATES)
    return Rate(float(weights @ _RATES), float(low) if evidence.failures else 0.0, float(high))


def exhaustion(evidences: Sequence[Evidence], ks: Sequence[int]) -> Floats:
    """The chance that each test (a row) fails k attempts in a row, for each k (a column), over all likely rates."""
    powers = np.array(ks, dtype=float)
    table = np.exp(np.outer(_LOG_RATE, powers))
    # Tests that never flaked share a Beta(a, 1) prior, fitted to how many of the suite's tests did. Each on its own
    # would be under so much doubt that a large suite with a short, clean record would seem sure to fail.
    exposure = float(np.sum(special.digamma([evidence.passes + 1 for evidence in evidences]) + np.euler_gamma))
    a = min(0.5, (sum(evidence.flakes > 0 for evidence in evidences) + 0.5) / max(exposure, 1))
    rows = {
        evidence: _posterior(evidence) @ table
        if evidence.flakes
        else np.exp(special.betaln(a + powers, evidence.passes + 1) - special.betaln(a, evidence.passes + 1))
        for evidence in set(evidences)
    }
    return np.array([rows[evidence] for evidence in evidences]).reshape(len(evidences), len(ks))


def chance_of_green(once: Floats, twice: Floats) -> tuple[float, float, float]:
    """The mean and the 95% interval of Π(1 − p^k), given the means of p^k and of p^2k for each test."""
    mean = float(np.exp(np.sum(np.log1p(-once))))
    if not 1e-100 < mean < 1 - 1e-12:
        return mean, mean, mean
    variance = mean**2 * float(np.expm1(np.sum(np.log1p(np.maximum(twice - once**2, 0) / (1 - once) ** 2))))
    # The beta distribution with that mean and variance. It can be so lopsided that its mean lies in a tail.
    size = max(mean * (1 - mean) / max(variance, 1e-30 * mean**2) - 1, 1e-9)
    low, high = special.betaincinv(mean * size, (1 - mean) * size, TAILS)
    return mean, float(np.fmin(low, mean)), float(np.fmax(high, mean))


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
    """Whatever a test's rate, independent attempts spread its failures evenly over its runs. Dependent ones bunch."""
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
