"""Whether a test fails more often than it did. Exact, and on the standard library, since scipy is slow to load."""

from math import comb

from jenkins_resilient.model import Tally

_LEAST_SHARE = 0.2
_LEAST_FAILURES = 5
_SIGNIFICANCE = 1e-4
_LEAST_SIGNIFICANCE = 1e-7


def fisher(now: Tally, before: Tally) -> float:
    """The chance that so many of all the failures, or more, fall on `now` if both have one rate."""
    failures = now.failed + before.failed
    ways = sum(
        comb(now.total, count) * comb(before.total, failures - count) for count in range(now.failed, failures + 1)
    )
    return ways / comb(now.total + before.total, failures)


def significance(expected_flakes: float) -> float:
    """A flaky suite asks for more proof: it has more chances to be wrong, and more of its clean records are luck.

    The exponent is what kept the flakiest projects of tests/benchmarks/regressions.py green.
    """
    return max(_LEAST_SIGNIFICANCE, _SIGNIFICANCE / (1 + expected_flakes) ** 3)


def is_frequent(tally: Tally) -> bool:
    return tally.share >= _LEAST_SHARE


def is_worse(now: Tally, before: Tally, level: float) -> bool:
    """Among thousands of steady tests, a few failures close together come about by chance."""
    return now.failed >= _LEAST_FAILURES and is_frequent(now) and fisher(now, before) <= level
