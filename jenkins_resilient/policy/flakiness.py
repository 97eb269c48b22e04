"""What a test's past says about its flakiness. Only a failure followed by a pass in the same run is evidence."""

import math
from collections import Counter

from jenkins_resilient.model import Value
from jenkins_resilient.policy.past import FLAKY, PASSED, Past

_CHANGE = 0.001
"""How unlikely a pattern of flakes must be under a steady rate, before the rate is taken to have changed."""
_CLEAN_RECORD = 20
_NEWLY = 10


class Evidence(Value, frozen=True):
    """From the runs that ended in a pass. A run that never passed may have been on a broken branch."""

    passes: int
    flakes: int = 0
    """The runs among them that needed a retry."""
    failures: int = 0
    """The attempts that failed in those runs."""
    allowed: tuple[tuple[int, int], ...] = ()
    """Each known limit on attempts, with the number of runs under it."""

    @property
    def share(self) -> float:
        """The share of attempts that failed: a quick figure that errs low. `rates` has the proper one."""
        return self.failures / max(1, self.failures + self.passes)


def _confined(flakes: int, span: int, runs: int) -> bool:
    """Whether chance would hardly put all the flakes of these runs within such a span at one end."""
    return math.comb(span, flakes) < _CHANGE * math.comb(runs, flakes)


def evidence_of(past: Past) -> Evidence:
    """Leaves out the runs before a plain change: a test that was fixed, or one that has only begun to flake."""
    letters = past.letters
    if FLAKY not in letters:
        return Evidence(letters.count(PASSED))
    runs = [
        (failures, allowed)
        for letter, failures, allowed in zip(letters, past.false_failures, past.allowed, strict=True)
        if letter in PASSED + FLAKY
    ]
    flaky = [index for index, (failures, _) in enumerate(runs) if failures]
    if not flaky:
        return Evidence(len(runs))
    if _confined(len(flaky), flaky[-1] + 1, len(runs)):
        return Evidence(len(runs) - flaky[-1] - 1)
    if _confined(len(flaky), len(runs) - flaky[0], len(runs)):
        runs = runs[flaky[0] :]
    limits = Counter(allowed for _, allowed in runs if allowed)
    return Evidence(len(runs), len(flaky), sum(failures for failures, _ in runs), tuple(sorted(limits.items())))


def newly_flaky(past: Past) -> int:
    """The passes before its first flake, if that was recent and they were many; else 0."""
    before, flake, after = past.letters.partition(FLAKY)
    passes = before.count(PASSED)
    return passes if flake and len(after) < _NEWLY and passes >= _CLEAN_RECORD else 0
