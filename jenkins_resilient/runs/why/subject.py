"""Which test `jr why` is about, and which run it explains."""

from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.events import Assignment, Job, Progress
from jenkins_resilient.model import Case, RunRecord
from jenkins_resilient.policy.diagnosis.choosing import UnknownTest, choose, matching
from jenkins_resilient.policy.diagnosis.trials import TrialJobs
from jenkins_resilient.runs.lifecycle import Run
from jenkins_resilient.runs.why.scope import Scope
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.outputs import RESULTS, read_results


def last_run(settings: Settings, given: Path | None, progress: Progress) -> RunRecord | None:
    """Read the run to explain. `given` is a results.json, or a folder with one at any depth, as a build's archive."""
    if given is None:
        try:
            return read_results(settings.out) if (settings.out / RESULTS).exists() else None
        except UsageError as error:
            progress.noticed(f"starting without the last run: {error.message}")
            return None
    found = sorted(given.rglob(RESULTS), key=lambda file: (len(file.parts), file)) if given.is_dir() else [given]
    if not found:
        raise UsageError(f"{given} holds no {RESULTS}", "name the folder that 'jr run' wrote, or the file itself")
    return read_results(found[0].parent, found[0].name)


def _inside(run: Run, container: Case) -> list[Case]:
    batch = (Assignment(container, 1, run.settings.timeout),)
    jobs = TrialJobs([batch], lambda slot, batch: Job(1, slot, batch), float("inf"))
    run.drive(jobs)
    return jobs.found


def _may_hold(case: Case, given: str) -> bool:
    return case.container and given.startswith(f"{case.id}::")


def reach_stage(run: Run, given: str, record: RunRecord | None) -> None:
    """Let a build go on until it waits at the test's stage."""
    holders = {result.id: result.case.parent for result in record.tests} if record else {}
    failed = {result.id for result in record.tests if result.failures} if record else ()
    holder = holders.get(choose(given, holders, failed) or "") if run.discovery.is_stage else None
    run.stages.reach(lambda case: case.id == holder or _may_hold(case, given) or bool(matching(given, [case.id])))


def find_test(run: Run, given: str, record: RunRecord | None, scope: Scope) -> Case:
    cases = {case.id: case for case in run.discovery.cases}
    results = record.tests if record else ()
    failed = {result.id for result in results if result.failures}
    inside = {result.id: result.case for result in results if result.case.parent in cases}
    if test := choose(given, inside | cases, failed):
        return (inside | cases)[test]
    # The tests of a container become known only by running it.
    for container in (case for case in cases.values() if _may_hold(case, given)):
        if not scope.may_run(container):
            raise UsageError(
                f"{container.id} must run to find {given}, and a rule may keep one of its tests from running again",
                "give the results of a run that has this test with --out",
            )
        inside = {case.id: case for case in _inside(run, container)}
        if test := choose(given, inside, failed):
            return inside[test]
    for result in run.discovery.settled:
        if result.failures and (given.startswith(result.id) or not cases):
            said = result.failures[0].message
            raise UsageError(f"{result.id} cannot be loaded: {said}", "mend that first; 'jr run' shows the whole error")
    if any(result.id == given and result.case.ending for result in results):
        raise UsageError(
            f"{given} is no test, but the end of a session", "use the command that 'jr run' printed for it"
        )
    raise UnknownTest(given, inside | cases)
