"""This machine, for the length of a run: a scratch folder, and keepers to run commands under."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.model import DEFAULT_TIMEOUT, Value
from jenkins_resilient.processes.interrupts import Interrupts
from jenkins_resilient.processes.links import Link, Listener, Switchboard
from jenkins_resilient.processes.machine import allow_open_files, available_cpus, end_strays
from jenkins_resilient.processes.slot_numbers import SlotNumbers
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import MEGABYTE, excerpt, writing
from jenkins_resilient.store.trace import trace
from jenkins_resilient.worker.channel import KEEPER_VARIABLE, LINK_VARIABLE
from jenkins_resilient.worker.messages import FromKeeper, Program, ToKeeper
from jenkins_resilient.worker.removal import remove_tree
from jenkins_resilient.worker.spool import drained_size

SCRIPT = str(Path(__file__).parent.parent / "worker" / "__main__.py")
TERMINATE: list[tuple[str, float]] = [("SIGTERM", 2.0)]
CLOSING_SECONDS = 10.0  # Jenkins moves on 20 s after an abort.
_STDERR = "nursery-stderr"
PROCESSES_PER_CPU = 4  # A test then gets a fifth of a CPU.
_SPIN = (sys.executable, "-I", "-S", "-c", "print(flush=True)\nwhile True: pass")
_START_SECONDS = 10.0


class Command(Value, frozen=True):
    """A program and its arguments. No shell reads them."""

    argv: tuple[str, ...]
    cwd: Path
    env: dict[str, str] = {}  # noqa: RUF012
    """Added to the run's environment."""


class Ended(Value, frozen=True):
    """A command that has ended, along with all that it started."""

    status: int
    """Negative if a signal ended it."""
    output: Path
    """Its standard output and error, of any size."""
    seconds: float
    timed_out: bool = False
    overdue: str = ""
    """The unit whose limit it was, if it was a job's."""


class Process:
    """One command under a keeper of its own."""

    def __init__(
        self, host: "Host", program: Program, *, linger: bool = False, shelter: bool = False, parent: Link | None = None
    ) -> None:
        self.terminated = False
        """Somebody else has terminated it or its keeper."""
        self._interrupts = host.interrupts
        self.status: int | None = None
        self.refusal = ""
        self.unwritten = ""
        """Why some of its output is missing, if any is."""
        self.keeper = host.keeper(self._hear, parent)
        self.keeper.send(ToKeeper(start=program, linger=linger, shelter=shelter))

    @property
    def over(self) -> bool:
        if self.terminated and self._interrupts.expected and not self._interrupts.signal:
            return False  # If this is an abort, the command is not to blame.
        return self.status is not None or bool(self.refusal) or self.keeper.closed

    def _hear(self, message: FromKeeper | None) -> None:
        if message:
            if message.get("foreign") or "terminated" in message:
                self._interrupts.suspect()
                self.terminated = self.terminated or self.status is None
            self.status = message.get("exited", self.status)
            self.refusal = message.get("refused", self.refusal)
            self.unwritten = message.get("unwritten", self.unwritten)


class Helper:
    """A process that a framework keeps beside its jobs, until it exits or the run ends."""

    def __init__(self, host: "Host", command: Command) -> None:
        self.output = host.path("output")
        self._host = host
        self._program = command.argv[0]
        self._process = Process(host, host.program(command.argv, command.cwd, command.env, self.output))

    def runs_until(self, condition: Callable[[], bool]) -> bool:
        """Wait for a condition. False means that it has ended instead."""
        limit = max(self._host.settings.timeout, DEFAULT_TIMEOUT)
        if not self._host.wait_for(lambda: condition() or self._process.over, limit):
            raise InfrastructureError(f"{self._program} did not answer in {limit:g} s", "run it by hand to see why")
        return not self._process.over

    def patient(self) -> AbstractContextManager[None]:
        """While this holds, an abort does not end a wait, so that the process can tear down."""
        return self._host.interrupts.patient()

    def wait(self) -> int:
        """A helper ends with the framework's own teardown, which an abort must let finish."""
        with self._host.interrupts.patient():
            return self._host.finish(self._process, self.output, self._program).status


