"""From a test's attempts to its verdict."""

from collections.abc import Sequence

from jenkins_resilient.model import DEFAULT_TIMEOUT, Attempt, Outcome, Verdict


def judge(attempts: Sequence[Attempt], allowed: int, timeout: float) -> Verdict | None:
    """The verdict, or None while the test is owed another attempt."""
    failures = [attempt for attempt in attempts if attempt.failed]
    if any(attempt.final for attempt in failures):
        return Verdict.FAILED
    if any(attempt.outcome is Outcome.PASSED for attempt in attempts):
        return Verdict.FLAKY if failures else Verdict.PASSED
    if not failures:
        return Verdict.SKIPPED if attempts else None
    if all(attempt.learned for attempt in attempts):
        return None
    return Verdict.FAILED if len(attempts) >= allowed or hangs(attempts, timeout) else None


def hangs(attempts: Sequence[Attempt], timeout: float) -> bool:
    """Nothing but a real hang reaches the default limit. A limit that the user chose may just be tight."""
    strikes = sum(attempt.outcome is Outcome.TIMED_OUT and not attempt.learned for attempt in attempts)
    return timeout == DEFAULT_TIMEOUT and strikes >= 2
