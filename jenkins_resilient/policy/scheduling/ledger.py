"""Every test's result so far, and what each is still owed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from jenkins_resilient.events import AttemptFinished
from jenkins_resilient.model import Attempt, Case, NoResult, Placement, Plan, TestResult, Verdict, numbered
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.scheduling.breaker import Breaker
from jenkins_resilient.policy.scheduling.judging import judged
from jenkins_resilient.policy.terms import Rulebook, Terms


@dataclass(slots=True, eq=False)
class Entry:
    test: TestResult
    terms: Terms
    place: int
    """In the native order. The tests found in containers come after those of the plan."""
    step: Placement | None = Placement.FIRST
    """Where it runs next; None once it has its verdict."""
    not_before: float = 0.0
    """When the delay that it wants after a failure is over."""
    has_waited: bool = False
    """It was owed a retry while the run waited for an outage."""

    @property
    def case(self) -> Case:
        return self.test.case

    @property
    def is_owed(self) -> bool:
        """Whether it is owed an attempt, and not just repeats."""
        return self.step is not None and self.test.examination is None

    @property
    def is_dealt(self) -> bool:
        """Whether it waits for its first turn, which the dispatcher gives it."""
        return self.step is Placement.FIRST and not self.test.no_results


class Ledger:
    def __init__(self, plan: Plan, breaker: Breaker) -> None:
        self.plan = plan
        """Its `max_attempts` grows as containers turn out to hold more tests."""
        self._breaker = breaker
        self.rulebook = Rulebook(plan.rules, plan.timeout)
        self._quarantined = in_quarantine(plan.quarantine)
        self.entries: dict[str, Entry] = {}
        self._tests = 0
        self.to_rerun: dict[str, Entry] = {}
        """The tests that are owed a result."""
        self.to_retry: dict[str, Entry] = {}
        self.to_repeat: dict[str, Entry] = {}
        self.failures = sum(result.verdict is Verdict.FAILED for result in plan.settled)
        """How many tests that gate have failed for good."""
        self.red = bool(plan.problems or self.failures)
        """Whether the build is red for sure."""
        self.settled: list[TestResult] = []
        """The verdicts that nobody has collected yet."""

    def entry(self, case: Case) -> Entry:
        """A test's entry, which is added if it is not known yet."""
        if case.id not in self.entries:
            test = TestResult(case.id, Verdict.NOT_RUN, (), case, case.id in self._quarantined)
            self.entries[case.id] = Entry(test, self.rulebook.terms(case), len(self.entries))
            self._tests += not (case.container or case.ending)
            needed = max_attempts(max(1, self._tests) * self.plan.shards) if case.parent else 0
            if needed > self.plan.max_attempts and not self.plan.attempts_fixed:
                self.plan = replace(self.plan, max_attempts=needed)
        return self.entries[case.id]

    def terms_of(self, case: Case) -> Terms:
        return self.entries[case.id].terms

    def place_of(self, case: Case) -> int:
        return self.entries[case.id].place

    def with_subtests(self, event: AttemptFinished) -> AttemptFinished:
        """A test that passes by itself becomes the container of its subtests. In quarantine it stays one test."""
        entry = self.entries.get(event.id)
        if entry and entry.test.quarantined:
            attempts = (event.attempt, *(attempt for _, attempt in event.parts))
            return replace(event, attempt=max(attempts, key=lambda each: each.failed), parts=())
        if entry and not (entry.test.attempts or event.attempt.failed):
            entry.test = replace(entry.test, case=replace(entry.case, container=True))
        return event

    def resume(self, test: TestResult) -> None:
        """Go on from what a test has done in another scheduler."""
        entry = self.entry(test.case)
        entry.test = test
        self.review(entry)

    def add_attempt(self, entry: Entry, attempt: Attempt, now: float) -> None:
        test = entry.test
        entry.test = replace(test, attempts=(*test.attempts, attempt))
        if attempt.failed:
            entry.not_before = now + max([entry.terms.retry_delay, *test.case.delays[: len(test.attempts) + 1][-1:]])
        if test.attempts and not test.quarantined:
            self._breaker.hear(attempt)
        self.review(entry)

    def add_no_result(self, entry: Entry, no_result: NoResult) -> None:
        entry.test = replace(entry.test, no_results=(*entry.test.no_results, no_result))
        self.review(entry)

    def ending(self, case: Case) -> Entry:
        """The entry for a failed or unchecked ending. One that has been judged stays, and this one gets a number."""
        entries = (self.entry(replace(case, id=numbered(case.id, number))) for number in count(1))
        return next(entry for entry in entries if entry.step or not entry.test.attempts)

    def add_unchecked(self, entry: Entry, no_result: NoResult) -> None:
        """Note an unchecked ending. Several jobs may find it so before its turn; the last names all of its tests."""
        entry.test = replace(entry.test, no_results=(*entry.test.no_results[1:], no_result))
        self.review(entry)

    def add_repeat(self, entry: Entry, repeat: Attempt) -> None:
        entry.test = replace(entry.test, repeats=(*entry.test.repeats, repeat))
        self.review(entry)

    def add_run_for_a_neighbour(self, entry: Entry, execution: Attempt) -> None:
        entry.test = replace(entry.test, for_neighbours=(*entry.test.for_neighbours, execution))

    def review(self, entry: Entry) -> None:
        """Ask what comes next for it, as the build's colour and the breaker now stand."""
        test, step = judged(entry.test, self.plan, entry.terms, red=self.red, confirming=not self._breaker.is_open)
        entry.test, entry.step = test, step
        if step is None:
            self.close(entry)
            return
        owed = self.to_repeat if test.examination else self.to_retry if test.attempts else self.to_rerun
        if test.id not in owed:
            self._forget(entry)
            owed[test.id] = entry

    def _forget(self, entry: Entry) -> None:
        for owed in (self.to_rerun, self.to_retry, self.to_repeat):
            owed.pop(entry.test.id, None)

    def close(self, entry: Entry, note: str = "") -> None:
        """It runs no more, so its result stands as it is."""
        self._forget(entry)
        test = entry.test = replace(entry.test, note=note) if note else entry.test
        entry.step = None
        if self._has_a_row(test):
            self.settled.append(test)
        gates = test.broken and not test.quarantined
        self.failures += gates
        if (gates or test.verdict is Verdict.NOT_RUN) and not self.red:
            self.red = True
            # The retries that have made it red say nothing of the other failures.
            self._breaker.close()
            self.review_all()

    def review_all(self) -> None:
        for entry in self.owed():
            if entry.step:
                self.review(entry)

    def owed(self) -> list[Entry]:
        """The tests that are owed a retry or a result."""
        return [*self.to_retry.values(), *self.to_rerun.values()]

    def _has_a_row(self, test: TestResult) -> bool:
        """Whether it is reported. A clean ending is not, nor a container that ran to its end: its tests speak for it.

        An ending that was never checked adds nothing to a build that a test has made red.
        """
        if test.case.ending and not test.attempts:
            return not self.failures
        return not ((test.case.container or test.case.ending) and test.verdict is Verdict.PASSED)

    def results(self, unfinished: str) -> tuple[Sequence[TestResult], Sequence[TestResult]]:
        """The tests, and the containers that ran to their end. Those that were cut short get the note `unfinished`."""
        entries = sorted(self.entries.values(), key=lambda each: (self.entries.get(each.case.parent) or each).place)
        tests = [replace(each.test, note=unfinished) if each.is_owed else each.test for each in entries]
        containers = [test for test in tests if test.case.container and not self._has_a_row(test)]
        return [*self.plan.settled, *filter(self._has_a_row, tests)], containers
