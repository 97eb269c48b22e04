"""A build that comes to its tests in stages. Each is run, retried and judged before the build goes on.

Any other suite is found whole, and is its own only stage.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jenkins_resilient.model import Case, Plan, Problem, TestResult
from jenkins_resilient.policy.scheduling.scheduler import Scheduler
from jenkins_resilient.processes.slots import LocalExecutor

if TYPE_CHECKING:
    from jenkins_resilient.runs.lifecycle import Run


class Stages:
    def __init__(self, suite: LocalExecutor) -> None:
        self._suite = suite
        self.current = suite.discover()
        """Its cases are those that can run now."""
        self.is_build = self.current.is_stage
        self.so_far = self.current
        """The current stage with the cases of all the earlier ones."""

    def part_of(self, plan: Plan) -> Plan:
        """The plan with only those of its cases that can run now."""
        ids = {case.id for case in self.current.cases}
        return replace(plan, cases=tuple(case for case in plan.cases if case.id in ids))

    def advance(self, results: Sequence[TestResult] = (), *, red: bool = False) -> None:
        """Let the build go on from the current stage, or fail there. Cases without a result are left to another run."""
        before, now = self.so_far, self._suite.next_stage(results, red)
        self.current = now
        self.so_far = replace(
            now,
            cases=before.cases + now.cases,
            fail_on_flaky=before.fail_on_flaky or now.fail_on_flaky,
            max_failures=now.max_failures if now.is_stage else before.max_failures,
            usual_slots=max(before.usual_slots, now.usual_slots),
            most_slots=before.most_slots and (now.most_slots if now.is_stage else before.most_slots),
        )

    def reach(self, is_wanted: Callable[[Case], bool]) -> None:
        """Go to the first stage that has such a case, or else to the build's end, and run no test on the way."""
        while self.current.is_stage and not any(map(is_wanted, self.current.cases)):
            self.advance()

    def list_all(self) -> None:
        """Find the cases of every stage, for other machines to run."""
        self.reach(lambda _: False)
        self.current = self.so_far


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
