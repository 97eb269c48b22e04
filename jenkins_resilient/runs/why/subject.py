"""Which test `jr why` is about, and which suite it belongs to."""

from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.events import Assignment, Job, Progress
from jenkins_resilient.frameworks.adapter import Address
from jenkins_resilient.model import Case, RunRecord
from jenkins_resilient.policy.diagnosis.choosing import UnknownTest, choose
from jenkins_resilient.policy.diagnosis.trial_jobs import TrialJobs
from jenkins_resilient.runs.lifecycle import Run
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.store.outputs import RESULTS, read_results


def last_run(settings: Settings, given: Path | None, progress: Progress) -> RunRecord | None:
    """`given` is a results.json, or a folder that has one at any depth, as the archive of a Jenkins build does."""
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


def with_jobs(settings: Settings, test: str, record: RunRecord | None) -> Settings:
    """The command framework cannot find its jobs, so without any given it has those of the last run."""
    if settings.paths or settings.list_command or not settings.command:
        return settings
    cases = [result.case for result in (*record.containers, *record.tests)] if record else []
    jobs = [Address.of(case).unit for case in cases if record and record.framework == "command" and not case.parent]
    # A job that is a file has that path for its id, which holds on every machine.
    here = {Address.of(case).unit: settings.root / case.id for case in cases if not case.parent}
    jobs = [relative(here[job], settings.cwd) if here[job].exists() else job for job in jobs]
    return replace(settings, paths=tuple(jobs) or (test.partition("::")[0],))


def _inside(run: Run, container: Case) -> list[Case]:
    batch = (Assignment(container, 1, run.settings.timeout),)
    jobs = TrialJobs([batch], lambda slot, batch: Job(1, slot, batch), float("inf"))
    run.drive(jobs)
    return jobs.found


def find_test(run: Run, given: str, record: RunRecord | None) -> Case:
    cases = {case.id: case for case in run.discovery.cases}
    results = record.tests if record else ()
    failed = {result.id for result in results if result.failures}
    inside = {result.id: result.case for result in results if result.case.parent in cases}
    if test := choose(given, inside | cases, failed):
        return (inside | cases)[test]
    # The tests of a container become known only by running it.
    for container in (case for case in cases.values() if case.container and given.startswith(case.id)):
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
