"""A project's builds, one after another: the real planning, scheduler and recording around pretend tests."""

from random import Random

from msgspec.structs import replace

from jenkins_resilient.events import AttemptFinished, JobEnded
from jenkins_resilient.model import Attempt, Outcome, Plan, RunRecord
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.planning import informed
from jenkins_resilient.policy.history.recording import with_run
from jenkins_resilient.policy.scheduling.scheduler import Scheduler

PASS, FAIL = Attempt(Outcome.PASSED, 0.0), Attempt(Outcome.FAILED, 0.0, position=3, message="assert total == 2")


class Series:
    """`start` is the seconds that a job takes beside its tests."""

    def __init__(self, cases, k=7, history=None, start=0.0, **fields):
        self.plan = Plan("", "pretend", tuple(cases), k, attempts_fixed=True, **fields)
        self.history, self.start = history or History(), start
        self.random, self.jobs, self.now = Random(0), [], 0.0

    def planned(self):
        return informed(self.plan, self.history, 50, None, 0.0)

    def run(self, plan, behave, **options):
        """`behave(assignment)` gives an attempt, None for none, or a container's attempt and its parts."""
        scheduler = Scheduler(plan, 1, self.random, **options)
        self.jobs, self.now = [], 0.0
        while (jobs := scheduler.jobs(self.now)) or not scheduler.done:
            assert jobs or scheduler.wake_at, "the scheduler is stuck"
            self.now = self.now if jobs else scheduler.wake_at
            for job in jobs:
                self.jobs.append(job)
                self.now += self.start
                for assignment in job.assignments:
                    if answer := behave(assignment):
                        attempt, parts = answer if isinstance(answer, tuple) else (answer, ())
                        self.now += attempt.seconds
                        scheduler.hear(AttemptFinished(job.id, assignment.case.id, attempt, parts), self.now)
                scheduler.hear(JobEnded(job.id), self.now)
        scheduler.examiner.finish()
        tests, containers = scheduler.ledger.results("cut short")
        number = 1 + max(self.history.times.values(), default=0)
        notices = tuple(news for news in scheduler.news() if isinstance(news, str))
        record = RunRecord(str(number), "pretend", number, self.now, plan.max_attempts, tuple(tests), tuple(containers))
        return replace(record, raised=plan.raised, quarantine=plan.quarantine, notices=notices)

    def build(self, behave):
        record = self.run(self.planned(), behave)
        self.history = with_run(self.history, record, record.raised, (), record.started)
        return record
