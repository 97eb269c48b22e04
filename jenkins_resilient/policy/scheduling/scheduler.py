"""The scheduler: events and the time go in, jobs come out. It serves local runs, shards and Jenkins builds."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.events import (
    Assignment,
    AttemptFinished,
    EndingFailed,
    EndingUnchecked,
    Event,
    Job,
    JobEnded,
    JobLost,
    MoreWanted,
    StopAsked,
)
from jenkins_resilient.model import Attempt, Case, NoResult, Placement, Plan, Problem, TestResult, Verdict
from jenkins_resilient.policy.scheduling.breaker import Breaker
from jenkins_resilient.policy.scheduling.dispatcher import Dispatcher
from jenkins_resilient.policy.scheduling.judging import allowed_attempts
from jenkins_resilient.policy.scheduling.ledger import Entry, Ledger
from jenkins_resilient.policy.scheduling.reruns import Rerun, Reruns
from jenkins_resilient.policy.scheduling.running import RunningJob
from jenkins_resilient.policy.scheduling.units import Units

_GRACE = (0.05, 0.25)
"""The share that is added to a learned limit. It is random, so that tests that hang together do not end together."""


class Scheduler:
    """With `retries` off it makes first attempts only; `earlier` results let another scheduler go on from there.

    `suite` is all that was found on this machine, where the plan holds only a part of it.
    """

    def __init__(
        self,
        plan: Plan,
        slots: int,
        random: Random,
        *,
        retries: bool = True,
        earlier: Iterable[TestResult] = (),
        suite: Sequence[Case] = (),
    ) -> None:
        self._random, self._retries = random, retries
        self._breaker = breaker = Breaker()
        self.ledger = ledger = Ledger(plan, breaker)
        self._units = Units(ledger)
        self.dispatcher = Dispatcher(plan, slots, ledger.terms_of, ledger.place_of)
        self._reruns = Reruns(ledger, self._units, breaker, self.dispatcher, retries=retries)
        self._running: dict[int, RunningJob] = {}
        self._asking: list[MoreWanted] = []
        self._last_job = 0
        self.stopped = ""
        """Why nothing more is started, if that is so."""
        self.wake_at: float | None = None
        self.problems: list[Problem] = []
        self._units.add(suite)
        self.add(plan, earlier)

    def add(self, plan: Plan, earlier: Iterable[TestResult] = ()) -> None:
        """Queue a plan's cases, and go by it from now on. Each stage is added once the one before is `done`."""
        ledger = self.ledger
        self._plan = ledger.plan = replace(plan, max_attempts=max(plan.max_attempts, ledger.plan.max_attempts))
        self._max_failures = plan.max_failures if self._retries else 0
        self._units.add(plan.cases)
        entries = list(map(ledger.entry, plan.cases))
        for test in earlier:
            self._units.add([test.case] if test.case.parent else [])
            ledger.resume(test)
        self.dispatcher.add(plan, [entry.case for entry in entries if entry.is_dealt])

    @property
    def red(self) -> bool:
        """Whether the build is red for sure."""
        return self.ledger.red or bool(self.problems)

    @property
    def done(self) -> bool:
        return not self._running and bool(self.stopped or not (self.dispatcher.has_work or self._reruns.are_owed))

    def jobs(self, now: float) -> list[Job]:
        """The jobs to start now."""
        self.wake_at = None
        self._stop_at_the_limit()
        if self.stopped or not self.dispatcher.free_slots:
            return []
        has_first_attempts = self.dispatcher.has_work and not self._must_confirm_failures()
        # One slot runs the native order from end to end, before any retry.
        jobs = list(self._shared_reruns(now, may_retry=self.dispatcher.slots > 1 or not has_first_attempts))
        if has_first_attempts:
            jobs += self._first_attempts(now)
        elif not self._running:
            if rerun := self._reruns.lone_job(now):
                jobs.append(self._launch_rerun(rerun, now, alone=True))
            self.wake_at = self._reruns.wake_at or (None if jobs else now)
        return jobs

    def _stop_at_the_limit(self) -> None:
        is_unfinished = self._running or self.dispatcher.has_work or self.ledger.to_retry
        if 0 < self._max_failures <= self.ledger.failures and is_unfinished and not self.stopped:
            self.stopped = "it reached its limit of failed tests"
            self._reruns.notices.append(f"the run stops at its limit of failed tests ({self._max_failures:,})")

    def _failures_to_the_limit(self) -> int:
        """How many more tests must fail for the limit to be reached, if none of those that have passes a retry."""
        suspects = sum(not entry.test.quarantined for entry in self.ledger.to_retry.values())
        return self._max_failures - self.ledger.failures - suspects

    def _must_confirm_failures(self) -> bool:
        """Whether first attempts wait, because retries may show that the run is to stop."""
        return bool(self._max_failures) and self._failures_to_the_limit() <= 0

    def _first_attempts(self, now: float) -> Iterator[Job]:
        while self.dispatcher.free_slots and (start := self.dispatcher.start(self._last_job + 1, now)):
            cases, extensible = start
            halts_at = self._failures_to_the_limit() if self._max_failures and extensible else 0
            assignments = [self._first_assignment(case, halts_at) for case in cases]
            running = self._launch(assignments, [case.id for case in cases], Placement.FIRST, now, extensible)
            running.halts_at = halts_at
            yield running.job

    def _first_assignment(self, case: Case, halts_at: int) -> Assignment:
        """A first attempt, with its learned limits if a retry can follow."""
        entry = self.ledger.entries[case.id]
        terms, learned, waits = entry.terms, None, {}
        if allowed_attempts(entry.test, self.ledger.plan, terms) > 1:
            limit = self._plan.learned.get(case.id, terms.timeout) * (1 + self._random.uniform(*_GRACE))
            learned, waits = limit if limit < terms.timeout else None, self._plan.waits.get(case.id, {})
        return Assignment(
            case,
            1,
            terms.timeout,
            learned,
            waits,
            terms.no_retry_output,
            retry_only_output=terms.retry_only_output,
            halts_at=0 if entry.test.quarantined else halts_at,
        )

    def _shared_reruns(self, now: float, *, may_retry: bool) -> Iterator[Job]:
        if self.ledger.to_rerun or self.ledger.to_retry:
            running = {test for job in self._running.values() for test in job.subjects}
            retries = sum(len(job.subjects) for job in self._running.values() if job.placement is Placement.SHARED)
            room = self._breaker.room - retries if may_retry else 0
            for rerun in self._reruns.shared_jobs(running, room, now):
                yield self._launch_rerun(rerun, now, alone=False)

    def _launch_rerun(self, rerun: Rerun, now: float, *, alone: bool) -> Job:
        subjects = {entry.case.id: entry for entry in rerun.subjects}
        repeats = bool(rerun.subjects[0].test.examination)
        assignments = [self._assignment(case, subjects, repeats) for case in self._units.as_job(rerun.tests)]
        self.dispatcher.seat(self._last_job + 1, rerun.locks, now, alone=alone)
        running = self._launch(assignments, subjects, rerun.placement, now, extensible=False)
        running.repeats = repeats
        return running.job

    def _assignment(self, case: Case, subjects: dict[str, Entry], repeats: bool) -> Assignment:
        """For any execution but a first attempt. A neighbour sees the number of the attempt that it passed."""
        terms, entry = self.ledger.rulebook.terms(case), self.ledger.entries.get(case.id)
        test = entry.test if entry else TestResult(case.id, Verdict.NOT_RUN, (), case)
        own = [test] if case.id in subjects else []
        if case.container:
            own += (each.test for each in subjects.values() if each.case.parent == case.id)
        return Assignment(
            case,
            1 + len(test.attempts) + len(test.repeats) + len(test.for_neighbours),
            min(terms.timeout, self._plan.repeat_time) if repeats else terms.timeout,
            no_retry_output=terms.no_retry_output,
            retry=True,
            seen_as=max((1 + len(each.attempts) + len(each.repeats) for each in own), default=len(test.attempts)),
            retry_only_output=terms.retry_only_output,
        )

    def _launch(
        self, assignments: list[Assignment], subjects: Iterable[str], placement: Placement, now: float, extensible: bool
    ) -> RunningJob:
        """Begin a job that has its seat already."""
        self._last_job += 1
        job = Job(self._last_job, self.dispatcher.seats[self._last_job].slot, tuple(assignments), extensible)
        self._running[job.id] = RunningJob(job, placement, subjects, now)
        for running in self._running.values():
            running.concurrent |= len(self._running) > 1
        return self._running[job.id]

    def answers(self, now: float) -> list[tuple[int, list[Assignment]]]:
        """Further tests for each job that has asked."""
        answers = []
        for event in self._asking:
            running = self._running[event.job]
            if self.stopped or self._must_confirm_failures() or self._reruns.wants_room(now):
                self.dispatcher.dismiss(event.job)
            cases = self.dispatcher.more(event.job, event.most, now)
            further = [self._first_assignment(case, running.halts_at) for case in cases]
            running.extend(further)
            answers.append((event.job, further))
        self._asking.clear()
        return answers

    def news(self) -> list[str | TestResult]:
        news: list[str | TestResult] = [*self._reruns.notices, *self.ledger.settled]
        self._reruns.notices, self.ledger.settled = [], []
        return news

    def hear(self, event: Event, now: float) -> Assignment | None:
        """For an attempt, return the assignment that it answers. What answers none is not believed."""
        running = self._running.get(event.job)
        if running is None:
            return None
        match event:
            case AttemptFinished():
                return self._hear_attempt(running, event, now)
            case MoreWanted():
                self.dispatcher.give_back(event.job, running.withdraw(event.returned), extensible=True)
                self._asking.append(event)
            case EndingFailed():
                running.has_failed_ending = True
                self.ledger.add_attempt(self.ledger.ending(event.case), event.attempt, now)
            case EndingUnchecked():
                no_result = NoResult(event.reason, shared_with=event.tests)
                self.ledger.add_unchecked(self.ledger.ending(event.case), no_result)
            case StopAsked() if not self.stopped:
                self.stopped = event.reason
                self.problems.append(
                    Problem(f"the run was stopped: {event.reason}", "the tests after that did not run")
                )
            case JobEnded() | JobLost():
                self._end(running, event, now)
        return None

    def _hear_attempt(self, running: RunningJob, event: AttemptFinished, now: float) -> Assignment | None:
        assignment = running.owed.pop(event.id, None)
        if assignment is None:
            return None
        if not assignment.retry:
            self.dispatcher.timed(event.job, assignment.case, event.attempt, now)
        if not assignment.case.container and any(case.parent == event.id for case, _ in event.parts):
            event = self.ledger.with_subtests(event)
        self._units.add(case for case, _ in event.parts)
        is_shown = bool(event.parts) or event.id in running.subjects
        # Parts come in the order in which they ran. Where the case itself ran among them is not known.
        follows_a_failure = any(attempt.failed for _, attempt in event.parts)
        self._record(running, assignment.case, event.attempt, now, follows_a_failure)
        for case, attempt in event.parts:
            self._record(running, case, attempt, now, False)
        running.concurrent = len(self._running) > 1
        return assignment if is_shown else None

    def _record(self, running: RunningJob, case: Case, attempt: Attempt, now: float, follows_a_failure: bool) -> None:
        ledger, unit = self.ledger, self._units.name_of(case)
        is_subject = case.id in running.subjects
        running.subjects.pop(case.id, None)
        entry = ledger.entry(case) if case.parent else ledger.entries.get(case.id)
        follows_a_failure |= bool(running.failed_units)
        placed = running.placed(attempt, unit, self._units.predecessors(case), now, bool(entry and entry.has_waited))
        if entry is None:
            pass
        elif entry.is_owed:
            running.has_advanced = True
            if follows_a_failure and attempt.may_follow_from_a_failure:
                reason = "it was skipped after another test had failed in its process"
                ledger.add_no_result(entry, NoResult(reason, after_failure_in_unit=unit in running.failed_units))
            elif follows_a_failure and case.ending and entry.test.attempts and not attempt.failed:
                ledger.close(entry, "a test failed in its retry, and may not have got as far as the cause")
            else:
                ledger.add_attempt(entry, placed, now)
        elif entry.step and is_subject:
            running.has_advanced = True
            ledger.add_repeat(entry, placed)
        else:
            ledger.add_run_for_a_neighbour(entry, placed)
        running.note(attempt, unit or case.id)

    def _end(self, running: RunningJob, event: JobEnded | JobLost, now: float) -> None:
        """Take back the tests that an ended job owes. Unless it got somewhere, that is "no result" for each."""
        del self._running[event.job]
        self._asking = [asking for asking in self._asking if asking.job != event.job]
        if running.repeats:
            self._reruns.repeat_seconds_left -= now - running.started
        owed = [entry for test in running.subjects if (entry := self.ledger.entries[test]).step]
        is_lost = isinstance(event, JobLost)
        if self.stopped or (running.has_advanced and not is_lost):
            unreached = [entry.case for entry in owed if entry.is_dealt]
            self.dispatcher.give_back(event.job, unreached, extensible=running.job.extensible)
        else:
            reason = (
                f"its job was lost: {event.reason}" if is_lost else event.reason or "its job ended without running it"
            )
            for entry in (entry for entry in owed if entry.step):
                self.ledger.add_no_result(entry, NoResult(reason, is_lost, running.has_failed_ending))
                if is_lost and not (entry.step or running.repeats or self.problems):
                    message = f"the job for {entry.case.id} was lost, and is not run again: {event.reason}"
                    self.problems.append(Problem(message, "check the machine that ran it", ExitStatus.INFRASTRUCTURE))
        self.dispatcher.release(event.job)
