"""One run on several machines: making the plan, and running a shard of it."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import JrError, UsageError
from jenkins_resilient.events import Progress
from jenkins_resilient.model import Case, Plan, Problem, RunRecord, TestResult, Verdict
from jenkins_resilient.policy.chance.probability import check_count
from jenkins_resilient.policy.shards.matching import match
from jenkins_resilient.policy.shards.sizing import fewest_shards, is_timed, longest_shard
from jenkins_resilient.policy.shards.splitting import MOST_SHARDS, differences, part, split
from jenkins_resilient.reports.wording import counted, duration
from jenkins_resilient.runs import coverage
from jenkins_resilient.runs.invoking import selection_of
from jenkins_resilient.runs.lifecycle import Run, conduct, open_run
from jenkins_resilient.settings import Settings
from jenkins_resilient.store import git
from jenkins_resilient.store.files import excerpt
from jenkins_resilient.store.outputs import scratch_folder
from jenkins_resilient.store.plan_file import PLAN_VERSION, PlanFile, carried, write_plan

_MOST_LOG_BYTES = 100_000  # Of a file that failed to load. The plan carries them to every agent.


def _plan_only(run: Run) -> Plan:
    run.host.purpose = "list"
    coverage.measure_a_part(run)
    run.stages.list_all()
    return replace(run.plan(), bundles=run.discovery.bundles)


def _count_within(run: Run, plan: Plan, most: int, within: float) -> int:
    slots = run.slots.first(plan, run.discovery)
    count = fewest_shards(plan, most, slots, within)
    if is_timed(plan):
        seconds = longest_shard(plan, count, slots)
        outcome = "within" if seconds <= within else f"since even {counted(most, 'shard')} cannot meet"
        run.progress.noticed(
            f"{counted(count, 'shard')} of {counted(slots, 'slot')} should need {duration(seconds)} for the tests,"
            f" {outcome} the {duration(within)} asked for"
        )
    elif plan.cases:
        run.progress.noticed(f"history has timed too few tests to tell how many shards end within {duration(within)}")
    return count


def _planned(run: Run, count: int, within: float | None, no_empty: bool) -> PlanFile:
    settings, out = run.settings, run.out
    plan = run.perform(_plan_only)
    shards = split(plan, _count_within(run, plan, count, within) if within else count)
    if no_empty:
        shards = tuple(shard for shard in shards if shard.tests) or shards[:1]
    for check in plan.bundles if count > 1 else ():
        run.notice(f"{check} needs all of its tests, so one shard has them; switch it off to spread them")
    chosen = {case.id for case in plan.cases}
    left_out = (case for case in run.discovery.cases if case.id not in chosen)
    logs = (attempt.log for result in plan.settled for attempt in result.attempts if attempt.log)
    return PlanFile(
        version=PLAN_VERSION,
        created=round(time.time(), 3),
        shards=shards,
        plan=replace(plan, problems=(*plan.problems, *run.problems), notices=(*run.notices, *plan.notices)),
        folder=settings.cwd.relative_to(settings.root).as_posix(),
        settings=carried(replace(settings, framework=run.framework), out.masker),
        tree=git.tree(settings.cwd),
        shared_environment=plan.shared_environment,
        left_out=tuple(
            Case(case.id, source=case.source, address=case.address, identity=case.identity, drawn=case.drawn)
            for case in left_out
        ),
        logs={log: excerpt(out.path / log, _MOST_LOG_BYTES) for log in logs},
        selection=selection_of(settings, out.masker),
    )


def make_plan(
    settings: Settings,
    count: int,
    path: Path,
    progress: Progress,
    *,
    within: float | None = None,
    no_empty: bool = False,
) -> PlanFile:
    """Find the tests, split them into `count` shards and write the plan. Earlier results are left as they are.

    There are fewer shards if fewer end `within` so many seconds, or if `no_empty` is set and the tests fill no more.
    """
    check_count("the number of shards", count, MOST_SHARDS)
    with scratch_folder() as out, open_run(settings, progress, out=out) as run:
        try:
            file = _planned(run, count, within, no_empty)
        except JrError as error:
            if str(out.path) in error.remedy:
                error.remedy = f"{error.remedy.partition(';')[0]}; 'jr run' keeps all of its output"
            raise
        run.interrupts.check()
        write_plan(file, path, run.out)
    return file


def _is_current(file: PlanFile, run: Run) -> bool:
    """Whether this checkout is the one that was planned. If not, the run gets a problem that says how."""
    found = run.stages.so_far
    changes = [] if found.is_stage else differences(file.plan, file.left_out, found)
    if file.tree and (tree := git.tree(run.settings.cwd)) and tree != file.tree:
        changes.insert(0, "another commit is checked out")
    if changes:
        errors = [result.attempts[0].detail for result in found.settled if result.verdict is Verdict.FAILED]
        message = "\n".join(
            [f"this checkout does not match the plan, so one is stale: {'; '.join(changes)}", *errors[:1]]
        )
        remedy = "give every agent the same commit and set-up, or make a new plan"
        run.problems.append(Problem(message, remedy))
    return not changes


def execute_if_current(
    file: PlanFile, run: Run, located: Callable[[], Plan], *, retries: bool = True, earlier: Iterable[TestResult] = ()
) -> bool:
    """Run a part of the plan, as `located` finds it here. A build in stages can be compared only once it has ended."""
    if not _is_current(file, run):
        return False
    run.execute(located(), retries=retries, earlier=earlier)
    if run.stages.is_build and not run.discovery.is_cut_short:
        _is_current(file, run)
    return True


def run_shard(file: PlanFile, number: int, settings: Settings, progress: Progress) -> RunRecord:
    """Run shard `number`, from 1. Its record is red only by its own tests and problems."""
    if not 1 <= number <= len(file.shards):
        raise UsageError(f"the plan has no shard {number}", f"give a number from 1 to {len(file.shards)}")
    plan = part(file.plan, file.shards, number)
    # The plan has made that choice. What this shard does not run, others may.
    settings = replace(settings, last_failed=False)

    def located(run: Run) -> Plan:
        # Against the whole suite, or a changed id could be taken for a test of another shard.
        found = match([*file.plan.cases, *file.left_out], run.discovery.cases)
        here = ((case, found.get(case.id, case)) for case in plan.cases)
        return replace(
            plan, cases=tuple(replace(case, selector=its.selector, identity=its.identity) for case, its in here)
        )

    def body(run: Run) -> None:
        coverage.measure_a_part(run)
        if not plan.cases:
            run.execute(plan)
        elif execute_if_current(file, run, lambda: located(run), retries=not file.shared_environment):
            run.coverage = coverage.keep_part(coverage.measured(run), run.out)

    return conduct(
        settings if plan.cases else replace(settings, setup=None, teardown=None), progress, body, number, plan
    )
