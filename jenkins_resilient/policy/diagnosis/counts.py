"""What counts of failures prove."""

import math
from collections.abc import Callable, Sequence
from random import Random

from jenkins_resilient.model import Tally
from jenkins_resilient.policy.regression.gate import fisher

_BLOCK = 8
"""Eight failures in eight runs against none in eight is proof: at any one rate, luck does that once in 65,536."""
_PROOF = 1e-7
"""How unlikely any other difference must be by luck. A test that fails by chance gives many false leads."""
_MOST_BLOCKS = 12  # A difference that 96 trials each way do not prove is too small to act on.
_FAIR_HEARING = 6  # Trials each way before a lead may be dropped.
_LEAST_DIFFERENCE = 0.15  # A smaller one could not be proved within the blocks.
_ODDS = math.log(200)  # One step of narrowing in 200 then goes the wrong way.


def tally_of(failures: Sequence[bool]) -> Tally:
    return Tally(sum(failures), len(failures) - sum(failures))


def _quantile(failed: int, total: int, share: float) -> float:
    if not 0 < failed <= total:
        return float(failed > 0)
    from scipy.special import betaincinv

    return float(betaincinv(failed, total - failed + 1, share))


def ceiling(tally: Tally) -> float:
    """The rate that it rules out, with 95% confidence."""
    return _quantile(tally.failed + 1, tally.total, 0.95)


def interval(tally: Tally) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval."""
    return _quantile(tally.failed, tally.total, 0.025), _quantile(tally.failed + 1, tally.total, 0.975)


def is_flawless(one: Tally, other: Tally) -> bool:
    return {one.share, other.share} == {0, 1}


def contrast(worse: Callable[[], bool], better: Callable[[], bool], random: Random) -> tuple[Tally, Tally] | None:
    """The counts that prove that `worse` fails more often than `better`; None if it does not seem to.

    Their order is drawn, so that neither a machine that changes nor a test that fails in turns can favour one.
    """
    counts = {worse: Tally(), better: Tally()}
    for _ in range(_MOST_BLOCKS):
        for side in random.sample([worse, better] * _BLOCK, 2 * _BLOCK):
            counts[side] += tally_of([side()])
            heard = min(count.total for count in counts.values()) >= _FAIR_HEARING
            if heard and counts[worse].share - counts[better].share < _LEAST_DIFFERENCE:
                return None
        if is_flawless(counts[worse], counts[better]) or fisher(counts[worse], counts[better]) <= _PROOF:
            return counts[worse], counts[better]
    return None


def resembles(fails: Callable[[], bool], this: Tally, other: Tally) -> bool:
    """Run until it is clear which of two rates holds, and say whether it is `this`: Wald's sequential test."""
    # The rates are kept away from 0 and 1.
    ours, theirs = ((tally.failed + 0.5) / (tally.total + 1) for tally in (this, other))
    odds = 0.0
    while abs(odds) < _ODDS:
        odds += math.log(ours / theirs if fails() else (1 - ours) / (1 - theirs))
    return odds > 0
