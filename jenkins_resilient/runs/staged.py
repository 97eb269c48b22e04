"""The loop over a build's stages. Each is run, retried and judged before the build goes on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jenkins_resilient.model import Plan, Problem, TestResult
from jenkins_resilient.policy.scheduling.scheduler import Scheduler

if TYPE_CHECKING:
    from jenkins_resilient.runs.lifecycle import Run


def execute_whole(run: "Run", scheduler: Scheduler, first: Plan) -> None:
    """Plan each stage when the build comes to it. The last plan has the build's own failure, if there is one."""
    plan, stages = first, run.stages
    while stages.current.is_stage and not scheduler.stopped:
        results = _execute(run, scheduler, stages.part_of(plan), ())
        stages.advance(results, red=bool(scheduler.stopped) or any(test.makes_red for test in results))
        if stages.current.cases or not stages.current.is_stage:
            plan = run.plan()
    scheduler.add(replace(plan, cases=()))
    for text in plan.notices:
        run.notice(text)


def execute_planned(
    run: "Run", scheduler: Scheduler, plan: Plan, earlier: Sequence[TestResult], *, retries: bool
) -> None:
    """Run a plan's cases as the build comes to them. Without `retries` a failure is not final, and stops nothing."""
    stages = run.stages
    for case in plan.cases:
        scheduler.ledger.entry(case)  # It is `not_run` unless the build comes to it.
    while stages.current.is_stage and not scheduler.stopped:
        results = _execute(run, scheduler, stages.part_of(plan), earlier)
        stages.advance(results, red=bool(scheduler.stopped) or (retries and any(test.makes_red for test in results)))
    # A shard has rows only for the cases of its plan.
    for build in stages.current.settled:
        run.problems.append(Problem(f"{build.id}: {build.attempts[0].detail}", "run the build itself to see all of it"))


def _execute(run: "Run", scheduler: Scheduler, stage: Plan, earlier: Sequence[TestResult]) -> list[TestResult]:
    """Give the results of the stage's cases, and of all that was found in them."""
    if not stage.cases:
        return []
    ids = {case.id for case in stage.cases}
    ids |= {test.id for test in earlier if test.case.parent in ids}
    ids |= {test.id for test in earlier if any(not ids.isdisjoint(each.shared_with) for each in test.attempts)}
    others = scheduler.ledger.entries.keys() - ids
    run.slots.begin_stage(scheduler, run.discovery)
    scheduler.add(stage, (test for test in earlier if test.id in ids))
    run.announce(scheduler.ledger.plan, scheduler.dispatcher.slots)
    run.drive(scheduler)
    tests, containers = scheduler.ledger.results("the run ended early")
    return [test for test in (*tests, *containers) if test.id not in others]
