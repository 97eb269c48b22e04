"""Units, which are the tests that the native tool runs together and in order, and what runs when one is run again."""

from collections.abc import Iterable, Sequence

from jenkins_resilient.model import Case, Isolation, Outcome, Verdict
from jenkins_resilient.policy.scheduling.ladder import is_shared_failure
from jenkins_resilient.policy.scheduling.ledger import Entry, Ledger
from jenkins_resilient.policy.terms import Reason, may_run_again


class Units:
    """They may hold tests that the plan leaves to another shard or tier. Those can run for a neighbour, unrecorded."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._isolation = ledger.plan.isolation
        self._members: dict[str, list[Case]] = {}
        self._predecessors: dict[str, int] = {}

    def add(self, cases: Iterable[Case]) -> None:
        for case in cases:
            if case.id not in self._predecessors and (name := self.name_of(case)):
                members = self._members.setdefault(name, [])
                self._predecessors[case.id] = len(members)
                members.append(case)

    def name_of(self, case: Case) -> str:
        """Empty for a test that is a unit by itself."""
        if case.parent:
            return case.parent
        stands_alone = case.container or case.ending or case.isolated or self._isolation is Isolation.TEST
        return "" if stands_alone else case.group or case.file

    def holds_known_tests(self, case: Case) -> bool:
        return bool(self._tests_in(case))

    def _tests_in(self, case: Case) -> Sequence[Case]:
        return self._members.get(case.id, ()) if case.container else ()

    def predecessors(self, case: Case) -> int:
        """How many tests come before it in its unit."""
        return self._predecessors.get(case.id, 0)

    def tests_with(self, entry: Entry) -> list[Case] | None:
        """The tests of its whole unit, itself among them, as far as they may run again.

        A failure of no single test is retried with all that it belongs to or not at all, which gives None.
        """
        entries, test = self._ledger.entries, entry.test
        if not (is_shared_failure(test) or test.case.container):
            members = self._members.get(self.name_of(test.case), [test.case])
            return [self._as_planned(case) for case in members if case.id == test.id or self._may_join(case)]
        sharers = test.shared_with
        if not all(sharer in entries for sharer in sharers):
            return None
        cases = [*(entries[sharer].case for sharer in sharers if sharer != test.id), test.case]
        tests = [each for case in cases for each in (*self._tests_in(case), case)]
        others = [case for case in tests[:-1] if not self._ends_its_process(case)]
        return [*others, test.case] if all(map(self._may_join, others)) else None

    def as_job(self, tests: Sequence[Case]) -> Sequence[Case]:
        """The cases that a job is given for these tests: all the tests of a container are run as that container."""
        ids, parent = {case.id for case in tests}, tests[0].parent
        if parent in self._ledger.entries and len(ids) > 1 and ids == {case.id for case in self._members[parent]}:
            return [self._ledger.entries[parent].case]
        return [case for case in tests if case.parent not in ids]

    def _as_planned(self, case: Case) -> Case:
        entry = self._ledger.entries.get(case.id)
        return entry.case if entry else case

    def _may_join(self, case: Case) -> bool:
        entry = self._ledger.entries.get(case.id)
        if entry and (entry.is_dealt or self._ends_its_process(case)):
            return False
        return bool(entry and entry.is_owed) or may_run_again(self._ledger.rulebook.terms(case), Reason.NEIGHBOUR)

    def _ends_its_process(self, case: Case) -> bool:
        """Whether it has crashed or hung for good, and so would keep the tests after it from their turn."""
        entry = self._ledger.entries[case.id]
        is_final = entry.step is None and entry.test.verdict is Verdict.FAILED
        return is_final and entry.test.attempts[-1].outcome in (Outcome.CRASHED, Outcome.TIMED_OUT)
