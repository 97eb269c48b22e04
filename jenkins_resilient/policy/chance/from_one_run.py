"""The figures at the end of a run: its own flake rate, and the chance of green that history then gives its tests."""

from msgspec.structs import replace

from jenkins_resilient.model import RunEstimate, RunRecord, Verdict
from jenkins_resilient.policy.chance.odds import TAILS, Budgets, Odds, beta_interval
from jenkins_resilient.policy.history.flakiness import false_failures
from jenkins_resilient.policy.history.kinds import of_kind
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.runs import recent_runs


def estimate_from_run(
    record: RunRecord, history: History, budgets: Budgets, target: float | None
) -> RunEstimate | None:
    """`history` includes the run. Only tests that passed in the end give a rate: any other may be broken."""
    passed = [
        test
        for test in record.tests
        if test.verdict in (Verdict.PASSED, Verdict.FLAKY) and not (test.quarantined or test.case.ending)
    ]
    alike = of_kind(history, parallel=record.parallel).tests
    pasts = {test.id: past for test in record.tests if (past := alike.get(test.id)) and not past.container}
    if record.aborted or not (passed and pasts):
        return None
    failures = sum(false_failures(test) for test in passed if test.verdict is Verdict.FLAKY)
    # Jeffreys' interval, or the exact one where nothing failed.
    low, high = (
        beta_interval(failures + 0.5, len(passed) + 0.5) if failures else (0.0, 1 - TAILS[0] ** (1 / len(passed)))
    )
    if target is None:
        # A merge does not know the target of its plan, only the attempts that it gave.
        budgets = replace(budgets, least={**budgets.least, **record.raised})
    quarantined = {test.id for test in record.tests if test.quarantined}
    odds = Odds(pasts, budgets, quarantined)
    return RunEstimate(
        failures / (failures + len(passed)),
        low,
        high,
        *odds.chance(record.max_attempts, target),
        runs=odds.runs,
        without_retries=odds.green_without_retries(),
        recent=recent_runs(history, quarantined),
    )
