"""What counts of failures prove."""

import math
from collections.abc import Callable
from random import Random

from jenkins_resilient.model import Value

_BLOCK = 8
"""Eight failures in eight runs against none in eight is proof: at any one rate, luck does that once in 65,536."""
_PROOF = 1e-7
"""How unlikely any other difference must be by luck. A test that fails by chance gives many false leads."""
_MOST_BLOCKS = 12
_FAIR_HEARING = 6
_LEAST_DIFFERENCE = 0.15
_ODDS = math.log(200)


class Count(Value, frozen=True):
    failed: int = 0
    runs: int = 0

    def plus(self, failed: bool) -> "Count":
        return Count(self.failed + failed, self.runs + 1)

    @property
    def rate(self) -> float:
        return self.failed / max(1, self.runs)

    @property
    def smoothed(self) -> float:
        """The rate, kept away from 0 and 1."""
        return (self.failed + 0.5) / (self.runs + 1)

    @property
    def ceiling(self) -> float:
        """The rate that this rules out, with 95% confidence."""
        return self._quantile(self.failed + 1, 0.95)

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval."""
        return self._quantile(self.failed, 0.025), self._quantile(self.failed + 1, 0.975)

    def _quantile(self, failed: int, share: float) -> float:
        if not 0 < failed <= self.runs:
            return float(failed > 0)
        from scipy.special import betaincinv

        return float(betaincinv(failed, self.runs - failed + 1, share))


def luck(worse: Count, better: Count) -> float:
    """The chance that so many of the failures fall to `worse` if the two do not differ: Fisher's exact test."""
    failed = worse.failed + better.failed
    ways = sum(math.comb(worse.runs, k) * math.comb(better.runs, failed - k) for k in range(worse.failed, failed + 1))
    return ways / math.comb(worse.runs + better.runs, failed)


def is_flawless(one: Count, other: Count) -> bool:
    return {one.rate, other.rate} == {0, 1}


def contrast(worse: Callable[[], bool], better: Callable[[], bool], random: Random) -> tuple[Count, Count] | None:
    """The counts that prove that `worse` fails more often than `better`; None if it does not seem to.

    Their order is drawn, so that neither a machine that changes nor a test that fails in turns can favour one.
    """
    counts = {worse: Count(), better: Count()}
    for _ in range(_MOST_BLOCKS):
        for side in random.sample([worse, better] * _BLOCK, 2 * _BLOCK):
            counts[side] = counts[side].plus(side())
            heard = min(count.runs for count in counts.values()) >= _FAIR_HEARING
            if heard and counts[worse].rate - counts[better].rate < _LEAST_DIFFERENCE:
                return None
        if is_flawless(counts[worse], counts[better]) or luck(counts[worse], counts[better]) <= _PROOF:
            return counts[worse], counts[better]
    return None


def resembles(fails: Callable[[], bool], this: Count, other: Count) -> bool:
    """Run until it is clear which of two rates holds, and say whether it is `this`: Wald's sequential test."""
    odds = 0.0
    while abs(odds) < _ODDS:
        odds += math.log(this.smoothed / other.smoothed if fails() else (1 - this.smoothed) / (1 - other.smoothed))
    return odds > 0
