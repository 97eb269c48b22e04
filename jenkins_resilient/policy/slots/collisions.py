"""Tells tests that collide from tests that flake by themselves."""

from collections.abc import Sequence

from jenkins_resilient.model import Outcome, Placement, RunRecord, Tally, TestResult
from jenkins_resilient.policy.regression.gate import fisher

_LEAST_TESTS = 3  # Two flakes in one run are common by chance.
_SIGNIFICANCE = 0.01
"""It only decides what is said and how many slots are used, never a colour."""


def failed_beside_others(record: RunRecord) -> list[TestResult]:
    """The tests that first failed beside other jobs, and then passed without waiting for an outage to end."""
    return [
        test
        for test in record.tests
        if test.attempts and test.attempts[0].failed and test.attempts[0].concurrent and not test.case.ending
        if test.attempts[-1].outcome is Outcome.PASSED and not any(each.after_wait for each in test.attempts)
    ]


def colliding(record: RunRecord) -> Sequence[TestResult]:
    """The tests that failed beside others, if failures are far more frequent beside other jobs than alone.

    Any flake fails once and then passes, so a test's first failure proves nothing by itself. What counts is how the
    retries fare in company, or else that a large share of the whole suite fails there.
    """
    suspects = failed_beside_others(record)
    if len(suspects) < _LEAST_TESTS:
        return ()
    retries = [attempt for test in suspects for attempt in test.attempts[1:]]
    alone = Tally.of(each for each in retries if not each.concurrent)
    in_company = Tally.of(each for each in retries if each.concurrent and each.placement is Placement.SHARED)
    steady = sum(len(test.attempts) == 1 and test.attempts[0].outcome is Outcome.PASSED for test in record.tests)
    is_proved = any(fisher(each, alone) <= _SIGNIFICANCE for each in (in_company, Tally(len(suspects), steady)))
    return [test for test in suspects if not any(a.failed and not a.concurrent for a in test.attempts)] * is_proved


def keep_failing(record: RunRecord) -> bool:
    """Whether enough tests failed beside others and then passed for fewer slots to be the likely cure."""
    return len(failed_beside_others(record)) >= _LEAST_TESTS
