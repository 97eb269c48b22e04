"""`jr why` from start to end. It writes no report and no history."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

from msgspec.structs import replace

from jenkins_resilient.errors import JrError, UsageError
from jenkins_resilient.events import Progress
from jenkins_resilient.frameworks import recognise
from jenkins_resilient.model import Case, Isolation, Plan, RunRecord
from jenkins_resilient.policy.diagnosis.clues import Clues, gather
from jenkins_resilient.policy.diagnosis.findings import Cause, Diagnosis, Explanation, Observation
from jenkins_resilient.policy.diagnosis.inquiry import Inquiry
from jenkins_resilient.policy.diagnosis.trials import ALONE, Ability, OutOfTime, Trial
from jenkins_resilient.policy.scheduling.terms import Rulebook
from jenkins_resilient.reports import diagnosis as words
from jenkins_resilient.runs.lifecycle import Run, open_run
from jenkins_resilient.runs.why import subject
from jenkins_resilient.runs.why.lab import ProcessLab
from jenkins_resilient.runs.why.place import Place, Where
from jenkins_resilient.runs.why.reproducing import Reproducer
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import OutputFolder

_MOST_BUDGET = 86_400
_PROVING_REPEATS = 100


class _Investigation:
    def __init__(self, test: str, budget: float, record: RunRecord | None, progress: Progress) -> None:
        self._given, self._budget, self._record, self._progress = test, budget, record, progress
        self._began = time.monotonic()
        self._deadline: float | None = None
        self.diagnosis: Diagnosis | None = None
        self.next: Where | None = None
        """The place that differs from the last one, in case that is to blame."""

    def at(self, where: Where, settings: Settings) -> None:
        # With the id of the last run, pytest has that run's seeds.
        plan = Plan(self._record.run_id, recognise(settings), (), 1) if self._record else None
        with tempfile.TemporaryDirectory(prefix="jr-why-") as logs:
            out = OutputFolder(Path(logs), Masker(os.environ))
            with open_run(settings, Progress(), plan, out) as run:
                run.perform(partial(self._investigate, where))
        for problem in run.problems:
            self._progress.noticed(problem.message)

    def _investigate(self, where: Where, run: Run) -> None:
        place = Place(run.host, run.framework, where, self._record)
        self.next = Where.COPY if place.swept else Where.PROJECT if place.copy else None
        self._progress.noticed("finding the tests")
        began = time.monotonic()
        cases = run.discovery.cases
        start_seconds = time.monotonic() - began
        snapshots = place.snapshots()
        test = subject.find_test(run, self._given, self._record)
        two_slots = run.discovery.most_slots != 1 and run.settings.jobs != 1
        hash_seeds = run.framework == "command" and "PYTHONHASHSEED" not in run.host.environment
        lab = ProcessLab(
            run.suite,
            cases,
            test,
            self._progress,
            snapshots,
            two_slots=two_slots,
            hash_seeds=hash_seeds,
            start_seconds=start_seconds,
        )
        clues = self._clues(run, test)
        deadline = self._deadline = self._deadline or time.monotonic() + self._budget
        inquiry = Inquiry(lab, clues, deadline, Random(), self._progress.noticed)
        try:
            if self.diagnosis and lab.fails(ALONE, deadline):
                return
            found = inquiry.conclude()
        except OutOfTime:
            if self.diagnosis:
                return
            raise UsageError(f"{test.id} did not end within the budget", "give more seconds with --budget") from None
        temporary, written = [], []
        if found.outlives and not found.out_of_reach:
            # Only the last trial's files are there to see. A culprit may be a file, which leaves nothing by running.
            with suppress(OutOfTime):
                lab.fails(Trial(found.culprits) if found.culprits else ALONE, deadline)
                temporary, written = snapshots[0].changes(), snapshots[-1].changes() if place.copy else []
        left_out = [*_left_out(run.framework, lab, place), *map(words.unfinished, inquiry.unfinished)]
        self.diagnosis = self._diagnosis(run, lab, place, found, clues, written, bool(temporary), left_out)

    def _clues(self, run: Run, test: Case) -> Clues:
        cases, rulebook = run.discovery.cases, Rulebook(run.settings.rule, run.settings.timeout)
        ours, theirs = rulebook.terms(test), {case.id: rulebook.terms(case) for case in cases}
        kept_apart = frozenset(id for id, its in theirs.items() if ours.alone or its.alone or ours.locks & its.locks)
        return replace(gather(test, cases, self._record, run.learning.history), kept_apart=kept_apart)

    def _diagnosis(
        self,
        run: Run,
        lab: ProcessLab,
        place: Place,
        found: Explanation,
        clues: Clues,
        written: list[str],
        wrote_temporary: bool,
        left_out: list[str],
    ) -> Diagnosis:
        def shown(text: str) -> str:
            return run.out.masker.text(place.at_home(text))

        def near(names: list[str]) -> list[str]:
            return [relative(place.top / name, place.settings.cwd) for name in names]

        reproducer = Reproducer(lab, run.suite, place.settings, run.framework)
        needs_a_clean_start = found.failing == ALONE and found.outlives
        in_the_way = near([name for name in written if name in place.swept and needs_a_clean_start])
        failure = lab.failures.get(found.failing) or next(iter(lab.failures.values()), None)
        proof = reproducer.repeating((), _PROVING_REPEATS)
        record = [Observation.of("in history", clues.record)] if clues.record.runs else []
        return Diagnosis(
            id=lab.test.id,
            cause=found.cause,
            culprits=found.culprits,
            summary=words.summary(found, lab.test),
            evidence=(*found.evidence, *record),
            message=shown(failure.message) if failure else "",
            reproduce=shown(reproducer.command(found, in_the_way, needs_a_clean_start and wrote_temporary)),
            remedy=shown(words.remedy(found, lab.test, near(written), proof)),
            left_out=tuple(left_out),
            notes=(*found.notes, *words.notes(found, bool(lab.failures), bool(run.settings.setup))),
            seconds=round(time.monotonic() - self._began, 3),
        )


def _left_out(framework: str, lab: ProcessLab, place: Place) -> Iterator[str]:
    if framework != "pytest":
        yield f"other orders within one process, and what a file does as it is loaded: jr cannot steer {framework} so"
    if Ability.SEEDS not in lab.abilities:
        fixed = framework in ("pytest", "command")
        yield "other seeds: " + ("PYTHONHASHSEED is fixed" if fixed else f"jr cannot set them for {framework}")
    elif framework == "command":
        yield "other seeds than PYTHONHASHSEED: jr does not know how the command draws them"
    if Ability.TWO_SLOTS not in lab.abilities:
        yield "beside other tests: the settings allow only one slot"
    if place.obstacle:
        yield f"setting the project's files back between trials: {place.obstacle}"


def explain(settings: Settings, test: str, budget: float, results: Path | None, progress: Progress) -> Diagnosis:
    if not 0 < budget <= _MOST_BUDGET:
        raise UsageError(f"the budget is {budget:g}", f"give a number of seconds above 0, up to {_MOST_BUDGET}")
    record = subject.last_run(settings, results, progress)
    settings = subject.with_jobs(settings, test, record)
    # Each trial says which tests share a process. pytest's forks end sooner when they are taken to be for one test.
    isolation = Isolation.TEST if recognise(settings) == "pytest" else Isolation.AUTO
    settings = replace(settings, jobs=min(settings.jobs or 2, 2), isolation=isolation)
    investigation = _Investigation(test, budget, record, progress)
    where: Where | None = Where.SWEPT_COPY
    while where:
        try:
            investigation.at(where, settings)
        except JrError:
            if not (investigation.next or investigation.diagnosis):
                raise
        found = investigation.diagnosis
        where, investigation.next = investigation.next if not found or found.cause is Cause.BROKEN else None, None
    assert investigation.diagnosis
    return investigation.diagnosis
