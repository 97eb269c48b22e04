"""Every test's attempts so far, and how many more it is allowed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from jenkins_resilient.model import Attempt, Case, Outcome, Plan, TestResult, Verdict
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.scheduling import file_order
from jenkins_resilient.policy.scheduling.terms import Rulebook, Terms
from jenkins_resilient.policy.scheduling.verdicts import hangs, in_doubt, judge, tried

MOST_CONFIRMATIONS = 5
_NEEDS_EARLIER_TESTS = "it needs the earlier tests of its file, which jr keeps together from now on"


@dataclass(slots=True, eq=False)
class Entry:
    case: Case
    terms: Terms
    quarantined: bool
    attempts: list[Attempt] = field(default_factory=list)
    verdict: Verdict | None = None
    note: str = ""
    losses: int = 0

    @property
    def stands_aside(self) -> bool:
        """A container that ran to its end is no test, as those found in it speak for it. Nor is a clean ending."""
        return (self.case.container or self.case.ending) and self.verdict is Verdict.PASSED

    @property
    def missed(self) -> int:
        """How often it was skipped after a failure before it had its first turn."""
        return len(self.attempts) - len(tried(self.attempts))

    def result(self, unfinished: str = "") -> TestResult:
        verdict = self.verdict or (Verdict.FAILED if tried(self.attempts) else Verdict.NOT_RUN)
        note = self.note if self.verdict else unfinished
        return TestResult(self.case.id, verdict, tuple(self.attempts), self.case, self.quarantined, note)


class Ledger:
    def __init__(self, plan: Plan, earlier: Iterable[TestResult]) -> None:
        self._plan = plan
        self.rulebook = Rulebook(plan.rules, plan.timeout)
        self._quarantined = in_quarantine(plan.quarantine)
        self.has_failure = any(result.verdict is Verdict.FAILED for result in plan.settled)
        """Whether a test that gates has failed for good."""
        self._red = bool(plan.problems) or self.has_failure
        self._failed_confirmations = 0
        self._tests = 0
        self.max_attempts = plan.max_attempts
        self.entries: dict[str, Entry] = {}
        self.unsettled: dict[str, Entry] = {}
        """The tests that have failed and are owed another attempt."""
        self.doubted: dict[str, Entry] = {}
        """The tests that have only been skipped after a failure in their process, and are owed their turn."""
        self.endings: dict[str, Entry] = {}
        """The failed endings that are owed their one repeat."""
        self.settled: list[TestResult] = []
        """Verdicts that nobody has collected yet."""
        self.notices: list[str] = []
        """Likewise."""
        for case in plan.cases:
            self.entry(case)
        for result in earlier:
            entry = self.entry(result.case)
            entry.attempts = list(result.attempts)
            if entry.attempts:
                self.review(entry)
            else:
                self.give_up(entry, result.note)

    def entry(self, case: Case) -> Entry:
        if case.id not in self.entries:
            self.entries[case.id] = Entry(case, self.rulebook.terms(case), case.id in self._quarantined)
            self._tests += not (case.container or case.ending)
            if case.parent and not self._plan.attempts_fixed:
                self.max_attempts = max(self.max_attempts, max_attempts(max(1, self._tests) * self._plan.shards))
        return self.entries[case.id]

    def _budget(self, entry: Entry) -> int:
        least = 0 if self._plan.attempts_fixed else entry.case.attempts
        budget = entry.terms.attempts or max(self.max_attempts, self._plan.raised.get(entry.case.id, 0), least)
        return budget + entry.missed

    @property
    def red(self) -> bool:
        """Whether the build is red for sure."""
        return self._red

    def allowed(self, entry: Entry) -> int:
        """Once the build is red for sure, more attempts would only cost time."""
        if not self._red:
            return self._budget(entry)
        return min(self._budget(entry), entry.missed + (1 if self._failed_confirmations >= MOST_CONFIRMATIONS else 2))

    def add(self, case: Case, attempt: Attempt) -> None:
        entry = self.entry(case)
        confirming = self._red and case.id in self.unsettled and not entry.quarantined
        entry.attempts.append(attempt)
        self.review(entry)
        if confirming:
            self._failed_confirmations = 0 if entry.verdict is Verdict.FLAKY else self._failed_confirmations + 1

    def review(self, entry: Entry) -> None:
        # A failed test stays failed even if it passes when its file runs again for another test's sake.
        if entry.verdict is Verdict.FAILED:
            return
        if entry.case.ending:
            self._review_ending(entry)
            return
        if in_doubt(entry.attempts):
            if entry.verdict is None:
                self.doubted[entry.case.id] = entry
            return
        self.doubted.pop(entry.case.id, None)
        verdict = self._judge(entry)
        if verdict is None:
            entry.verdict = None
            self.unsettled[entry.case.id] = entry
        elif verdict is not entry.verdict:
            self._settle(entry, verdict, self._explain(entry, verdict))

    def _judge(self, entry: Entry) -> Verdict | None:
        allowed, timeout = self.allowed(entry), entry.terms.timeout
        if not any(attempt.apart and attempt.failed for attempt in entry.attempts):
            return judge(entry.attempts, allowed, timeout)
        if file_order.needs_earlier_tests(entry.attempts):
            if not any(attempt.unfair for attempt in entry.attempts):
                self.notices.append(f"{entry.case.id}: {_NEEDS_EARLIER_TESTS}")
            entry.attempts = file_order.with_failures_apart_unfair(entry.attempts)
        verdict = judge(entry.attempts, allowed, timeout)
        if verdict is Verdict.FLAKY and entry.verdict is None:
            if file_order.awaits_confirmation(entry.attempts):
                return None
            if file_order.passed_by_luck(entry.attempts, self._budget(entry)):
                return Verdict.FAILED
        may_go_on = allowed > 1 + entry.missed and not hangs(entry.attempts, timeout)
        if verdict is Verdict.FAILED and may_go_on and file_order.is_owed_company(entry.attempts):
            return None
        return verdict

    def _review_ending(self, entry: Entry) -> None:
        first, last = entry.attempts[0], entry.attempts[-1]
        if last.outcome is Outcome.PASSED:
            self._settle(entry, Verdict.PASSED if first.unfair else Verdict.FLAKY, "")
        elif len(entry.attempts) > 1 or first.final or self._budget(entry) < 2:
            self.fail_ending(entry, "")
        else:
            self.endings[entry.case.id] = entry

    def fail_ending(self, entry: Entry, note: str) -> None:
        entry.attempts = [replace(attempt, unfair=False) for attempt in entry.attempts]
        self._settle(entry, Verdict.FAILED, note)

    def dismiss_ending(self, entry: Entry) -> None:
        self._settle(entry, Verdict.PASSED, "")

    def give_up(self, entry: Entry, reason: str) -> None:
        """No attempt can be had, or no further one."""
        if entry.verdict is None:
            if entry.case.ending:
                self.fail_ending(entry, f"it could not be retried: {reason}")
            elif in_doubt(entry.attempts):
                # Where the failure makes the build red, the tests that it kept from running need not share the blame.
                verdict = Verdict.SKIPPED if self.has_failure else Verdict.NOT_RUN
                self._settle(entry, verdict, f"it was skipped after a failure in its process, and {reason}")
            elif entry.attempts:
                self._settle(entry, Verdict.FAILED, f"it could not be retried: {reason}")
            else:
                self._settle(entry, Verdict.NOT_RUN, reason)

    def _explain(self, entry: Entry, verdict: Verdict) -> str:
        if any(attempt.unfair for attempt in entry.attempts):
            return _NEEDS_EARLIER_TESTS
        if verdict is Verdict.FLAKY and entry.attempts[-1].failed:
            return "it passed, then failed when it ran again for another test's sake"
        if verdict is not Verdict.FAILED:
            return ""
        if any(attempt.final for attempt in entry.attempts):
            return "a failure of this kind is never retried"
        if entry.attempts[-1].outcome is Outcome.PASSED:
            return "it passed only after its attempts were used up"
        if len(entry.attempts) >= self._budget(entry):
            return ""
        if hangs(entry.attempts, entry.terms.timeout):
            return "retries stopped after it hung twice"
        return "retries stopped early, as the build was already red"

    def _settle(self, entry: Entry, verdict: Verdict, note: str) -> None:
        first = entry.verdict is None
        entry.verdict, entry.note = verdict, note
        self.unsettled.pop(entry.case.id, None)
        self.doubted.pop(entry.case.id, None)
        self.endings.pop(entry.case.id, None)
        if verdict is Verdict.FAILED and not entry.quarantined:
            self.has_failure = True
        if verdict is Verdict.NOT_RUN or self.has_failure:
            self._red = True
        if first and not entry.stands_aside:
            self.settled.append(entry.result())

    def results(self, unfinished: str) -> tuple[Sequence[TestResult], Sequence[TestResult]]:
        """The tests and the containers that stand aside, in the plan's order. `unfinished` is for those cut short."""
        place = {case.id: index for index, case in enumerate(self._plan.cases)}
        last = len(place)
        entries = sorted(self.entries.values(), key=lambda entry: place.get(entry.case.parent or entry.case.id, last))
        tests = [entry.result(unfinished) for entry in entries if not entry.stands_aside]
        containers = [entry.result() for entry in entries if entry.stands_aside and entry.case.container]
        return [*self._plan.settled, *tests], containers
