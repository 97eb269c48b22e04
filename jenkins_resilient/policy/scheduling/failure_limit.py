"""--max-failures, which counts only the failures that retries have confirmed."""

from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.ledger import Ledger
from jenkins_resilient.policy.scheduling.second_attempts import SecondAttempts


class FailureLimit:
    """`most` is 0 for no limit."""

    def __init__(self, most: int, ledger: Ledger, second: SecondAttempts) -> None:
        self._most, self._ledger, self._second = most, ledger, second

    @property
    def left(self) -> int:
        return max(0, self._most - self._ledger.failures)

    @property
    def is_reached(self) -> bool:
        return bool(self._most) and not self.left

    def _suspects(self) -> list[Entry]:
        outages = self._ledger.outages
        waiting = self._ledger.unsettled.values() if self._most else ()
        return [entry for entry in waiting if not (entry.quarantined or outages.may_be_starting(entry))]

    @property
    def margin(self) -> int:
        """How many further failures could reach it; 0 if there is no limit."""
        return self._most and max(1, self.left - len(self._suspects()))

    @property
    def is_near(self) -> bool:
        """Whether the tests that are still to be retried could reach it."""
        return 0 < self.left <= len(self._suspects())

    @property
    def needs_quiet(self) -> bool:
        """Whether first attempts must wait, so that those tests can run alone."""
        return 0 < self.left <= sum(not self._second.is_in_hand(entry) for entry in self._suspects())
