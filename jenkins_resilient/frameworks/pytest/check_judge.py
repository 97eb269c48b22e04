"""Decides which failed checks count against a job. Many need the whole suite, and a retry shows them only a part."""

import time
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, EndingFailed, EndingUnchecked, Event, Job
from jenkins_resilient.frameworks.pytest import reading
from jenkins_resilient.frameworks.pytest.endings import Checks
from jenkins_resilient.model import Attempt, Case, Outcome
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.worker.plugin import messages


class CheckJudge:
    def __init__(self, out: OutputFolder) -> None:
        self._out = out
        self.slots = self.tests = 0
        self.sessions = 0
        """The jobs so far that could go on from test to test."""
        self.own_checks: dict[str, list[str] | None] = {}
        """For a failed test, the checks that its retry must pass too; None for all."""
        self.first_sessions: dict[str, Checks] = {}
        """For each test that may run again."""
        self._names: Counter[str] = Counter()

    def continues_the_one_session(self, job: Job) -> bool:
        """Its checks see only a part of what plain pytest would show them, so their failure is only a doubt."""
        return self.slots == 1 and job.extensible and self.sessions > 1

    def counted(self, job: Job, ending: Case | None) -> list[str] | None:
        """The checks that can fail this job; None for all. One that a test's first session passed spares its retry."""
        if ending:
            return None if ending.selector in ("", messages.UNCHECKED) else [ending.selector]
        if not (job.retry and self.sessions) or self.tests == 1:
            return None
        counted: list[str] = []
        for assignment in job.assignments:
            if (own := self.own_checks.get(assignment.case.id, [])) is None or assignment.case.isolated:
                return None
            counted += own
        return counted

    def judge_retried_ending(
        self, job: Job, ending: Assignment, checks: Checks, counted: list[str] | None
    ) -> Iterator[Event]:
        failures = [attempt for check, attempt in _failures(job, checks) if _counts(check, counted)]
        if failures or checks.ended:
            passed = Attempt(Outcome.PASSED, 0.0, round(time.time(), 3), job.place)
            attempt = replace(failures[0], static=False, shared_with=()) if failures else passed
            yield AttemptFinished(job.id, ending.case.id, self._out.keep(ending, attempt))

    def judge(self, job: Job, checks: Checks, counted: list[str] | None) -> Iterator[Event]:
        for check, attempt in _failures(job, checks):
            if _counts(check, counted):
                doubt = attempt.static or self.continues_the_one_session(job)
                yield self._failed(job, check, replace(attempt, static=doubt, final=attempt.final and not doubt))
            else:
                yield from self._doubt(job, check, attempt)

    def _doubt(self, job: Job, check: str, attempt: Attempt) -> Iterator[Event]:
        """A check has failed after a retry. Only its first session can tell whether the check needs more tests."""
        for assignment in job.assignments:
            first = self.first_sessions.get(assignment.case.id)
            if first and check not in first.doubted:
                first.doubted.add(check)
                yield self._failed(job, check, replace(attempt, static=True, final=False, shared_with=tuple(first.ran)))

    def _failed(self, job: Job, check: str, attempt: Attempt) -> Event:
        name = f"{attempt.shared_with[-1]} ({check})"
        self._names[name] += 1
        case = reading.ending(name, self._names[name], check)
        if attempt.static:
            return EndingUnchecked(job.id, case, attempt.shared_with, attempt.message)
        return EndingFailed(job.id, case, self._out.keep(Assignment(case, 1, 0), attempt))


def _counts(check: str, counted: list[str] | None) -> bool:
    return counted is None or check in (*counted, messages.LATE, messages.EXIT)


def _failures(job: Job, checks: Checks) -> list[tuple[str, Attempt]]:
    now = round(time.time(), 3)
    return [(check, replace(attempt, started=now, slot=job.place)) for check, attempt in checks.failures()]
