"""A pretend machine and framework around the real scheduler. It keeps its own log of what each test really did."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from random import Random

from msgspec.structs import replace

from jenkins_resilient.events import AttemptFinished, EndingFailed, EndingUnchecked, JobEnded, JobLost, MoreWanted
from jenkins_resilient.model import Attempt, Case, Outcome, Plan, RunRecord
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.scheduling.scheduler import Scheduler

PASS, SKIP = Attempt(Outcome.PASSED, 0.0), Attempt(Outcome.SKIPPED, 0.0)
FAIL = Attempt(Outcome.FAILED, 0.0, position=3, message="assert total == 2")


@dataclass(eq=False, repr=False)
class Process:
    job: object
    start: float
    end: float = float("inf")
    ran: list = field(default_factory=list)
    lost: bool = False


@dataclass(eq=False, repr=False)
class Execution:
    case: Case
    number: int
    """How often this test has run, this time included."""
    process: Process
    earlier: tuple
    """The executions before it in its process."""
    start: float
    attempt: Attempt = None

    @property
    def id(self):
        return self.case.id

    @property
    def failed(self):
        return self.attempt.failed

    def follows(self, test):
        return any(each.id == test for each in self.earlier)


@dataclass
class Faults:
    """The chances of what is no test's doing."""

    lost: float = 0.0
    silent: float = 0.0
    noise: float = 0.0
    failed_ending: float = 0.0
    unchecked_ending: float = 0.0


def suite(tests, per_file=50, **terms):
    """A pytest-like plan of tests t0, t1 and so on."""
    cases = tuple(Case(f"t{number}", f"f{number // per_file}") for number in range(tests))
    return Plan("run", "pretend", cases, terms.pop("k", max_attempts(tests)), **{"sessions": True} | terms)


class World:
    """`behave(execution)` gives an attempt, and `seconds(id)` how long a test takes. A container holds `inside` tests.

    A session asks for more before it reports a test, as pytest's does. A crash or a timeout ends its process.
    """

    def __init__(self, plan, behave, slots=1, seconds=None, start=0.0, faults=None, inside=3, seed=0, **options):
        self.plan, self.slots, self.random = plan, slots, Random(seed)
        self._behave, self._seconds = behave, seconds or (lambda test: 0.5)
        self._start, self.faults, self._inside = start, faults or Faults(), inside
        self.scheduler = Scheduler(plan, slots, Random(seed), **options)
        self.now, self.log, self.processes, self.announced, self.notices = 0.0, [], [], [], []
        self.endings = {}
        """For each, the tests that it belongs to and whether it failed."""
        self._counts, self._order = Counter(), count()

    def executions(self, test):
        return [each for each in self.log if each.id == test]

    def parts_of(self, container):
        return [
            Case(f"{container.id}::{number}", container.file, parent=container.id, batch=container.batch)
            for number in range(self._inside)
        ]

    def _execute(self, case, process, assignment):
        self._counts[case.id] += 1
        execution = Execution(case, self._counts[case.id], process, tuple(process.ran), self.now)
        attempt = self._behave(execution)
        seconds = attempt.seconds or (0.0 if case.container or case.ending else self._seconds(case.id))
        limit = assignment.learned or assignment.timeout
        if seconds > limit:
            attempt, seconds = Attempt(Outcome.TIMED_OUT, limit, learned=assignment.learned is not None), limit
        execution.attempt = replace(attempt, seconds=seconds)
        self.log.append(execution)
        process.ran.append(execution)
        if seconds:
            yield seconds
        return execution.attempt

    def _steps(self, job, process):
        queue, random, faults, failures = list(job.assignments), self.random, self.faults, 0
        yield self._start
        while queue:
            assignment, fault = queue.pop(0), random.random()
            case, parts = assignment.case, []
            if fault < faults.lost:
                process.lost = True
                yield JobLost(job.id, "the agent vanished")
                return
            if fault < faults.lost + faults.silent:
                break
            if random.random() < faults.noise:
                yield AttemptFinished(job.id + 10**6, random.choice(self.plan.cases).id, PASS)
            attempt = yield from self._execute(case, process, assignment)
            for part in self.parts_of(case) if case.container and not attempt.failed else ():
                parts.append((part, (yield from self._execute(part, process, replace(assignment, learned=None)))))
            is_dead = attempt.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT)
            if job.extensible and self.plan.sessions and not is_dead and (not queue or random.random() < 0.1):
                returned = tuple(each.case.id for each in queue)
                queue = list((yield MoreWanted(job.id, random.randint(1, 4) if faults.noise else 1, returned)))
            yield AttemptFinished(job.id, case.id, attempt, tuple(parts))
            failures += attempt.failed and assignment.halts_at > 0
            if is_dead or 0 < assignment.halts_at <= failures:
                break
        yield from self._end(job, process)

    def _end(self, job, process):
        ran, fault = tuple(each.id for each in process.ran if not each.case.parent), self.random.random()
        ending = Case(f"end of {job.id}", ending=True)
        if ran and not job.retry and fault < self.faults.failed_ending:
            self.endings[ending.id] = ran, True
            yield EndingFailed(job.id, ending, Attempt(Outcome.FAILED, 0.0, shared_with=ran))
        elif ran and not job.retry and fault < self.faults.failed_ending + self.faults.unchecked_ending:
            self.endings[ending.id] = ran, False
            yield EndingUnchecked(job.id, ending, ran, "its checks never ran")
        yield JobEnded(job.id)

    def drive(self):
        """Run until the scheduler is done with the tests that it has."""
        scheduler, agenda, asking = self.scheduler, [], {}
        for _ in range(10_000 * (1 + len(self.plan.cases))):
            for job in scheduler.jobs(self.now):
                self.processes.append(process := Process(job, self.now))
                heapq.heappush(agenda, (self.now, next(self._order), process, self._steps(job, process), None))
            for job, answer in scheduler.answers(self.now):
                heapq.heappush(agenda, (self.now, next(self._order), *asking.pop(job), answer))
            for news in scheduler.news():
                (self.notices if isinstance(news, str) else self.announced).append(news)
            if scheduler.done:
                return self
            if not agenda:
                assert scheduler.wake_at is not None, "the scheduler is stuck"
                self.now = scheduler.wake_at
                continue
            self.now, _, process, steps, answer = heapq.heappop(agenda)
            event = steps.send(answer)
            if isinstance(event, int | float):
                heapq.heappush(agenda, (self.now + event, next(self._order), process, steps, None))
                continue
            scheduler.hear(event, self.now)
            if isinstance(event, JobEnded | JobLost):
                process.end = self.now
            elif isinstance(event, MoreWanted):
                asking[event.job] = process, steps
            else:
                heapq.heappush(agenda, (self.now, next(self._order), process, steps, None))
        raise AssertionError("the run does not end")

    def run(self):
        self.drive()
        tests, containers = self.scheduler.ledger.results("cut short")
        self.record = RunRecord(
            self.plan.run_id,
            "pretend",
            0.0,
            self.now,
            self.plan.max_attempts,
            tuple(tests),
            tuple(containers),
            raised=self.plan.raised,
            parallel=self.slots > 1,
            fail_on_flaky=self.plan.fail_on_flaky,
            problems=tuple(self.scheduler.problems),
            notices=tuple(self.notices),
            quarantine=self.plan.quarantine,
        )
        self.results = {test.id: test for test in (*tests, *containers)}
        return self
