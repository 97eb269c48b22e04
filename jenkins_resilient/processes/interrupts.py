"""Signals that ask a run to stop. They are noted, and acted on where the run is in a state to stop."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from jenkins_resilient.errors import Aborted
from jenkins_resilient.store.trace import trace

# Jenkins aborts by terminating one process after another. It waits up to 5 s for each.
_GAP_SECONDS = 6.0


class Interrupts:
    def __init__(self) -> None:
        self.signal = 0
        """The first signal that came."""
        self._pending = False
        self._insisted = False
        self._patient = False
        self._suspected = -math.inf
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
                number = getattr(signal, name, None)
                under_nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
                if number and not under_nohup:
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _frame: object) -> None:
        trace.note("jr", f"got {signal.Signals(number).name}")
        if not self.signal:
            self.signal, self._pending = number, True
        elif number == signal.SIGINT:
            # Only Ctrl-C cuts the clean-up short: Jenkins repeats its SIGTERM unasked.
            self._pending = self._insisted = True

    def suspect(self) -> None:
        """Somebody else has terminated one of our processes. If that is an abort, our own signal will follow."""
        self._suspected = time.monotonic()

    @property
    def expected(self) -> bool:
        """Whether it is too early to say that a suspicion was wrong."""
        return time.monotonic() - self._suspected < _GAP_SECONDS

    @contextmanager
    def patient(self) -> Iterator[None]:
        """For what an abort must let finish, even if its first signal comes only now."""
        self._patient = True
        try:
            yield
        finally:
            self._patient = False

    def check(self) -> None:
        """Raise `Aborted` once for each request, so that the clean-up can go on waiting for things."""
        if self._pending and (self._insisted or not self._patient):
            self._pending = self._insisted = False
            raise Aborted(self.signal)
