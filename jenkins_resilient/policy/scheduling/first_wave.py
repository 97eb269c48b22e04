"""Hands out first attempts: a unit at a time, within what locks allow, and split only for balance."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jenkins_resilient.model import Attempt, Case, Plan
from jenkins_resilient.policy.scheduling.terms import Terms
from jenkins_resilient.policy.scheduling.units import COLLECTOR, SPLIT_SECONDS, Unit, Units

# A unit is split only if what is left of it would take this share of the run so far.
_SPLIT_SHARE = 0.04
# A slot whose process has ended starts another only for a larger gain, as that sets everything up again.
_RESTART_SECONDS = 1.0
_STARTING_SECONDS = 5.0
_TAIL_SHARE = 0.25
_FIRST_JOB = 1


@dataclass(slots=True)
class _Taken:
    """The unit that a job is working through."""

    unit: Unit
    since: float
    """When the job last asked."""
    spent: float = 0.0
    done: int = 0
    closing: bool = False
    """The job has been told that there is no more for it."""


class _Queue:
    """A unit whose lock another job holds is parked, and comes first once that lock can be had."""

    def __init__(self, units: Sequence[Unit], holders: dict[str, int]) -> None:
        self.waiting = deque(units)
        self._parked: dict[str, deque[Unit]] = {}
        self._holders = holders

    def take(self, job: int) -> Unit | None:
        for lock in [lock for lock in self._parked if self._holders.get(lock, job) == job]:
            if unit := self._first(self._parked[lock], job):
                return unit
            del self._parked[lock]
        return self._first(self.waiting, job)

    def _first(self, units: deque[Unit], job: int) -> Unit | None:
        while units:
            unit = units.popleft()
            if blocking := [lock for lock in unit.locks if self._holders.get(lock, job) != job]:
                self._parked.setdefault(min(blocking), deque()).append(unit)
            else:
                self._holders.update(dict.fromkeys(unit.locks, job))
                return unit
        return None


class FirstWave:
    """A job keeps its locks until it ends, since its process may hold on to what they guard."""

    def __init__(self, cases: Sequence[Case], plan: Plan, terms: Callable[[Case], Terms], slots: int) -> None:
        self._units = Units(plan, terms, slots)
        self._has_history, self._takes_files = bool(plan.estimates), plan.isolation.shares
        self._may_cut_the_tail = self._has_history and slots > 1
        self._holders = {COLLECTOR: _FIRST_JOB} if any(case.pinned for case in cases) else {}
        units = self._units.arrange(cases)
        self._shared = _Queue([unit for unit in units if unit.shared], self._holders)
        self._apart = _Queue([unit for unit in units if not unit.shared], self._holders)
        self._left, self._expected_left = len(cases), self._units.seconds(cases)
        self._taken: dict[int, _Taken] = {}
        self._began: float | None = None
        self._spent, self._expected, self._done = 0.0, 0.0, 0
        """What the tests so far have taken, what they were expected to take, and their number."""
        self._fixture_seconds = 0.0
        """The longest that a test has waited for wide fixtures."""
        self._any_ended = self._any_left_early = False

    def __len__(self) -> int:
        return self._left

    def start(self, job: int, now: float) -> tuple[Sequence[Case], bool] | None:
        """The cases for a new job, and whether it may ask for more."""
        self._began = now if self._began is None else self._began
        queues = [self._shared, self._apart]
        if self._apart.waiting and (job != _FIRST_JOB or self._apart.waiting[0].alone):
            queues.sort(key=lambda queue: (queue.waiting or self._apart.waiting)[0].rank)
        if self._any_left_early and self._open_jobs and self.seconds_left < _STARTING_SECONDS:
            unit = self._apart.take(job)
        else:
            unit = queues[0].take(job) or queues[1].take(job) or self._split(now, restart=self._any_ended)
        if unit is None:
            return None
        if not unit.shared:
            self._count(unit.cases, -1)
            return list(unit.cases), False
        self._taken[job] = _Taken(unit, now)
        return self._pop(unit, 1), True

    def more(self, job: int, most: int, now: float) -> list[Case]:
        if self._may_cut_the_tail and self._expected_left < _TAIL_SHARE * (self._expected + self._expected_left):
            self._cut_the_tail(now)
        cases: list[Case] = []
        taken = self._taken[job]
        while len(cases) < most:
            if not taken.unit.cases:
                if (unit := self._shared.take(job) or (None if cases else self._split(now))) is None:
                    break
                taken = self._taken[job] = _Taken(unit, now)
                if self._takes_files:
                    # How quick its tests are is not known yet, and nobody else could take those that the job holds.
                    most = min(most, len(cases) + len(unit.cases))
            cases += self._pop(taken.unit, most - len(cases))
        taken.since, taken.closing = now, not cases
        return cases

    def _cut_the_tail(self, now: float) -> None:
        """Where setting up has proved cheap, the last tests go longest first, so that the slots end together."""
        self._may_cut_the_tail = False
        cut, long = self._units.cut_before_tests_over, self._least_worth_splitting(now)
        if self._fixture_seconds > long / 4:
            return
        pieces = [piece for unit in self._shared.waiting for piece in cut(unit, long)]
        for taken in self._taken.values():
            taken.unit, *rest = cut(taken.unit, long)
            pieces += rest
        self._shared.waiting = deque(sorted(pieces, key=lambda unit: unit.rank))

    def _least_worth_splitting(self, now: float) -> float:
        return max(SPLIT_SECONDS, _SPLIT_SHARE * (now - (self._began or 0.0)))

    @property
    def _open_jobs(self) -> int:
        return sum(not taken.closing for taken in self._taken.values())

    @property
    def closing_jobs(self) -> int:
        return len(self._taken) - self._open_jobs

    @property
    def seconds_left(self) -> float:
        """Roughly how long the first attempts that are left would take, with one job fewer to take them."""
        return self._expected_left * self._spent / (self._expected or 1.0) / max(1, self._open_jobs - 1)

    def leave_early(self, job: int) -> bool:
        """Give what a job has left to the others, if they can take it."""
        taken = self._taken[job]
        if self._open_jobs < 2 or job in self._holders.values() or (taken.unit.cases and not taken.unit.divisible):
            return False
        if taken.unit.cases:
            self._shared.waiting.appendleft(taken.unit)
        taken.unit, taken.closing = self._units.unit((), shared=True), True
        self._any_left_early = True
        return True

    def lock(self, job: int, locks: frozenset[str]) -> None:
        """For a retry that runs beside first attempts."""
        self._holders.update(dict.fromkeys(locks, job))

    def are_free(self, locks: frozenset[str]) -> bool:
        return locks.isdisjoint(self._holders)

    def _pop(self, unit: Unit, most: int) -> list[Case]:
        """A group is never parted."""
        cases = [unit.cases.popleft()]
        while unit.cases and (len(cases) < most or (cases[-1].group and cases[-1].group == unit.cases[0].group)):
            cases.append(unit.cases.popleft())
        unit.seconds -= self._count(cases, -1)
        return cases

    def _count(self, cases: Sequence[Case], sign: int) -> float:
        """They have joined those that are left, or with -1 have left them. Return their expected seconds."""
        seconds = self._units.seconds(cases)
        self._left += sign * len(cases)
        self._expected_left += sign * seconds
        return seconds

    def timed(self, job: int, case: Case, attempt: Attempt) -> None:
        if taken := self._taken.get(job):
            seconds = attempt.seconds - attempt.shared_seconds
            taken.spent, taken.done = taken.spent + seconds, taken.done + 1
            self._spent, self._done = self._spent + seconds, self._done + 1
            self._expected += self._units.seconds([case])
            self._fixture_seconds = max(self._fixture_seconds, attempt.shared_seconds)

    def _seconds_left(self, taken: _Taken, now: float) -> float:
        count = len(taken.unit.cases)
        if taken.done:
            each = taken.spent / taken.done
        elif self._done and not self._has_history:
            each = self._spent / self._done
        else:
            each = taken.unit.seconds / count
        expected = taken.unit.seconds if self._has_history else 0.0
        # A job that has been silent for long is in a slow test, and its neighbours are likely to be slow too.
        return max(expected, count * each, min(count, 4) * (now - taken.since))

    def _split(self, now: float, *, restart: bool = False) -> Unit | None:
        """Take the later half of the unit that has the most left to do."""
        candidates = [taken for taken in self._taken.values() if taken.unit.cases and taken.unit.divisible]
        if restart:
            candidates = [taken for taken in candidates if taken.done or now - taken.since > _STARTING_SECONDS]
        longest = max(candidates, key=lambda taken: self._seconds_left(taken, now), default=None)
        worth = max(_RESTART_SECONDS if restart else 0.0, self._least_worth_splitting(now))
        if longest is None or self._seconds_left(longest, now) < worth:
            return None
        cases = list(longest.unit.cases)
        cut = self._cut(cases)
        longest.unit = self._units.unit(cases[:cut], shared=True)
        return self._units.unit(cases[cut:], shared=True)

    def _cut(self, cases: Sequence[Case]) -> int:
        """Near the middle by time, and between two classes if that is not far off."""
        half, middle = self._units.seconds(cases) / 2, 0
        while middle < len(cases) - 1 and (half := half - self._units.seconds(cases[middle : middle + 1])) > -1e-9:
            middle += 1
        reach = math.ceil(len(cases) / 8)
        near = range(max(1, middle - reach), min(len(cases), middle + reach + 1))
        borders = [index for index in near if cases[index - 1].classname != cases[index].classname]
        return min(borders, key=lambda index: abs(index - middle), default=middle)

    def give_back(self, job: int, cases: Sequence[Case]) -> None:
        """A job that may ask for more has not begun these."""
        if cases:
            unit, returned = self._taken[job].unit, self._units.unit(cases, shared=True)
            unit.cases.extendleft(reversed(cases))
            unit.seconds += self._count(cases, 1)
            unit.locks |= returned.locks
            unit.divisible &= returned.divisible
            unit.alone |= returned.alone

    def put_back(self, cases: Sequence[Case]) -> None:
        """For a job of their own."""
        self._apart.waiting.appendleft(self._units.unit(cases, shared=False))
        self._count(cases, 1)

    def release(self, job: int) -> None:
        self._any_ended |= job in self._taken
        if (taken := self._taken.pop(job, None)) and taken.unit.cases:
            self._shared.waiting.appendleft(taken.unit)
        for lock in [lock for lock, holder in self._holders.items() if holder == job]:
            del self._holders[lock]
