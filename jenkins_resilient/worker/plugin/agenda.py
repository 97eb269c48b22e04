"""The tests that a process has been given, and its asking for more."""

from __future__ import annotations

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin.messages import FromPytest, JobOrder, Order

_BATCH_SECONDS = 0.05
_MOST_IN_A_BATCH = 256


class Agenda:
    """Asking takes as long as a quick test, so quick tests are taken in batches, and given back if one proves slow."""

    def __init__(self, job: JobOrder, channel: Channel, now: float) -> None:
        self._job, self._channel = job["id"], channel
        self._since, self._taken = now, 1
        self.orders: list[Order] = job["orders"][::-1]
        """The next one is last."""

    def wants_more(self, now: float) -> bool:
        return not self.orders or now - self._since > 3 * _BATCH_SECONDS

    def ask(self, now: float, *, doubting: bool = False) -> None:
        each = (now - self._since) / max(1, self._taken - len(self.orders))
        most = 1 + int(min(_BATCH_SECONDS / max(each, 1e-6), 8 * self._taken, _MOST_IN_A_BATCH - 1))
        self._channel.send(FromPytest(most=most, returned=len(self.orders), doubting=doubting))
        # A process that crashed while it waited for an answer leaves that answer behind for us.
        while (answer := self._channel.receive()) and answer["job"] != self._job:
            pass
        self.orders = answer["orders"][::-1] if answer else []
        self._since, self._taken = now, len(self.orders)
