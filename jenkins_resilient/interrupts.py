"""Signals that ask a run to stop. They are noted, and acted on where the run is in a state to stop."""

import signal
import threading
from typing import Any, Self

from jenkins_resilient.errors import Aborted


class Interrupts:
    def __init__(self) -> None:
        self.signal = 0
        """The first signal that came."""
        self._pending = False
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
        # Only Ctrl-C cuts the clean-up short: Jenkins repeats its SIGTERM unasked.
        self._pending = self._pending or not self.signal or number == signal.SIGINT
        self.signal = self.signal or number

    def check(self) -> None:
        """Raise `Aborted` once for each request, so that the clean-up can go on waiting for things."""
        if self._pending:
            self._pending = False
            raise Aborted(self.signal)
