"""The breaker, which holds retries back while they keep failing, and waits for an outage to pass."""

from jenkins_resilient.model import Attempt, Outcome
from jenkins_resilient.policy.causes import disturbance_in

_FAILED_RETRIES_TO_OPEN = 5
"""Independent flakes at 10% do this once in 100,000 times."""
_PATIENCE = 100.0
"""The seconds that a run waits for outages in all. With the attempts that follow, a lasting one is red in 2 minutes."""
_MOST_PROBES = 9
"""The pauses between them double, so the first lasts a fifth of a second."""


class Breaker:
    def __init__(self) -> None:
        self._passed = 0
        self._patience = _PATIENCE
        self.close()

    def close(self) -> None:
        self._failed_in_a_row, self._outage, self._probes = 0, "", 0

    def hear(self, retry: Attempt) -> None:
        if retry.outcome is Outcome.PASSED:
            self._passed += 1
            self.close()
        else:
            self._failed_in_a_row += 1
            self._outage = self._outage or disturbance_in(retry)

    @property
    def is_open(self) -> bool:
        return self._failed_in_a_row >= _FAILED_RETRIES_TO_OPEN

    @property
    def room(self) -> int:
        """How many retries may be under way at once: as many as would open it, and as many more for each pass."""
        return 0 if self.is_open else _FAILED_RETRIES_TO_OPEN * (1 + self._passed) - self._failed_in_a_row

    @property
    def outage(self) -> str:
        """The fault that the failed retries read like, while it is worth waiting for."""
        return self._outage if self.is_open and self._patience > 0 else ""

    def pause(self, spare_attempts: int) -> float:
        """The seconds before the next probe of an outage. The last attempts follow only once patience is used up."""
        return self._patience / 2.0 ** min(spare_attempts, _MOST_PROBES - self._probes)

    def waited(self, seconds: float) -> None:
        self._patience -= seconds
        self._probes = min(self._probes + 1, _MOST_PROBES)
