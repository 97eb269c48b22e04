"""What a test's past says about its flakiness. Only a failure followed by a pass in the same run is evidence."""

import math
import re
from collections import Counter
from itertools import takewhile

from jenkins_resilient.model import Outcome, Placement, TestResult, Value
from jenkins_resilient.policy.history.past import FLAKY, PASSED, REGRESSED, Past

_CHANGE = 0.001
"""How unlikely a pattern of flakes must be under a steady rate, before the rate is taken to have changed."""
_CLEAN_RECORD = 20  # After fewer passes, a first flake is no news.
_NEWLY = 10  # Runs for which it stays news.
_PASSING = PASSED + FLAKY
_BRIEF_FAILURE = re.compile(rb"(?<=[PK])F{1,2}(?=[PK])")
"""Failed runs that may have been bad luck. A longer stretch, or one that has not ended, is a broken branch."""
_SLACK = 3
"""Bad luck makes some longer stretches too, so the count of brief ones is too tight a bound."""


class Evidence(Value, frozen=True):
    """From the runs that ended in a pass. A run that never passed may have been on a broken branch."""

    passes: int
    flakes: int = 0
    """The runs among them that needed a retry."""
    failures: int = 0
    """The attempts that failed in those runs."""
    cut_off: tuple[tuple[int, int, int], ...] = ()
    """A limit on attempts, the runs that passed within it, and the most that can have reached it by flaking."""

    @property
    def share(self) -> float:
        """The share of attempts that failed: a quick figure that errs low. `rates` has the proper one."""
        return self.failures / max(1, self.failures + self.passes)


def false_failures(test: TestResult) -> int:
    """The test's own failures before its first pass. If only its unit let it pass, its lone retries had no chance."""
    if not test.flaked:
        return 0
    if test.attempts[-1].placement is Placement.UNIT:
        return 1
    return sum(attempt.failed for attempt in takewhile(lambda each: each.outcome is not Outcome.PASSED, test.attempts))


def _passes(letters: bytes) -> int:
    return letters.count(PASSED) + letters.count(FLAKY)


def _confined(flakes: int, span: int, runs: int) -> bool:
    """Whether chance would hardly put all the flakes of these runs within such a span at one end."""
    return math.comb(span, flakes) < _CHANGE * math.comb(runs, flakes)


def _cut_off(letters: bytes, allowed: bytes) -> tuple[tuple[int, int, int], ...]:
    brief = (index for stretch in _BRIEF_FAILURE.finditer(letters) for index in range(*stretch.span()))
    failed = Counter(allowed[index] for index in brief)
    passed = Counter(limit for letter, limit in zip(letters, allowed, strict=True) if letter in _PASSING)
    return tuple((limit, passed[limit], _SLACK * failed[limit]) for limit in sorted(failed) if limit and passed[limit])


def evidence_of(past: Past) -> Evidence:
    """Count its flakes and passes since the last plain change, such as a fix or the start of its flaking."""
    letters = past.letters
    flakes, passes = letters.count(FLAKY), _passes(letters)
    if not flakes:
        return Evidence(passes)
    start = letters.index(FLAKY)
    since = _passes(letters[letters.rindex(FLAKY) + 1 :])
    if _confined(flakes, passes - since, passes):
        return Evidence(since)
    if not _confined(flakes, _passes(letters[start:]), passes):
        start = 0
    letters = letters[start:]
    return Evidence(_passes(letters), flakes, sum(past.false_failures), _cut_off(letters, past.allowed[start:]))


def onset(past: Past) -> tuple[int, bool] | None:
    """The index of the run in which it began to flake, and whether the runs before it show that it had not always.

    That is the flake after which the others crowd most, if they do so plainly; a stray one long before does not count.
    """
    letters = past.letters.replace(REGRESSED, FLAKY)
    flakes = [index for index, letter in enumerate(letters) if letter in FLAKY]
    if not flakes:
        return None
    # Runs after the last flake may be of a test that has been fixed, and say nothing of how it began.
    letters = letters[: flakes[-1] + 1]
    runs, total = _passes(letters), len(flakes)

    def luck(earlier: int) -> float:
        span = _passes(letters[flakes[earlier] :])
        ways = (math.comb(runs - span, before) * math.comb(span, total - before) for before in range(earlier + 1))
        return sum(ways) / math.comb(runs, total)

    least, first = min((luck(earlier), index) for earlier, index in enumerate(flakes))
    return (first, True) if least < _CHANGE else (flakes[0], False)


def newly_flaky(past: Past) -> int:
    """The passes before its first flake, if that was recent and they were many; else 0."""
    before, flake, after = past.letters.partition(FLAKY)
    passes = before.count(PASSED)
    return passes if flake and len(after) < _NEWLY and passes >= _CLEAN_RECORD else 0
