"""Drives the real scheduler through suites whose tests take a given time, to see when things happen."""

import heapq
from random import Random

from msgspec.structs import replace

from jenkins_resilient.events import AttemptFinished, JobEnded, MoreWanted
from jenkins_resilient.model import Attempt, Case, Outcome, Plan, RunRecord
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.scheduling.scheduler import Scheduler


def suite(count, per_file=50, **terms):
    cases = tuple(Case(f"t{number}", f"f{number // per_file}") for number in range(count))
    return Plan("run", "pretend", cases, terms.pop("k", max_attempts(count)), **terms)


class Timeline:
    """`fail(number of the test, number of the attempt, time)` gives the message of a failure, if there is one.

    A session asks for more before it reports a test, and doubts itself after five failures in a row, as pytest's do.
    """

    def __init__(self, plan, slots, fail, seconds=lambda test: 0.5, fixtures=0.0):
        """A session waits `fixtures` seconds whenever it comes to another file."""
        self._fail, self._seconds, self._fixtures = fail, seconds, fixtures
        self.scheduler = Scheduler(plan, slots, Random(0))
        self.now, self.spans, self.jobs, self.notices = 0.0, [], [], []
        self.setups = 0
        self._run(plan.sessions)
        tests, _ = self.scheduler.ledger.results("cut short")
        self.record = RunRecord("run", "pretend", 0, self.now, plan.max_attempts, tuple(tests))

    def _steps(self, job, sessions):
        queue, streak, patience, counted, file = list(job.assignments), 0, 5, 0, None
        while queue:
            assignment = queue.pop(0)
            test, began = int(assignment.case.id[1:]), self.now
            message = self._fail(test, assignment.number, began)
            shared, file = self._fixtures * (assignment.case.file != file), assignment.case.file
            self.setups += shared > 0
            seconds = self._seconds(test) + shared
            yield seconds
            streak = streak + 1 if message else 0
            goes_on, doubting = sessions and job.extensible, job.may_doubt and streak >= patience
            if goes_on and not (queue or doubting):
                queue = list((yield MoreWanted(job.id)))
            self.spans.append((test, assignment.number, began, self.now))
            attempt = Attempt(Outcome.FAILED if message else Outcome.PASSED, seconds, message=message or "")
            yield AttemptFinished(job.id, assignment.case.id, replace(attempt, shared_seconds=shared))
            counted += bool(message and assignment.halts_at)
            if 0 < assignment.halts_at <= counted:
                break
            if goes_on and doubting:
                streak, patience = 0, 4 * patience
                queue = list((yield MoreWanted(job.id, doubting=True)))
        yield JobEnded(job.id)

    def _run(self, sessions):
        scheduler, agenda, waiting = self.scheduler, [], {}
        while True:
            for job in scheduler.jobs(self.now):
                self.jobs.append(job)
                heapq.heappush(agenda, (self.now + 0.02, job.id, self._steps(job, sessions), None))
            for job, answer in scheduler.answers(self.now):
                heapq.heappush(agenda, (self.now, job, waiting.pop(job), answer))
            self.notices += [news for news in scheduler.news() if isinstance(news, str)]
            if scheduler.done:
                return
            if not agenda:
                assert scheduler.wake_at > self.now, "the scheduler is stuck"
                self.now = scheduler.wake_at
                continue
            self.now, job, steps, answer = heapq.heappop(agenda)
            step = steps.send(answer)
            if isinstance(step, float | int):
                heapq.heappush(agenda, (self.now + step, job, steps, None))
                continue
            scheduler.hear(step, self.now)
            if isinstance(step, MoreWanted):
                waiting[job] = steps
            elif not isinstance(step, JobEnded):
                heapq.heappush(agenda, (self.now, job, steps, None))

    @property
    def sessions(self):
        """The slot of each job that could go on from test to test."""
        return [job.slot for job in self.jobs if job.extensible]

    def company(self, test, number):
        """How many other attempts overlapped with this one."""
        ((began, ended),) = (span[2:] for span in self.spans if span[:2] == (test, number))
        return sum(start < ended and began < end for _, _, start, end in self.spans) - 1
