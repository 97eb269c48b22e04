"""Writes every thread's stack when a test reaches its limit, even if the test has blocked all signals."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Callable
from faulthandler import cancel_dump_traceback_later, dump_traceback_later
from time import perf_counter, time
from typing import Any

RUNNER_FILE = r"[/\\](_pytest|pluggy|jenkins_resilient[/\\]worker)[/\\]"
"""Frames in these files are left out of the stacks that we show."""


class Watchdog:
    """A signal is enough to get the stacks of most hangs. The watchdog's thread costs as much as a quick test, so on a
    first attempt it starts only once the test has done something to its signals.
    """

    # In a tuple, where libraries that freeze time do not find it.
    clock = (perf_counter, time)

    def __init__(self, log: int) -> None:
        self._log = log
        self._due = 0.0
        self._running = False
        self.wanted = sys.platform == "win32"
        faulthandler.enable(log)
        if sys.platform != "win32":
            # Python warns a test that forks of the watchdog's thread, and its child would wait for that thread at exit.
            os.register_at_fork(before=self.stop)
            for name in ("signal", "pthread_sigmask"):
                setattr(_signal, name, self._alerted_by(getattr(_signal, name)))

    def _alerted_by(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            if self._due and not self.wanted:
                self.wanted = True
                self.resume()
            return function(*args)

        return call

    def watch_termination(self) -> None:
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, self._log, chain=True)

    def set(self, seconds: float) -> None:
        """To spare its thread a restart for each quick test, it may go off 1% early."""
        due = self.clock[0]() + seconds
        if not (self._running and 0 <= due - self._due < min(seconds / 100, 1.0)):
            self._due = due
            self.resume()

    def stop(self) -> None:
        if self._running:
            cancel_dump_traceback_later()
        self._due, self._running = 0.0, False

    def resume(self) -> None:
        if self._due and self.wanted:
            left = min(max(self._due - self.clock[0](), 0.001), threading.TIMEOUT_MAX / 2)
            dump_traceback_later(left, file=self._log)
            self._running = True
