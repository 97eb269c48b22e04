"""Brings history from earlier builds: their archived history files or, failing those, their test reports."""

import itertools
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.jenkins.client import CHEAP_LISTING, Build, JobClient, ReportedCase, ReportedSuite
from jenkins_resilient.jenkins.connection import Refused
from jenkins_resilient.model import Attempt, Case, Outcome, TestResult
from jenkins_resilient.reports.wording import counted
from jenkins_resilient.store.files import writing
from jenkins_resilient.store.history import Added, ImportedRun, import_runs, load, merge_files
from jenkins_resilient.store.history.database import MOST_MEGABYTES
from jenkins_resilient.store.junit_reader import CaseElement, Report, Suite, fold
from jenkins_resilient.store.ownership import OUR_SUITE

# Each file is cumulative, but builds that overlapped each lack the other's run.
_FILES = 3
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


def _finished(job: JobClient) -> list[Build]:
    """The one that ended last comes first."""
    builds = job.connection.persist(lambda: job.builds(CHEAP_LISTING)).newest_first
    ended = (build for build in builds if build.finished)
    return sorted(ended, key=lambda build: build.timestamp + build.duration, reverse=True)


class Puller:
    def __init__(self, history: Path, artifact: str, most_reports: int, notice: Callable[[str], None]) -> None:
        self._history = history
        self._artifact = artifact
        self._most_reports = most_reports
        self._notice = notice

    def pull(self, own: JobClient, fallbacks: Sequence[JobClient]) -> tuple[str, Added] | None:
        """Where the history came from, and what it added. None if there was none to be had."""
        known = bool(load(self._history).tests)
        asked = []
        for job in (own, *fallbacks):
            try:
                builds = _finished(job)
            except Refused as error:
                if job is own or error.code not in (403, 404):
                    raise
                self._notice(f"there is no job {job.name} to fall back on, or this user may not read it")
                continue
            if found := self._from_artifacts(job, builds):
                return found
            asked.append((job, builds))
        # Reports may be of the very runs that the file holds, which would then count twice.
        for job, builds in () if known else asked:
            if found := self._from_reports(job, builds):
                return found
        return None

    def _from_artifacts(self, job: JobClient, builds: Sequence[Build]) -> tuple[str, Added] | None:
        # Asking for the file is cheaper for Jenkins than listing the artifacts, of which there is a log for each test.
        files: dict[str, Path] = {}
        with tempfile.TemporaryDirectory(prefix="jr-") as folder:
            for build in builds:
                path = Path(folder, f"{build.number}.db")
                if self._fetch(job, build.number, path):
                    files[f"#{build.number}"] = path
                if len(files) == _FILES:
                    break
            return (f"{job.name} {', '.join(files)}", merge_files(self._history, files.values())) if files else None

    def _fetch(self, job: JobClient, number: int, path: Path) -> bool:
        with writing(path), path.open("wb") as file:
            if not job.connection.persist(lambda: job.artifact(number, self._artifact, file, MOST_MEGABYTES)):
                return False
        try:
            return bool(load(path).tests)
        except UsageError as error:
            self._notice(f"passing over {job.name} #{number}: {error.message.replace(str(path), self._artifact)}")
            return False

    def _from_reports(self, job: JobClient, builds: Sequence[Build]) -> tuple[str, Added] | None:
        count = 0

        def runs() -> Iterator[ImportedRun]:
            nonlocal count
            for build in builds:
                if tests := _tests(job.connection.persist(partial(job.test_report, build.number))):
                    count += 1
                    yield ImportedRun(f"{job.name}#{build.number}@{build.timestamp}", build.timestamp / 1000, tests)
                if count == self._most_reports:
                    return

        rest = runs()
        # Without a first run, no file must come to be: callers take its presence for history.
        if (first := next(rest, None)) is None:
            return None
        added = import_runs(self._history, itertools.chain([first], rest), time.time())
        return f"the test reports of {counted(count, 'build')} of {job.name}", added
