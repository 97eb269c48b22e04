"""Runs jobs on this machine's slots and enforces their limits. Subclasses say how a job starts and what it proved."""

import signal
import sys
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, Event, Executor, Job, JobEnded, JobLost
from jenkins_resilient.model import DEFAULT_TIMEOUT, Attempt, Case, Discovery, Outcome, Problem, TestResult
from jenkins_resilient.processes.host import CLOSING_SECONDS, TERMINATE, Host
from jenkins_resilient.processes.links import Link, Listener
from jenkins_resilient.processes.machine import end_strays
from jenkins_resilient.store.files import empty_file, writing
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.worker.messages import FromKeeper, ToKeeper
from jenkins_resilient.worker.spool import drained_size

MOST_OUTPUT_BYTES = 4 << 30  # A test that prints in a loop must not fill the disk.
_CHECK_EVERY = 0.05  # Seconds by which a limit may be overrun.
_BREATHER = 0.0015  # Seconds in which quick tests gather, to be heard at once.


@dataclass(slots=True, eq=False)
class Running:
    job: Job
    keeper: Link
    output: Path
    owed: deque[Assignment]
    since: float = field(default_factory=time.monotonic)
    """When the clock of the present limit started."""
    limit: float = DEFAULT_TIMEOUT
    learned: bool = False
    stamp: float = field(default_factory=time.time)
    """When the test in hand began, by the wall clock. That clock can jump, so nothing is measured with it."""
    _began: float = field(default_factory=time.monotonic)
    offset: int = 0
    """Where the output of the test in hand starts."""
    stopped: str = ""
    """Why we ended it, if we did."""
    timed_out: bool = False

    @property
    def seconds(self) -> float:
        """How long the test in hand has run."""
        return round(time.monotonic() - self._began, 6)

    def begin(self) -> None:
        """Its next test begins now."""
        self.stamp, self._began = time.time(), time.monotonic()

    def set_limit(self, timeout: float, learned: float | None = None) -> None:
        self.since, self.limit, self.learned = time.monotonic(), learned or timeout, learned is not None


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"


