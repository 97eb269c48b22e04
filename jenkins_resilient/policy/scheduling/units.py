"""Which first attempts belong together: a file, a group, a batch, or a single test."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from jenkins_resilient.model import Case, Isolation, Plan
from jenkins_resilient.policy.scheduling.terms import Terms

COLLECTOR = "\0collector"
"""The lock of pinned tests, which the first job holds from its start."""
# Reordering units quicker than this gains nothing.
_QUICK_SECONDS = 0.05
SPLIT_SECONDS = 0.25
"""Less than this is not worth taking from one process to give to another."""
_SLACK = 1.02
_LONG_SECONDS = 1.0
_LONG_SHARE = 0.1
# A batch reports only at its end, so under a limit on failures each slot's share is cut into this many.
_STOPS = 4


@dataclass(slots=True, eq=False)
class Unit:
    cases: deque[Case]
    locks: frozenset[str]
    seconds: float
    shared: bool
    """A process takes its cases a few at a time, and may run other units too. Otherwise it is one whole job."""
    divisible: bool
    alone: bool
    """It holds a test that must have nothing beside it."""
    urgent: bool
    services: int

    @property
    def rank(self) -> tuple[bool, bool, int, bool, float]:
        """The lowest starts first. A session goes on to other tests, so it is the last of those that run alone."""
        seconds = max(self.seconds, _QUICK_SECONDS)
        return not self.alone, self.alone and self.shared, -self.services, not self.urgent, -seconds


def groups(cases: Sequence[Case], isolation: Isolation) -> dict[str, list[Case]]:
    """The cases that must run together."""
    found: dict[str, list[Case]] = {}
    for case in cases:
        if key := case.together(isolation):
            found.setdefault(key, []).append(case)
    return found


def _total(units: Iterable[Unit]) -> float:
    return sum(unit.seconds for unit in units)


def _fill(units: Sequence[Unit], room: float) -> tuple[list[Unit], list[Unit]]:
    """The longest that fit, but at least one; and the rest. Both keep the given order."""
    kept: set[Unit] = set()
    for unit in sorted(units, key=lambda unit: -unit.seconds):
        if unit.seconds <= room or not kept:
            kept.add(unit)
            room -= unit.seconds
    return [unit for unit in units if unit in kept], [unit for unit in units if unit not in kept]


def _deal(batches: Sequence[list[Unit]], slots: int) -> Iterator[list[Unit]]:
    """Deal out the work as the run will, the longest first, and cut a batch only where its slot would run over."""
    waiting = [(-_total(units), number, units) for number, units in enumerate(batches)]
    heapq.heapify(waiting)
    share = -sum(seconds for seconds, _, _ in waiting) / slots * _SLACK
    loads = [(0.0, slot) for slot in range(slots)]
    dealt: list[dict[int, float]] = [defaultdict(float) for _ in batches]
    while waiting:
        _, number, units = heapq.heappop(waiting)
        load, slot = loads[0]
        if _total(units) > share - load + SPLIT_SECONDS:
            units, rest = _fill(units, share - load)
            if rest:
                heapq.heappush(waiting, (-_total(rest), number, rest))
        heapq.heapreplace(loads, (load + _total(units), slot))
        dealt[number][slot] += _total(units)
    totals = {slot: load for load, slot in loads}
    for units, seconds in zip(batches, dealt, strict=True):
        for slot in seconds:
            totals[slot] -= seconds[slot]
        yield from _spread(units, list(seconds), totals)


def _spread(units: Sequence[Unit], slots: Sequence[int], totals: dict[int, float]) -> list[list[Unit]]:
    """One piece for each of its slots, since a further one would start a process. `totals` is brought up to date."""
    loads = sorted((totals[slot], slot) for slot in slots)
    homes: dict[float, list[int]] = defaultdict(list)
    for seconds in sorted((unit.seconds for unit in units), reverse=True):
        load, slot = loads[0]
        totals[slot] = load + seconds
        heapq.heapreplace(loads, (totals[slot], slot))
        homes[seconds].append(slot)
    # Neighbours of equal length stay together, as all do without history.
    in_turn = {seconds: iter(sorted(found)) for seconds, found in homes.items()}
    pieces: dict[int, list[Unit]] = defaultdict(list)
    for unit in units:
        pieces[next(in_turn[unit.seconds])].append(unit)
    return list(pieces.values())


class Units:
    def __init__(self, plan: Plan, terms: Callable[[Case], Terms], slots: int) -> None:
        self._plan, self._terms, self._slots = plan, terms, slots
        # With one slot, pytest's tests keep their order.
        self._urgent = frozenset() if plan.sessions and slots == 1 else plan.urgent
        self._usual = sum(plan.estimates.values()) / len(plan.estimates) if plan.estimates else 1.0

    def seconds(self, cases: Iterable[Case]) -> float:
        estimate = self._plan.estimates.get
        return sum(max(estimate(case.id, self._usual), 0.001) for case in cases)

    def _locks(self, case: Case, shared: bool) -> frozenset[str]:
        locks = self._terms(case).locks
        return locks | {COLLECTOR} if shared and case.pinned else locks

    def unit(self, cases: Sequence[Case], *, shared: bool) -> Unit:
        locks = frozenset[str]().union(*{self._locks(case, shared) for case in cases})
        divisible = not (locks or any(case.group for case in cases))
        alone = bool(self._plan.rules) and any(self._terms(case).alone for case in cases)
        urgent = not self._urgent.isdisjoint(case.id for case in cases)
        services = cases[0].services if cases else 0
        return Unit(deque(cases), locks, self.seconds(cases), shared, divisible, alone, urgent, services)

    def arrange(self, cases: Sequence[Case]) -> list[Unit]:
        """Those that are likely to fail come first, and then the longest."""
        slots = self._slots
        if self._plan.sessions and self._plan.isolation.shares:
            units = self._for_sessions(cases, slots)
        else:
            # Services take turns, so the cases of each have all the slots to themselves.
            by_services: dict[int, list[Case]] = defaultdict(list)
            for case in cases:
                by_services[case.services].append(case)
            units = [unit for served in by_services.values() for unit in self._for_jobs(served, slots)]
        longest = max(units, key=lambda unit: unit.seconds, default=None)
        if longest and slots > 1 and longest.seconds > _total(units) / slots:
            # The run cannot end before this one has.
            longest.urgent |= len(longest.cases) == 1 or not (longest.shared and longest.divisible)
        return sorted(units, key=lambda unit: unit.rank)

    def _for_sessions(self, cases: Sequence[Case], slots: int) -> list[Unit]:
        """One slot takes the suite in its own order. Several take a file at a time, less the tests that keep apart."""
        parts: dict[object, list[Case]] = defaultdict(list)
        for case in cases:
            if not case.isolated:
                key = case.group or (case.file, self._locks(case, True), self._terms(case).alone)
                parts[None if slots == 1 else key].append(case)
        isolated = (self.unit([case], shared=False) for case in cases if case.isolated)
        units = [self.unit(part, shared=True) for part in parts.values()]
        share = _total(units) / slots
        return [*(piece for unit in units for piece in self._cut_if_too_long(unit, share)), *isolated]

    def _cut_if_too_long(self, unit: Unit, share: float) -> list[Unit]:
        """A file that exceeds a slot's share is split anyway."""
        long = max(_LONG_SECONDS, share * _LONG_SHARE, 1.5 * unit.seconds / len(unit.cases))
        return self.cut_before_tests_over(unit, long) if unit.seconds > share else [unit]

    def cut_before_tests_over(self, unit: Unit, seconds: float) -> list[Unit]:
        """Deep in a unit, such a test would start late."""
        if not (unit.divisible and unit.cases):
            return [unit]
        pieces: list[list[Case]] = []
        for case in unit.cases:
            if not pieces or self._plan.estimates.get(case.id, 0.0) > seconds:
                pieces.append([])
            pieces[-1].append(case)
        return [self.unit(piece, shared=True) for piece in pieces]

    def _may_share_a_job(self, case: Case) -> bool:
        """A session's job can give each test a process, unless the test is tied to something that the job holds."""
        if self._plan.sessions and self._plan.isolation is Isolation.TEST:
            terms = self._terms(case)
            return not (case.pinned or terms.locks or terms.alone)
        return self._plan.isolation.shares and not case.isolated

    def _for_jobs(self, cases: Sequence[Case], slots: int) -> list[Unit]:
        isolation = self._plan.isolation
        units = [self.unit(group, shared=False) for group in groups(cases, isolation).values()]
        batches: dict[tuple[str, float], list[Unit]] = defaultdict(list)
        for case in cases:
            if not case.together(isolation):
                unit = self.unit([case], shared=self._may_share_a_job(case))
                batched = case.batch and unit.shared and not (unit.locks or unit.alone)
                (batches[case.batch, self._terms(case).timeout] if batched else units).append(unit)
        if not batches:
            return units
        unbatched = set(units)
        pieces = slots * _STOPS if self._plan.max_failures else slots
        everything = [*batches.values(), *([unit] for unit in units)]
        for piece in everything if self._plan.whole_batches else _deal(everything, pieces):
            if piece[0] not in unbatched:
                if not self._plan.whole_batches:
                    piece.sort(key=lambda unit: not (unit.urgent and unit.cases[0].container))
                units.append(self.unit([unit.cases[0] for unit in piece], shared=False))
        return units
