"""The gate: whether a test that has passed is examined, where it is repeated, and what that shows."""

from collections.abc import Sequence
from math import comb

from msgspec.structs import replace

from jenkins_resilient.model import (
    Attempt,
    Baseline,
    Conclusion,
    Examination,
    Outcome,
    Placement,
    Suspicion,
    Tally,
    TestResult,
    Verdict,
)

GOOD_RECORD = 20
"""The attempts that a good record has at least. Fewer cannot show much of a change."""
_KNOWN_FLAKE_SHARE = 0.05
"""A record with a greater share of failures is that of a known flake, which is not examined."""
_PASSES_EXPECTED = 50
"""A new or edited test, which has no record of its own, is held to one of so many passes."""
PASSES_TO_RECOVER = 20
"""A bug that still strikes a fifth of the time passes so often in a row once in 90 times."""
_PASSES_FOR_A_FAILURE = 7
"""So many for each failure clear a test. With fewer, too many bugs that fail 30% of attempts are cleared by luck."""
_PASSES_TO_VET = 6
"""Its first attempt and five repeats, which show 97% of the bugs that fail every other attempt."""
_MOST_REPEATS = 40
"""A bug that strikes nine times in ten lets one of so many pass, 98.5% of the time."""
_LEAST_FAILURES = 5
"""Among thousands of steady tests, a few failures close together come about by chance."""
LEAST_SHARE = 0.2
"""A test that fails less often is a flake, which retries can live with."""
_SIGNIFICANCE = 1e-4  # A tenth of the one falsely red build in 1,000 that is allowed.


def significance(expected_flakes: float) -> float:
    """How unlikely a test's failures must be. A flaky suite asks for more, as more of its clean records are luck.

    The exponent is the least that keeps the flakiest projects of tests/benchmarks/regressions.py green.
    """
    return _SIGNIFICANCE / (1 + expected_flakes) ** 3


def fisher(now: Tally, before: Tally) -> float:
    """The chance that so many of all the failures, or more, fall on `now` if both have one rate."""
    failures = now.failed + before.failed
    ways = sum(
        comb(now.total, count) * comb(before.total, failures - count) for count in range(now.failed, failures + 1)
    )
    return ways / comb(now.total + before.total, failures)


def _is_beyond_chance(now: Tally, record: Tally, level: float) -> bool:
    return now.failed >= _LEAST_FAILURES and now.share >= LEAST_SHARE and fisher(now, record) <= level


def _suspicion(test: TestResult, baseline: Baseline, vet: bool) -> Suspicion | None:
    if baseline.suspicion is Suspicion.REGRESSED:
        return baseline.suspicion
    if baseline.before.share > _KNOWN_FLAKE_SHARE or not (test.flaked or (vet and baseline.changed)):
        return None
    return baseline.suspicion or (Suspicion.FLAKED if baseline.before.total >= GOOD_RECORD else None)


def _evidence_of(test: TestResult) -> Tally:
    """Its first attempt, its first pass, and its repeats as far as the last that passed.

    Retries that fail are left out: they follow the failure so closely that one disturbance may explain them all.
    """
    passes = [index for index, repeat in enumerate(test.repeats) if repeat.outcome is Outcome.PASSED]
    followed_by_a_pass = test.repeats[: max(passes, default=0)]
    return Tally(test.flaked + sum(repeat.failed for repeat in followed_by_a_pass), 1 + len(passes))


def _of(tally: Tally) -> str:
    return f"{tally.failed} of {tally.total}"


def _examine_a_regression(test: TestResult, baseline: Baseline) -> Examination:
    """It stands until the test has passed often enough in a row, in this run and those just before."""
    passed = 1 + sum(repeat.outcome is Outcome.PASSED for repeat in test.repeats)
    if failed := test.flaked + sum(repeat.failed for repeat in test.repeats):
        now = Tally(failed, passed)
        text = f"failed {_of(now)} now, having regressed in an earlier run"
        return Examination(Suspicion.REGRESSED, Conclusion.REGRESSED, text, now, test.flaked)
    streak = baseline.carried.passed + passed
    conclusion = Conclusion.CLEARED if streak >= PASSES_TO_RECOVER else Conclusion.WAITING
    text = f"passed {streak} of the {PASSES_TO_RECOVER} times in a row that clear its earlier regression"
    return Examination(Suspicion.REGRESSED, conclusion, text, Tally(0, streak))


