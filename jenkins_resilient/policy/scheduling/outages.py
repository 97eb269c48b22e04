"""Many tests that fail by one fault of the environment, and the waiting for it to pass."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from jenkins_resilient.model import Attempt, Isolation
from jenkins_resilient.policy.causes import disturbance_in
from jenkins_resilient.policy.scheduling.entries import Entry

MANY = 5
# With the last attempts that follow, a fault that stays is red within two minutes.
PATIENCE = 100.0
_MOST_PROBES = 9
_RETRIES_THAT_PROVE = 3
_QUIET_ATTEMPTS = 10


@dataclass(slots=True)
class _Fault:
    waiting: dict[str, Entry] = field(default_factory=dict)
    """The unsettled tests whose last attempt failed by it."""
    failed_retries: int = 0
    """In a row."""
    burst: bool = False
    """Many first attempts in a row have failed by it, and none of those tests has passed since."""
    last_seen: int = 0

    @property
    def lasts(self) -> bool:
        return len(self.waiting) >= MANY and (self.burst or self.failed_retries > 0)

    @property
    def is_proven(self) -> bool:
        """Tests that each flake now and then by a timeout are no outage, however many they are."""
        return len(self.waiting) >= MANY and (self.burst or self.failed_retries >= _RETRIES_THAT_PROVE)


@dataclass(frozen=True, slots=True)
class Probe:
    entry: Entry | None
    """None if no test has an attempt to spare, so that there is only waiting."""
    at: float


class Outages:
    def __init__(self, isolation: Isolation) -> None:
        self._isolation = isolation
        self._faults: dict[str, _Fault] = {}
        self._streaks: dict[str, tuple[str, int]] = {}
        """For each file, and under "" for the whole run: the fault of its latest first attempts, and their number."""
        self._seen = 0
        self._patience = PATIENCE
        self._deadline: float | None = None
        self._probes = 0
        self.notices: list[str] = []

    def observe(self, entry: Entry) -> None:
        """Its latest attempt has just been added. Those that an outage has failed are marked."""
        self._seen += 1
        attempt = entry.attempts[-1]
        name = disturbance_in(attempt)
        if not (name or self._faults) or (entry.case.container and not attempt.failed and len(entry.attempts) == 1):
            return
        is_retry = len(entry.attempts) > 1
        streak = 0 if is_retry else max(self._extend(key, name) for key in {"", entry.case.file})
        for fault in self._faults.values():
            if fault.waiting.pop(entry.case.id, None) and not attempt.failed:
                fault.failed_retries, fault.burst = 0, False
        if not name:
            return
        fault = self._faults.setdefault(name, _Fault())
        fault.last_seen = self._seen
        if entry.verdict is None and not entry.quarantined:
            was_proven = fault.is_proven
            fault.waiting[entry.case.id] = entry
            fault.failed_retries += is_retry
            fault.burst |= streak >= MANY
            if fault.is_proven and not was_proven:
                for other in fault.waiting.values():
                    other.attempts = [_marked(each, name) for each in other.attempts]
        if fault.is_proven:
            entry.attempts[-1] = _marked(attempt, name)

    def _extend(self, key: str, name: str) -> int:
        before, count = self._streaks.get(key, ("", 0))
        self._streaks[key] = name, count + 1 if name == before else 1
        return self._streaks[key][1]

    def forget(self, entry: Entry) -> None:
        """It has its verdict."""
        for fault in self._faults.values():
            fault.waiting.pop(entry.case.id, None)

    @property
    def lasting(self) -> str:
        """The fault that is worth waiting for, if there is one."""
        return next((name for name, fault in self._faults.items() if fault.lasts), "") if self._patience > 0 else ""

    def may_be_starting(self, entry: Entry) -> bool:
        """Whether its failure may yet prove to be the first of many."""
        recent = (fault for fault in self._faults.values() if self._seen - fault.last_seen < _QUIET_ATTEMPTS)
        return not self.lasting and any(entry.case.id in fault.waiting for fault in recent)

    def pass_time(self, now: float) -> None:
        """All of a run's outages share one patience."""
        name = self.lasting
        if self._deadline is not None and (not name or now >= self._deadline):
            self._patience, self._deadline = self._deadline - now, None
            if name:
                self.notices.append(f"the outage ({name}) did not end in time, so its tests have their last attempts")

    def next_probe(self, spare: Callable[[Entry], int], quiet_since: float, now: float) -> Probe | None:
        """The retry that finds out whether an outage is over; None if there is nothing to wait for.

        `spare` says how many attempts a test has left before its last. The pauses double, up to the deadline.
        """
        name = self.lasting
        if not name:
            return None
        waiting = self._faults[name].waiting.values()
        if self._deadline is None:
            self._deadline, self._probes = now + self._patience, 0
            self.notices.append(
                f"{len(waiting):,} tests failed by what looks like an outage ({name}); they take turns to try again,"
                f" for up to {self._patience:.0f} s"
            )
        able = [entry for entry in waiting if spare(entry) > 0]
        by_job = {entry.case.together(self._isolation) or entry.case.id: spare(entry) for entry in able}
        left = min(sum(by_job.values()), _MOST_PROBES - self._probes)
        if left <= 0:
            return Probe(None, self._deadline)
        pause = (self._deadline - quiet_since) / 2**left if self._probes else 0.0
        return Probe(min(able, key=lambda entry: (len(entry.attempts), entry.attempts[0].seconds)), quiet_since + pause)

    def probed(self) -> None:
        self._probes += 1


def _marked(attempt: Attempt, name: str) -> Attempt:
    return replace(attempt, outage=True) if disturbance_in(attempt) == name else attempt
