"""The controller of `-j auto`: measurements go in, and a number of slots comes out."""

import math
from collections import defaultdict, deque

from jenkins_resilient.model import Bound, Value

LOOK_SECONDS = 0.2
"""The kernel counts CPU time in hundredths of a second, so a shorter look would be mostly noise."""
_IDLE_SHARE = 0.2
"""Below this share of idle CPUs, a further slot would only take time from the others."""
_SATURATED_SHARE = 0.03  # Of idle CPUs. Even a saturated machine shows a little.
_SATURATED_SECONDS = 3.0
"""Longer than most processes take to start. It counts only once as many tests have ended as there are slots."""
LEAST_SECONDS_A_SLOT = 1.0
"""About what a start costs. With less work left for each slot, a new one would come too late."""
_LEAST_MEMORY_A_SLOT = 128 << 20  # A new process has yet to grow to its size.
_RECENT, _TROUBLE = 30, 4
"""So many failures among so many first attempts are trouble. Independent flakes at 1% do that once in 5,000 times."""
_CALM = 20
"""So many first attempts without trouble show that a number of slots is safe."""
_SLOWER, _COMPARED = 1.5, 12
"""Tests have become slower if three quarters of so many take this many times as long as they did."""
_LEAST_SECONDS_COMPARED = 0.05
"""A quicker test's time says more about the CPU's caches than about what it waits for."""
_SAMPLES_A_FILE = 4  # Its first tests, which ran with the fewest slots.


class Look(Value, frozen=True):
    """The machine and the run since the last look."""

    now: float
    idle_cpus: float
    free_memory: int
    jobs: int
    seconds_left: float
    """What the unfinished first attempts are expected to take in all."""


class Tuner:
    """Adds slots while CPUs are idle, and takes half of them away when the CPUs are saturated or tests keep failing."""

    def __init__(self, slots: int, most: int, cpus: int) -> None:
        self.slots, self.most, self._cpus = slots, most, cpus
        self.peak = slots
        self.best, self.bound = slots, Bound.WORK
        """The number that suits most of the run, and what kept that from being higher."""
        self.safe = 0
        """The number to which it last stepped down for failures; 0 if it never did, or the slots were not to blame."""
        self._troubled = self._first_memory = self._heard = 0
        self._lowered_at = self._unsaturated_at = -math.inf
        self._is_draining = False
        self._failed: deque[bool] = deque(maxlen=_RECENT)
        self._heeds_failures = True
        self._calm_owed, self._next_calm = 0, _CALM
        self._slower: deque[bool] = deque(maxlen=_COMPARED)
        self._samples: dict[str, list[tuple[int, float]]] = defaultdict(list)

    def limit(self, most: int) -> None:
        self.slots, self.most = min(self.slots, most), most

    def hear(self, now: float, file: str, seconds: float, usual: float, *, failed: bool) -> None:
        """Take note of a first attempt. `usual` is its time in history, or 0."""
        self._heard += 1
        if self._is_draining or now - seconds < self._lowered_at:
            return  # It ran beside more jobs than there are now.
        self._failed.append(failed)
        self._calm_owed -= 1
        if self._heeds_failures and sum(self._failed) >= _TROUBLE:
            self._step_down_for_failures(now)
        if not failed:
            self._compare(self._samples[file], seconds, usual)

    def _step_down_for_failures(self, now: float) -> None:
        if self.slots == 1:
            # They fail alone too, so the slots are not to blame.
            self._heeds_failures, self._calm_owed, self.safe = False, 0, 0
            return
        if 0 < self.safe < self.slots:
            self._next_calm *= 4  # More slots were tried again, in vain.
        self._troubled = self.slots
        self._lower(self.slots // 2, now)
        self.safe, self._calm_owed = self.slots, self._next_calm

    def _compare(self, samples: list[tuple[int, float]], seconds: float, usual: float) -> None:
        """Note whether a test was slower than in history, or else than its file's slowest with far fewer slots."""
        earlier = [took for slots, took in samples if slots * _SLOWER <= self.slots]
        usual = usual or max(earlier, default=0.0)
        if usual >= _LEAST_SECONDS_COMPARED:
            self._slower.append(seconds > _SLOWER * usual)
        if len(samples) < _SAMPLES_A_FILE:
            samples.append((self.slots, seconds))

    def _lower(self, slots: int, now: float) -> None:
        self.slots, self._lowered_at, self._unsaturated_at, self._is_draining = slots, now, now, True
        self._failed.clear()

    def look(self, look: Look) -> None:
        """Change the number of slots, if the machine calls for it. Nothing changes while a slot is empty."""
        if not self._first_memory:
            self._first_memory, self._unsaturated_at = look.free_memory, look.now
        if self._is_draining:
            self._lowered_at, self._is_draining = look.now, look.jobs > self.slots
        if look.idle_cpus > _SATURATED_SHARE * self._cpus or self._is_draining or self._heard < self.slots:
            self._unsaturated_at = look.now
        if look.jobs < self.slots or self._is_draining or look.seconds_left < LEAST_SECONDS_A_SLOT * self.slots:
            return
        memory_a_slot = max(_LEAST_MEMORY_A_SLOT, (self._first_memory - look.free_memory) // self.slots)
        # As much again is kept free, for the slots that have not grown to their size yet.
        room = look.free_memory // (2 * memory_a_slot)
        if look.free_memory < memory_a_slot and self.slots > 1:
            self._lower(self.slots - 1, look.now)
        elif look.now - self._unsaturated_at > _SATURATED_SECONDS and self.slots > self._cpus:
            self._lower(max(self._cpus, self.slots // 2), look.now)
        elif self._calm_owed <= 0:
            self._grow(look, room)
            return
        self.best = self.slots
        self.bound = Bound.COLLISIONS if self._calm_owed > 0 else Bound.CPUS if room else Bound.MEMORY

    def _grow(self, look: Look, room: int) -> None:
        """Add a slot for each idle CPU, since a process that starts keeps one busy, or note what forbids that."""
        if self.slots >= self._troubled:
            self.safe = 0  # The failures have not come back.
        if self.slots >= self.most:
            self.bound = Bound.CAP
        elif look.idle_cpus < _IDLE_SHARE * self._cpus:
            self.bound = Bound.CPUS
        elif 4 * sum(self._slower) >= 3 * _COMPARED:
            self.bound = Bound.SLOWER
        elif not room:
            self.bound = Bound.MEMORY
        else:
            more = min(self.slots if self.safe else math.ceil(look.idle_cpus), room, self.slots, self.most - self.slots)
            self.slots, self.bound = self.slots + more, Bound.WORK
            self._calm_owed = _CALM if self.safe else 0
        self.best, self.peak = self.slots, max(self.peak, self.slots)