def _examine_a_suspect(test: TestResult, baseline: Baseline, suspicion: Suspicion, level: float) -> Examination:
    record = baseline.before
    if suspicion is not Suspicion.FLAKED:
        record = Tally(record.failed, max(record.passed, _PASSES_EXPECTED))
    now = baseline.carried + _evidence_of(test)
    firsts = baseline.first_attempts + (Tally(1, 0) if test.flaked else Tally(0, 1))
    seen = f"failed {_of(now)} {'lately' if baseline.carried.total else 'now'}"
    if _is_beyond_chance(now, record, level):
        conclusion = Conclusion.REGRESSED
    elif test.flaked and _is_beyond_chance(firsts, record, level):
        conclusion, seen = Conclusion.REGRESSED, f"failed its first attempt in {firsts.failed} of {firsts.total} runs"
    elif now.passed >= max(_PASSES_TO_VET, _PASSES_FOR_A_FAILURE * now.failed):
        conclusion = Conclusion.CLEARED
    elif len(test.repeats) >= _MOST_REPEATS:
        passed_again = any(repeat.outcome is Outcome.PASSED for repeat in test.repeats)
        conclusion = Conclusion.UNCLEAR if passed_again else Conclusion.UNREPEATABLE
    else:
        conclusion = Conclusion.WAITING
    against = {
        Suspicion.NEW: "and is new",
        Suspicion.EDITED: f"{_of(baseline.before)} before it was edited",
        Suspicion.FLAKED: f"{_of(baseline.before)} before",
    }
    return Examination(suspicion, conclusion, f"{seen}, {against[suspicion]}", now, test.flaked)


def examined(test: TestResult, baseline: Baseline, level: float, *, vet: bool) -> TestResult:
    """The result with its examination, if it is to have one. It comes with the verdict of its attempts, a pass."""
    suspicion = _suspicion(test, baseline, vet)
    if suspicion is None:
        return test
    if suspicion is Suspicion.REGRESSED:
        found = _examine_a_regression(test, baseline)
        has_regressed = found.conclusion is not Conclusion.CLEARED
    else:
        found = _examine_a_suspect(test, baseline, suspicion, level)
        has_regressed = found.conclusion is Conclusion.REGRESSED
    if has_regressed:
        return replace(test, examination=found, verdict=Verdict.REGRESSED)
    if any(repeat.failed for repeat in test.repeats):
        return replace(test, examination=found, verdict=Verdict.FLAKY, excused=not found.now.failed)
    return replace(test, examination=found)


def next_repeat(test: TestResult, baseline: Baseline) -> Placement | None:
    """Where it is repeated next, if its examination still wants that."""
    if test.examination is None or test.examination.conclusion is not Conclusion.WAITING:
        return None
    if len(test.repeats) >= _MOST_REPEATS:
        return None
    needs_unit = baseline.needs_unit or test.case.group or test.attempts[-1].placement is Placement.UNIT
    if needs_unit or _fails_in_its_unit(test.attempts[0], test.repeats):
        return Placement.UNIT
    return Placement.ALONE if test.failures else Placement.SHARED


def _fails_in_its_unit(first: Attempt, repeats: Sequence[Attempt]) -> bool:
    """Whether it has failed each time after its unit's tests. A pass must follow each failure, or none would count."""
    in_unit = [first, *(repeat for repeat in repeats if repeat.placement is Placement.UNIT)]
    is_due = not repeats or repeats[-1].outcome is Outcome.PASSED
    return is_due and first.had_predecessors and all(attempt.failed for attempt in in_unit)
