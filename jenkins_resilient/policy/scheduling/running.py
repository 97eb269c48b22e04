"""A job that is under way, and what has happened in its process so far."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, Job
from jenkins_resilient.model import Attempt, Case, Placement


class RunningJob:
    def __init__(self, job: Job, placement: Placement, subjects: Iterable[str], started: float) -> None:
        self.job, self.placement, self.started = job, placement, started
        self._is_a_rerun = job.retry
        self.concurrent = False
        """Another job has run beside it since it last reported an attempt."""
        self.owed = {assignment.case.id: assignment for assignment in job.assignments}
        self.subjects = dict.fromkeys(subjects)
        """The tests that run here for their own sake and have not been reported yet, in their order."""
        self.repeats = False
        """Its subjects are being examined."""
        self.halts_at = 0
        self.has_advanced = False
        """It has brought some test nearer to its verdict."""
        self.has_failed_ending = False
        self.failed_units: set[str] = set()
        self._unfailed: Counter[str] = Counter()
        """For each unit, how many of its tests have run here without failing."""

    def extend(self, assignments: Iterable[Assignment]) -> None:
        for assignment in assignments:
            self.owed[assignment.case.id] = assignment
            self.subjects[assignment.case.id] = None

    def withdraw(self, tests: Sequence[str]) -> list[Case]:
        for test in tests:
            del self.subjects[test]
        return [self.owed.pop(test).case for test in tests]

    def placed(self, attempt: Attempt, unit: str, predecessors: int, now: float, after_wait: bool) -> Attempt:
        """The attempt with all that only the scheduler knows of how it ran. It is recorded so, and never changed."""
        if not (attempt.failed or self._is_a_rerun):
            return attempt
        had_predecessors = bool(unit) and (unit in self.failed_units or self._unfailed[unit] > 0)
        is_the_whole_job = self._is_a_rerun and len(self.job.assignments) == 1 and not had_predecessors
        return replace(
            attempt,
            placement=self.placement,
            concurrent=self.concurrent,
            had_predecessors=had_predecessors,
            lacked_predecessors=self._unfailed[unit] < predecessors,
            after_wait=after_wait,
            overhead=attempt.overhead or round(max(0.0, now - self.started - attempt.seconds) * is_the_whole_job, 3),
        )

    def note(self, attempt: Attempt, unit: str) -> None:
        if attempt.failed:
            self.failed_units.add(unit)
        else:
            self._unfailed[unit] += 1
