"""The tests that a process has been given, and its asking for more."""

from __future__ import annotations

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin.messages import FromPytest, JobOrder, Order
from jenkins_resilient.worker.plugin.watchdog import Watchdog

_BATCH_SECONDS = 0.05
_MOST_IN_A_BATCH = 256


class Agenda:
    """Asking takes as long as a quick test, so quick tests are taken in batches, and given back if one proves slow."""

    def __init__(self, job: JobOrder, channel: Channel) -> None:
        self._extensible, self._channel = job["extensible"], channel
        self._since, self._taken = Watchdog.clock[0](), 1
        self.orders: list[Order] = job["orders"][::-1]
        """The next one is last."""

    def refill(self) -> None:
        """Ask for more if the batch is used up or has proved slow."""
        now = Watchdog.clock[0]()
        if not self._extensible or (self.orders and now - self._since <= 3 * _BATCH_SECONDS):
            return
        each = (now - self._since) / max(1, self._taken - len(self.orders))
        most = 1 + int(min(_BATCH_SECONDS / max(each, 1e-6), 8 * self._taken, _MOST_IN_A_BATCH - 1))
        self._channel.send(FromPytest(most=most, returned=len(self.orders)))
        answer = self._channel.receive()
        self.orders = answer["orders"][::-1] if answer else []
        self._since, self._taken = now, len(self.orders)