class Host:
    """Also the `Tools` that frameworks are given."""

    def __init__(self, settings: Settings, slots: int, interrupts: Interrupts, notice: Callable[[str], None]) -> None:
        self.settings = settings
        self.slots = slots
        self.workers = 1
        self.notice = notice
        self.interrupts = interrupts
        self.environment = dict(os.environ)
        self.coverage_part: Path | None = None
        self.run_id = ""
        """Seeds are made from it, so that they are the same on every machine of the run."""
        self.purpose: Literal["run", "list", "experiment"] = "run"
        """What the tests are found for. Set it before that."""
        self._slot_numbers = SlotNumbers(notice)
        self.slot_number: Callable[[int], int] = self._slot_numbers.of
        """What the tests of a slot see in JR_SLOT."""
        self.mark = f":{os.urandom(8).hex()}"
        self._numbers = itertools.count(1)
        self._keepers: list[Link] = []
        self._nurseries: list[tuple[Link, subprocess.Popen[bytes]]] = []
        self._suspicious = sys.platform != "linux"

    def __enter__(self) -> Self:
        allow_open_files(self.slots)
        self.board = Switchboard()
        with writing(Path(self.environment.get("TMPDIR", "the temporary folder"))):
            self.scratch = Path(tempfile.mkdtemp(prefix="jr-")).resolve()
        self._nursery()  # If jr is killed, it removes the folder.
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.dismiss(self._keepers)
            self.dismiss([link for link, _ in self._nurseries])
            for link, process in self._nurseries:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                process.kill()
                trace.note(link.who, f"exited with status {process.wait()}")
            if trace.on and (said := excerpt(self.scratch / _STDERR, MEGABYTE)):
                trace.note("stderr of the nursery and its keepers", said)
            if self._suspicious:
                end_strays(self.mark)
        finally:
            self.board.close()
            self._slot_numbers.close()
            remove_tree(self.scratch)

    def path(self, kind: str) -> Path:
        """A new name in the scratch folder."""
        return self.scratch / f"{kind}-{next(self._numbers)}"

    def _nursery(self) -> Link:
        if not self._nurseries or self._nurseries[-1][0].closed:
            link = self.board.expect("nursery", lambda _: None)
            with open(self.scratch / _STDERR if trace.on else os.devnull, "ab") as stderr:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", SCRIPT, "nursery", str(self.scratch)],
                    env={**self.environment, LINK_VARIABLE: link.address, KEEPER_VARIABLE: self.mark},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                    start_new_session=True,
                )
            self._suspicious = self._suspicious or bool(self._nurseries)
            self._nurseries.append((link, process))
        return self._nurseries[-1][0]

    def keeper(self, listener: Listener, parent: Link | None = None) -> Link:
        """A new keeper: a copy of `parent`, or a plain one that runs commands."""

        def hear(message: FromKeeper | None) -> None:
            if message is None and link.pid:
                self._suspicious = True
                end_strays(self.mark, link.pid)
            listener(message)

        parent = parent or self._nursery()
        link = self.board.expect("keeper", hear, started_by=parent)
        parent.send({"keeper": link.address})
        link.send(ToKeeper(if_terminated=[("SIGTERM", self.settings.abort_timeout)], tracing=trace.on))
        self._keepers = [keeper for keeper in self._keepers if not keeper.closed] + [link]
        return link

    def dismiss(self, links: Sequence[Link], seconds: float = CLOSING_SECONDS) -> None:
        """Have keepers end what they run and leave, and wait until they have."""
        for link in links:
            link.listener = lambda _: None
            link.send(ToKeeper(quit=True))
        deadline = time.monotonic() + seconds
        while not all(link.closed for link in links) and time.monotonic() < deadline:
            self.poll(0.1)
        for link in links:
            self._suspicious = self._suspicious or not link.closed
            link.close()

    def poll(self, seconds: float) -> None:
        self.board.poll(seconds)
        for link, process in self._nurseries:
            # This also reaps it, for which an abort in Jenkins would wait.
            if (link.closed or not link.socket) and process.poll() is not None:
                link.close(broken=True)

    def wait_for(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Say whether the condition came true in time. An abort ends the wait."""
        deadline = time.monotonic() + seconds
        while not condition():
            self.interrupts.check()
            if time.monotonic() > deadline:
                return False
            self.poll(0.1)
        self.interrupts.check()
        return True

    def program(
        self, argv: Sequence[str] | str, cwd: Path, env: dict[str, str], output: Path, stdout: Path | None = None
    ) -> Program:
        return Program(
            argv=argv, cwd=str(cwd), env=self.environment | env, output=str(output), stdout=str(stdout or ""), spools=[]
        )

    def finish(self, process: Process, output: Path, what: str) -> Ended:
        """Wait for a command that is no test, such as a build."""
        began = time.monotonic()
        timed_out = not self.wait_for(lambda: process.over, max(self.settings.timeout, DEFAULT_TIMEOUT))
        if timed_out:
            process.keeper.send(ToKeeper(end=TERMINATE))
            self.wait_for(lambda: process.over, CLOSING_SECONDS)
        if process.refusal:
            raise UsageError(f"cannot start {what}: {process.refusal}", "install it, or check PATH")
        if process.status is None:
            raise InfrastructureError(f"{what} was lost before it ended", "check what killed it, and run again")
        if process.unwritten:
            raise InfrastructureError(
                f"cannot write the output of {what} to {self.scratch}: {process.unwritten}",
                "free some space, or set TMPDIR to a larger place",
            )
        return Ended(process.status, output, time.monotonic() - began, timed_out)

    def helper(self, command: Command) -> Helper:
        return Helper(self, command)

    def run(self, command: Command, stdout: Path | None = None) -> Ended:
        output = self.path("output")
        process = Process(self, self.program(command.argv, command.cwd, command.env, output, stdout))
        try:
            return self.finish(process, output, command.argv[0])
        finally:
            self.dismiss([process.keeper])


@contextmanager
def busy_machine(host: Host) -> Iterator[None]:
    """Keep every CPU busy meanwhile."""
    outputs = [host.path("load") for _ in range(PROCESSES_PER_CPU * available_cpus())]
    spinners = [Process(host, host.program(_SPIN, host.scratch, {}, output)) for output in outputs]
    try:
        host.wait_for(lambda: all(map(drained_size, outputs)), _START_SECONDS)
        yield
    finally:
        host.dismiss([spinner.keeper for spinner in spinners])
