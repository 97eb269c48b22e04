"""From a test's attempts to its verdict."""

from collections.abc import Sequence
from itertools import dropwhile, pairwise

from msgspec.structs import replace

from jenkins_resilient.model import DEFAULT_TIMEOUT, LIMIT_FACTOR, Attempt, Outcome, Phase, Verdict


def after_failure(attempt: Attempt) -> Attempt:
    """The attempt as it counts when something failed before it in its process."""
    ran = attempt.expected and attempt.phase is Phase.CALL
    if attempt.outcome is not Outcome.SKIPPED or attempt.static or ran:
        return attempt
    return replace(attempt, doubtful=True)


def tried(attempts: Sequence[Attempt]) -> Sequence[Attempt]:
    """The attempts from the first in which the test had its turn. Those before it do not count against its budget."""
    return list(dropwhile(lambda attempt: attempt.doubtful, attempts))


def in_doubt(attempts: Sequence[Attempt]) -> bool:
    return bool(attempts) and all(attempt.doubtful for attempt in attempts)


def judge(attempts: Sequence[Attempt], allowed: int, timeout: float) -> Verdict | None:
    """The verdict, or None while the test is owed another attempt."""
    failures = [attempt for attempt in attempts if attempt.failed and not attempt.unfair]
    if any(attempt.final for attempt in failures):
        return Verdict.FAILED
    if any(attempt.outcome is Outcome.PASSED for attempt in attempts):
        return Verdict.FLAKY if failures else Verdict.PASSED
    if not failures:
        return Verdict.SKIPPED if attempts else None
    if all(attempt.learned for attempt in attempts):
        return None
    return Verdict.FAILED if len(attempts) >= allowed or hangs(attempts, timeout) else None


def final_verdict(attempts: Sequence[Attempt]) -> Verdict:
    """The verdict when these are all the attempts there will be."""
    return judge(attempts, len(attempts), DEFAULT_TIMEOUT) or Verdict.NOT_RUN


def hangs(attempts: Sequence[Attempt], timeout: float) -> bool:
    """Nothing but a real hang reaches the default limit. A limit that the user chose may just be tight."""
    strikes = sum(attempt.outcome is Outcome.TIMED_OUT and not attempt.learned for attempt in attempts)
    return timeout == DEFAULT_TIMEOUT and strikes >= 2


def with_hangs_marked(attempts: Sequence[Attempt], limit: float) -> list[Attempt]:
    """If the latest attempt has passed in the usual time, what the learned limit ended was a hang, not a slow test."""
    last = attempts[-1]
    is_usual = last.outcome is Outcome.PASSED and last.seconds - last.shared_seconds <= limit / LIMIT_FACTOR
    return [replace(attempt, hung=True) if is_usual and attempt.learned else attempt for attempt in attempts]


def killed_before_failing(attempts: Sequence[Attempt]) -> Attempt | None:
    """An attempt that a learned limit ended, and whose retry then failed in another way."""
    pairs = pairwise(attempts)
    return next((one for one, then in pairs if one.learned and then.failed and then.outcome is not one.outcome), None)
