"""The dispatcher owns the slots, the locks and the order of first attempts. It never sees a verdict."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile

from jenkins_resilient.model import Attempt, Case, Plan
from jenkins_resilient.policy.scheduling.pieces import LEAST_SECONDS_TO_MOVE, Cutter, Piece
from jenkins_resilient.policy.terms import Terms

START_SECONDS = 1.0
"""About what a further process costs, with its imports and fixtures."""


@dataclass(slots=True, eq=False)
class Seat:
    """A job's hold on its slot. It keeps its locks until it ends, since its process may hold on to what they guard."""

    slot: int
    locks: frozenset[str]
    alone: bool
    heard_at: float
    position: int = -1
    """The place of the last test that it was given. It gets only later ones, so each process keeps the native order."""
    reserved: Piece | None = None
    """What is left of its piece, while it may ask for more."""
    in_hand: float = 0.0
    """The expected seconds of the tests that it was given and has not reported."""
    spent: float = 0.0
    expected: float = 0.0
    """What the finished tests of its piece took, and were expected to take."""


@dataclass(slots=True)
class _Queue:
    """The pieces that wait, both in the native order and by length."""

    place: Callable[[Case], int]
    in_order: list[Piece] = field(default_factory=list)
    by_length: list[Piece] = field(default_factory=list)
    seconds: float = 0.0
    seconds_by_lock: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    alone: int = 0

    def _position(self, piece: Piece) -> int:
        return self.place(piece.cases[0])

    def _length(self, piece: Piece) -> tuple[float, int]:
        return -piece.longest, self._position(piece)

    def add(self, piece: Piece) -> None:
        insort(self.in_order, piece, key=self._position)
        insort(self.by_length, piece, key=self._length)
        self._count(piece, 1)

    def remove(self, piece: Piece) -> None:
        del self.in_order[bisect_left(self.in_order, self._position(piece), key=self._position)]
        del self.by_length[bisect_left(self.by_length, self._length(piece), key=self._length)]
        self._count(piece, -1)

    def _count(self, piece: Piece, sign: int) -> None:
        self.seconds += sign * piece.seconds
        self.alone += sign * piece.alone
        for lock in piece.locks:
            self.seconds_by_lock[lock] += sign * piece.seconds

    def after(self, position: int) -> Iterator[Piece]:
        start = bisect_right(self.in_order, position, key=self._position)
        return map(self.in_order.__getitem__, range(start, len(self.in_order)))


