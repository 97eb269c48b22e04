"""Which limit of a running job will strike first, by what its journal has in hand."""

from collections.abc import Iterator, Mapping

from jenkins_resilient.events import Assignment
from jenkins_resilient.frameworks.adapter import Address
from jenkins_resilient.frameworks.journal import Journal, UnitRecord
from jenkins_resilient.model import Value


class Clock(Value, frozen=True):
    address: Address
    """What is to blame if it runs out. The unit is empty for the job as a whole."""
    spent: float
    timeout: float
    learned: float | None = None

    @property
    def left(self) -> float:
        return (self.learned or self.timeout) - self.spent


def _clocks(unit: str, record: UnitRecord, asked: Mapping[str, Assignment], full: float, now: float) -> Iterator[Clock]:
    whole = asked.get("")
    full = max((each.timeout for each in asked.values()), default=full)
    if whole and whole.case.container and whole.learned:
        # It was learned from the whole container, whereas the full limit is each test's.
        yield Clock(Address(unit), now - record.opened, full, whole.learned)
    for key, execution in record.running.items():
        timeout, learned = (asked[key].timeout, asked[key].learned) if key in asked else (full, None)
        yield Clock(Address(unit, key), execution.seconds(now), timeout, learned)
    if not record.unfinished:
        yield Clock(Address(unit), now - record.heard, full)


def nearest(journal: Journal, asked: Mapping[str, Mapping[str, Assignment]], full: float, now: float) -> Clock:
    """`asked` has the assignments by unit and key. `full` is the limit for what the job does outside of them."""
    clocks = (
        clock
        for unit, record in journal.open.items()
        for clock in _clocks(unit, record, asked.get(unit, {}), full, now)
    )
    return min(clocks, key=lambda clock: clock.left, default=Clock(Address(""), now - journal.heard, full))
