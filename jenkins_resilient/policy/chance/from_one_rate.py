"""How many attempts a suite needs, given its size and one flake rate for all its tests."""

import math
from bisect import bisect_left

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import Value
from jenkins_resilient.policy.chance.probability import (
    DEFAULT_TARGET,
    MOST_TESTS,
    check_probability,
    max_attempts,
    success_probability,
)

_BUG_RATES = (0.1, 0.5, 0.9)  # A rare bug, a middling one and one that nearly always strikes.
_LONGEST_TABLE = 25  # It fits on a screen.


class Row(Value, frozen=True):
    k: int
    success_probability: float
    failure_probability: float
    """Keeps its digits where `success_probability` rounds to 1."""
    extra_attempts: float
    """The expected number of retries in a run."""


class Price(Value, frozen=True):
    """A real bug that fails an attempt with probability `strikes` still leaves the build green with `survives`."""

    strikes: float
    survives: float


class Estimate(Value, frozen=True):
    n: int
    pf: float
    k: int
    """The attempts asked for, or else those that the runner allows."""
    success_probability: float
    target: float
    needed_k: int | None
    """The least k that meets the target; None if there is none."""
    table: tuple[Row, ...]
    price: tuple[Price, ...]


def check_target(target: float) -> None:
    check_probability("target", target)
    if target in (0, 1):
        raise UsageError(f"target is {target}", "give a probability between 0 and 1, such as 0.999")


def price_of(k: int) -> tuple[Price, ...]:
    return tuple(Price(strikes, 1 - strikes**k) for strikes in _BUG_RATES)


def _row(n: int, pf: float, k: int) -> Row:
    exhausted = pf**k
    if exhausted == 1:
        return Row(k, 0.0, 1.0, float(n * (k - 1)))
    red = abs(math.expm1(n * math.log1p(-exhausted)))
    return Row(k, success_probability(n, pf, k), red, n * (pf - exhausted) / (1 - pf))


def _needed(n: int, pf: float, target: float) -> int | None:
    # The slack lets 1 − 0.1³ meet 0.999, which rounding would otherwise deny.
    attempts = range(1, MOST_TESTS + 1)
    index = bisect_left(attempts, True, key=lambda k: _row(n, pf, k).failure_probability <= (1 - target) * (1 + 1e-9))
    return attempts[index] if index < len(attempts) and pf < 1 else None


def estimate(n: int, pf: float, k: int | None = None, target: float = DEFAULT_TARGET) -> Estimate:
    """Size the retries for n tests that each fail falsely with probability pf. k defaults to `max_attempts(n)`."""
    chance = success_probability(n, pf, k)
    check_target(target)
    n, pf, target = int(n), float(pf), float(target)
    k = max_attempts(n) if k is None else int(k)
    needed = _needed(n, pf, target)
    marked = {k, max_attempts(n), needed or k}
    shown = sorted(marked.union(range(1, min(max(marked), _LONGEST_TABLE))))
    return Estimate(n, pf, k, chance, target, needed, tuple(_row(n, pf, each) for each in shown), price_of(k))