class LocalExecutor(Executor):
    """It also finds the suite's tests."""

    stack_signal = ""
    stack_seconds = 1.0
    """A job that has reached its limit gets this signal and this long, and is then terminated."""

    def __init__(self, host: Host, out: OutputFolder) -> None:
        self.host = host
        self.out = out
        self.running: dict[int, Running] = {}
        self._events: list[Event] = []
        self._held: list[Event] = []
        self._terminated_before: set[str] = set()
        self._checked = 0.0
        self.unhurried = False
        """A job has just reported and goes on by itself. Waking for each of its quick tests would take its CPU."""

    @abstractmethod
    def discover(self) -> Discovery:
        """Find the tests. Their names are masked and their ids distinct."""

    def next_stage(self, results: Sequence[TestResult], red: bool) -> Discovery:
        """See `Adapter.next_stage`."""
        return Discovery(())

    @abstractmethod
    def conclude(self, running: Running, status: int) -> str | None:
        """Report the attempts of a job that has exited, and return why any is missing. None means that it goes on."""

    @abstractmethod
    def reproduce(self, case: Case) -> Sequence[str]: ...

    @abstractmethod
    def finish(self, failed: int) -> list[Problem]:
        """Let the framework have the last word, once every job has ended."""

    @abstractmethod
    def release(self) -> None:
        """Let the framework stop what it started, when the tests were only listed or the run was cut short."""

    def seeds(self, seed: int) -> dict[str, str]:
        """The variables that give a job other random seeds than the run's, if the framework has any."""
        return {}

    def path(self, case: Case) -> str:
        """What `jr run` takes for this case, or for the container that holds it."""
        return case.parent or case.id

    def inspect(self, running: Running) -> None:
        """Take one more look at a job before its limit is checked."""
        return

    def listener(self, slot: int) -> Listener:
        return lambda message: self._hear(slot, message)

    def track(self, job: Job, keeper: Link, output: Path) -> Running:
        self.running[job.slot] = Running(job, keeper, output, deque(job.assignments))
        return self.running[job.slot]

    def variables(self, job: Job) -> dict[str, str]:
        """What a job adds to the run's environment, whatever the framework."""
        number = max(each.seen_as or each.number for each in job.assignments if not each.case.ending)
        variables = {"JR_ATTEMPT": str(number), "JR_SLOT": str(self.host.slot_number(job.slot))}
        if job.retry:
            # It must not find what its earlier attempt left in the temporary folder.
            folder = self.host.path("tmp")
            with writing(folder):
                folder.mkdir()
            variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))
        return variables | job.env

    def emit(self, event: Event) -> None:
        """Events are held while an abort may be under way, so that it is blamed on no test and starts no retry."""
        (self._held if self._held or self.host.interrupts.expected else self._events).append(event)

    def unread_bytes(self, running: Running) -> int:
        """How much the test in hand has written."""
        return drained_size(running.output) - running.offset

    def casualty(self, running: Running, status: int, attempt: Attempt | None = None) -> Attempt:
        """The attempt of the test in hand when a job ended under it."""
        attempt = attempt or Attempt(Outcome.CRASHED, running.seconds)
        if running.timed_out:
            return replace(attempt, outcome=Outcome.TIMED_OUT, message=running.stopped, learned=running.learned)
        cause = running.stopped or attempt.message or f"the process {describe_status(status)} before the test ended"
        return replace(attempt, message=cause)

    def _hear(self, slot: int, message: FromKeeper | None) -> None:
        running = self.running.get(slot)
        if message and "terminated" in message:
            self.host.interrupts.suspect()
        elif running is None:
            return
        elif message is None:
            if running.keeper.closed:
                self.end_job(running, JobLost(running.job.id, f"the keeper of slot {slot} was killed"))
        elif "refused" in message:
            self.end_job(running, JobEnded(running.job.id, f"it could not be started: {message['refused']}"))
        elif "unwritten" in message:
            self._stop(running, f"its output could not be written to {self.host.scratch}: {message['unwritten']}")
        else:
            self._exited(running, message["exited"], message["foreign"])

    def _exited(self, running: Running, status: int, terminated: bool) -> None:
        if sys.platform != "linux":
            end_strays(self.host.mark, running.keeper.pid)  # Only on Linux can a keeper adopt orphans.
        if terminated and not running.stopped:
            # A test that dies so again and again is doing it to itself.
            names = {assignment.case.id for assignment in running.owed}
            if not names <= self._terminated_before:
                self.host.interrupts.suspect()
            self._terminated_before |= names
        reason = self.conclude(running, status)
        if reason is not None:
            self.end_job(running, JobEnded(running.job.id, self.out.masker.text(reason)))

    def end_job(self, running: Running, event: Event) -> None:
        del self.running[running.job.slot]
        empty_file(running.output)
        self.emit(event)

    def wait(self, seconds: float) -> list[Event]:
        if self.unhurried and not self._events:
            time.sleep(_BREATHER)
        self.unhurried = False
        self.host.poll(0 if self._events else min(seconds, _CHECK_EVERY))
        now = time.monotonic()
        if self._held and not self.host.interrupts.expected:
            self._events += self._held
            self._held = []
        if now - self._checked >= _CHECK_EVERY:
            self._checked = now
            for running in list(self.running.values()):
                self._enforce(running, now)
        events, self._events = self._events, []
        return events

    def _overdue(self, running: Running, now: float) -> bool:
        started = running.keeper.connected_at
        return now - max(running.since, started) > (running.limit if started else DEFAULT_TIMEOUT)

    def _enforce(self, running: Running, now: float) -> None:
        if running.stopped:
            return
        self.inspect(running)
        if self._overdue(running, now):
            # The answer may have come while we were busy with something else.
            self.host.poll(0)
            if self.running.get(running.job.slot) is not running or not self._overdue(running, now):
                return
            running.timed_out = True
            self._stop(running, f"still running after its {'learned ' * running.learned}limit of {running.limit:.4g} s")
        elif now - running.since > 1 and self.unread_bytes(running) > MOST_OUTPUT_BYTES:
            self._stop(running, f"it wrote more than the limit of {MOST_OUTPUT_BYTES >> 30} GB of output")

    def _stop(self, running: Running, reason: str) -> None:
        if running.stopped:
            return
        running.stopped = reason
        if running.keeper.socket:
            first = [(self.stack_signal, self.stack_seconds)] if self.stack_signal else []
            running.keeper.send(ToKeeper(end=[*first, *TERMINATE]))
        else:
            running.keeper.close(broken=True)

    def let_finish(self, running: Running) -> bool:
        """The run is aborted. If the job is cleaning up, tell it to leave after that, and say so."""
        return False

    def stop(self) -> None:
        jobs, seconds = list(self.running.values()), self.host.settings.abort_timeout
        self.running.clear()
        for running in jobs:
            # The tests get their time to clean up. Python's fixtures are torn down after SIGINT.
            steps = [("", seconds), ("SIGINT", 1.0)] if self.let_finish(running) else [("SIGINT", seconds)]
            running.keeper.send(ToKeeper(end=[*steps, ("SIGTERM", 1.0)]))
        self.host.dismiss([running.keeper for running in jobs], seconds + CLOSING_SECONDS)
