"""Writes every thread's stack when a test reaches its limit, even if the test has blocked all signals."""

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
    # In a tuple, where libraries that freeze time do not find it.
    clock = (perf_counter,)

    def __init__(self, log: int) -> None:
        self._log = log
        self._due = 0.0
        faulthandler.enable(log)
        if sys.platform != "win32":
            # Python warns a test that forks of the watchdog's thread, and its child would wait for that thread at exit.
            os.register_at_fork(before=self._stop)

    def watch_termination(self) -> None:
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, self._log, chain=True)

    def set(self, seconds: float) -> None:
        """Starting its thread again would take longer than a quick test, so it may go off 1% early."""
        due = self.clock[0]() + seconds
        if not 0 <= due - self._due < min(seconds / 100, 1.0):
            self._due = due
            self.resume()

    def _stop(self) -> None:
        if self._due:
            cancel_dump_traceback_later()
            self._due = 0.0

    def resume(self) -> None:
        if self._due:
            dump_traceback_later(
                min(max(self._due - self.clock[0](), 0.001), threading.TIMEOUT_MAX / 2), file=self._log
            )
