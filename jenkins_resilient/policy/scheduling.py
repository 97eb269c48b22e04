"""The scheduler: events and the time go in, jobs come out. It serves local runs, shards and Jenkins builds."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.events import Assignment, AttemptFinished, Job, JobEnded, JobLost, MoreWanted
from jenkins_resilient.model import Case, Isolation, Outcome, Plan, Problem, TestResult
from jenkins_resilient.policy.doubts import Doubts
from jenkins_resilient.policy.first_wave import FirstWave, groups
from jenkins_resilient.policy.ledger import Entry, Ledger
from jenkins_resilient.policy.verdicts import after_failure

MOST_LOSSES = 3
_GROWTH = 3
_GRACE = (0.05, 0.25)


def pause_before(number: int) -> float:
    """Seconds for a passing disturbance to pass."""
    return 0.0 if number < 3 else min(2.0, 0.1 * 2.0 ** (number - 3))


def _sharers(entry: Entry) -> Sequence[str]:
    """Alone, a test that merely ran last before a shared fixture found another's leak would pass, and hide it."""
    return entry.attempts[entry.missed].shared_with


@dataclass(slots=True)
class _Flight:
    job: Job
    owed: dict[str, Assignment]
    retry: bool
    progressed: bool = False
    failed: bool = False
    """Something has failed in its process."""


