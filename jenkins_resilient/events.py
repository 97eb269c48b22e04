"""Jobs, which the scheduler hands out, and events, in which executors say what came of them."""

from collections.abc import Sequence
from typing import Protocol

from jenkins_resilient.model import Attempt, Case, Plan, TestResult, Value


class Assignment(Value, frozen=True):
    """One attempt to make."""

    case: Case
    number: int
    """From 1."""
    timeout: float
    """The full limit in seconds."""
    learned: float | None = None
    """A shorter, learned limit, grace period included."""
    waits: dict[str, float] = {}  # noqa: RUF012
    """Learned `wait_until` deadlines by name."""
    no_retry_output: tuple[str, ...] = ()
    """Regular expressions; a failure whose output matches one is final."""
    retry: bool = False
    """The test has run before, so it must not find what it left then."""
    seen_as: int = 0
    """The number that the test sees as JR_ATTEMPT, if that is not `number`."""
    retry_only_output: tuple[str, ...] = ()
    """Regular expressions; if there are any, a failure whose output matches none is final."""
    halts_at: int = 0
    """A session ends once this many of its tests that have such a number have failed, so that they can be retried."""


class Job(Value, frozen=True):
    """What one process or one Jenkins build runs."""

    id: int
    slot: int
    """From 1."""
    assignments: tuple[Assignment, ...]
    extensible: bool = False
    """The job may ask for further tests."""
    env: dict[str, str] = {}  # noqa: RUF012
    """Further variables, which its process has from its start. Under pytest that takes a new interpreter."""

    @property
    def retry(self) -> bool:
        return any(assignment.retry for assignment in self.assignments)


class AttemptFinished(Value, frozen=True):
    job: int
    id: str
    attempt: Attempt
    parts: tuple[tuple[Case, Attempt], ...] = ()
    """For a container, the tests found in it. Its own attempt then says only whether it ran to its end."""


class MoreWanted(Value, frozen=True):
    """An extensible job waits for `Executor.extend`."""

    job: int
    most: int = 1
    returned: tuple[str, ...] = ()
    """Tests that it was given earlier and has not begun."""


class EndingFailed(Value, frozen=True):
    """Something failed in a job that cannot be laid to one test. The attempt's `shared_with` names those involved."""

    job: int
    case: Case
    attempt: Attempt


class EndingUnchecked(Value, frozen=True):
    """The checks at the end of a unit or a session never saw these tests through, and so have no result."""

    job: int
    case: Case
    tests: tuple[str, ...]
    reason: str


class StopAsked(Value, frozen=True):
    """A test has asked, in its framework's way, for the whole run to stop."""

    job: int
    reason: str


class JobEnded(Value, frozen=True):
    """The job's processes are gone. `reason` says why an assignment has no attempt, if one has none."""

    job: int
    reason: str = ""


class JobLost(Value, frozen=True):
    """The job vanished for a reason that says nothing about the test, so it is no attempt."""

    job: int
    reason: str


Event = AttemptFinished | MoreWanted | EndingFailed | EndingUnchecked | StopAsked | JobEnded | JobLost


class Executor(Protocol):
    """Runs jobs and enforces their limits. Each job's last event is `JobEnded` or `JobLost`.

    The attempts that it reports are masked, and their logs are in the output folder.
    """

    def start(self, job: Job) -> None: ...

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        """Answer `MoreWanted`, if its jobs ever ask."""
        return

    def wait(self, seconds: float) -> list[Event]:
        """Return what has happened, waiting at most about this long for the first of it."""

    def stop(self) -> None:
        """End every job that is still under way. Called once, however the run ends."""


class Scheduling(Protocol):
    """What the loop needs of a scheduler. `now` is a monotonic time."""

    wake_at: float | None
    """When it will have a job even if nothing happens until then."""

    @property
    def done(self) -> bool: ...

    def jobs(self, now: float) -> list[Job]:
        """The jobs to start now."""

    def answers(self, now: float) -> list[tuple[int, list[Assignment]]]:
        """Further tests for the jobs that have asked for more."""
        return []

    def hear(self, event: Event, now: float) -> Assignment | None:
        """For an attempt that is to be shown, return the assignment that it answers."""

    def news(self) -> list[str | TestResult]:
        """The notices and verdicts since the last call."""
        return []


class Progress:
    """Hears of a run as it goes. This base class ignores everything."""

    def noticed(self, text: str) -> None:
        """A line for the user, to be shown once."""

    def planned(self, plan: Plan, slots: int) -> None:
        """The first job is about to start."""

    def started(self, job: Job) -> None:
        pass

    def returned(self, job: int, tests: Sequence[str]) -> None:
        """A job has given back the last of its tests, which it had not begun."""

    def extended(self, job: int, assignments: Sequence[Assignment]) -> None:
        """A job that is under way goes on to further tests."""

    def attempted(self, case: Case, number: int, attempt: Attempt) -> None:
        pass

    def settled(self, result: TestResult) -> None:
        """A test has its verdict. The tests found in a container settle in its place.

        A test settles a second time if its repeats change its verdict.
        """

    def ticked(self) -> None:
        """Time has passed; called at least once a second while jobs run."""

    def finished(self) -> None:
        """The last job has ended, or the run was cut short."""
