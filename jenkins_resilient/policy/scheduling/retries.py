"""What runs after the first attempts: a failed test, then the skips in doubt, then a failed ending."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from jenkins_resilient.model import Case, Outcome, Plan, Verdict
from jenkins_resilient.policy.scheduling import file_order
from jenkins_resilient.policy.scheduling.doubts import Doubts
from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.ledger import Ledger
from jenkins_resilient.policy.scheduling.units import groups


@dataclass(frozen=True, slots=True)
class Retry:
    cases: Sequence[Case]
    pause: float = 0.0
    """Seconds of quiet before it starts."""
    notice: str = ""
    not_before: float = 0.0


def _after_a_pause(cases: Sequence[Case], entry: Entry) -> Retry:
    """For a passing disturbance to pass."""
    made = len(entry.attempts)
    pause = 0.0 if made < 2 else min(2.0, 0.1 * 2.0 ** (made - 2))
    return Retry(cases, pause, not_before=entry.failed_at + entry.delay)


class Retries:
    """`files` may hold tests that the plan leaves out. They can run for another test's sake, unrecorded."""

    def __init__(self, plan: Plan, ledger: Ledger, files: file_order.Files, slots: int) -> None:
        self._is_one_session = slots == 1 and plan.sessions and plan.isolation.shares
        self._plan, self._ledger, self._files = plan, ledger, files
        self.groups = groups(plan.cases, plan.isolation)
        self._doubts = Doubts(ledger, self.groups, plan)

    def __bool__(self) -> bool:
        return bool(self._ledger.unsettled or self._ledger.doubted or self._ledger.endings)

    def next(self) -> Retry | None:
        if entry := self._next_failure():
            return self.of(entry)
        if cases := self._doubts.next_job():
            return Retry(cases)
        return self._next_ending()

    def _next_failure(self) -> Entry | None:
        """One test has all its attempts before the next has any, so that a red build is known for sure soon."""
        ledger = self._ledger
        while ledger.unsettled:
            # A later test may need the earlier ones to run again, which a build that is red can do without.
            waiting = ledger.unsettled.values()
            entry = next(iter(waiting)) if ledger.red else min(waiting, key=lambda each: each.place)
            ledger.review(entry)
            if not all(test in ledger.entries for test in entry.attempts[entry.missed].shared_with):
                ledger.give_up(entry, "the tests that shared its process are not here")
            if entry.verdict is None:
                return entry
        return None

    def of(self, entry: Entry) -> Retry:
        entries = self._ledger.entries
        key = entries.get(entry.case.parent, entry).case.together(self._plan.isolation)
        if group := [other for other in self.groups.get(key, ()) if entries[other.id].attempts]:
            return _after_a_pause(group, entry)
        if file_order.wants_company(entry.attempts, self._ledger.allowed(entry)):
            scope = entry.company or "file"
            notice = f"{entry.case.id} is tried after the earlier tests of its {scope}, which run again for its sake"
            return Retry(self._with_earlier_tests(entry), notice=notice)
        if file_order.awaits_confirmation(entry.attempts):
            return Retry([entry.case])
        sharers = (entries[test].case for test in entry.attempts[entry.missed].shared_with if test in entries)
        return _after_a_pause([*sharers, entry.case], entry)

    def _with_earlier_tests(self, entry: Entry) -> list[Case]:
        """Later tests of the file that have never run in their place have their try in the same job."""
        unsettled = self._ledger.unsettled
        waiting = [unsettled[case.id] for case in self._files.of(entry.case) if case.id in unsettled]
        last = [other for other in waiting if other is entry or file_order.is_owed_company(other.attempts)][-1]
        before = self._files.before(last.case, in_any_file=entry.company == "suite")
        earlier = (case for case in before if case.id == entry.case.id or self._may_join(case))
        entries = self._ledger.entries
        return [*(entries[case.id].case if case.id in entries else case for case in earlier), last.case]

    def _may_join(self, case: Case) -> bool:
        """A test that takes its process down would keep those after it from their turn."""
        entry = self._ledger.entries.get(case.id)
        if entry is None:
            return True
        return bool(entry.attempts) and entry.attempts[-1].outcome not in (Outcome.CRASHED, Outcome.TIMED_OUT)

    def _next_ending(self) -> Retry | None:
        ledger = self._ledger
        while ledger.endings:
            entry = next(iter(ledger.endings.values()))
            first = entry.attempts[0]
            ending, tests = entry.case, first.shared_with
            if self._is_one_session and first.unfair and not first.late:
                # Plain pytest would show every check the whole suite, and one such repeat settles all doubts.
                ending = replace(ending, selector="")
                tests = tuple(case.id for case in self._plan.cases if not case.isolated)
                for other in list(ledger.endings.values())[1:]:
                    if other.attempts[0].unfair:
                        ledger.dismiss_ending(other)
            involved = [ledger.entries[test] for test in tests if test in ledger.entries]
            cases = [other.case for other in involved if other.verdict not in (Verdict.FAILED, Verdict.NOT_RUN)]
            if first.unfair and (ledger.red or not cases or (first.late and _fail_late_alone(involved))):
                ledger.dismiss_ending(entry)
            elif ledger.red:
                ledger.fail_ending(entry, "it was not retried, as the build was already red")
            elif not cases or len(involved) < len(tests):
                ledger.give_up(entry, "the tests that led to it cannot all run again")
            else:
                count = "1 test runs" if len(cases) == 1 else f"{len(cases):,} tests run"
                return Retry([*cases, ending], notice=f"{count} again, to retry what failed at the end: {ending.id}")
        return None


def _fail_late_alone(entries: Sequence[Entry]) -> bool:
    """Whether each late error has come up again in its test's own process, and so is that test's own."""
    struck = [entry for entry in entries if entry.attempts and entry.attempts[0].late]
    return bool(struck) and all(any(attempt.late for attempt in entry.attempts[1:]) for entry in struck)
