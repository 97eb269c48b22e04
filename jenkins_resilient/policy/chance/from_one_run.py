"""The flake rate that one run shows, and what it means for the suite."""

from collections.abc import Sequence

from jenkins_resilient.model import Outcome, RunEstimate, TestResult, Verdict
from jenkins_resilient.policy.chance.probability import success_probability


def false_failures(test: TestResult) -> int:
    """Failures before the first pass. One that a learned limit caused is ours, not the test's."""
    failures = 0
    for attempt in test.attempts:
        if attempt.outcome is Outcome.PASSED:
            return failures
        failures += attempt.failed and not (attempt.learned or attempt.unfair)
    return 0


def estimate_from_run(tests: Sequence[TestResult], k: int) -> RunEstimate | None:
    """Only tests that passed in the end count: one that never did may be broken, which is no flake."""
    gating = [
        test for test in tests if not (test.quarantined or test.case.ending) and test.verdict is not Verdict.SKIPPED
    ]
    passed = [test for test in gating if test.verdict in (Verdict.PASSED, Verdict.FLAKY)]
    if not passed:
        return None
    from scipy.special import betaincinv

    failures = sum(false_failures(test) for test in passed if test.verdict is Verdict.FLAKY)
    pf = failures / (failures + len(passed))
    # Jeffreys' interval, which by convention reaches down to 0 when nothing failed.
    low, high = (float(betaincinv(failures + 0.5, len(passed) + 0.5, tail)) for tail in (0.025, 0.975))
    low = low if failures else 0.0
    chances = [success_probability(len(gating), rate, k) for rate in (pf, high, low)]
    return RunEstimate(pf, low, high, *chances)
