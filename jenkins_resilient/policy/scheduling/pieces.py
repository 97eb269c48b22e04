"""Cuts the first attempts into pieces, which the dispatcher hands out."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from jenkins_resilient.model import Case, Isolation, Plan
from jenkins_resilient.policy.terms import Terms

LEAST_SECONDS_TO_MOVE = 0.25
"""Less work than this is not worth taking from one process to give to another."""
_LEAST_SECONDS = 0.001
"""Even an empty test takes its framework about so long."""
_JOBS_FOR_A_SLOT_UNDER_A_LIMIT = 4
"""A batch reports only at its end, so it must be smaller for a limit on failures to stop a run early."""


@dataclass(slots=True, eq=False)
class Piece:
    cases: deque[Case]
    """In the native order."""
    seconds: float
    """What they are expected to take."""
    longest: float
    """The longest stretch of it that cannot be shared between processes."""
    locks: frozenset[str]
    alone: bool
    extensible: bool
    """Its process takes the cases a few at a time, and may go on to later pieces. Otherwise it is one whole job."""


class Cutter:
    def __init__(self, plan: Plan, terms: Callable[[Case], Terms]) -> None:
        self._plan, self._terms = plan, terms
        self._estimates = dict(plan.estimates)
        self._usual = sum(plan.estimates.values()) / len(plan.estimates) if plan.estimates else 1.0

    def seconds(self, cases: Iterable[Case]) -> float:
        """What they are expected to take. A test that was never timed is taken to be like the others."""
        estimate = self._estimates.get
        return sum(max(estimate(case.id, self._usual), _LEAST_SECONDS) for case in cases)

    def piece(self, cases: Sequence[Case], *, extensible: bool) -> Piece:
        locks = frozenset[str]().union(*{self._locks(case) for case in cases})
        alone = any(self._terms(case).alone for case in cases)
        seconds = self.seconds(cases)
        longest = max((self.seconds([case]) for case in cases), default=0.0) if extensible and not locks else seconds
        return Piece(deque(cases), seconds, longest, locks, alone, extensible)

    def expect_longer(self, cases: Iterable[Case], factor: float) -> None:
        self._estimates |= {case.id: factor * self.seconds([case]) for case in cases}

    def _locks(self, case: Case) -> frozenset[str]:
        """Its locks, with one for its group: a process keeps its locks, and so gets all of the group's tests."""
        locks = self._terms(case).locks
        return locks | {f"group {case.group}"} if case.group and self._plan.isolation.shares else locks

    def cut(self, cases: Sequence[Case], slots: int) -> Iterator[Piece]:
        jobs: dict[str, list[Case]] = defaultdict(list)
        batches: dict[tuple[str, float], list[Case]] = defaultdict(list)
        flowing = []
        for case in cases:
            terms = self._terms(case)
            if case.isolated or not self._may_share(case):
                jobs[case.together(self._plan.isolation) or case.id].append(case)
            elif not case.batch:
                flowing.append(case)
            elif case.group or terms.locks or terms.alone:
                jobs[case.group or case.id].append(case)
            else:
                batches[case.batch, terms.timeout].append(case)
        for _, neighbours in groupby(flowing, self._what_keeps_together):
            yield self.piece(list(neighbours), extensible=True)
        places = slots * _JOBS_FOR_A_SLOT_UNDER_A_LIMIT if self._plan.max_failures else slots
        other_seconds = [self.seconds(job) for job in jobs.values()]
        parts = batches.values() if self._plan.whole_batches else self._deal(batches.values(), other_seconds, places)
        for job in (*jobs.values(), *parts):
            yield self.piece(job, extensible=False)

    def _may_share(self, case: Case) -> bool:
        """Whether it may share a job. Under `test`, a session gives each of its tests a process by itself."""
        return self._plan.isolation.shares or (self._plan.sessions and self._plan.isolation is Isolation.TEST)

    def _what_keeps_together(self, case: Case) -> object:
        locks = self._locks(case)
        return case.file if self._plan.sessions else locks or case.id, locks, self._terms(case).alone

    def _deal(self, batches: Iterable[list[Case]], others: Sequence[float], slots: int) -> Iterator[list[Case]]:
        """Deal the batches out as the run will, the longest first, and cut one only where its slot would run over."""
        waiting = [(-self.seconds(batch), number, batch) for number, batch in enumerate(batches)]
        waiting += [(-seconds, len(waiting) + number, []) for number, seconds in enumerate(others)]
        heapq.heapify(waiting)
        share = -sum(seconds for seconds, _, _ in waiting) / slots
        loads = [0.0] * slots
        while waiting:
            negated, number, batch = heapq.heappop(waiting)
            seconds, room = -negated, share - loads[0]
            if batch and room > 0 and seconds > room + LEAST_SECONDS_TO_MOVE:
                batch, rest = self._fill(batch, room)
                seconds = self.seconds(batch)
                if rest:
                    heapq.heappush(waiting, (-self.seconds(rest), number, rest))
            heapq.heapreplace(loads, loads[0] + seconds)
            if batch:
                yield batch

    def _fill(self, cases: Sequence[Case], room: float) -> tuple[list[Case], list[Case]]:
        """The longest cases that come nearest to filling the room, and the rest. Both keep their order."""
        kept: set[str] = set()
        for case in sorted(cases, key=lambda case: -self.seconds([case])):
            seconds = self.seconds([case])
            if not kept or seconds <= room:
                kept.add(case.id)
                room -= seconds
        rest = [case for case in cases if case.id not in kept]
        if rest and (shortest := min(rest, key=lambda case: self.seconds([case]))) and room > _LEAST_SECONDS:
            # A remainder in each slot would add up to a further process, which costs more than running over.
            kept.add(shortest.id)
        return [case for case in cases if case.id in kept], [case for case in cases if case.id not in kept]