class Scheduler:
    """With `retries` off it stops after the first wave; `earlier` results let another scheduler go on from there."""

    def __init__(
        self, plan: Plan, slots: int, random: Random, *, retries: bool = True, earlier: Iterable[TestResult] = ()
    ) -> None:
        self._plan = plan
        self._random = random
        self._retries = retries
        self.ledger = Ledger(plan, earlier)
        entries = self.ledger.entries
        untried = [entry.case for entry in entries.values() if not entry.attempts and not entry.verdict]
        self._wave = FirstWave(untried, plan, lambda case: entries[case.id].terms, slots)
        self._groups = groups(plan.cases, plan.isolation)
        self._doubts = Doubts(self.ledger, self._groups, plan.isolation)
        self._slots = slots
        self._free = list(range(1, slots + 1))
        self._flights: dict[int, _Flight] = {}
        self._last_job = 0
        self._last_end = 0.0
        self.wake_at: float | None = None
        """When a pause ends, if the scheduler is in one."""
        self.problems: list[Problem] = []

    @property
    def done(self) -> bool:
        return not (self._flights or self._wave or (self._retries and (self.ledger.unsettled or self.ledger.doubted)))

    def jobs(self, now: float) -> list[Job]:
        """The jobs to start now."""
        jobs = []
        while self._free and self._wave and (unit := self._wave.take(self._last_job + 1)):
            jobs.append(self._launch(unit.cases, retry=False))
        self.wake_at = None
        if not self._retries or self._flights or self._wave:
            return jobs
        if entry := self._next_retry():
            due = self._last_end + pause_before(len(entry.attempts) + 1)
            if now < due:
                self.wake_at = due
            else:
                jobs.append(self._launch(self._with_companions(entry), retry=True))
        elif cases := self._doubts.next_job():
            jobs.append(self._launch(cases, retry=True))
        return jobs

    def _next_retry(self) -> Entry | None:
        """One test has all its attempts before the next has any, so that a red build is known for sure soon."""
        while self.ledger.unsettled:
            entry = next(iter(self.ledger.unsettled.values()))
            self.ledger.review(entry)
            if not all(test in self.ledger.entries for test in _sharers(entry)):
                self.ledger.give_up(entry, "the tests that shared its fixtures are not here")
            if entry.verdict is None:
                return entry
        return None

    def _with_companions(self, entry: Entry) -> Sequence[Case]:
        entries = self.ledger.entries
        key = entries.get(entry.case.parent, entry).case.together(self._plan.isolation)
        group = [other for other in self._groups.get(key, ()) if entries[other.id].attempts]
        return group or [*(entries[test].case for test in _sharers(entry)), entry.case]

    def _launch(self, cases: Sequence[Case], *, retry: bool) -> Job:
        self._last_job += 1
        assignments = tuple(map(self._assign, cases))
        fresh = retry and any(self._needs_fresh(self.ledger.entries[case.id]) for case in cases)
        extensible = not (retry or cases[0].group) and self._plan.isolation in (Isolation.AUTO, Isolation.WORKER)
        job = Job(self._last_job, heapq.heappop(self._free), assignments, fresh, extensible)
        self._flights[job.id] = _Flight(job, {assignment.case.id: assignment for assignment in assignments}, retry)
        return job

    def _needs_fresh(self, entry: Entry) -> bool:
        number = len(entry.attempts) + 1
        may_be_last = number >= self.ledger.allowed(entry) or entry.attempts[-1].outcome is Outcome.TIMED_OUT
        return number > 2 or may_be_last

    def _assign(self, case: Case) -> Assignment:
        entry = self.ledger.entries[case.id]
        number, timeout = len(entry.attempts) + 1, entry.terms.timeout
        learned, waits = None, {}
        # Ending one of the tests that build on each other could make those after it fail.
        alone = len(self._groups.get(case.together(self._plan.isolation), ())) <= 1
        if alone and number < self.ledger.allowed(entry) and all(attempt.learned for attempt in entry.attempts):
            if number == 1:
                waits = self._plan.waits.get(case.id, {})
            if limit := self._plan.learned.get(case.id):
                limit *= _GROWTH ** (number - 1) * (1 + self._random.uniform(*_GRACE))
                learned = limit if limit < timeout else None
        return Assignment(case, number, timeout, learned, waits, entry.terms.no_retry_output)

    def extend(self, event: MoreWanted) -> list[Assignment]:
        flight = self._flights[event.job]
        for test in reversed(event.returned):
            self._wave.put_back([flight.owed.pop(test).case])
        # Towards the end a job gets fewer at a time, so that the slots finish together.
        most = min(event.most, 1 + len(self._wave) // (2 * self._slots)) if flight.job.extensible else 0
        further: list[Assignment] = []
        while len(further) < most and (unit := self._wave.take_for(event.job, event.holdings)):
            case, *others = unit.cases
            if others or case.group:
                self._wave.put_back(unit.cases)
                break
            further.append(self._assign(case))
            flight.owed[case.id] = further[-1]
        return further

    def record(self, event: AttemptFinished) -> Assignment | None:
        """Return the assignment that the attempt answers. One that answers none is not believed."""
        flight = self._flights.get(event.job)
        assignment = flight.owed.pop(event.id, None) if flight else None
        if flight and assignment:
            flight.progressed = True
            self._add(flight, assignment.case, event)
            if flight.retry and self._plan.isolation is Isolation.FILE:
                found = {case.id for case, _ in event.parts}
                for entry in list(self.ledger.unsettled.values()):
                    absent = entry.case.parent == event.id and entry.case.id not in found
                    if absent and event.id not in self.ledger.unsettled:
                        self.ledger.give_up(entry, "it did not appear when its file ran again")
        return assignment

    def _add(self, flight: _Flight, case: Case, event: AttemptFinished) -> None:
        """Parts come in the order in which they ran. Where the case itself ran among them is not known."""
        any_failed = flight.failed or any(attempt.failed for _, attempt in event.parts)
        self.ledger.add(case, after_failure(event.attempt) if any_failed else event.attempt)
        flight.failed |= event.attempt.failed
        for part, attempt in event.parts:
            self.ledger.add(part, after_failure(attempt) if flight.failed else attempt)
            flight.failed |= attempt.failed

    def end(self, event: JobEnded | JobLost, now: float) -> None:
        flight = self._flights.pop(event.job, None)
        if flight is None:
            return
        heapq.heappush(self._free, flight.job.slot)
        self._wave.release(event.job)
        self._last_end = now
        if not flight.owed:
            return
        owed = [self.ledger.entries[test] for test in flight.owed]
        reason = event.reason or "its job ended without running it"
        if flight.retry:
            # What a retry owes may be the tests in a container, or only those that came after a crash in their file.
            waiting = self.ledger.unsettled.values()
            owed = [entry for entry in waiting if entry.case.id in flight.owed or entry.case.parent in flight.owed]
        if isinstance(event, JobLost):
            self._lose(owed, reason)
        elif flight.retry or not (flight.progressed or len(owed) > 1):
            for entry in owed:
                entry.losses += 1
                if not flight.progressed or entry.losses >= self.ledger.allowed(entry):
                    self.ledger.give_up(entry, reason)
        if not flight.retry and (untried := [entry.case for entry in owed if entry.verdict is None]):
            # A batch that got nowhere is split, so that whichever test is to blame can be told.
            batch = len(flight.job.assignments) > 1
            together = batch and (flight.progressed or isinstance(event, JobLost))
            for cases in [untried] if together else [[case] for case in reversed(untried)]:
                self._wave.put_back(cases)

    def _lose(self, entries: Sequence[Entry], reason: str) -> None:
        for entry in entries:
            entry.losses += 1
            if entry.losses >= MOST_LOSSES:
                self.ledger.give_up(entry, f"its job was lost {MOST_LOSSES} times: {reason}")
                if not self.problems:
                    message = f"the job for {entry.case.id} was lost {MOST_LOSSES} times: {reason}"
                    self.problems.append(Problem(message, "check the machine that ran it", ExitStatus.INFRASTRUCTURE))
