"""Which failures an abort may have caused."""

from itertools import takewhile

from msgspec.structs import replace

from jenkins_resilient.model import Attempt, TestResult, Verdict
from jenkins_resilient.policy.scheduling.verdicts import final_verdict

_NOTE = "it failed while the run was being aborted, which may be the cause"


def without_abort_failures(result: TestResult, since: float) -> TestResult:
    """The result without the failures that ended after the time stamp `since`, and without what followed them."""

    def is_believed(attempt: Attempt) -> bool:
        return not attempt.failed or attempt.started + attempt.seconds < since

    if not all(map(is_believed, result.repeats)):
        result = replace(result, verdict=final_verdict(result.attempts), note="", repeats=(), examination=None)
    believed = tuple(takewhile(is_believed, result.attempts))
    # A test that has failed before then was not healthy, whatever came later.
    if len(believed) == len(result.attempts) or any(attempt.failed for attempt in believed):
        return result
    return replace(result, verdict=Verdict.NOT_RUN, attempts=(), note=_NOTE, repeats=(), examination=None)
