"""A scheduler whose number of slots follows the tuner."""

from collections.abc import Callable, Iterable
from typing import Any

from jenkins_resilient.events import Assignment, AttemptFinished, Event, Job
from jenkins_resilient.model import Plan, TestResult
from jenkins_resilient.policy.scheduling.dispatcher import START_SECONDS
from jenkins_resilient.policy.scheduling.scheduler import Scheduler
from jenkins_resilient.policy.slots.tuner import LOOK_SECONDS, Look, Tuner

Gauge = Callable[[], tuple[float, int]]
"""Gives the CPUs that were idle since it was last read, and the bytes of memory that are free."""


class AutoScheduler(Scheduler):
    """`expected` is the number of slots for which batches are cut, since a job that runs one cannot give up tests."""

    def __init__(self, plan: Plan, expected: int, *args: Any, tuner: Tuner, gauge: Gauge, **options: Any) -> None:
        self.tuner, self._gauge, self._expected = tuner, gauge, expected
        self._unfinished: set[str] = set()
        self._finished = 0
        self._job_seconds = self._test_seconds = self._estimated_left = 0.0
        self._looked_at: float | None = None
        super().__init__(plan, expected, *args, **options)

    def add(self, plan: Plan, earlier: Iterable[TestResult] = ()) -> None:
        cases, self._estimates = plan.cases, plan.estimates
        self.dispatcher.slots = self.tuner.safe or min(self.tuner.most, max(self._expected, self.tuner.slots))
        super().add(plan, earlier)
        self.dispatcher.slots = self.tuner.slots
        self._unfinished.update(case.id for case in cases)
        self._estimated_left += sum(self._estimates.get(case.id, 0.0) for case in cases)

    def jobs(self, now: float) -> list[Job]:
        if self._looked_at is None:
            self._looked_at = now
            self._gauge()
        elif now - self._looked_at >= LOOK_SECONDS and self._unfinished:
            self._job_seconds += (now - self._looked_at) * len(self._running)
            self._looked_at = now
            self.tuner.look(Look(now, *self._gauge(), len(self._running), self._seconds_left()))
        self.dispatcher.slots = self.tuner.slots
        return super().jobs(now)

    def _seconds_left(self) -> float:
        """The work that is left. The tests under way count too, as the long ones are the last to finish."""
        spent = max(self._test_seconds, self._job_seconds - START_SECONDS * len(self._running))
        each = spent / max(1, self._finished + len(self._running))
        return max(self._estimated_left, each * len(self._unfinished))

    def hear(self, event: Event, now: float) -> Assignment | None:
        assignment = super().hear(event, now)
        if isinstance(event, AttemptFinished) and assignment and event.id in self._unfinished:
            self._unfinished.remove(event.id)
            usual, attempt = self._estimates.get(event.id, 0.0), event.attempt
            self._finished, self._estimated_left = self._finished + 1, self._estimated_left - usual
            failed = attempt.failed or any(part.failed for _, part in event.parts)
            is_excused = self.ledger.entries[event.id].test.quarantined
            seconds = attempt.seconds - attempt.shared_seconds
            self._test_seconds += seconds
            self.tuner.hear(now, assignment.case.file, seconds, usual, failed=failed and not is_excused)
        return assignment
