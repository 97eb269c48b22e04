"""Brings history from earlier builds: their archived history files or, failing those, their test reports."""

import itertools
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jenkins_resilient.jenkins.access import full_name
from jenkins_resilient.jenkins.client import CHEAP_LISTING, Build, JobClient, ReportedCase, ReportedSuite
from jenkins_resilient.jenkins.connection import Refused
from jenkins_resilient.jenkins.copies import Copies
from jenkins_resilient.model import WINDOW, Attempt, Case, Outcome, TestResult
from jenkins_resilient.reports.history import added_line
from jenkins_resilient.reports.wording import counted
from jenkins_resilient.store.files import writing
from jenkins_resilient.store.history import ImportedRun, import_runs, load
from jenkins_resilient.store.history.database import MOST_MEGABYTES, Pulled, write_pulled
from jenkins_resilient.store.junit_reader import CaseElement, Report, Suite, fold
from jenkins_resilient.store.ownership import OUR_SUITE

# This bounds a job's first pull, which finds no note to stop at, to about a thousand requests.
_MOST_OLDER_BUILDS = 400
_OUTCOMES = {
    **dict.fromkeys(("PASSED", "FIXED"), Outcome.PASSED),
    **dict.fromkeys(("FAILED", "REGRESSION"), Outcome.FAILED),
    "SKIPPED": Outcome.SKIPPED,
}


def _entry(suite: str, reported: ReportedCase) -> CaseElement:
    classname, name = reported.class_name or "", reported.name or ""
    test = f"{classname}::{name}" if classname not in ("", name) else name
    outcome = _OUTCOMES[reported.status]
    earlier = [Attempt(Outcome.FAILED, 0.0)] * len(reported.flaky_failures or ()) if outcome is Outcome.PASSED else []
    own = Attempt(outcome, reported.duration if 0 < reported.duration < math.inf else 0.0)
    return CaseElement(Case(test, classname=classname, name=name, suite=suite), (*earlier, own))


def _tests(suites: Sequence[ReportedSuite]) -> list[TestResult]:
    read = []
    for suite in suites:
        if (name := suite.name or "") != OUR_SUITE:
            entries = (_entry(name, case) for case in suite.cases if case.name and case.status in _OUTCOMES)
            read.append(Suite(tuple(entries)))
    return fold(Report(tuple(read)))


def _latest(job: JobClient) -> Sequence[Build]:
    return job.connection.persist(lambda: job.builds(CHEAP_LISTING)).newest_first


def _lacking(job: JobClient, latest: Sequence[Build], copies: Copies) -> Iterator[Build]:
    """The builds whose runs the copies do not hold yet, newest first. Each copy that is added may shorten the rest."""
    yield from (build for build in latest if copies.lacks(build.number))
    if len(latest) == CHEAP_LISTING:
        older = filter(copies.lacks, range(latest[-1].number - 1, 0, -1))
        for number in itertools.islice(older, _MOST_OLDER_BUILDS):
            if build := job.connection.persist(partial(job.build, number)):
                yield build


def _others(own: JobClient, names: Sequence[str]) -> list[JobClient]:
    return [JobClient(own.connection, name) for name in dict.fromkeys(map(full_name, names)) if name != own.name]


@dataclass(frozen=True)
class Puller:
    history: Path
    artifact: str
    most_reports: int
    say: Callable[[str], None]

    def pull(self, own: JobClient, fallback_names: Sequence[str], shared_names: Sequence[str]) -> None:
        """Add the job's history and that of the shared jobs. A job that has never had one starts from a fallback's."""
        fallbacks, shared = _others(own, fallback_names), _others(own, shared_names)
        latest = _latest(own)
        copies, running = self._from_artifacts(own, latest)
        asked, found = [(own, latest)], bool(copies.files)
        for job, builds in () if copies.pulled else self._readable(fallbacks):
            asked.append((job, builds))
            if self._from_artifacts(job, builds)[0].files:
                found = True
                break
        # Reports may be of the very runs that the file holds, which would then count twice.
        if not (found or load(self.history).tests):
            found = any(self._from_reports(job, builds) for job, builds in asked)
        if found and latest:
            write_pulled(self.history, Pulled(own.name, latest[0].number + 1, running))
        for job in shared:
            found |= bool(self._from_artifacts(job, _latest(job))[0].files)
        if not found:
            searched = " or ".join(job.name for job in (own, *fallbacks, *shared))
            self.say(f"no history was pulled: no build of {searched} has archived {self.artifact}")

    def _readable(self, jobs: Sequence[JobClient]) -> Iterator[tuple[JobClient, Sequence[Build]]]:
        for job in jobs:
            try:
                yield job, _latest(job)
            except Refused as error:
                if error.code not in (403, 404):
                    raise
                self.say(f"there is no job {job.name} to fall back on, or this user may not read it")

    def _from_artifacts(self, job: JobClient, latest: Sequence[Build]) -> tuple[Copies, tuple[int, ...]]:
        """Merge the files that are lacking. Return them, and the builds that may yet archive another."""
        # Asking for the file is cheaper for Jenkins than listing the artifacts, of which there is a log for each test.
        copies, running = Copies(job.name, self.artifact, self.say), []
        with tempfile.TemporaryDirectory(prefix="jr-") as folder:
            for build in _lacking(job, latest, copies):
                if not build.finished:
                    running.append(build.number)
                # Runs that are older than this many others have left every test's record.
                if len(copies.files) < WINDOW and self._fetch(job, build, path := Path(folder, str(build.number))):
                    copies.add(build.number, path)
            copies.merge_into(self.history)
        return copies, tuple(running)

    def _fetch(self, job: JobClient, build: Build, path: Path) -> bool:
        with writing(path), path.open("wb") as file:
            return job.connection.persist(lambda: job.artifact(build.number, self.artifact, file, MOST_MEGABYTES))

    def _from_reports(self, job: JobClient, builds: Sequence[Build]) -> bool:
        count = 0

        def runs() -> Iterator[ImportedRun]:
            nonlocal count
            for build in builds:
                if build.finished and (tests := _tests(job.connection.persist(partial(job.test_report, build.number)))):
                    count += 1
                    yield ImportedRun(f"{job.name}#{build.number}@{build.timestamp}", build.timestamp / 1000, tests)
                if count == self.most_reports:
                    return

        rest = runs()
        # Without a first run, no file must come to be: callers take its presence for history.
        if (first := next(rest, None)) is None:
            return False
        added = import_runs(self.history, itertools.chain([first], rest), time.time())
        self.say(f"pulled the test reports of {counted(count, 'build')} of {job.name}: {added_line(added)}")
        return True
