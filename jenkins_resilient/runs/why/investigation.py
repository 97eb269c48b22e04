"""`jr why` from start to end. It writes no report and no history."""

import os
import time
from functools import partial
from pathlib import Path
from random import Random

from msgspec.structs import replace

from jenkins_resilient.errors import JrError, UsageError
from jenkins_resilient.events import Progress
from jenkins_resilient.frameworks import recognise
from jenkins_resilient.model import Case, Isolation, Plan, RunRecord
from jenkins_resilient.policy.diagnosis.choosing import UnknownTest
from jenkins_resilient.policy.diagnosis.clues import Clues, clues_for
from jenkins_resilient.policy.diagnosis.explanations import Cause, Diagnosis
from jenkins_resilient.policy.diagnosis.inquiry import Inquiry
from jenkins_resilient.policy.diagnosis.trials import ALONE, OutOfTime
from jenkins_resilient.policy.scheduling.terms import Rulebook
from jenkins_resilient.runs.lifecycle import Run, open_run
from jenkins_resilient.runs.why import subject
from jenkins_resilient.runs.why.answering import answer
from jenkins_resilient.runs.why.lab import ProcessLab
from jenkins_resilient.runs.why.place import Place, Where
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.outputs import scratch_folder

_MOST_BUDGET = 86_400


class _Investigation:
    def __init__(self, test: str, budget: float, record: RunRecord | None, progress: Progress) -> None:
        self._given, self._budget, self._record, self._progress = test, budget, record, progress
        self._began = time.monotonic()
        self._deadline: float | None = None
        self._diagnosis: Diagnosis | None = None
        self._next: Where | None = None

    def conduct(self, settings: Settings) -> Diagnosis:
        """Where the test cannot be run or always fails, the place may be to blame, so the next one is tried."""
        self._next = Where.SWEPT_COPY
        while self._next and (self._diagnosis is None or self._diagnosis.cause is Cause.BROKEN):
            where, self._next = self._next, None
            try:
                self._at(where, settings)
            except JrError:
                if not (self._next or self._diagnosis):
                    raise
            except OutOfTime:
                break
        if self._diagnosis is None:
            raise UsageError(f"{self._given} did not end within the budget", "give more seconds with --budget")
        return self._diagnosis

    def _at(self, where: Where, settings: Settings) -> None:
        # With the id of the last run, pytest has that run's seeds.
        plan = Plan(self._record.run_id, recognise(settings), (), 1) if self._record else None
        with scratch_folder() as out, open_run(settings, Progress(), plan, out) as run:
            run.perform(partial(self._investigate, where))
        for problem in run.problems:
            self._progress.noticed(problem.message)

    def _investigate(self, where: Where, run: Run) -> None:
        place = Place(run.host, run.framework, where, self._record)
        if place.copy:
            self._next = Where.COPY if place.swept else Where.PROJECT
        lab = self._open_lab(run, place)
        deadline = self._deadline = self._deadline or time.monotonic() + self._budget
        if self._diagnosis and lab.fails(ALONE, deadline):
            return
        found = Inquiry(lab, self._clues(run, lab.test), deadline, Random(), self._progress.noticed).conclude()
        self._diagnosis = answer(run, lab, place, found, time.monotonic() - self._began)

    def _open_lab(self, run: Run, place: Place) -> ProcessLab:
        self._progress.noticed("finding the tests")
        began = time.monotonic()
        found = run.discovery
        start_seconds = time.monotonic() - began
        place.take_snapshots()
        return ProcessLab(
            run.suite,
            found.cases,
            subject.find_test(run, self._given, self._record),
            self._progress,
            place.snapshots,
            two_slots=found.most_slots != 1 and run.settings.jobs != 1,
            hash_seeds=run.framework == "command" and "PYTHONHASHSEED" not in run.host.environment,
            start_seconds=start_seconds,
        )

    def _clues(self, run: Run, test: Case) -> Clues:
        cases, rulebook = run.discovery.cases, Rulebook(run.settings.rule, run.settings.timeout)
        ours, theirs = rulebook.terms(test), {case.id: rulebook.terms(case) for case in cases}
        kept_apart = frozenset(id for id, its in theirs.items() if ours.alone or its.alone or ours.locks & its.locks)
        return replace(clues_for(test, cases, self._record, run.learning.history), kept_apart=kept_apart)


def explain(settings: Settings, test: str, budget: float, results: Path | None, progress: Progress) -> Diagnosis:
    if not 0 < budget <= _MOST_BUDGET:
        raise UsageError(f"the budget is {budget:g}", f"give a number of seconds above 0, up to {_MOST_BUDGET}")
    record = subject.last_run(settings, results, progress)
    settings = subject.with_jobs(settings, test, record)
    is_pytest = recognise(settings) == "pytest"
    # Each trial says which tests share a process. pytest's forks end sooner when they are taken to be for one test.
    settings = replace(
        settings, jobs=min(settings.jobs or 2, 2), isolation=Isolation.TEST if is_pytest else Isolation.AUTO
    )
    investigation = _Investigation(test, budget, record, progress)
    try:
        return investigation.conduct(settings)
    except UnknownTest:
        file = test.partition("::")[0]
        if not (is_pytest and (settings.cwd / file).is_file()):
            raise
    # Its file lies outside of the usual paths, so the suite is the one around it.
    return investigation.conduct(replace(settings, paths=(os.path.dirname(file) or os.curdir,)))
