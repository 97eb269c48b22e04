"""The order of first attempts: the longest first, within what locks and running processes allow."""

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from jenkins_resilient.events import Holding
from jenkins_resilient.model import Case, Isolation, Plan
from jenkins_resilient.policy.terms import Terms

# Reordering tests quicker than this gains nothing, and would part those that share fixtures.
_QUICK_SECONDS = 0.05


@dataclass(slots=True)
class Unit:
    """Cases that go into one job together."""

    cases: Sequence[Case]
    locks: frozenset[str]
    seconds: float
    taken: bool = False


def _suits(holding: Holding, unit: Unit) -> bool:
    case, *others = unit.cases
    nearby = holding.file in ("", case.file) and case.id.startswith(holding.prefix)
    return nearby and holding.needs <= case.needs and not (others or case.group)


def _spread(units: Sequence[Unit], bins: int) -> Iterator[list[Case]]:
    """Put the longest unit into the emptiest bin."""
    heap: list[tuple[float, int, list[Case]]] = [(0.0, index, []) for index in range(min(bins, len(units)))]
    for unit in sorted(units, key=lambda unit: -unit.seconds):
        seconds, index, cases = heap[0]
        cases.extend(unit.cases)
        heapq.heapreplace(heap, (seconds + unit.seconds, index, cases))
    return (cases for _, _, cases in heap)


def groups(cases: Sequence[Case], isolation: Isolation) -> dict[str, list[Case]]:
    """The cases that must run together."""
    found: dict[str, list[Case]] = {}
    for case in cases:
        if key := case.together(isolation):
            found.setdefault(key, []).append(case)
    return found


class FirstWave:
    """A job keeps its locks until it ends, since its process may hold on to what they guard."""

    def __init__(self, cases: Sequence[Case], plan: Plan, terms: Callable[[Case], Terms], slots: int) -> None:
        self._terms = terms
        self._estimates = plan.estimates
        self._usual = sum(plan.estimates.values()) / len(plan.estimates) if plan.estimates else 1.0
        units = self._group(cases, plan.isolation, slots)
        units.sort(key=lambda unit: -max(unit.seconds, _QUICK_SECONDS))
        self._units = units
        self._queue = deque(units)
        self._left = len(units)
        self._by_file: dict[str, list[Unit]] = defaultdict(list)
        for unit in units:
            self._by_file[unit.cases[0].file].append(unit)
        self._suited: dict[Holding, deque[Unit]] = {}
        self._parked: dict[str, deque[Unit]] = {}
        self._holders: dict[str, int] = {}

    def __len__(self) -> int:
        return self._left

    def _unit(self, cases: Sequence[Case]) -> Unit:
        locks: frozenset[str] = frozenset()
        seconds = 0.0
        for case in cases:
            locks |= self._terms(case).locks
            seconds += max(self._estimates.get(case.id, self._usual), 0.001)
        return Unit(cases, locks, seconds)

    def _group(self, cases: Sequence[Case], isolation: Isolation, slots: int) -> list[Unit]:
        units = [self._unit(group) for group in groups(cases, isolation).values()]
        batches: dict[tuple[str, float], list[Unit]] = defaultdict(list)
        total = sum(unit.seconds for unit in units)
        for case in cases:
            if case.together(isolation):
                continue
            unit = self._unit((case,))
            total += unit.seconds
            batched = case.batch and isolation is not Isolation.TEST and not unit.locks
            (batches[case.batch, self._terms(case).timeout] if batched else units).append(unit)
        for members in batches.values():
            share = sum(unit.seconds for unit in members) / total
            units += map(self._unit, _spread(members, max(1, math.ceil(slots * share - 0.01))))
        return units

    def take(self, job: int) -> Unit | None:
        """The next unit that this job may run."""
        for lock in [lock for lock in self._parked if self._holders.get(lock, job) == job]:
            if unit := self._first(self._parked[lock], job, park=True):
                return unit
            del self._parked[lock]
        return self._first(self._queue, job, park=True)

    def take_for(self, job: int, holdings: Sequence[Holding]) -> Unit | None:
        """The next unit that suits what this job's process has set up."""
        for holding in holdings:
            if not (holding.needs or holding.file):
                return self.take(job)
            if holding not in self._suited:
                nearby = self._by_file[holding.file] if holding.file else self._units
                self._suited[holding] = deque(unit for unit in nearby if _suits(holding, unit))
            if unit := self._first(self._suited[holding], job, park=False):
                return unit
        return None

    def _first(self, queue: deque[Unit], job: int, *, park: bool) -> Unit | None:
        while queue:
            unit = queue.popleft()
            if unit.taken:
                continue
            blocking = [lock for lock in unit.locks if self._holders.get(lock, job) != job]
            if not blocking:
                unit.taken = True
                self._left -= 1
                self._holders.update(dict.fromkeys(unit.locks, job))
                return unit
            if park:
                self._parked.setdefault(min(blocking), deque()).append(unit)
        return None

    def put_back(self, cases: Sequence[Case]) -> None:
        unit = self._unit(cases)
        self._queue.appendleft(unit)
        self._units.append(unit)
        self._by_file[cases[0].file].append(unit)
        for holding, queue in self._suited.items():
            if _suits(holding, unit):
                queue.appendleft(unit)
        self._left += 1

    def release(self, job: int) -> None:
        if self._holders:
            self._holders = {lock: holder for lock, holder in self._holders.items() if holder != job}
