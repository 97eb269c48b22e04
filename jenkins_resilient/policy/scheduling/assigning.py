"""The number and the limits of a test's next attempt."""

from random import Random

from jenkins_resilient.events import Assignment
from jenkins_resilient.model import Case, Plan, Verdict
from jenkins_resilient.policy.scheduling.ledger import Ledger
from jenkins_resilient.policy.scheduling.units import groups

_GROWTH = 3
_GRACE = (0.05, 0.25)


class Assigner:
    def __init__(self, plan: Plan, ledger: Ledger, random: Random) -> None:
        self._plan, self._ledger, self._random = plan, ledger, random
        self._groups = groups(plan.cases, plan.isolation)

    def assign(self, case: Case, *, retry: bool, ending: bool = False, halts_at: int = 0) -> Assignment:
        entry = self._ledger.entries.get(case.id)
        if entry is None:
            return Assignment(case, 2, self._ledger.rulebook.terms(case).timeout, retry=True)
        number, terms = len(entry.attempts) + 1, entry.terms
        learned, waits = None, {}
        # Ending one of the tests that build on each other could make those after it fail.
        single = len(self._groups.get(case.together(self._plan.isolation), ())) <= 1
        if single and number < self._ledger.allowed(entry) and all(attempt.learned for attempt in entry.attempts):
            if number == 1:
                waits = self._plan.waits.get(case.id, {})
            if limit := self._plan.learned.get(case.id):
                limit *= _GROWTH ** (number - 1) * (1 + self._random.uniform(*_GRACE))
                learned = limit if limit < terms.timeout else None
        return Assignment(
            case,
            number,
            terms.timeout,
            learned,
            waits,
            terms.no_retry_output,
            retry,
            # For an ending's sake a flaky test only repeats the attempt that it passed.
            seen_as=number - 1 if ending and entry.verdict is Verdict.FLAKY else 0,
            retry_only_output=terms.retry_only_output,
            halts_at=halts_at if single and not entry.quarantined else 0,
        )
