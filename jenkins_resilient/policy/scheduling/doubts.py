"""Skips that may be the doing of an earlier failure in the same process, and the jobs that find out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from jenkins_resilient.model import Case, Plan, Verdict
from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.ledger import MOST_CONFIRMATIONS, Ledger

# More than one, since a job can be lost, and a flaky companion can fail once more.
_MOST_LEADS = 3


class Doubts:
    """Asked only once every failed test has its verdict, as their retries may clear up the skips on the way."""

    def __init__(self, ledger: Ledger, groups: Mapping[str, Sequence[Case]], plan: Plan) -> None:
        self._ledger = ledger
        self._groups = groups
        self._isolation = plan.isolation
        self._sessions = plan.sessions and plan.isolation.shares
        self._repeated: set[str] = set()
        """The containers that have run again whole."""
        self._leads: Counter[str] = Counter()
        """How many jobs were started for each test's sake."""
        self._jobs_while_red = 0

    def next_job(self) -> Sequence[Case]:
        """Empty once no skip is in doubt."""
        ledger = self._ledger
        while ledger.doubted:
            entry = next(iter(ledger.doubted.values()))
            if reason := self._obstacle(entry):
                ledger.give_up(entry, reason)
                continue
            self._jobs_while_red += ledger.failures > 0
            if containers := self._containers(entry):
                self._repeated.update(case.id for case in containers)
                return containers
            self._leads[entry.case.id] += 1
            return self._companions(entry) or self._batch(entry.case, (other.case for other in ledger.doubted.values()))
        return ()

    def _group(self, entry: Entry) -> list[Entry]:
        members = self._groups.get(entry.case.together(self._isolation), ()) if not entry.case.parent else ()
        return [self._ledger.entries[case.id] for case in members]

    def _obstacle(self, entry: Entry) -> str:
        if self._jobs_while_red >= MOST_CONFIRMATIONS:
            return "the build was already red"
        if entry.case.group and any(other.verdict is Verdict.FAILED for other in self._group(entry)):
            return "it builds on a test that failed"
        if self._leads[entry.case.id] >= _MOST_LEADS:
            return "it never had its turn in a process without one"
        return ""

    def _companions(self, entry: Entry) -> list[Case]:
        return [other.case for other in self._group(entry) if other.attempts and other.verdict is not Verdict.FAILED]

    def _containers(self, entry: Entry) -> Sequence[Case]:
        """A container runs all its skipped tests in one job, unless it holds a test that must not run again."""
        entries = self._ledger.entries
        if entry.case.parent not in entries or entry.case.parent in self._repeated:
            return ()
        barred = self._repeated | {
            other.case.parent or other.case.id
            for other in entries.values()
            if other.verdict is Verdict.FAILED or (other.terms.attempts == 1 and other.verdict is Verdict.PASSED)
        }
        if entry.case.parent in barred:
            return ()
        wanted = dict.fromkeys(other.case.parent or other.case.id for other in self._ledger.doubted.values())
        cases = (entries[test].case for test in wanted if test in entries and test not in barred)
        return self._batch(entries[entry.case.parent].case, cases)

    def _batch(self, first: Case, cases: Iterable[Case]) -> list[Case]:
        if first.isolated or not (first.batch or self._sessions):
            return [first]
        others = (case for case in cases if case.batch == first.batch and case.id != first.id)
        return [first, *(case for case in others if case.parent or not case.together(self._isolation))]