class Dispatcher:
    def __init__(self, plan: Plan, slots: int, terms: Callable[[Case], Terms], place: Callable[[Case], int]) -> None:
        self.slots = slots
        """It may be changed at any time. A job in a slot beyond it gets no more tests."""
        self.seats: dict[int, Seat] = {}
        """By job."""
        self._terms, self._place, self._queue = terms, place, _Queue(place)
        self._sessions, self._is_timed = plan.sessions, bool(plan.estimates)
        self._spent = self._expected = 0.0
        self._has_run_dry = False
        """A job has asked for more and got none, so the first attempts are near their end."""

    def add(self, plan: Plan, cases: Sequence[Case]) -> None:
        self._cutter = Cutter(plan, self._terms)
        self._has_run_dry = False
        for piece in self._cutter.cut(cases, self.slots):
            self._queue.add(piece)

    @property
    def has_work(self) -> bool:
        return bool(self._queue.in_order) or any(seat.reserved and seat.reserved.cases for seat in self.seats.values())

    @property
    def free_slots(self) -> int:
        """How many slots are free: none while a job must be alone."""
        return 0 if any(seat.alone for seat in self.seats.values()) else max(0, self.slots - len(self.seats))

    def are_free(self, locks: frozenset[str], but_for: Seat | None = None) -> bool:
        return not locks or all(seat is but_for or locks.isdisjoint(seat.locks) for seat in self.seats.values())

    def seat(self, job: int, locks: frozenset[str], now: float, *, alone: bool) -> Seat:
        """Give a job the lowest free slot."""
        taken = {seat.slot for seat in self.seats.values()}
        self.seats[job] = Seat(next(slot for slot in count(1) if slot not in taken), locks, alone, now)
        return self.seats[job]

    def start(self, job: int, now: float) -> tuple[Sequence[Case], bool] | None:
        """Seat a job of first attempts, if there is work for one. Return its cases, and whether it may ask for more."""
        piece = self._choose(None, now)
        if piece is None or (piece.extensible and not self._is_worth_a_process(piece)):
            return None
        seat = self.seat(job, frozenset(), now, alone=False)
        self._take(seat, piece)
        cases = self._hand_out(seat, piece, 1 if piece.extensible else len(piece.cases))
        seat.reserved = piece if piece.extensible else None
        return cases, piece.extensible

    def _is_worth_a_process(self, piece: Piece) -> bool:
        """Whether a new process would finish it sooner than the sessions that are left near the end."""
        sessions = sum(seat.reserved is not None for seat in self.seats.values())
        if not (self._sessions and self._has_run_dry and sessions):
            return True
        return max(piece.seconds, self._queue.seconds / sessions) * self._pace >= START_SECONDS

    def more(self, job: int, most: int, now: float) -> Sequence[Case]:
        """Further tests for a job that has asked. After an empty answer it gets none."""
        seat = self.seats[job]
        if seat.reserved and not seat.reserved.cases and seat.slot <= self.slots:
            if piece := self._choose(seat, now):
                self._take(seat, piece)
            self._has_run_dry |= piece is None
            seat.reserved = piece
        if seat.reserved is None or seat.slot > self.slots:
            self.dismiss(job)
            return ()
        return self._hand_out(seat, seat.reserved, most)

    def _take(self, seat: Seat, piece: Piece) -> None:
        self._queue.remove(piece)
        seat.locks |= piece.locks
        seat.alone |= piece.alone
        seat.spent = seat.expected = 0.0

    def _hand_out(self, seat: Seat, piece: Piece, most: int) -> list[Case]:
        """Give the seat the piece's next cases. A group is never parted."""
        cases = [piece.cases.popleft()]
        while piece.cases and (len(cases) < most or (cases[-1].group and cases[-1].group == piece.cases[0].group)):
            cases.append(piece.cases.popleft())
        seconds = self._cutter.seconds(cases)
        piece.seconds -= seconds
        seat.in_hand += seconds
        seat.position = self._place(cases[-1])
        return cases

    def _may_take(self, seat: Seat | None, piece: Piece) -> bool:
        if not self.are_free(piece.locks, seat):
            return False
        if seat is None:
            return not (piece.alone and self.seats)
        is_side_by_side = self.slots > 1 or len(self.seats) > 1
        is_later = self._place(piece.cases[0]) > seat.position
        return piece.extensible and is_later and not (is_side_by_side and piece.alone != seat.alone)

    def _choose(self, seat: Seat | None, now: float) -> Piece | None:
        """The next piece in the native order, unless the run would then wait for another one at its end."""
        queue = self._queue
        share = self.even_out(now) if self.slots > 1 else float("inf")
        able = (piece for piece in queue.after(seat.position if seat else -1) if self._may_take(seat, piece))
        if self.slots > 1 and queue.alone and not self.seats:
            return next(piece for piece in able if piece.alone)
        if seat and seat.locks:
            # It must not pass over the work that only it can do, nor add to that once it is more than its share.
            is_full = self._pace * sum(queue.seconds_by_lock[lock] for lock in seat.locks) >= share
            return next((piece for piece in able if not is_full or piece.locks & seat.locks), None)
        if (following := next(able, None)) is None or (seat and seat.alone):
            return following
        # By the time that a job next chooses, less work is left to hide a long test behind.
        others = [other.in_hand + other.reserved.seconds for other in self.seats.values() if other.reserved]
        until_then = min([following.seconds, *filter(None, others)]) if len(self.seats) + 1 >= self.slots else 0.0
        least = max(LEAST_SECONDS_TO_MOVE, share / 2, share - until_then * self._pace) / self._pace
        pressing = takewhile(lambda piece: piece.longest >= least, queue.by_length)
        longest = next((piece for piece in pressing if self._may_take(seat, piece)), None)
        return self._from_its_longest(longest) if longest else following

    def _from_its_longest(self, piece: Piece) -> Piece:
        """The part of a waiting piece that starts with its longest test."""
        if piece.locks or not piece.extensible:
            return piece
        cases = list(piece.cases)
        at = max(range(len(cases)), key=lambda index: self._cutter.seconds([cases[index]]))
        self._queue.remove(piece)
        for part in filter(None, (cases[:at], cases[at:])):
            self._queue.add(last := self._cutter.piece(part, extensible=True))
        return last

    @property
    def _pace(self) -> float:
        """How long the tests really take for each expected second."""
        return max(self._spent, 1e-6) / self._expected if self._expected else 1.0

    def _pace_of(self, seat: Seat, now: float) -> float:
        """A job's own pace, since the tests of a piece tend to be alike. A long silence means a slow test."""
        silence = max(0.0, now - seat.heard_at - START_SECONDS)
        return max(self._pace, (seat.spent + silence) / max(seat.expected + seat.in_hand, 1e-3))

    def even_out(self, now: float) -> float:
        """Return a slot's fair share of the seconds that are left, and take back what jobs have reserved beyond it."""
        paces = {seat: self._pace_of(seat, now) for seat in self.seats.values()}
        busy = {seat: max(0.0, seat.in_hand * pace - (now - seat.heard_at)) for seat, pace in paces.items()}
        reserved = sum(seat.reserved.seconds * pace for seat, pace in paces.items() if seat.reserved)
        share = (self._queue.seconds * self._pace + reserved + sum(busy.values())) / self.slots
        # Until a test has been timed, a file is split only for a slot that would otherwise be idle.
        if self._is_timed or not self._queue.in_order:
            for seat, pace in paces.items():
                self._trim(seat, share - busy[seat], pace)
        return share

    def _trim(self, seat: Seat, seconds: float, pace: float) -> None:
        piece, room = seat.reserved, max(0.0, seconds) / pace
        if piece is None or piece.locks or (piece.seconds - room) * pace < LEAST_SECONDS_TO_MOVE:
            return
        excess: deque[Case] = deque()
        while piece.cases and (piece.seconds - room) * pace > LEAST_SECONDS_TO_MOVE / 2:
            excess.appendleft(piece.cases.pop())
            piece.seconds -= self._cutter.seconds([excess[0]])
        if excess:
            self._cutter.expect_longer(excess, pace / self._pace)
            self._queue.add(self._cutter.piece(excess, extensible=True))

    def timed(self, job: int, case: Case, attempt: Attempt, now: float) -> None:
        """A job has reported a first attempt."""
        seat, expected = self.seats[job], self._cutter.seconds([case])
        seconds = attempt.seconds - attempt.shared_seconds
        seat.heard_at, seat.in_hand = now, seat.in_hand - expected
        seat.spent, seat.expected = seat.spent + seconds, seat.expected + expected
        self._spent, self._expected, self._is_timed = self._spent + seconds, self._expected + expected, True

    def give_back(self, job: int, cases: Sequence[Case], *, extensible: bool) -> None:
        """The job has not begun the last tests that it was given, so any job may have them, and those after them."""
        if cases:
            seat = self.seats[job]
            seat.in_hand -= self._cutter.seconds(cases)
            seat.position = self._place(cases[0]) - 1
            self._release_reserve(seat)
            for piece in self._cutter.cut(cases, 1) if extensible else [self._cutter.piece(cases, extensible=False)]:
                self._queue.add(piece)

    def _release_reserve(self, seat: Seat) -> None:
        if seat.reserved and seat.reserved.cases:
            self._queue.add(seat.reserved)
            seat.reserved = self._cutter.piece((), extensible=True)

    def dismiss(self, job: int) -> None:
        """The job gets no more tests."""
        self._release_reserve(self.seats[job])
        self.seats[job].reserved = None

    def release(self, job: int) -> None:
        """The job has ended."""
        self.dismiss(job)
        del self.seats[job]
