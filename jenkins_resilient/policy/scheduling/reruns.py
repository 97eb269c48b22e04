"""Chooses what runs again next: a round of second attempts, a lone retry, a probe or a repeat."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from jenkins_resilient.model import Case, Isolation, Placement
from jenkins_resilient.policy.causes import disturbance_in
from jenkins_resilient.policy.scheduling.breaker import Breaker
from jenkins_resilient.policy.scheduling.dispatcher import START_SECONDS, Dispatcher
from jenkins_resilient.policy.scheduling.judging import allowed_attempts
from jenkins_resilient.policy.scheduling.ladder import spare_attempts
from jenkins_resilient.policy.scheduling.ledger import Entry, Ledger
from jenkins_resilient.policy.scheduling.units import Units


@dataclass(frozen=True, slots=True)
class Rerun:
    """One job's worth."""

    tests: Sequence[Case]
    subjects: Sequence[Entry]
    """Those of them that run for their own sake."""
    placement: Placement
    locks: frozenset[str]
    needs_the_machine: bool
    """A rule wants nothing beside one of its tests."""


def _seconds(entry: Entry) -> float:
    return entry.test.attempts[-1].seconds if entry.test.attempts else 0.0


class Reruns:
    """With `retries` off, only tests without a result run again, and only where that takes no other test."""

    def __init__(
        self, ledger: Ledger, units: Units, breaker: Breaker, dispatcher: Dispatcher, *, retries: bool
    ) -> None:
        self._ledger, self._units, self._breaker, self._dispatcher = ledger, units, breaker, dispatcher
        self._plan, self._retries = ledger.plan, retries
        self.repeat_seconds_left = ledger.plan.repeat_time
        self._probe_at: float | None = None
        self._given_room: set[Entry] = set()
        self.wake_at: float | None = None
        """When a pause ends, if `lone_job` has found nothing to do until then."""
        self.notices: list[str] = []

    @property
    def are_owed(self) -> bool:
        if self._retries:
            return bool(self._ledger.to_rerun or self._ledger.to_retry or self._ledger.to_repeat)
        return any(entry.step is not Placement.UNIT for entry in self._ledger.to_rerun.values())

    def shared_jobs(self, running: Container[str], room: int, now: float) -> Iterator[Rerun]:
        """The jobs for free slots, with at most `room` retries. Each must be seated before the next is asked for."""
        ledger = self._ledger
        waiting = [each for each in ledger.to_rerun.values() if each.step is Placement.FIRST and not each.terms.alone]
        yield from self._packed([each for each in waiting if each.case.id not in running], Placement.FIRST)
        if room > 0:
            due = [each for each in self._second_attempts() if each.case.id not in running and each.not_before <= now]
            yield from self._packed(sorted(due, key=_seconds, reverse=True)[:room], Placement.SHARED)

    def _second_attempts(self) -> list[Entry]:
        may_share = self._retries and not self._plan.shared_environment
        return [each for each in self._ledger.to_retry.values() if may_share and each.step is Placement.SHARED]

    def wants_room(self, now: float) -> bool:
        """Whether a session should end, since the run would otherwise wait for a long second attempt at its end."""
        if self._dispatcher.slots == 1 or self._dispatcher.free_slots:
            return False
        waiting = (each for each in self._second_attempts() if each not in self._given_room)
        longest = max(waiting, key=_seconds, default=None)
        if longest and _seconds(longest) >= max(START_SECONDS, self._dispatcher.even_out(now) - START_SECONDS):
            self._given_room.add(longest)
            return True
        return False

    def _packed(self, entries: Sequence[Entry], placement: Placement) -> Iterator[Rerun]:
        """Spread them over the free slots, but give each process enough work to repay its start."""
        by_process: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_process[self._process_of(entry.case)].append(entry)
        enough = max(START_SECONDS, sum(map(_seconds, entries)) / max(1, self._dispatcher.free_slots))
        for sharers in by_process.values():
            while sharers and self._dispatcher.free_slots:
                taken, seconds = 0, 0.0
                while taken < len(sharers) and seconds < enough:
                    taken, seconds = taken + 1, seconds + _seconds(sharers[taken])
                rerun = self._rerun(sorted(sharers[:taken], key=lambda entry: entry.place), placement)
                sharers = sharers[taken:]
                if rerun and self._dispatcher.are_free(rerun.locks) and not rerun.needs_the_machine:
                    yield rerun

    def _process_of(self, case: Case) -> str:
        """Tests with the same answer can share a process."""
        if self._plan.isolation is Isolation.TEST or case.isolated or self._units.holds_known_tests(case):
            return case.id
        if self._plan.isolation is Isolation.FILE:
            return self._units.name_of(case) or case.id
        return case.batch or case.parent or ("" if self._plan.sessions else case.id)

    def _rerun(self, subjects: Sequence[Entry], placement: Placement) -> Rerun | None:
        """In a whole unit, every test that is owed the same kind of execution has it.

        None if the first of them needs tests that may not run again. It then has its verdict.
        """
        entries, first = self._ledger.entries, subjects[0]
        unit = None
        takes_its_unit = self._plan.isolation is Isolation.FILE or self._units.holds_known_tests(first.case)
        if takes_its_unit or placement is Placement.UNIT:
            unit = self._units.tests_with(first)
            if unit is None:
                self._ledger.close(first, "the tests that it would be retried with may not run again")
                return None
            known = (entries[case.id] for case in unit if case.id in entries)
            if first.test.examination:
                subjects = [each for each in known if each.test.examination and each.step is first.step]
            else:
                subjects = [each for each in known if each.is_owed]
        tests = unit or [entry.case for entry in subjects]
        names = {name for case in tests for name in (case.id, case.parent) if name in entries}
        # A framework may run other tests of a container along with one, so two jobs never work in the same.
        locks = {f"unit {self._units.name_of(case)}" for case in tests if unit or case.parent}
        terms = [entries[name].terms for name in names]
        locks.update(*(each.locks for each in terms))
        return Rerun(tests, subjects, placement, frozenset(locks), any(each.alone for each in terms))

    def lone_job(self, now: float) -> Rerun | None:
        """What runs next with nothing beside it. Repeats come last."""
        self.wake_at = None
        self._ledger.review_all()
        while entry := self._next_owed(now):
            if now < entry.not_before:
                self.wake_at = entry.not_before
                return None
            if rerun := self._rerun([entry], Placement.UNIT if entry.step is Placement.UNIT else Placement.ALONE):
                if rerun.placement is Placement.UNIT and len(rerun.tests) > 1:
                    self.notices.append(f"the tests that go with {entry.case.id} run again for its sake")
                return rerun
        return self._next_repeat() if self._retries and not self.wake_at else None

    def _next_owed(self, now: float) -> Entry | None:
        """Second attempts come first, until the breaker opens. Then one test has all its own, to know the colour soon.

        The tests without a result come last, since the retry of a unit may give them one on the way.
        """
        ledger = self._ledger
        if not self._retries:
            return next((each for each in ledger.to_rerun.values() if each.step is not Placement.UNIT), None)
        if self._breaker.outage and ledger.to_retry and not ledger.red:
            return self._next_probe(now)
        is_closed = not self._breaker.is_open

        def turn(entry: Entry) -> tuple[bool, bool, int]:
            return not entry.test.attempts, is_closed and len(entry.test.attempts) > 1, entry.place

        return min(ledger.owed(), key=turn, default=None)

    def _next_probe(self, now: float) -> Entry | None:
        """The retry that finds out whether an outage is over, once its pause has passed. It is no test's last."""
        ledger, waiting = self._ledger, self._ledger.to_retry.values()
        spare = {
            each: spare_attempts(each.test.attempts, allowed_attempts(each.test, ledger.plan, each.terms))
            for each in waiting
            if each.step is not Placement.UNIT and not each.test.quarantined
        }
        pause = self._breaker.pause(sum(max(0, count) for count in spare.values()))
        if self._probe_at is None:
            self._probe_at = now + pause
            self.notices.append(f"retries keep failing by what looks like an outage ({self._breaker.outage}); waiting")
        if now < self._probe_at:
            self.wake_at = self._probe_at
            return None
        self._probe_at = None
        self._breaker.waited(pause)
        for entry in waiting:
            entry.has_waited = True
        if not self._breaker.outage:
            return self._next_owed(now)
        return max(spare, key=lambda each: (spare[each] > 0, bool(disturbance_in(each.test.attempts[-1])), spare[each]))

    def _next_repeat(self) -> Rerun | None:
        """One test has all its repeats before the next has any. What does not fit in their time is carried over."""
        ledger = self._ledger
        while entry := next(iter(ledger.to_repeat.values()), None):
            if ledger.red:
                ledger.close(entry, "it was not repeated, as the build was already red")
                continue
            rerun = self._rerun(self._repeated_with(entry), entry.step or Placement.ALONE)
            if rerun is None:
                continue
            known = (ledger.entries[case.id] for case in rerun.tests if case.id in ledger.entries)
            if sum(map(_seconds, known)) < self.repeat_seconds_left:
                return rerun
            ledger.close(entry, "further repeats did not fit into repeat-time, so its evidence is carried over")
            self.notices.append("some repeats did not fit into repeat-time, and are carried over to the next build")
        return None

    def _repeated_with(self, entry: Entry) -> list[Entry]:
        """Tests that have not failed in this run may share a process."""
        if entry.step is not Placement.SHARED:
            return [entry]
        process = self._process_of(entry.case)
        unfailed = (each for each in self._ledger.to_repeat.values() if each.step is Placement.SHARED)
        sharers = (each for each in unfailed if self._process_of(each.case) == process)
        return sorted(sharers, key=lambda each: each.place)
