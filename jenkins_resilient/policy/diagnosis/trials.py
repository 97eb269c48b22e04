"""One experiment on a test, the place where it is made, and the scheduler that runs it."""

from collections import deque
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Protocol

from jenkins_resilient.events import Assignment, AttemptFinished, Event, Job, JobEnded, JobLost, Scheduling
from jenkins_resilient.model import Attempt, Case, Value

Items = tuple[str, ...]
"""The ids of tests, or the paths of files."""
Batch = tuple[Assignment, ...]
_OURS, _NEIGHBOURS = 1, 2  # Slots.


class Trial(Value, frozen=True):
    """The conditions for one execution of the test. With none given, it runs alone."""

    before: tuple[str, ...] = ()
    """The tests that run first, in this order and as far as possible in the test's process. It may be among them."""
    apart: bool = False
    """The test starts a new process after them."""
    plain: bool = False
    """The framework's own command runs it, and loads no other files than it must."""
    imports: tuple[str, ...] = ()
    """Further files for that command to load, without running their tests."""
    seed: int = 0
    """For hashing and for random values; 0 stands for the seeds that all the other trials have."""
    beside: str = ""
    """The test that runs meanwhile in another slot."""
    busy: bool = False
    untidy: bool = False
    """It finds the files that the last trial left."""


ALONE = Trial()


class Ability(StrEnum):
    """What only some frameworks allow."""

    PLAIN = "plain"
    FORKS = "forks"
    """Every trial but a plain one has the whole suite loaded. Otherwise a test brings the import of its file along."""
    SEEDS = "seeds"
    TWO_SLOTS = "two slots"


class OutOfTime(Exception):
    """The trial would have passed its deadline, so it shows nothing."""


class Lab(Protocol):
    @property
    def abilities(self) -> frozenset[Ability]: ...

    def now(self) -> float: ...

    def fails(self, trial: Trial, deadline: float) -> bool:
        """Make the trial, or raise `OutOfTime`."""

    def seconds(self, test: str) -> float:
        """How long a test took when it last ran; 0 if that is unknown."""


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
