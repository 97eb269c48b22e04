"""A keeper runs one job at a time and outlives it: it reports how the job ended, and leaves none of its processes.

It is a process of its own so that this also holds when the controller is killed.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from select import select
from socket import socketpair
from time import monotonic

from jenkins_resilient.worker import reaping
from jenkins_resilient.worker.channel import KEEPER_VARIABLE, Channel
from jenkins_resilient.worker.outlets import Outlets
from jenkins_resilient.worker.spool import OUTPUT_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from jenkins_resilient.worker.channel import Message

_WHEN_ORPHANED = [("SIGTERM", 1.0)]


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
        self._outlets = Outlets()
        self._complained = False
        self.woken, self.waker = socketpair()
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

    def serve(self) -> NoReturn:
        farewell = None
        lingering = False
        try:
            while not self._terminated:
                if self.child and self._reaped():
                    group, self.child = self.child, 0
                    if not lingering:
                        reaping.sweep(group)
                    self._outlets.drain()
                    self._complain()
                    if not lingering:
                        self._outlets.close()
                    self.control.send({"exited": self._status})
                if not self._listen(None):
                    continue
                message = self.control.receive()
                if message is None:
                    self._end(_WHEN_ORPHANED)
                    if farewell:
                        self._begin(farewell)
                        while self.child and not self._reaped():
                            self._listen(0.05, control=False)
                    break
                if "start" in message:
                    lingering = message.get("linger", False)
                    self._begin(message["start"])
                elif "end" in message:
                    self._end(message["end"])
                elif "farewell" in message:
                    farewell = message["farewell"]
                else:
                    break
            if self._terminated:
                self.control.send({"terminated": True})
        finally:
            self._end(_WHEN_ORPHANED)
            reaping.sweep(self.child)
            os._exit(0)

    def _listen(self, seconds: float | None, *, control: bool = True) -> bool:
        """Wait for a signal or a message, and say whether there is a message."""
        if control and self.control.unread:
            return True
        if sys.platform == "win32" and self.child:
            seconds = 0.02
        sockets = [self.woken, self.control.socket] if control else [self.woken]
        ready = select([*sockets, *self._outlets.watched()], (), (), seconds)[0]
        self._outlets.attend(ready)
        self._complain()
        if self.woken in ready:
            self.woken.recv(256)
        return self.control.socket in ready

    def _complain(self) -> None:
        if not self._complained and (error := self._outlets.error()):
            self._complained = True
            self.control.send({"unwritten": error})

    def _begin(self, command: Message) -> None:
        """The spools that it names as "output", "stdout" and "spools" are drained for as long as it runs."""
        self._complained = False
        try:
            self._outlets.open(command)
        except OSError as error:
            self.control.send({"refused": str(error)})
        else:
            self.start(command)

    def start(self, command: Message) -> None:
        self._status = None
        env = {**command["env"], KEEPER_VARIABLE: self.mark, OUTPUT_VARIABLE: command["output"]}
        try:
            with ExitStack() as files:
                output = stdout = self._outlets.spools[command["output"]].writer()
                files.callback(os.close, output)
                if command["stdout"]:
                    os.truncate(command["stdout"], 0)
                    stdout = self._outlets.spools[command["stdout"]].writer()
                    files.callback(os.close, stdout)
                self._process = subprocess.Popen(
                    command["argv"],
                    shell=isinstance(command["argv"], str),
                    cwd=command["cwd"],
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=output,
                    process_group=None if sys.platform == "win32" else 0,
                )
            self.child = self._process.pid
        except (OSError, ValueError) as error:
            self.control.send({"refused": str(error)})

    def _reaped(self) -> bool:
        """Whether the job's first process has ended. Adopted orphans that have ended are buried on the way."""
        if sys.platform == "win32":
            self._status = self._process.poll() if self._process else 0
        else:
            while self._status is None:
                pid, status = _waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                if pid == self.child:
                    self._status = os.waitstatus_to_exitcode(status)
                    if self._process:
                        self._process.returncode = self._status
        return self._status is not None

    def _end(self, steps: list[tuple[str, float]]) -> None:
        """Send each signal in turn and give it some seconds to work; then kill."""
        for name, seconds in [*steps, ("SIGKILL", 5.0)]:
            if not self.child or self._reaped():
                return
            with suppress(OSError):
                if sys.platform == "win32":
                    subprocess.run(["taskkill", "/T", "/F", "/PID", str(self.child)], capture_output=True, check=False)
                else:
                    # The job may have left the group that it was started in, or not have formed it yet.
                    grouped = os.getpgid(self.child) == self.child
                    os.kill(-self.child if grouped else self.child, getattr(signal, name))
            deadline = monotonic() + seconds
            while not self._reaped() and monotonic() < deadline:
                self._listen(max(0.0, deadline - monotonic()), control=False)


if sys.platform != "win32":
    # Bound now, before a conftest can have gevent replace it.
    _waitpid = os.waitpid
