"""The model: n tests that each fail falsely with probability pf, given k attempts, are green with (1 − pf^k)^n."""

import math
from numbers import Integral, Real

from jenkins_resilient.errors import UsageError

DEFAULT_TARGET = 0.999  # One falsely red build in a thousand.
MOST_TESTS = 10**15  # A float still tells n from n + 1.


def check_count(name: str, value: object, most: int = MOST_TESTS) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise UsageError(f"{name} is {value!r}", f"give a whole number from 1 to {most:,}")


def check_probability(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise UsageError(f"{name} is {value!r}", "give a probability from 0 to 1")


def max_attempts(n: int) -> int:
    """The attempts that each of n tests gets: max(2, ceil(ln n))."""
    check_count("n", n)
    return max(2, math.ceil(math.log(n)))


def success_probability(n: int, pf: float, k: int | None = None) -> float:
    """The chance that n tests all pass within k attempts each; k defaults to `max_attempts(n)`."""
    check_count("n", n)
    check_probability("pf", pf)
    k = max_attempts(n) if k is None else k
    check_count("k", k)
    exhausted = float(pf) ** k
    # Subtracting from 1 first would round away a tiny pf^k that a huge n makes count.
    return 0.0 if exhausted == 1 else math.exp(n * math.log1p(-exhausted))
