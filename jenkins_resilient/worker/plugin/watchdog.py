"""Writes every thread's stack when a test crashes, is terminated or reaches its limit."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import threading
from faulthandler import cancel_dump_traceback_later, dump_traceback_later
from time import perf_counter

RUNNER_FILE = r"[/\\](_pytest|pluggy|jenkins_resilient[/\\]worker)[/\\]"
"""Frames in these files are left out of the stacks that we show."""


class Watchdog:
    """A signal gets the stacks of most hangs. A timer gets those of a test that has blocked all signals too, but its
    thread costs as much as a quick test, so only retries have one.
    """

    # In a tuple, where libraries that freeze time do not find it.
    clock = (perf_counter,)

    def __init__(self, log: int) -> None:
        self._log = log
        self._due = 0.0
        faulthandler.enable(log)
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, log, chain=True)
            # Python warns a test that forks of the timer's thread, and its child would wait for that thread at exit.
            os.register_at_fork(before=self.stop)

    def set(self, seconds: float, *, retry: bool) -> None:
        if retry or sys.platform == "win32":
            self._due = self.clock[0]() + seconds
            self.resume()

    def stop(self) -> None:
        if self._due:
            cancel_dump_traceback_later()
        self._due = 0.0

    def resume(self) -> None:
        if self._due:
            left = min(max(self._due - self.clock[0](), 0.001), threading.TIMEOUT_MAX / 2)
            dump_traceback_later(left, file=self._log)
