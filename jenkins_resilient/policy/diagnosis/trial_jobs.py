"""The scheduler of one trial."""

from collections import deque
from collections.abc import Callable, Sequence

from jenkins_resilient.events import Assignment, AttemptFinished, Event, Job, JobEnded, JobLost, Scheduling
from jenkins_resilient.model import Attempt, Case
from jenkins_resilient.policy.diagnosis.trials import OutOfTime

Batch = tuple[Assignment, ...]
_OURS, _NEIGHBOURS = 1, 2


class TrialJobs(Scheduling):
    """Runs the batches one after another, a job each. A `neighbour` runs again and again in a second slot meanwhile."""

    def __init__(
        self,
        batches: Sequence[Batch],
        job_of: Callable[[int, Batch], Job],
        deadline: float,
        neighbour: Batch = (),
        start_at: float | None = None,
    ) -> None:
        self._waiting = deque(batches)
        self._job_of, self._deadline, self._neighbour = job_of, deadline, neighbour
        self._slots: dict[int, int] = {}
        self._owed: deque[Assignment] = deque()
        self._answered = False
        self.wake_at = start_at
        self.attempts: dict[str, Attempt] = {}
        """The latest of each test."""
        self.found: list[Case] = []
        """The tests in the containers that have run."""

    @property
    def done(self) -> bool:
        return not (self._waiting or self._slots)

    def jobs(self, now: float) -> list[Job]:
        if now > self._deadline and not self.done:
            raise OutOfTime
        if self.wake_at and now >= self.wake_at:
            self.wake_at = None
        jobs, taken = [], set(self._slots.values())
        if self._neighbour and _NEIGHBOURS not in taken and (self._waiting or self._owed):
            jobs.append(self._job_of(_NEIGHBOURS, self._neighbour))
        if self._waiting and _OURS not in taken and not self.wake_at:
            jobs.append(self._job_of(_OURS, self._waiting.popleft()))
            self._owed, self._answered = deque(jobs[-1].assignments), False
            self.attempts.pop(self._owed[-1].case.id, None)
        self._slots.update((job.id, job.slot) for job in jobs)
        return jobs

    def hear(self, event: Event, now: float) -> None:
        slot = self._slots.get(event.job)
        if isinstance(event, AttemptFinished) and slot == _OURS:
            self.attempts.update((case.id, attempt) for case, attempt in event.parts)
            self.found += [case for case, _ in event.parts]
            self.attempts[event.id] = event.attempt
            if answered := next((each for each in self._owed if each.case.id == event.id), None):
                self._owed.remove(answered)
                self._answered = True
        elif isinstance(event, JobEnded | JobLost) and self._slots.pop(event.job, None) == _OURS:
            # The rest go on in a new process: after a crash, or past a test that this one could not find.
            if rest := tuple(self._owed)[0 if self._answered else 1 :]:
                self._waiting.appendleft(rest)
            self._owed.clear()
