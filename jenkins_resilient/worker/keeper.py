"""A keeper runs one job at a time and outlives it: it reports how the job ended, and leaves none of its processes.

It is a process of its own so that this also holds when jr is killed.
"""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from select import select
from time import monotonic

from jenkins_resilient.worker import reaping, windows
from jenkins_resilient.worker.channel import KEEPER_VARIABLE, Channel
from jenkins_resilient.worker.spool import OUTPUT_VARIABLE, SizeRequests, Spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from io import FileIO
    from typing import Any, NoReturn

    from jenkins_resilient.worker.messages import FromKeeper, Program, ToKeeper

_WHEN_ORPHANED = [("SIGTERM", 1.0)]
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)


class Forked(BaseException):
    """Raised in a job that was started by forking, to leave the keeper's loop and go on where that was entered."""


class Keeper:
    def __init__(self, address: str) -> None:
        if sys.platform != "win32":
            os.setsid()
        reaping.adopt_orphans()
        self.control = Channel(address)
        self.mark = f"{os.getpid()}:{os.environ[KEEPER_VARIABLE].rpartition(':')[2]}"
        self.child = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        self._terminated = False
        self._spools: dict[str, Spool] = {}
        self.pipes: list[Any] = []
        """Those of its job, each to be drained when it has something."""
        self._ending = self._tracing = False
        self._lost_orphan = False
        """One has died of SIGTERM. If it is a server that setup left running, an abort may have begun."""
        self.woken, self.waker = socket.socketpair()
        self.waker.setblocking(False)
        signal.set_wakeup_fd(self.waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGTERM, self._note)
        if sys.platform != "win32":
            signal.signal(signal.SIGCHLD, self._note)

    def _note(self, number: int, _frame: object) -> None:
        self._terminated = self._terminated or number == signal.SIGTERM

    def _say(self, message: FromKeeper) -> None:
        if self._tracing or "trace" not in message:
            self.control.send(message)

    def serve(self) -> NoReturn:
        teardown = None
        lingering = sheltered = False
        if_terminated = _WHEN_ORPHANED
        try:
            while not self._terminated or (sheltered and self.child):
                if self._reaped() and self.child:
                    self._conclude(lingering)
                    continue
                if self._lost_orphan and lingering:
                    self._lost_orphan = False
                    self._say({"terminated": True})
                if not self._listen(None):
                    continue
                message: ToKeeper | None = self.control.receive()  # type: ignore[assignment]
                if message is None:
                    self._end(_WHEN_ORPHANED)
                    if teardown:
                        self._begin(teardown)
                        while self.child and not self._reaped():
                            self._listen(0.05, control=False)
                    break
                if "start" in message:
                    lingering, sheltered = message.get("linger", False), message.get("shelter", False)
                    self._begin(message["start"])
                elif "end" in message:
                    self._end(message["end"])
                    if self.child and not self._reaped():
                        break  # Nothing ends it, so have jr count it as lost and not wait for ever.
                elif "if_jr_is_killed" in message:
                    teardown = message["if_jr_is_killed"]
                elif "if_terminated" in message:
                    if_terminated, self._tracing = message["if_terminated"], message["tracing"]
                else:
                    break
            if self._terminated:
                self._say({"terminated": True})
                self._end(if_terminated)
        except (Exception, KeyboardInterrupt):
            sys.excepthook(*sys.exc_info())
        self._end(_WHEN_ORPHANED)
        reaping.sweep(self.child)
        os._exit(0)

    def _conclude(self, lingering: bool) -> None:
        group, self.child = self.child, 0
        if not lingering:
            reaping.sweep(group)
        for spool in self._spools.values():
            spool.drain()
        self._complain()
        self._lost_orphan = False
        assert self._status is not None
        self._say({"exited": self._status, "foreign": self._status in _TERMINATED and not self._ending})

    def _listen(self, seconds: float | None, *, control: bool = True) -> bool:
        """Wait for a signal or a message, and say whether there is a message."""
        if control and self.control.unread:
            return True
        if sys.platform == "win32" and self.child:
            seconds = 0.02
        sockets = [self.woken, self.control.socket] if control else [self.woken]
        ready = select([*sockets, *self.pipes], (), (), seconds)[0]
        for pipe in self.pipes:
            if pipe in ready:
                pipe.drain()
        self._complain()
        if self.woken in ready:
            self.woken.recv(256)
        return self.control.socket in ready

    def _complain(self) -> None:
        for spool in self._spools.values():
            if spool.error:
                self._say({"unwritten": spool.error})
                spool.error = ""

    def _begin(self, command: Program) -> None:
        self._ending = False
        self._status = None
        try:
            self._open_spools(command)
            with self._spools[command["output"]].writer() as output:
                self.start(command, output)
        except (OSError, ValueError) as error:
            self._say({"refused": str(error)})
        else:
            self._say({"trace": f"started pid {self.child}"})

    def _open_spools(self, command: Program) -> None:
        """In place of those of the job before."""
        for earlier in {*self._spools.values(), *self.pipes}:
            earlier.close()
        self._spools, self.pipes = {}, []
        for path in {command["output"], command["stdout"], *command["spools"]} - {""}:
            self._spools[path] = Spool(path)
        if sys.platform != "win32":
            self.pipes = [*self._spools.values(), SizeRequests(command["output"], self._spools[command["output"]])]

    def start(self, command: Program, output: FileIO) -> None:
        env = {**command["env"], KEEPER_VARIABLE: self.mark, OUTPUT_VARIABLE: command["output"]}
        argv = command["argv"]
        if sys.platform == "win32" and not isinstance(argv, str):
            argv, env = windows.launch(argv, command["cwd"], env)
        if command["stdout"]:
            os.truncate(command["stdout"], 0)
        with self._spools[command["stdout"]].writer() if command["stdout"] else output as stdout:
            self._process = subprocess.Popen(
                argv,
                shell=isinstance(command["argv"], str),
                cwd=command["cwd"],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=output,
                process_group=None if sys.platform == "win32" else 0,
            )
        self.child = self._process.pid

    def _reaped(self) -> bool:
        """Whether the job's first process has ended. Adopted orphans that have ended are buried on the way."""
        if sys.platform == "win32":
            self._status = self._process.poll() if self._process else 0
        for pid, status in reaping.bury():
            if pid == self.child:
                self._status = status
                if self._process:
                    self._process.returncode = status
            elif status in _TERMINATED:
                self._lost_orphan = True
        return self._status is not None

    def _end(self, steps: list[tuple[str, float]]) -> None:
        """Send each signal in turn and give it some seconds to work; then kill."""
        for name, seconds in [*steps, ("SIGKILL", 5.0)]:
            if not self.child or self._reaped():
                return
            self._ending = True
            if name:
                self._send(name)
            deadline = monotonic() + seconds
            while not self._reaped() and monotonic() < deadline:
                self._listen(max(0.0, deadline - monotonic()), control=False)

    def _send(self, name: str) -> None:
        self._say({"trace": f"sends {name} to pid {self.child}"})
        with suppress(OSError):
            if sys.platform == "win32":
                assert self._process
                windows.kill_tree(self._process)
            else:
                # The job may have left the group that it was started in, or not have formed it yet.
                grouped = os.getpgid(self.child) == self.child
                os.kill(-self.child if grouped else self.child, getattr(signal, name))
