"""One build of the worker job: find the ordered tests in this checkout, run them once, and leave the result.

A result exists only if the tests had their chance. Without one the build counts as lost, whatever its colour.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus, InfrastructureError, JrError, UsageError
from jenkins_resilient.events import (
    Assignment,
    AttemptFinished,
    EndingFailed,
    Job,
    JobEnded,
    JobLost,
    Progress,
    StopAsked,
)
from jenkins_resilient.frameworks.adapter import Address
from jenkins_resilient.jenkins import orders
from jenkins_resilient.jenkins.access import hide_token
from jenkins_resilient.jenkins.orders import Result, worker_settings
from jenkins_resilient.model import Discovery, Plan, Problem
from jenkins_resilient.reports.wording import first_line, inline
from jenkins_resilient.runs import coverage
from jenkins_resilient.runs.lifecycle import Run, open_run
from jenkins_resilient.runs.loop import OneJob
from jenkins_resilient.store.files import MEGABYTE, excerpt
from jenkins_resilient.store.git import head
from jenkins_resilient.store.outputs import OutputFolder, scratch_folder


def _located(job: Job, run: Run) -> Iterator[Assignment]:
    """The assignments whose tests are here, as this checkout describes them."""
    # By id alone: a parameter in the same position may be quite another one on this machine.
    found = {case.id: case for case in run.discovery.cases}
    for assignment in job.assignments:
        case = assignment.case
        here = found.get(case.parent or case.id)
        if here and not case.parent:
            # With the run's own identity, pytest finds the same value where an id such as test[case2] names another.
            yield replace(assignment, case=replace(here, identity=case.identity))
        elif here and Address.of(case).unit == Address.of(here).unit:
            # A found test cannot be listed, so its selector is the order's. It may name nothing outside its unit.
            yield assignment


def _why_missing(job: Job, discovery: Discovery) -> str:
    reason = "the worker build did not find it in the commit"
    files = {assignment.case.file for assignment in job.assignments}
    for result in sorted(discovery.settled, key=lambda result: result.case.file not in files):
        if result.attempts and (result.failures or result.case.file in files):
            last = result.attempts[-1]
            return f"{reason}; loading {result.id} there {last.outcome}: {first_line(last.message, 300)}"
    return f"{reason}; it must be committed, and have the same id on every machine"


def _attempt(job: Job, run: Run) -> tuple[list[AttemptFinished], str]:
    """Also say why a test has no attempt."""
    run.host.slot_number = lambda slot: slot  # Its run has dealt these out, over all of its agents.
    coverage.measure_a_part(run)
    holders = {each.case.parent or each.case.id for each in job.assignments}
    run.stages.reach(lambda case: case.id in holders)
    assignments = tuple(_located(job, run))
    if not assignments:
        return [], _why_missing(job, run.discovery)
    scheduler = OneJob(Job(job.id, job.slot, assignments, env=job.env))
    run.drive(scheduler)
    attempts, reason = [], ""
    for event in scheduler.events:
        if isinstance(event, AttemptFinished):
            attempts.append(event)
        elif isinstance(event, EndingFailed):
            run.problems.append(Problem(f"{event.case.id}: {event.attempt.message}"))
        elif isinstance(event, StopAsked):
            run.problems.append(Problem(event.reason))
        elif isinstance(event, JobLost):
            raise InfrastructureError(event.reason, "check the agent's memory")
        elif isinstance(event, JobEnded):
            reason = event.reason
    if attempts:
        run.finish(sum(event.attempt.failed for event in attempts))
    return attempts, reason


def _tell(result: Result, logs: Path, say: Callable[[str], None]) -> bool:
    """Write the build's console, and return whether all went well."""
    well = bool(result.attempts) and not result.problems
    for event in result.attempts:
        for name, attempt in [(event.id, event.attempt), *((case.id, part) for case, part in event.parts)]:
            well = well and not attempt.failed
            say(f"{attempt.outcome}: {inline(name)} ({attempt.seconds:.3g} s)")
            if attempt.log:
                say(excerpt(logs / attempt.log, MEGABYTE).rstrip())
    for line in filter(None, [result.reason, *(problem.message for problem in result.problems)]):
        say(line)
    return well


def _carry_out_order(out: OutputFolder) -> Result:
    order, top = orders.read_order(os.environ.pop(orders.ORDER, "")), Path.cwd().resolve()
    commit = head(top)
    if commit != os.environ.get(orders.COMMIT):
        raise UsageError(f"the checkout is at {commit}, not at {orders.COMMIT}", "the job's setup must not move it")
    if not 1 <= order.job.slot <= order.selection.slots:
        raise UsageError(f"{orders.ORDER} names a slot that the run does not have")
    ticket = os.environ.get(orders.TICKET, "")
    # The run's id decides the hash seed, which all first attempts share and each retry draws again.
    run_id = ticket.partition("-")[0] if not order.job.retry else ticket
    settings = worker_settings(order.selection, top, out.path)
    with open_run(settings, Progress(), Plan(run_id, "", (), 1), out) as run:
        (attempts, reason), covered = run.perform(lambda run: (_attempt(order.job, run), coverage.measured(run)))
        result = Result(orders.FORMAT, ticket, commit, tuple(attempts), reason, tuple(run.problems), covered)
        orders.write_result(Path(orders.RESULT).absolute(), result, out)
    return result


def work(say: Callable[[str], None]) -> int:
    """Run in the top folder of the checkout, with the build's parameters in the environment."""
    with scratch_folder() as out:
        hide_token(os.environ)  # Only now that the folder's masker has seen it.
        try:
            result = _carry_out_order(out)
        except JrError as error:
            say(orders.TROUBLE + " ".join(out.masker.text(str(error)).split()))
            return error.status
        return ExitStatus.GREEN if _tell(result, out.path, say) else ExitStatus.RED
