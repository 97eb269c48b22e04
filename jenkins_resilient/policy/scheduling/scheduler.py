"""The scheduler: events and the time go in, jobs come out. It serves local runs, shards and Jenkins builds."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from random import Random

from msgspec.structs import replace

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
from jenkins_resilient.model import Attempt, Case, Isolation, Outcome, Plan, Problem, TestResult
from jenkins_resilient.policy.causes import disturbance_in
from jenkins_resilient.policy.regression.examiner import Examiner
from jenkins_resilient.policy.scheduling.assigning import Assigner
from jenkins_resilient.policy.scheduling.debts import Debts
from jenkins_resilient.policy.scheduling.failure_limit import FailureLimit
from jenkins_resilient.policy.scheduling.file_order import Files
from jenkins_resilient.policy.scheduling.first_wave import FirstWave
from jenkins_resilient.policy.scheduling.flights import Flight
from jenkins_resilient.policy.scheduling.ledger import Ledger
from jenkins_resilient.policy.scheduling.retries import Retries, Retry
from jenkins_resilient.policy.scheduling.second_attempts import SecondAttempts
from jenkins_resilient.policy.scheduling.units import SPLIT_SECONDS
from jenkins_resilient.policy.scheduling.verdicts import after_failure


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
        self._may_retry = retries
        self._files = Files((suite or plan.cases) if plan.isolation.shares else ())
        self.ledger = Ledger(plan, earlier, self._files)
        entries = self.ledger.entries
        untried = [entry.case for entry in entries.values() if not entry.attempts and not entry.verdict]
        self._wave = FirstWave(untried, plan, lambda case: entries[case.id].terms, slots)
        self._retries = Retries(plan, self.ledger, self._files, slots)
        side_by_side = retries and slots > 1 and not plan.shared_environment
        self._second = SecondAttempts(plan, self.ledger, self._retries, enabled=side_by_side)
        self._limit = FailureLimit(plan.max_failures if retries else 0, self.ledger, self._second)
        self._assigner = Assigner(plan, self.ledger, random)
        self._alone = [entries[case.id] for case in untried if entries[case.id].terms.alone and slots > 1]
        self.examiner = Examiner(plan, self.ledger, self._files)
        self._slots = slots
        self._free = list(range(1, slots + 1))
        self._flights: dict[int, Flight] = {}
        self._asking: list[MoreWanted] = []
        self._last_job = 0
        self._last_end = self._now = 0.0
        self.stopped = ""
        """Why nothing more is started, if that is so."""
        self.wake_at: float | None = None
        """When a pause ends, if the scheduler is in one."""
        self.problems: list[Problem] = []
        self._debts = Debts(self.ledger, self._wave, self.problems)

    @property
    def done(self) -> bool:
        owes_more = self._may_retry and (self._retries or not self.examiner.finished)
        return not self._flights and bool(self.stopped or not (self._wave or owes_more))

    def jobs(self, now: float) -> list[Job]:
        """The jobs to start now."""
        self._now, self.wake_at = now, None
        self.ledger.outages.pass_time(now)
        self._stop_at_the_limit()
        if self.stopped or any(flight.alone for flight in self._flights.values()):
            return []
        jobs = [job for event in list(self._asking) if event.doubting and (job := self._check_for(event))]
        exclusive = self._is_exclusive()
        if self._free and not exclusive:
            jobs += self._second_attempts(now)
        paused = self._limit.needs_quiet
        while self._free and self._wave and not (paused or (exclusive and self._flights)):
            if (start := self._wave.start(self._last_job + 1, now)) is None:
                break
            jobs.append(self._launch(start[0], retry=False, extensible=start[1]))
        if self._may_retry and not self._flights and (paused or not self._wave):
            jobs += self._lone_retry(now)
            # Once the build is red, looking for a retry gives verdicts to the tests that get none.
            self._stop_at_the_limit()
        idle = self._may_retry and not (self._flights or self._wave or self._retries or self.stopped)
        if repeat := self.examiner.next(self._last_job + 1, now, idle=idle):
            self._last_job += 1
            jobs.append(repeat)
        return jobs

    def _stop_at_the_limit(self) -> None:
        if self._limit.is_reached and not self.stopped and (self._wave or self.ledger.unsettled or self._flights):
            self.stopped = "it reached its limit of failed tests"
            self.ledger.notices.append(f"the run stops at its limit of failed tests ({self._plan.max_failures:,})")

    def _is_exclusive(self) -> bool:
        """Whether a test that must have nothing beside it is still to have its first attempt. Those come first."""
        while self._alone and (self._alone[-1].attempts or self._alone[-1].verdict):
            self._alone.pop()
        return bool(self._alone)

    def _locks(self, retry: Retry) -> frozenset[str]:
        entries = self.ledger.entries
        tests = (test for case in retry.cases for test in (case.id, case.parent) if test in entries)
        return frozenset[str]().union(*(entries[test].terms.locks for test in tests))

    def _second_attempts(self, now: float) -> Iterator[Job]:
        for _, retry in self._second.ready(now):
            if self._wave.are_free(locks := self._locks(retry)):
                job = self._launch(retry.cases, retry=True)
                self._wave.lock(job.id, locks)
                self._second.started(job.id, retry)
                yield job
                if not self._free:
                    return

    def _lone_retry(self, now: float) -> Iterator[Job]:
        """While an outage lasts, only its probes run: any other failure might be its doing too."""
        outages = self.ledger.outages
        probe = None if self.ledger.red else outages.next_probe(self.ledger.spare, self._last_end, now)
        if probe and probe.entry:
            retry = self._retries.of(probe.entry)
            start = max(probe.at, retry.not_before)
        elif probe:
            self.wake_at = probe.at
            return
        elif found := self._retries.next():
            retry, start = found, max(self._last_end + found.pause, found.not_before)
        else:
            return
        if now < start:
            self.wake_at = start
            return
        if probe:
            outages.probed()
        self.ledger.notices += filter(None, [retry.notice])
        entries = (self.ledger.entries[case.id] for case in retry.cases if case.id in self.ledger.entries)
        job = self._launch(retry.cases, retry=True, fresh=any(map(self.ledger.is_late, entries)))
        self._flights[job.id].alone = True
        yield job

    def _check_for(self, event: MoreWanted) -> Job | None:
        """Retry the last failure of a job that may be spoiled, in that job's place. It must not be the last attempt."""
        waiting = self._flights[event.job]
        entry = self.ledger.unsettled.get(waiting.last.id) if waiting.last else None
        if entry is None or entry.case.group or entry.delay or self.ledger.is_late(entry):
            return None
        if self._second.room <= 0 or self._second.is_running(entry) or (entry.terms.alone and self._slots > 1):
            return None
        self._asking.remove(event)
        job = self._launch([entry.case], retry=True, beside=waiting.job.slot)
        self._flights[job.id].checks = event
        self._second.started(job.id, Retry([entry.case]))
        return job

    def _launch(
        self, cases: Sequence[Case], *, retry: bool, fresh: bool = False, extensible: bool = False, beside: int = 0
    ) -> Job:
        self._last_job += 1
        halts_at = self._limit.margin if extensible else 0
        assignments = tuple(
            self._assigner.assign(case, retry=retry, ending=cases[-1].ending, halts_at=halts_at) for case in cases
        )
        slot = self._slots + beside if beside else heapq.heappop(self._free)
        may_check = self._slots == 1 or not self._plan.shared_environment
        may_doubt = extensible and may_check and self._may_retry and self.ledger.max_attempts > 2
        job = Job(self._last_job, slot, assignments, fresh, extensible, may_doubt, beside)
        owed = {assignment.case.id: assignment for assignment in assignments}
        self._flights[job.id] = Flight(job, owed, retry, self._now, halts_at)
        return job

    def hear(self, event: Event, now: float) -> Assignment | None:
        self._now = now
        match event:
            case AttemptFinished():
                return self.record(event)
            case MoreWanted():
                self.ask(event)
            case EndingFailed():
                self.record_ending(event)
            case EndingUnchecked():
                doubt = Attempt(Outcome.FAILED, 0.0, message=event.reason, unfair=True, shared_with=event.tests)
                self.record_ending(EndingFailed(event.job, event.case, doubt))
            case StopAsked():
                self.stop(event)
            case _:
                self.end(event, now)
        return None

    def news(self) -> list[str | TestResult]:
        ledger = self.ledger
        news: list[str | TestResult] = [*ledger.notices, *ledger.outages.notices, *ledger.settled]
        ledger.notices, ledger.outages.notices, ledger.settled = [], [], []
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
            cases = self._wave.more(event.job, event.most, now) if self._goes_on(flight, event, now) else []
            further = [self._assigner.assign(case, retry=False, halts_at=flight.halts_at) for case in cases]
            flight.owed.update((assignment.case.id, assignment) for assignment in further)
            answers.append((event.job, further))
        self._asking.clear()
        return answers

    def _goes_on(self, flight: Flight, event: MoreWanted, now: float) -> bool:
        if self.stopped or flight.spoiled or not flight.job.extensible:
            return False
        if event.returned and self.ledger.entries[event.returned[0]].case.group:
            return True
        if self._limit.needs_quiet:
            return False
        return not (self._needs_a_slot(now) and self._wave.leave_early(event.job))

    def _needs_a_slot(self, now: float) -> bool:
        """Whether a second attempt would end after the first ones if it waited for them, or may stop the run."""
        least = 0.0 if self._limit.is_near else max(SPLIT_SECONDS, self._wave.seconds_left)
        if self._second.longest < least or self._is_exclusive():
            return False
        pressing = sum(
            entry.attempts[-1].seconds >= least and self._wave.are_free(self._locks(retry))
            for entry, retry in self._second.ready(now)
        )
        return min(pressing, self._second.room) > len(self._free) + self._wave.closing_jobs

    def record(self, event: AttemptFinished) -> Assignment | None:
        """Return the assignment that the attempt answers. One that answers none is not believed."""
        flight = self._flights.get(event.job)
        assignment = flight.owed.get(event.id) if flight else None
        if flight is None or assignment is None:
            return self.examiner.record(event)
        case = assignment.case
        must_be_disproved = case.ending and not self.ledger.entries[case.id].attempts[0].unfair
        if must_be_disproved and flight.failed and not event.attempt.failed:
            return None  # A test that failed on the way may not have got as far as its leak.
        del flight.owed[event.id]
        flight.last = case
        flight.spent += event.attempt.seconds
        attempt = flight.placed(self._files, case, event.attempt)
        if case.id not in self.ledger.entries:
            flight.failed |= attempt.failed
            return None
        entry = self.ledger.entries[case.id]
        entry.followed_the_suite |= flight.follows(self._files, case)
        if entry.company and len(flight.job.assignments) == 1:
            attempt = replace(attempt, apart=True)
        self._wave.timed(event.job, case, attempt)
        self._add(flight, case, attempt, event.parts)
        if flight.retry and self._plan.isolation is Isolation.FILE:
            found = {case.id for case, _ in event.parts}
            for entry in list(self.ledger.unsettled.values()):
                absent = entry.case.parent == event.id and entry.case.id not in found
                if absent and event.id not in self.ledger.unsettled:
                    self.ledger.give_up(entry, "it did not appear when its file ran again")
        return assignment

    def _add(self, flight: Flight, case: Case, attempt: Attempt, parts: Sequence[tuple[Case, Attempt]]) -> None:
        """Parts come in the order in which they ran. Where the case itself ran among them is not known."""
        any_failed = flight.failed or any(each.failed for _, each in parts)
        self.ledger.add(case, after_failure(attempt) if any_failed else attempt)
        flight.failed |= attempt.failed
        for part, each in parts:
            self.ledger.add(part, after_failure(each) if flight.failed else each)
            flight.failed |= each.failed
        for failed in (each for each, made in ((case, attempt), *parts) if made.failed):
            flight.failures.append(failed.id)
            self.ledger.entries[failed.id].failed_at = self._now
            self._second.offer(self.ledger.entries[failed.id])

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
            self.examiner.end(event.job, now)
            return
        self._asking = [asking for asking in self._asking if asking.job != event.job]
        self._last_end = now
        if flight.retry:
            self._second.ended(event.job, passed=bool(flight.last) and not flight.failed)
            self._charge_overhead(flight, now)
        if flight.checks:
            self._conclude_check(flight, flight.checks)
        else:
            heapq.heappush(self._free, flight.job.slot)
        if flight.owed and not self.stopped:
            self._debts.account_for(flight, event)
        self._wave.release(event.job)

    def _charge_overhead(self, flight: Flight, now: float) -> None:
        if flight.last and (entry := self.ledger.entries.get(flight.last.id)):
            overhead = round(max(0.0, now - flight.launched - flight.spent), 3)
            entry.attempts[-1] = replace(entry.attempts[-1], overhead=overhead)

    def _conclude_check(self, flight: Flight, waiting: MoreWanted) -> None:
        if (session := self._flights.get(waiting.job)) is None:
            return
        self._asking.append(replace(waiting, doubting=False))
        if flight.last is None or flight.failed:
            return
        if disturbance_in(self.ledger.entries[flight.last.id].attempts[0]) and not session.suspected:
            session.suspected = True
            return
        session.spoiled = True
        for entry in map(self.ledger.entries.__getitem__, session.failures):
            entry.attempts[0] = replace(entry.attempts[0], spoiled=True)
        self.ledger.notices.append(
            f"the session in slot {flight.job.beside} is replaced, as it seems spoiled: tests failed in a row"
            f" there, and {flight.last.id} then passed in a process of its own"
        )
