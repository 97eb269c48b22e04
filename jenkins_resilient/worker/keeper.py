"""A keeper runs one job at a time and outlives it: it reports how the job ended, and leaves none of its processes.

It is a process of its own so that this also holds when jr is killed.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from select import select
from time import monotonic

from jenkins_resilient.worker import reaping, windows
from jenkins_resilient.worker.channel import KEEPER_VARIABLE, Channel, Message
from jenkins_resilient.worker.spool import OUTPUT_VARIABLE, Outlets

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from jenkins_resilient.worker.messages import FromKeeper, Program, ToKeeper

# A conftest may disable `socket.socket`, which the usual one calls.
_socketpair: Callable[[], tuple[socket.socket, socket.socket]] = getattr(_socket, "socketpair", socket.socketpair)
_WHEN_ORPHANED = [("SIGTERM", 1.0)]
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)


class Forked(BaseException):
    """Raised in a job that was started by forking, to leave the keeper's loop and go on where that was entered."""

    def __init__(self, command: Message) -> None:
        self.command = command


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
        self.outlets = Outlets()
        self._ending = self._tracing = False
        self._lost_orphan = False
        """One has died of SIGTERM. If it is a server that setup left running, an abort may have begun."""
        self.woken, self.waker = _socketpair()
        self.waker.setblocking(False)
        signal.set_wakeup_fd(self.waker.fileno(), warn_on_full_buffer=False)
        # Not through `signal`, whose enums cost each fork 40 copied pages, and where gevent swallows SIGCHLD.
        self.handlers = {
            number: _signal.signal(number, self._note) or _signal.SIG_DFL
            for number in (signal.SIGTERM, getattr(signal, "SIGCHLD", None))
            if number
        }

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
        self.outlets.drain()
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
        ready = select([*sockets, *self.outlets.watched()], (), (), seconds)[0]
        self.outlets.attend(ready)
        self._complain()
        if self.woken in ready:
            self.woken.recv(256)
        return self.control.socket in ready

    def _complain(self) -> None:
        for spool in self.outlets.spools:
            if spool.error:
                self._say({"unwritten": spool.error})
                spool.error = ""

    def _begin(self, command: Program) -> None:
        self._ending = False
        self._status = None
        try:
            self.start(command)
        except (OSError, ValueError) as error:
            self._say({"refused": str(error)})
        else:
            self._say({"trace": f"started pid {self.child}"})

    def start(self, command: Program) -> None:
        env = {**command["env"], KEEPER_VARIABLE: self.mark, OUTPUT_VARIABLE: command["output"]}
        argv = command["argv"]
        if sys.platform == "win32" and not isinstance(argv, str):
            argv, env = windows.launch(argv, command["cwd"], env)
        spools = self.outlets.open(command)
        with ExitStack() as files:
            output = stdout = spools[command["output"]].writer()
            files.callback(os.close, output)
            if command["stdout"]:
                os.truncate(command["stdout"], 0)
                stdout = spools[command["stdout"]].writer()
                files.callback(os.close, stdout)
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
        else:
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
