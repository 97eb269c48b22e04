"""The result of something that could not be built or listed."""

from jenkins_resilient.model import Attempt, Case, Outcome, Phase, TestResult, Verdict


def unloadable(case: Case, message: str, detail: str) -> TestResult:
    """For `Discovery.settled`: it makes the run red, and is never retried."""
    attempt = Attempt(Outcome.FAILED, 0.0, phase=Phase.COLLECT, message=message, detail=detail.strip())
    return TestResult(case.id, Verdict.FAILED, (attempt,), case)
