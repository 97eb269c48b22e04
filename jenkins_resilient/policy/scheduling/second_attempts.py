"""Second attempts that take a free slot, while other jobs run."""

from collections.abc import Collection, Iterator

from jenkins_resilient.model import Plan
from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.ledger import MOST_CONFIRMATIONS, Ledger
from jenkins_resilient.policy.scheduling.retries import Retries, Retry

_GROWTH = 4


class SecondAttempts:
    """They stop while they keep failing, as the code is then broken or the machine too busy, and grow as they pass."""

    def __init__(self, plan: Plan, ledger: Ledger, retries: Retries, *, enabled: bool) -> None:
        self._isolation, self._ledger, self._retries, self._enabled = plan.isolation, ledger, retries, enabled
        self._waiting: dict[str, Entry] = {}
        self._running: dict[int, set[str]] = {}
        """For each job, its tests and their containers."""
        self._streak = 0
        """Retries in a row that have passed or, if negative, failed."""
        self.longest = 0.0
        """No test that waits here took longer."""
        for entry in ledger.unsettled.values():
            self.offer(entry)

    def offer(self, entry: Entry) -> None:
        """It has just had an attempt."""
        if self._enabled and entry.case.id in self._ledger.unsettled and self._may_have_company(entry):
            self._waiting[entry.case.id] = entry
            self.longest = max(self.longest, entry.attempts[-1].seconds)

    def _may_have_company(self, entry: Entry) -> bool:
        # A drawn parameter exists only in forks of the first session, which share its ports and folders.
        is_late = entry.verdict is None and self._ledger.is_late(entry)
        return not (is_late or entry.terms.alone or entry.case.drawn)

    @property
    def room(self) -> int:
        """How many more may start."""
        window = MOST_CONFIRMATIONS + (_GROWTH * self._streak if self._streak > 0 else self._streak)
        return window - len(self._running)

    @property
    def is_open(self) -> bool:
        return self._streak > -MOST_CONFIRMATIONS and not self._ledger.outages.lasting

    def is_in_hand(self, entry: Entry) -> bool:
        """Whether it is having its second attempt here, or is about to."""
        return (self.is_open and entry.case.id in self._waiting) or self.is_running(entry)

    def is_running(self, entry: Entry) -> bool:
        return any(entry.case.id in tests for tests in self._running.values())

    def ready(self, now: float) -> Iterator[tuple[Entry, Retry]]:
        """The retries that could start now, the longest first, as far as there is room."""
        if not (self._waiting and self.is_open):
            return
        for entry in sorted(self._waiting.values(), key=lambda each: -each.attempts[-1].seconds):
            if self.room <= 0:
                return
            if entry.case.id not in self._ledger.unsettled or not self._may_have_company(entry):
                del self._waiting[entry.case.id]
            elif now >= entry.failed_at + entry.delay and self._is_complete(entry):
                retry = self._retries.of(entry)
                if self._is_free(retry):
                    yield entry, retry

    def _is_complete(self, entry: Entry) -> bool:
        """Whether all the tests that must run along with it have had their first attempt."""
        entries = self._ledger.entries
        group = self._retries.groups.get(entry.case.together(self._isolation), ())
        sharers = entry.attempts[entry.missed].shared_with
        return all(test in entries and entries[test].attempts for test in (*(case.id for case in group), *sharers))

    def _is_free(self, retry: Retry) -> bool:
        names = _names(retry)
        if any(names & tests for tests in self._running.values()):
            return False
        entries = self._ledger.entries
        running = (entries[case.id] for case in retry.cases if case.id in entries)
        return all(map(self._may_have_company, (*running, *self._failed_among(names))))

    def _failed_among(self, names: Collection[str]) -> list[Entry]:
        """A test in a container may run along with any other in it."""
        unsettled, entries = self._ledger.unsettled, self._ledger.entries
        if any(entries[name].case.container for name in names if name in entries):
            return [entry for entry in unsettled.values() if entry.case.id in names or entry.case.parent in names]
        return [unsettled[name] for name in names if name in unsettled]

    def started(self, job: int, retry: Retry) -> None:
        self._running[job] = _names(retry)
        for entry in self._failed_among(self._running[job]):
            entry.crowded_attempt = len(entry.attempts) + 1
        for case in retry.cases:
            self._waiting.pop(case.id, None)

    def ended(self, job: int, *, passed: bool) -> None:
        """Any retry has ended. A pass shows that retrying pays, even if it ran alone."""
        if passed:
            self._streak = max(0, self._streak) + 1
        elif job in self._running:
            self._streak = min(0, self._streak) - 1
        self._running.pop(job, None)


def _names(retry: Retry) -> set[str]:
    return {name for case in retry.cases for name in (case.id, case.parent) if name}
