"""Every test's attempts so far, and how many more it is allowed."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from jenkins_resilient.model import Attempt, Case, Outcome, Plan, TestResult, Verdict
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.scheduling import file_order
from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.outages import Outages
from jenkins_resilient.policy.scheduling.terms import Rulebook
from jenkins_resilient.policy.scheduling.verdicts import (
    hangs,
    in_doubt,
    judge,
    killed_before_failing,
    with_hangs_marked,
)

MOST_CONFIRMATIONS = 5
_MASS_FAILURE = 100
_MOST_SECONDS_OF_EARLIER_FILES = 30.0


def _need(entry: Entry) -> str:
    needed = "tests in earlier files" if entry.company == "suite" else "the earlier tests of its file"
    return f"it needs {needed}, which jr keeps together with it from now on"


class Ledger:
    def __init__(self, plan: Plan, earlier: Iterable[TestResult], files: file_order.Files) -> None:
        self._plan, self._files = plan, files
        self.rulebook = Rulebook(plan.rules, plan.timeout)
        self._quarantined = in_quarantine(plan.quarantine)
        self.failures = sum(result.verdict is Verdict.FAILED for result in plan.settled)
        """How many tests that gate have failed for good."""
        self.red = bool(plan.problems or self.failures)
        """Whether the build is red for sure."""
        self._failed_confirmations = 0
        self._failed_in_company = 0
        """Second attempts in a row that have failed beside other jobs."""
        self._failed_files: set[str] = set()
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
        self.outages = Outages(plan.isolation)
        for case in plan.cases:
            self.entry(case)
        for result in earlier:
            entry = self.entry(result.case)
            entry.attempts = list(result.attempts)
            if entry.attempts:
                self.outages.observe(entry)
                self.review(entry)
            else:
                self.give_up(entry, result.note)

    def entry(self, case: Case) -> Entry:
        if case.id not in self.entries:
            terms = self.rulebook.terms(case)
            self.entries[case.id] = Entry(case, terms, case.id in self._quarantined, len(self.entries))
            self._tests += not (case.container or case.ending)
            if case.parent and not self._plan.attempts_fixed:
                self.max_attempts = max(self.max_attempts, max_attempts(max(1, self._tests) * self._plan.shards))
        return self.entries[case.id]

    def _budget(self, entry: Entry) -> int:
        least = 0 if self._plan.attempts_fixed else entry.case.attempts
        budget = entry.terms.attempts or max(self.max_attempts, self._plan.raised.get(entry.case.id, 0), least)
        return budget + entry.missed

    def allowed(self, entry: Entry) -> int:
        """Once the build is red for sure, more attempts would only cost time."""
        if not self.red:
            return self._budget(entry)
        # A retry that ran beside other jobs confirms nothing.
        before = max(entry.missed + 1, entry.crowded_attempt)
        return min(self._budget(entry), before + (self._failed_confirmations < MOST_CONFIRMATIONS))

    def spare(self, entry: Entry) -> int:
        """How many more attempts it can fail without a verdict."""
        return self.allowed(entry) - len(entry.attempts) - 1

    def is_late(self, entry: Entry) -> bool:
        """Whether its next attempt is a third or later one, or may be its last. Those run alone, in a new process."""
        return len(entry.attempts) > 1 or self.spare(entry) < 1 or entry.attempts[-1].outcome is Outcome.TIMED_OUT

    def add(self, case: Case, attempt: Attempt) -> None:
        entry = self.entry(case)
        is_owed = case.id in self.unsettled and not entry.quarantined
        # The probes of an outage that never ends have confirmed its failures by the time the build is red.
        confirming = is_owed and (self.red or entry.attempts[-1].outage)
        entry.attempts.append(attempt)
        if entry.attempts[0].learned and (limit := self._plan.learned.get(case.parent or case.id)):
            entry.attempts = with_hangs_marked(entry.attempts, limit)
        self.outages.observe(entry)
        self.review(entry)
        if confirming:
            self._count_confirmation(passed=entry.verdict is Verdict.FLAKY)
        elif is_owed and len(entry.attempts) == entry.crowded_attempt:
            self._failed_in_company = self._failed_in_company + 1 if attempt.failed else 0

    def _count_confirmation(self, *, passed: bool) -> None:
        """In a mass failure, one that fails alone shows that those before it did not fail for lack of room."""
        if passed:
            self._failed_confirmations = self._failed_in_company = 0
        elif len(self.unsettled) >= _MASS_FAILURE:
            self._failed_confirmations += 1 + self._failed_in_company
            self._failed_in_company = 0
        else:
            self._failed_confirmations += 1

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
        if verdict is Verdict.FAILED and (company := self._missed_company(entry)):
            entry.company, entry.attempts, verdict = company, file_order.as_apart(entry.attempts), None
        if verdict is None:
            entry.verdict = None
            self.unsettled[entry.case.id] = entry
        elif verdict is not entry.verdict:
            self._settle(entry, verdict, self._explain(entry, verdict))

    def _missed_company(self, entry: Entry) -> Literal["", "file", "suite"]:
        """Before a failure turns the build red: might it have lacked what earlier tests provide when they pass?"""
        attempts = entry.attempts
        if self.red or entry.company or entry.case.group or entry.quarantined or self._budget(entry) < 2:
            return ""
        if not all(attempt.outcome is Outcome.FAILED and not attempt.final for attempt in attempts):
            return ""
        if self._plan.sessions and not entry.followed_the_suite and file_order.may_lack_state(attempts):
            earlier = self._files.before(entry.case, in_any_file=True)
            seconds = sum(map(self._usual_seconds, earlier))
            if len(earlier) > len(self._files.before(entry.case)) and seconds < _MOST_SECONDS_OF_EARLIER_FILES:
                return "suite"
        earlier = self._files.before(entry.case) if not attempts[0].apart else ()
        flaked = (self.entries[case.id].verdict is Verdict.FLAKY for case in earlier if case.id in self.entries)
        return "file" if any(flaked) else ""

    def _usual_seconds(self, case: Case) -> float:
        entry = self.entries.get(case.id)
        return entry.attempts[-1].seconds if entry and entry.attempts else self._plan.estimates.get(case.id, 1.0)

    def _judge(self, entry: Entry) -> Verdict | None:
        allowed, timeout = self.allowed(entry), entry.terms.timeout
        if not any(attempt.apart and attempt.failed for attempt in entry.attempts):
            return judge(entry.attempts, allowed, timeout)
        if file_order.needs_earlier_tests(entry.attempts):
            if not any(attempt.unfair for attempt in entry.attempts):
                self.notices.append(f"{entry.case.id}: {_need(entry)}")
            if entry.company == "suite":
                entry.case = replace(entry.case, group=file_order.EARLIER_FILES)
            entry.attempts = file_order.with_failures_apart_unfair(entry.attempts)
        verdict = judge(entry.attempts, allowed, timeout)
        if verdict is Verdict.FLAKY and entry.verdict is None:
            if file_order.awaits_confirmation(entry.attempts):
                return None
            if file_order.passed_by_luck(entry.attempts, self._budget(entry)):
                return Verdict.FAILED
        may_go_on = allowed > 1 + entry.missed and not hangs(entry.attempts, timeout)
        # Running a broken file again for each of its tests would only cost time.
        may_go_on = may_go_on and entry.case.file not in self._failed_files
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
                verdict = Verdict.SKIPPED if self.failures else Verdict.NOT_RUN
                self._settle(entry, verdict, f"it was skipped after a failure in its process, and {reason}")
            elif entry.attempts:
                self._settle(entry, Verdict.FAILED, f"it could not be retried: {reason}")
            else:
                self._settle(entry, Verdict.NOT_RUN, reason)

    def _explain(self, entry: Entry, verdict: Verdict) -> str:
        if any(attempt.unfair for attempt in entry.attempts):
            return _need(entry)
        if struck := killed_before_failing(entry.attempts):
            return (
                f"it failed after an attempt was ended ({struck.message}), which may have left something behind;"
                " it has its full limit in the next run"
            )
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
        if verdict is Verdict.FAILED and entry.verdict is not verdict and not entry.quarantined:
            self.failures += 1
            self._failed_files.add(entry.case.file)
        entry.verdict, entry.note = verdict, note
        self.unsettled.pop(entry.case.id, None)
        self.doubted.pop(entry.case.id, None)
        self.endings.pop(entry.case.id, None)
        self.outages.forget(entry)
        if verdict is Verdict.NOT_RUN or self.failures:
            self.red = True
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
