"""`jr why` from start to end. It writes no report and no history."""

import time
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from random import Random

from msgspec.structs import replace

from jenkins_resilient.errors import JrError, UsageError
from jenkins_resilient.events import Progress
from jenkins_resilient.frameworks import recognise, traits_of
from jenkins_resilient.model import Case, Isolation, Plan, RunRecord
from jenkins_resilient.policy.diagnosis.choosing import UnknownTest
from jenkins_resilient.policy.diagnosis.clues import Clues, clues_for
from jenkins_resilient.policy.diagnosis.explanations import Cause, Diagnosis
from jenkins_resilient.policy.diagnosis.inquiry import Inquiry
from jenkins_resilient.policy.diagnosis.trials import ALONE, OutOfTime
from jenkins_resilient.policy.terms import Rulebook
from jenkins_resilient.processes.machine import contention
from jenkins_resilient.reports.diagnosis import overloads
from jenkins_resilient.runs.lifecycle import Run, open_run
from jenkins_resilient.runs.why import subject
from jenkins_resilient.runs.why.answering import answer
from jenkins_resilient.runs.why.lab import ProcessLab
from jenkins_resilient.runs.why.place import Place
from jenkins_resilient.runs.why.scope import Scope
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.outputs import scratch_folder

_MOST_BUDGET = 86_400  # A day.


class _Investigation:
    def __init__(self, test: str, budget: float, record: RunRecord | None, scope: Scope, progress: Progress) -> None:
        self._given, self._budget, self._record, self._scope, self._progress = test, budget, record, scope, progress
        self._began = time.monotonic()
        self._deadline: float | None = None
        self._diagnosis: Diagnosis | None = None
        self._has_copied = False
        self._overloads = tuple(overloads(record.load if record else 0.0, contention()))

    def conduct(self) -> Diagnosis:
        """Investigate in a copy, and again in the project if the test cannot be run in the copy or always fails."""
        with suppress(OutOfTime):
            try:
                self._at(may_copy=True)
            except JrError:
                if not self._has_copied:
                    raise
            if self._has_copied and (self._diagnosis is None or self._diagnosis.cause is Cause.BROKEN):
                with suppress(JrError) if self._diagnosis else nullcontext():
                    self._at(may_copy=False)
        if self._diagnosis is None:
            raise UsageError(f"{self._given} did not end within the budget", "give more seconds with --budget")
        return self._diagnosis

    def _at(self, *, may_copy: bool) -> None:
        settings, framework = self._scope.settings, recognise(self._scope.settings)
        settings = replace(settings, jobs=1 if settings.jobs == 1 else 2, isolation=Isolation.AUTO)
        # With the id of the last run, the tests have that run's seeds.
        plan = Plan(self._record.run_id, framework, (), 1) if self._record else None
        with scratch_folder() as out, open_run(settings, Progress(), plan, out) as run:
            run.perform(partial(self._investigate, may_copy))
        for problem in run.problems:
            self._progress.noticed(problem.message)

    def _investigate(self, may_copy: bool, run: Run) -> None:
        place = Place(run.host, run.framework, may_copy=may_copy)
        self._has_copied = bool(place.copy)
        lab = self._open_lab(run, place)
        deadline = self._deadline = self._deadline or time.monotonic() + self._budget
        if self._diagnosis and lab.fails(ALONE, deadline):
            return
        found = Inquiry(lab, self._clues(run, lab.test), deadline, Random(), self._progress.noticed).conclude()
        found = replace(found, notes=(*found.notes, *self._overloads))
        self._diagnosis = answer(run, lab, place, found, time.monotonic() - self._began)

    def _open_lab(self, run: Run, place: Place) -> ProcessLab:
        self._progress.noticed(run.out.masker.text(f"finding the tests of {self._scope.selection}"))
        run.host.purpose = "experiment"
        began = time.monotonic()
        subject.reach_stage(run, self._given, self._record)
        found = run.discovery
        start_seconds = time.monotonic() - began
        place.take_snapshots()
        test = subject.find_test(run, self._given, self._record, self._scope)
        cases = self._scope.cases(found.cases, test)
        where = "in a copy of the project" if place.copy else f"in the project itself, as {place.obstacle}"
        others = sum(case.id != test.id for case in cases)
        self._progress.noticed(run.out.masker.text(f"{self._scope.describe(test, others)}, {where}"))
        return ProcessLab(
            run.suite,
            cases,
            test,
            self._progress,
            place.snapshots,
            two_slots=not found.workers and found.most_slots != 1 and run.settings.jobs != 1,
            hash_seeds=traits_of(run.framework).hash_seeds and "PYTHONHASHSEED" not in run.host.environment,
            start_seconds=start_seconds,
        )

    def _clues(self, run: Run, test: Case) -> Clues:
        cases = self._scope.cases(run.discovery.cases, test)
        rulebook = Rulebook(run.settings.rule, run.settings.timeout)
        ours, theirs = rulebook.terms(test), {case.id: rulebook.terms(case) for case in cases}
        kept_apart = frozenset(id for id, its in theirs.items() if ours.alone or its.alone or ours.locks & its.locks)
        return replace(clues_for(test, cases, self._record, run.learning.history), kept_apart=kept_apart)


def explain(settings: Settings, test: str, budget: float, results: Path | None, progress: Progress) -> Diagnosis:
    if not 0 < budget <= _MOST_BUDGET:
        raise UsageError(f"the budget is {budget:g}", f"give a number of seconds above 0, up to {_MOST_BUDGET}")
    record = subject.last_run(settings, results, progress)
    scope = Scope(settings, test, record)
    if scope.settings.cwd != settings.cwd:
        progress.noticed(f"working in {scope.settings.cwd}, as that run did; run the commands below there too")
    investigation = _Investigation(test, budget, record, scope, progress)
    try:
        return investigation.conduct()
    except UnknownTest:
        # Its file may lie outside of the paths.
        if not (traits_of(recognise(settings)).lists_by_importing and scope.look_around(test)):
            raise
    return investigation.conduct()
