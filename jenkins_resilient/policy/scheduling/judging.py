"""A test's result as the ladder and the gate give it. The scheduler and the merge both ask here."""

from msgspec.structs import replace

from jenkins_resilient.model import LIMIT_FACTOR, Baseline, Conclusion, Placement, Plan, TestResult, Verdict
from jenkins_resilient.policy.regression.gate import examined, next_repeat
from jenkins_resilient.policy.scheduling import ladder
from jenkins_resilient.policy.terms import Reason, Terms, may_run_again

_NO_RECORD = Baseline()


def allowed_attempts(test: TestResult, plan: Plan, terms: Terms) -> int:
    """Its k. What a marker asks for is the least that it gets, unless the user has chosen the number."""
    least = 0 if plan.attempts_fixed else test.case.attempts
    return terms.attempts or max(plan.max_attempts, plan.raised.get(test.id, 0), least)


def judged(
    test: TestResult, plan: Plan, terms: Terms, *, red: bool = False, confirming: bool = True
) -> tuple[TestResult, Placement | None]:
    """The result as it would stand if the run ended now, and where the test runs next, if it is owed that."""
    allowed = allowed_attempts(test, plan, terms)
    step = ladder.next_step(test, terms, allowed, red=red, confirming=confirming)
    if step in (Verdict.PASSED, Verdict.FLAKY):
        baseline = plan.baselines.get(test.id) or plan.baselines.get(test.case.parent) or _NO_RECORD
        test = _passed(test, Verdict(step), baseline, plan, terms)
        return test, next_repeat(test, baseline) if len(test.no_results) < ladder.MOST_NO_RESULTS else None
    if step is Verdict.SKIPPED:
        return replace(test, verdict=step, note=""), None
    is_cut_short = isinstance(ladder.next_step(test, terms, allowed), Placement)
    test = replace(
        test,
        verdict=ladder.verdict_of(test.attempts),
        unconfirmed=is_cut_short and bool(test.attempts) and not ladder.has_run_alone(test.attempts),
        # Nothing excuses a failure of no single test.
        quarantined=test.quarantined and not ladder.is_shared_failure(test),
    )
    if isinstance(step, Placement):
        return replace(test, note=""), step
    return replace(test, note=_why_it_ended(test, is_cut_short)), None


def _passed(test: TestResult, verdict: Verdict, baseline: Baseline, plan: Plan, terms: Terms) -> TestResult:
    case = test.case
    is_excused = verdict is Verdict.FLAKY and not baseline.failed_last and _has_an_excuse(test, plan)
    needed_unit = verdict is Verdict.FLAKY and test.attempts[-1].placement is Placement.UNIT and not case.ending
    note = "it passed only when its whole unit ran again" if needed_unit else ""
    test = replace(test, verdict=verdict, excused=is_excused, unconfirmed=False, examination=None, note=note)
    is_exempt = test.quarantined or case.known_flaky or case.container or case.ending
    if is_exempt or not may_run_again(terms, Reason.REPEAT):
        return test
    test = examined(test, baseline, plan.significance, vet=plan.vet)
    if test.examination and test.examination.conclusion is Conclusion.UNREPEATABLE:
        return replace(test, note="it passed once and never again, so its repeats prove nothing")
    return test


def _has_an_excuse(test: TestResult, plan: Plan) -> bool:
    """Whether it passed after the wait for an outage, or has only become slower than its learned limit."""
    *failures, passing = test.attempts
    limit = plan.learned.get(test.case.parent or test.id, 0.0)
    is_slower = passing.seconds - passing.shared_seconds > limit / LIMIT_FACTOR
    return passing.after_wait or (is_slower and all(attempt.learned for attempt in failures))


def _why_it_ended(test: TestResult, is_cut_short: bool) -> str:
    """The note of a test that gets no further attempt."""
    if not test.attempts:
        return test.no_results[-1].reason
    if len(test.no_results) >= ladder.MOST_NO_RESULTS:
        return f"it could not be retried: {test.no_results[-1].reason}"
    if any(attempt.final for attempt in test.attempts):
        return "a failure of this kind is never retried"
    if test.killed_before_failing:
        return "its learned limit ended an attempt, which may have left something behind; it has none in the next run"
    if ladder.keeps_timing_out(test.attempts):
        return "retries stopped after it timed out twice"
    return "retries stopped early, as the build was already red" if is_cut_short else ""
