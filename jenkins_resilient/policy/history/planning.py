"""Fills in what history and the quarantine add to a plan."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Case, Isolation, Plan, Rule, Tier
from jenkins_resilient.policy.chance.odds import MOST_RAISED, Budgets, Odds
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history import tiers
from jenkins_resilient.policy.history.baselines import with_baselines
from jenkins_resilient.policy.history.details import key_of
from jenkins_resilient.policy.history.past import FAILED, FLAKY, History, Past
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.history.runs import of_kind
from jenkins_resilient.policy.history.timeouts import expected_seconds, learned_limit, learned_waits
from jenkins_resilient.policy.terms import Rulebook

_UNKNOWN = Past()


def budgets_of(cases: Sequence[Case], rules: Sequence[Rule], attempts_fixed: bool) -> Budgets:
    """The attempts that rules and the tests' own markers ask for. Attempts that the user chose outweigh a marker."""
    rulebook = Rulebook(rules, 0.0)
    return Budgets(
        fixed={case.id: attempts for case in cases if (attempts := rulebook.terms(case).attempts)},
        least={} if attempts_fixed else {case.id: case.attempts for case in cases if case.attempts},
    )


def _tests_in(cases: Sequence[Case], history: History) -> list[Case]:
    """The cases, with the tests that each container is known to hold in its place."""
    parts: dict[str, list[Case]] = {case.id: [] for case in cases}
    for test, past in history.suite.items():
        if past.parent in parts:
            parts[past.parent].append(past.case(test))
    return [test for case in cases for test in parts.get(case.id) or [case]]


def _left_out(plan: Plan, kept: Sequence[Case], history: History) -> list[Case]:
    ids = {case.id for case in kept}
    return _tests_in([case for case in plan.cases if case.id not in ids], history)


def _unproven(plan: Plan, history: History) -> set[str]:
    """The cases whose last run ended in a failure that is not on their record."""
    by_time = sorted(history.details, key=history.times.__getitem__)
    since = {key: history.times[run] for run in by_time for key in history.details[run].unproven_keys()}

    def last_run(test: str) -> float:
        return history.times[history.tests[test].last_run] if test in history.tests else 0.0

    return {case.id for case in plan.cases if since and since.get(key_of(case.id), -1.0) >= last_run(case.id)}


def _for_the_daily_tier(plan: Plan, history: History, streak: int, now: float) -> Plan:
    """Keep the new cases, the edited ones, and those that are not long stable."""
    stable = tiers.nightly(history, streak, plan.quarantine)
    due = {case.id for case in plan.cases if case.id not in stable or history.tests[case.id].edited(case.source)}
    cases = plan.along_with(due | _unproven(plan, history))
    left_out = _left_out(plan, cases, history)
    notices = list(plan.notices)
    if left_out and not cases:
        notices.append("the daily tier is empty: every test is long stable, and is left to 'jr run --tier nightly'")
    if warning := tiers.overdue(history, [case.id for case in left_out], now):
        notices.append(warning)
    return replace(plan, cases=cases, left_out=len(left_out), notices=tuple(notices))


def _for_the_last_failed(plan: Plan, history: History) -> Plan:
    """Keep the cases that failed in their last run. As in pytest, everything runs if nothing has failed."""
    failed = {past.parent or test for test, past in history.tests.items() if not past.gone and _has_failed(past)}
    cases = plan.along_with(failed | _unproven(plan, history))
    if not cases:
        notice = "--last-failed leaves nothing out, as history knows of no failed test among these"
        return replace(plan, last_failed=False, notices=(*plan.notices, notice))
    return replace(plan, cases=cases, left_out=len(_left_out(plan, cases, history)), tier=Tier.NIGHTLY)


def _has_failed(past: Past) -> bool:
    return past.marks[-1:].upper() == FAILED or past.regressed


def _for_the_target(plan: Plan, history: History, target: float) -> Plan:
    tests = _tests_in(plan.cases, history)
    pasts = {case.id: history.tests.get(case.id, _UNKNOWN) for case in tests}
    if not any(FLAKY in past.letters for past in pasts.values()):
        return plan
    free = in_quarantine(plan.quarantine)
    odds = Odds(pasts, budgets_of(tests, plan.rules, plan.attempts_fixed), free)
    allocation = odds.allocate(plan.max_attempts, target)
    notices = list(plan.notices)
    if count := len(allocation.raised):
        which = "1 known-flaky test" if count == 1 else f"{count:,} known-flaky tests"
        most = max(allocation.raised.values())
        notices.append(f"the target gives {which} up to {most} attempts (the cap is {MOST_RAISED})")
    if allocation.success_probability < target:
        notices.append(
            f"history puts the chance of green at {100 * allocation.success_probability:.5g}%, short of the target of"
            f" {100 * target:.10g}%; 'jr estimate' shows why"
        )
    return replace(plan, raised=allocation.raised, notices=tuple(notices))


def _with_timings(plan: Plan, pasts: Mapping[str, Past]) -> Plan:
    learned, estimates, waits = {}, {}, {}
    unlimited = {past.parent or test for test, past in pasts.items() if past.full_limit and not past.gone}
    for case in plan.cases:
        if (past := pasts.get(case.id)) is None:
            continue
        if (seconds := expected_seconds(past)) is not None:
            estimates[case.id] = seconds
        if past.edited(case.source) or case.id in unlimited:
            continue
        if limit := learned_limit(past):
            learned[case.id] = limit
        if past.waits and (deadlines := learned_waits(past)):
            waits[case.id] = deadlines
    return replace(plan, learned=learned, estimates=estimates, waits=waits)


def _with_files_kept_together(plan: Plan, pasts: Mapping[str, Past]) -> Plan:
    """Make a group of each file in which a test has needed the others, so that no slot or shard splits it."""
    files = {case.file for case in plan.cases if case.file and pasts.get(case.id, _UNKNOWN).together}
    if not files:
        return plan
    cases = (replace(case, group=case.group or case.file) if case.file in files else case for case in plan.cases)
    return replace(plan, cases=tuple(cases))


def remembered_plan(history: History, rules: tuple[Rule, ...], isolation: Isolation) -> Plan:
    """The suite as far as history knows it, with its timings."""
    known = (test for test, past in history.tests.items() if not (past.gone or past.parent))
    cases = tuple(Case(test, file=test.partition("::")[0]) for test in known)
    plan = Plan("", "", cases, 1, isolation=isolation, rules=rules)
    return _with_timings(_with_files_kept_together(plan, history.tests), history.tests)


def later_containers(plan: Plan, history: History) -> tuple[Case, ...]:
    """The containers that history knows and a build has not come to yet. They count for attempts, target and tier."""
    found = {case.id for case in plan.cases}
    return tuple(
        Case(test, container=True)
        for test, past in history.tests.items()
        if past.container and past.framework == plan.framework and not past.gone and test not in found
    )


def informed(plan: Plan, history: History, streak: int, target: float | None, now: float) -> Plan:
    """Apply history to a plan of the whole suite. Attempts are sized for all of it, whatever the tier."""
    if not plan.attempts_fixed and plan.cases:
        known = max_attempts(len(_tests_in(plan.cases, history)))
        plan = replace(plan, max_attempts=max(plan.max_attempts, known))
    plan = with_baselines(_with_files_kept_together(plan, history.tests), history)
    if plan.last_failed:
        plan = _for_the_last_failed(plan, history)
    if plan.tier is Tier.DAILY:
        plan = _for_the_daily_tier(plan, history, streak, now)
    if target is not None:
        plan = _for_the_target(plan, of_kind(history, parallel=plan.parallel), target)
    return _with_timings(plan, history.tests)
