"""From what a test has done so far to what comes next: a further attempt and where, or its verdict."""

from collections.abc import Sequence

from jenkins_resilient.model import Attempt, Outcome, Placement, TestResult, Verdict
from jenkins_resilient.policy.terms import Reason, Terms, may_run_again

MOST_NO_RESULTS = 3  # One may be bad luck, and the third has run alone.
_MOST_SECONDS_LOST_TO_TIMEOUTS = 1800.0
"""A short limit may just be tight, and further attempts under it cost little."""


def verdict_of(attempts: Sequence[Attempt]) -> Verdict:
    """The verdict if these are all the attempts that there will be."""
    has_failed = any(attempt.failed for attempt in attempts)
    if any(attempt.outcome is Outcome.PASSED for attempt in attempts) and not _is_final(attempts):
        return Verdict.FLAKY if has_failed else Verdict.PASSED
    return Verdict.FAILED if has_failed else Verdict.SKIPPED if attempts else Verdict.NOT_RUN


def _is_final(attempts: Sequence[Attempt]) -> bool:
    return any(attempt.failed and attempt.final for attempt in attempts)


def next_step(
    test: TestResult, terms: Terms, allowed: int, *, red: bool = False, confirming: bool = True
) -> Placement | Verdict:
    """Where its next attempt runs, or its verdict. Only its case, its attempts and its missing results are read.

    `allowed` is k. `red` says that the build is red for sure, and `confirming` that failures still get a retry then.
    """
    attempts = test.attempts
    if not attempts:
        return _step_without_a_result(test, terms, red)
    if (verdict := verdict_of(attempts)) is not Verdict.FAILED or _is_final(attempts):
        return verdict
    if allowed == 1 or len(test.no_results) >= MOST_NO_RESULTS or keeps_timing_out(attempts):
        return Verdict.FAILED
    had_unit_try = any(attempt.placement is Placement.UNIT for attempt in attempts)
    if is_shared_failure(test):
        return Verdict.FAILED if red or had_unit_try else Placement.UNIT
    if red:
        return Placement.ALONE if confirming and not has_run_alone(attempts) else Verdict.FAILED
    spare = spare_attempts(attempts, allowed)
    # After a timeout, the second attempt may be the last.
    if spare > 0 and len(attempts) == 1 and attempts[0].outcome is not Outcome.TIMED_OUT and not terms.alone:
        return Placement.SHARED
    if spare >= 0 or not has_run_alone(attempts):
        return Placement.ALONE
    return Placement.UNIT if _may_need_earlier_tests(attempts) and not had_unit_try else Verdict.FAILED


def _step_without_a_result(test: TestResult, terms: Terms, red: bool) -> Placement | Verdict:
    missing = test.no_results
    if not missing:
        return Placement.FIRST
    if len(missing) >= MOST_NO_RESULTS or (missing[-1].lost and not may_run_again(terms, Reason.RETRY)):
        return Verdict.NOT_RUN
    if red and (test.case.ending or len(missing) > 1):
        return Verdict.NOT_RUN
    if test.case.ending or (len(missing) == 1 and missing[0].after_failure_in_unit and not red):
        return Placement.UNIT
    return Placement.FIRST if len(missing) == 1 or missing[-1].lost else Placement.ALONE


def has_run_alone(attempts: Sequence[Attempt]) -> bool:
    return any(attempt.placement in (Placement.ALONE, Placement.UNIT) for attempt in attempts)


def spare_attempts(attempts: Sequence[Attempt], allowed: int) -> int:
    """How many attempts it has before its last. The try in its unit is not one of the `allowed`."""
    return allowed - 1 - sum(attempt.placement is not Placement.UNIT for attempt in attempts)


def keeps_timing_out(attempts: Sequence[Attempt]) -> bool:
    lost = [attempt.seconds for attempt in attempts if attempt.outcome is Outcome.TIMED_OUT]
    return len(lost) >= 2 and sum(lost) >= _MOST_SECONDS_LOST_TO_TIMEOUTS and has_run_alone(attempts)


def is_shared_failure(test: TestResult) -> bool:
    """Whether it stands for a failure of no single test: an ending's, a container's own, or one that several share."""
    first = next(iter(test.attempts), None)
    if test.case.ending or first is None:
        return test.case.ending
    return bool(first.shared_with) or (test.case.container and first.outcome is Outcome.FAILED)


def _may_need_earlier_tests(attempts: Sequence[Attempt]) -> bool:
    """Whether it never ran after the earlier tests of its unit, or failed in another way there."""
    in_order = {attempt.way for attempt in attempts if not attempt.lacked_predecessors}
    return any(attempt.way not in in_order for attempt in attempts)
