"""The scheduler: events and the time go in, jobs come out. It serves local runs, shards and Jenkins builds."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.events import (
    Assignment,
    AttemptFinished,
    EndingFailed,
    Event,
    Job,
    JobEnded,
    JobLost,
    MoreWanted,
    StopAsked,
)
from jenkins_resilient.model import Attempt, Case, Isolation, Outcome, Plan, Problem, TestResult, Verdict
from jenkins_resilient.policy.scheduling.file_order import Files
from jenkins_resilient.policy.scheduling.first_wave import FirstWave
from jenkins_resilient.policy.scheduling.ledger import Entry, Ledger
from jenkins_resilient.policy.scheduling.retries import Retries
from jenkins_resilient.policy.scheduling.verdicts import after_failure

MOST_LOSSES = 3
_GROWTH = 3
_GRACE = (0.05, 0.25)


@dataclass(slots=True)
class _Flight:
    job: Job
    owed: dict[str, Assignment]
    retry: bool
    last: Case | None = None
    """The case that it answered for last."""
    failed: bool = False
    """Something has failed in its process."""
    in_order: dict[str, int] = field(default_factory=dict)
    """For each file, how many of its tests have run here one after another from its first."""
    checks: MoreWanted | None = None
    """It retries a test for this job, which waits to hear whether it is spoiled."""


class Scheduler:
    """With `retries` off it stops after the first wave; `earlier` results let another scheduler go on from there.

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
        self._plan = plan
        self._random = random
        self._may_retry = retries
        self.ledger = Ledger(plan, earlier)
        entries = self.ledger.entries
        untried = [entry.case for entry in entries.values() if not entry.attempts and not entry.verdict]
        self._wave = FirstWave(untried, plan, lambda case: entries[case.id].terms, slots)
        self._files = Files((suite or plan.cases) if plan.isolation.shares else ())
        self._retries = Retries(plan, self.ledger, self._files, slots)
        self._slots = slots
        self._free = list(range(1, slots + 1))
        self._flights: dict[int, _Flight] = {}
        self._asking: list[MoreWanted] = []
        self._spoiled: set[int] = set()
        self._last_job = 0
        self._last_end = 0.0
        self.stopped = ""
        """Why nothing more is started, if that is so."""
        self.wake_at: float | None = None
        """When a pause ends, if the scheduler is in one."""
        self.problems: list[Problem] = []

    @property
    def done(self) -> bool:
        return not self._flights and bool(self.stopped or not (self._wave or (self._may_retry and self._retries)))

    def jobs(self, now: float) -> list[Job]:
        """The jobs to start now."""
        self.wake_at = None
        if self.stopped:
            return []
        jobs = [job for event in list(self._asking) if event.doubting and (job := self._check_for(event))]
        while self._free and self._wave and (start := self._wave.start(self._last_job + 1, now)):
            jobs.append(self._launch(start[0], retry=False, extensible=start[1]))
        if self._may_retry and not (self._flights or self._wave) and (retry := self._retries.next()):
            if now < self._last_end + retry.pause:
                self.wake_at = self._last_end + retry.pause
            else:
                self.ledger.notices += filter(None, [retry.notice])
                jobs.append(self._launch(retry.cases, retry=True))
        return jobs

    def _check_for(self, event: MoreWanted) -> Job | None:
        """Retry the last failure of a job that may be spoiled, in that job's place. It must not be the last attempt."""
        waiting = self._flights[event.job]
        entry = self.ledger.unsettled.get(waiting.last.id) if waiting.last else None
        if entry is None or entry.case.group or entry.case.delays or self._needs_fresh(entry):
            return None
        self._asking.remove(event)
        job = self._launch([entry.case], retry=True, beside=waiting.job.slot)
        self._flights[job.id].checks = event
        return job

    def _launch(self, cases: Sequence[Case], *, retry: bool, extensible: bool = False, beside: int = 0) -> Job:
        self._last_job += 1
        assignments = tuple(self._assign(case, retry, ending=cases[-1].ending) for case in cases)
        entries = (self.ledger.entries[case.id] for case in cases if case.id in self.ledger.entries)
        fresh = retry and any(map(self._needs_fresh, entries))
        slot = self._slots + beside if beside else heapq.heappop(self._free)
        may_doubt = extensible and self._may_retry and self.ledger.max_attempts > 2
        job = Job(self._last_job, slot, assignments, fresh, extensible, may_doubt, beside)
        self._flights[job.id] = _Flight(job, {assignment.case.id: assignment for assignment in assignments}, retry)
        return job

    def _needs_fresh(self, entry: Entry) -> bool:
        number = len(entry.attempts) + 1
        may_be_last = number >= self.ledger.allowed(entry) or entry.attempts[-1].outcome is Outcome.TIMED_OUT
        return number > 2 or may_be_last

    def _assign(self, case: Case, retry: bool, *, ending: bool = False) -> Assignment:
        entry = self.ledger.entries.get(case.id)
        if entry is None:
            return Assignment(case, 2, self.ledger.rulebook.terms(case).timeout, retry=True)
        number, timeout = len(entry.attempts) + 1, entry.terms.timeout
        learned, waits = None, {}
        # Ending one of the tests that build on each other could make those after it fail.
        alone = len(self._retries.groups.get(case.together(self._plan.isolation), ())) <= 1
        if alone and number < self.ledger.allowed(entry) and all(attempt.learned for attempt in entry.attempts):
            if number == 1:
                waits = self._plan.waits.get(case.id, {})
            if limit := self._plan.learned.get(case.id):
                limit *= _GROWTH ** (number - 1) * (1 + self._random.uniform(*_GRACE))
                learned = limit if limit < timeout else None
        # For an ending's sake a flaky test only repeats the attempt that it passed.
        seen_as = number - 1 if ending and entry.verdict is Verdict.FLAKY else 0
        return Assignment(case, number, timeout, learned, waits, entry.terms.no_retry_output, retry, seen_as)

    def hear(self, event: Event, now: float) -> Assignment | None:
        match event:
            case AttemptFinished():
                return self.record(event)
            case MoreWanted():
                self.ask(event)
            case EndingFailed():
                self.record_ending(event)
            case StopAsked():
                self.stop(event)
            case _:
                self.end(event, now)
        return None

    def news(self) -> list[str | TestResult]:
        news: list[str | TestResult] = [*self.ledger.notices, *self.ledger.settled]
        self.ledger.notices, self.ledger.settled = [], []
        return news

    def ask(self, event: MoreWanted) -> None:
        flight = self._flights[event.job]
        self._wave.give_back(event.job, [flight.owed.pop(test).case for test in event.returned])
        self._asking.append(event)

    def answers(self, now: float) -> list[tuple[int, list[Assignment]]]:
        """Further tests for each job that has asked and need wait no longer. Call it after `jobs`."""
        answers = []
        for event in self._asking:
            flight = self._flights[event.job]
            goes_on = flight.job.extensible and not self.stopped and event.job not in self._spoiled
            cases = self._wave.more(event.job, event.most, now) if goes_on else []
            further = [self._assign(case, retry=False) for case in cases]
            flight.owed.update((assignment.case.id, assignment) for assignment in further)
            answers.append((event.job, further))
        self._asking.clear()
        return answers

    def record(self, event: AttemptFinished) -> Assignment | None:
        """Return the assignment that the attempt answers. One that answers none is not believed."""
        flight = self._flights.get(event.job)
        assignment = flight.owed.get(event.id) if flight else None
        if flight is None or assignment is None:
            return None
        case = assignment.case
        must_be_disproved = case.ending and not self.ledger.entries[case.id].attempts[0].unfair
        if must_be_disproved and flight.failed and not event.attempt.failed:
            return None  # A test that failed on the way may not have got as far as its leak.
        del flight.owed[event.id]
        flight.last = case
        attempt = self._placed(flight, case, event.attempt)
        if case.id not in self.ledger.entries:
            flight.failed |= attempt.failed
            return None
        self._wave.timed(event.job, attempt.seconds - attempt.shared_seconds)
        self._add(flight, case, attempt, event.parts)
        if flight.retry and self._plan.isolation is Isolation.FILE:
            found = {case.id for case, _ in event.parts}
            for entry in list(self.ledger.unsettled.values()):
                absent = entry.case.parent == event.id and entry.case.id not in found
                if absent and event.id not in self.ledger.unsettled:
                    self.ledger.give_up(entry, "it did not appear when its file ran again")
        return assignment

    def _placed(self, flight: _Flight, case: Case, attempt: Attempt) -> Attempt:
        """Note whether it ran apart from the earlier tests of its file."""
        tests = self._files.of(case)
        if len(tests) < 2 or case.group:
            return attempt
        place = flight.in_order.get(case.file, 0)
        # A retry leaves out only the earlier tests that cannot run.
        accompanied = flight.retry and len(flight.job.assignments) > 1
        if accompanied or (place < len(tests) and tests[place].id == case.id):
            flight.in_order[case.file] = place + 1
            return attempt
        return replace(attempt, apart=True) if attempt.failed or flight.retry else attempt

    def _add(self, flight: _Flight, case: Case, attempt: Attempt, parts: Sequence[tuple[Case, Attempt]]) -> None:
        """Parts come in the order in which they ran. Where the case itself ran among them is not known."""
        any_failed = flight.failed or any(each.failed for _, each in parts)
        self.ledger.add(case, after_failure(attempt) if any_failed else attempt)
        flight.failed |= attempt.failed
        for part, each in parts:
            self.ledger.add(part, after_failure(each) if flight.failed else each)
            flight.failed |= each.failed

    def record_ending(self, event: EndingFailed) -> None:
        if event.job in self._flights:
            self.ledger.add(event.case, event.attempt)

    def stop(self, event: StopAsked) -> None:
        if not self.stopped:
            self.stopped = event.reason
            self.problems.append(Problem(f"the run was stopped: {event.reason}", "the tests after that did not run"))

    def end(self, event: JobEnded | JobLost, now: float) -> None:
        flight = self._flights.pop(event.job, None)
        if flight is None:
            return
        self._asking = [asking for asking in self._asking if asking.job != event.job]
        self._last_end = now
        if flight.checks:
            self._conclude_check(flight, flight.checks)
        else:
            heapq.heappush(self._free, flight.job.slot)
        if flight.owed and not self.stopped:
            self._account_for(flight, event)
        self._wave.release(event.job)

    def _conclude_check(self, flight: _Flight, waiting: MoreWanted) -> None:
        if waiting.job in self._flights:
            self._asking.append(replace(waiting, doubting=False))
            if flight.last and not flight.failed:
                self._spoiled.add(waiting.job)
                self.ledger.notices.append(
                    f"the session in slot {flight.job.beside} is replaced, as it seems spoiled: tests failed in a row"
                    f" there, and {flight.last.id} then passed in a process of its own"
                )

    def _account_for(self, flight: _Flight, event: JobEnded | JobLost) -> None:
        """What a job still owes goes back into the queue, or is given up."""
        reason, ledger = event.reason or "its job ended without running it", self.ledger
        if flight.retry:
            # What a retry owes may be the tests in a container, or only those that came after a crash in their file.
            waiting = (*ledger.unsettled.values(), *ledger.endings.values())
            owed = [entry for entry in waiting if entry.case.id in flight.owed or entry.case.parent in flight.owed]
        else:
            owed = [ledger.entries[test] for test in flight.owed]
        if isinstance(event, JobLost):
            self._lose(owed, reason)
        elif flight.retry or not (flight.last or len(owed) > 1):
            for entry in owed:
                entry.losses += 1
                if not flight.last or entry.losses >= (MOST_LOSSES if entry.case.ending else ledger.allowed(entry)):
                    ledger.give_up(entry, reason)
        if flight.retry or not (untried := [entry.case for entry in owed if entry.verdict is None]):
            return
        got_somewhere = flight.last is not None or isinstance(event, JobLost)
        if flight.job.extensible and got_somewhere:
            self._wave.give_back(flight.job.id, untried)
        else:
            # A batch that got nowhere is split, so that whichever test is to blame can be told.
            for cases in [untried] if got_somewhere else [[case] for case in reversed(untried)]:
                self._wave.put_back(cases)

    def _lose(self, entries: Sequence[Entry], reason: str) -> None:
        for entry in entries:
            entry.losses += 1
            if entry.losses >= MOST_LOSSES:
                self.ledger.give_up(entry, f"its job was lost {MOST_LOSSES} times: {reason}")
                if not self.problems:
                    message = f"the job for {entry.case.id} was lost {MOST_LOSSES} times: {reason}"
                    self.problems.append(Problem(message, "check the machine that ran it", ExitStatus.INFRASTRUCTURE))
