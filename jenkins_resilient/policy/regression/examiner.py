"""Hands out repeats once every test has its verdict, one job at a time, and keeps them within their time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, Job
from jenkins_resilient.model import (
    DEFAULT_TIMEOUT,
    Attempt,
    Baseline,
    Case,
    Conclusion,
    Examination,
    Outcome,
    Plan,
    Suspicion,
    Tally,
    Verdict,
)
from jenkins_resilient.policy.regression.companions import Companions
from jenkins_resilient.policy.regression.weighing import (
    Weighing,
    baseline_for,
    is_evidence,
    suspicion_of,
    verdict_after,
)
from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.file_order import Files
from jenkins_resilient.policy.scheduling.ledger import MOST_CONFIRMATIONS, Ledger

_SHARE_OF_THE_RUN = 0.1
_LEAST_SECONDS = 10.0
_USUAL_START = 1.0
_LEAST_LIMIT = 30.0
_LIMIT_FACTOR = 3
_FAILURES_APART = 3
_MOST_MISSES = 3
_VETTING = (Suspicion.NEW, Suspicion.EDITED)


@dataclass(slots=True, eq=False)
class _Subject:
    entry: Entry
    baseline: Baseline
    suspicion: Suspicion
    verdict: Verdict
    """That of its attempts alone."""
    after_earlier: bool
    """It is repeated after the earlier tests of its file."""
    weighing: Weighing = field(init=False)
    misses: int = 0
    """Jobs that ended without running it."""

    @property
    def has_regressed(self) -> bool:
        return self.suspicion is Suspicion.REGRESSED

    @property
    def is_spotless(self) -> bool:
        """It is only being vetted, and nothing has gone wrong."""
        vetted = self.suspicion in _VETTING and not self.misses
        return vetted and all(each.outcome is Outcome.PASSED for each in (*self.entry.attempts, *self.entry.repeats))


@dataclass(slots=True)
class _RepeatJob:
    """The job that is under way."""

    job: int
    owed: dict[str, _Subject]
    assignments: dict[str, Assignment]
    shared: bool
    began: float
    pressing: bool
    """Its time is not limited."""
    seconds: float = 0.0
    """What its tests took."""
    failed: bool = False


class Examiner:
    def __init__(self, plan: Plan, ledger: Ledger, files: Files) -> None:
        self._plan, self._ledger, self._files = plan, ledger, files
        self._open: list[_Subject] | None = None
        self._job: _RepeatJob | None = None
        self._numbers: Counter[str] = Counter()
        self._began: float | None = None
        self._seconds_left: float | None = None
        self._start_seconds = _USUAL_START
        self._regressed = 0
        self._false_alarms = 0
        """Tests that failed twice, and yet had not regressed."""
        self.finished = not plan.baselines

    @cached_property
    def _companions(self) -> Companions:
        return Companions(self._plan, self._ledger, self._files)

    def survey(self) -> list[_Subject]:
        """Weigh the attempts of the tests that have passed. Those that need repeats wait until they get them."""
        if self._open is None:
            self._open = []
            for subject in filter(None, map(self._subject, self._ledger.entries.values())):
                self._open.append(subject)
                self._weigh(subject)
            self._open.sort(key=lambda each: (not each.has_regressed, -each.weighing.pooled.failed))
        return self._open

    def _subject(self, entry: Entry) -> _Subject | None:
        case, verdict = entry.case, entry.verdict
        baseline = baseline_for(self._plan, case)
        suspicion = baseline and suspicion_of(baseline, entry.attempts)
        if not (baseline and suspicion) or entry.quarantined or case.container or case.ending:
            return None
        if self._companions.is_exempt(entry):
            return None
        if verdict is not Verdict.PASSED and verdict is not Verdict.FLAKY:
            if suspicion in _VETTING and entry.attempts and entry.attempts[-1].failed:
                # History is about to know it, and a lucky pass in the next run must still be vetted.
                entry.examination = Examination(suspicion, Conclusion.WAITING, "it has yet to pass", Tally())
            return None
        needs_earlier = any(attempt.unfair and attempt.apart for attempt in entry.attempts)
        return _Subject(entry, baseline, suspicion, verdict, needs_earlier)

    def _weigh(self, subject: _Subject) -> None:
        entry, level = subject.entry, self._plan.significance
        subject.weighing = Weighing(subject.baseline, subject.suspicion, level, entry.attempts, entry.repeats)
        entry.examination = subject.weighing.examination(given_up=subject.misses >= _MOST_MISSES)
        conclusion = entry.examination.conclusion
        if subject.misses >= _MOST_MISSES:
            entry.note = f"{_MOST_MISSES} jobs that were to repeat it ended without running it"
        elif conclusion is Conclusion.UNREPEATABLE and entry.repeats:
            entry.note = "it is not repeatable: it passed once and never again, so its repeats prove nothing"
            self._ledger.notices.append(f"{entry.case.id}: {entry.note}")
        if conclusion is Conclusion.WAITING:
            return
        self.survey().remove(subject)
        if conclusion is Conclusion.REGRESSED:
            self._regressed += 1
        elif subject.weighing.pooled.failed > 1 and entry.repeats:
            self._false_alarms += 1
        self._announce(subject, conclusion)

    def _announce(self, subject: _Subject, conclusion: Conclusion) -> None:
        entry = subject.entry
        if (verdict := verdict_after(subject.verdict, conclusion, entry.repeats)) is not entry.verdict:
            entry.verdict = verdict
            self._ledger.settled.append(entry.result())

    def next(self, job: int, now: float, *, idle: bool) -> Job | None:
        """Asked from the start of the run. `idle` says that nothing else is running, or will."""
        self._began = now if self._began is None else self._began
        if not idle or self.finished or self._job:
            return None
        if self._seconds_left is None:
            self._seconds_left = max(_LEAST_SECONDS, _SHARE_OF_THE_RUN * (now - self._began))
            # A retry has shown what a job takes to start, which is long where it is a Jenkins build.
            shown = (each.overhead for entry in self._ledger.entries.values() for each in entry.attempts[1:])
            self._start_seconds = max(_USUAL_START, min(filter(None, shown), default=0.0))
        # Once the build is red for sure, repeats would only cost time.
        if not self._ledger.red and self._regressed < MOST_CONFIRMATIONS:
            for subject in self.survey():
                if subject.is_spotless and (shared := self._shared_job(subject, self._seconds_left)):
                    return self._begin(job, *shared, now, shared=True)
                cases = self._companions.own_job(subject.entry, after_earlier=subject.after_earlier)
                if self._is_pressing(subject) or self._seconds(cases) + self._start_seconds <= self._seconds_left:
                    return self._begin(job, [subject], cases, now, shared=False)
            if waiting := self.survey():
                which = waiting[0].entry.case.id if len(waiting) == 1 else f"{len(waiting):,} tests"
                self._ledger.notices.append(f"further repeats of {which} wait for the next run, for lack of time")
        self.finish()
        return None

    def finish(self) -> None:
        """No further repeat will be made."""
        self.finished = True
        for subject in self.survey():
            self._announce(subject, Conclusion.WAITING)

    def _is_pressing(self, subject: _Subject) -> bool:
        """A second failure lifts the limit on time, unless that has often been for nothing."""
        repeated = subject.weighing.repeated
        if subject.has_regressed or (repeated.failed and repeated.passed):
            return True
        return subject.weighing.pooled.failed > 1 and self._false_alarms < MOST_CONFIRMATIONS

    def _seconds(self, cases: Iterable[Case]) -> float:
        entries = self._ledger.entries
        total = 0.0
        for case in cases:
            attempts = entries[case.id].attempts if case.id in entries else []
            total += attempts[-1].seconds if attempts else self._plan.estimates.get(case.id, 0.0)
        return total

    def _shared_job(self, first: _Subject, seconds_left: float) -> tuple[list[_Subject], list[Case]] | None:
        """A pass among other tests is a pass, so one job vets as many as fit."""
        own = self._companions.share(first.entry)
        seconds = self._start_seconds
        if own is None or seconds + self._seconds(own[1]) > seconds_left:
            return None
        subjects, cases = [], dict[str, Case]()
        for subject in self.survey():
            share = self._companions.share(subject.entry) if subject.is_spotless else None
            if share and share[0] == own[0]:
                further = self._seconds(case for case in share[1] if case.id not in cases)
                if seconds + further <= seconds_left:
                    seconds += further
                    subjects.append(subject)
                    cases.update((case.id, case) for case in share[1])
        return subjects, list(cases.values())

    def _begin(self, job: int, subjects: Sequence[_Subject], cases: Sequence[Case], now: float, *, shared: bool) -> Job:
        assignments = {case.id: self._assign(case, subjects[0]) for case in cases}
        is_crowded = shared and (len(cases) > 1 or cases[0].container)
        self._job = _RepeatJob(
            job,
            {each.entry.case.id: each for each in subjects},
            assignments,
            is_crowded,
            now,
            self._is_pressing(subjects[0]),
        )
        # A fork would keep the hash seed and all that was drawn on import, on which a failure may depend.
        return Job(job, 1, tuple(assignments.values()), fresh=True)

    def _assign(self, case: Case, subject: _Subject) -> Assignment:
        entries = self._ledger.entries
        entry = entries.get(case.id)
        made = len(entry.attempts) if entry else 1
        self._numbers[case.id] = max(self._numbers[case.id], len(entry.repeats) if entry else 0) + 1
        timeout = self._ledger.rulebook.terms(case).timeout
        # A repeat that hangs must not hold the build up for the full limit, unless hanging is what is examined.
        usual = self._seconds([case, *([entries[case.parent].case] if case.parent in entries else [])])
        limit = max(_LEAST_LIMIT, _LIMIT_FACTOR * (usual + self._start_seconds), self._plan.learned.get(case.id, 0.0))
        hung = any(is_evidence(each) and each.outcome is Outcome.TIMED_OUT for each in subject.entry.attempts)
        full = limit >= timeout or subject.has_regressed or (hung and timeout != DEFAULT_TIMEOUT)
        return Assignment(case, made + self._numbers[case.id], timeout, None if full else limit, retry=True)

    def record(self, event: AttemptFinished) -> Assignment | None:
        """What the other tests of the job did is not recorded: they ran for another's sake."""
        current = self._job
        assignment = current.assignments.pop(event.id, None) if current and current.job == event.job else None
        if current is None or assignment is None:
            return None
        current.seconds += event.attempt.seconds
        for case, attempt in (*event.parts, (assignment.case, event.attempt)):
            if subject := current.owed.pop(case.id, None):
                # In a crowded job, or after a failure, another test may be to blame.
                unfair = attempt.failed and (current.shared or current.failed)
                subject.entry.repeats.append(replace(attempt, unfair=True) if unfair else attempt)
                self._try_after_earlier_tests(subject)
                self._weigh(subject)
            current.failed |= attempt.failed and not event.parts
        return assignment

    def _try_after_earlier_tests(self, subject: _Subject) -> None:
        """A test that has passed only in its place, and fails whenever it is alone, may need the tests before it."""
        entry = subject.entry
        if subject.after_earlier or sum(map(is_evidence, entry.repeats)) != _FAILURES_APART:
            return
        passed_alone = any(each.apart and not each.failed for each in entry.attempts)
        if not (passed_alone or _passed_since_failing(entry.repeats)) and self._companions.earlier(entry):
            subject.after_earlier = True
            entry.repeats = [replace(each, apart=True, unfair=True) if each.failed else each for each in entry.repeats]

    def end(self, job: int, now: float) -> None:
        current = self._job
        if current is None or current.job != job or self._seconds_left is None:
            return
        self._job = None
        if not current.pressing:
            self._seconds_left -= now - current.began
        if not current.owed:
            self._start_seconds = max(0.0, now - current.began - current.seconds)
        for subject in current.owed.values():
            subject.misses += 1
            self._weigh(subject)


def _passed_since_failing(repeats: Sequence[Attempt]) -> bool:
    first = next(index for index, each in enumerate(repeats) if each.failed)
    return any(each.outcome is Outcome.PASSED for each in repeats[first:])
