"""Which job repeats a test fairly."""

from collections.abc import Sequence

from jenkins_resilient.model import Case, Outcome, Plan, Verdict
from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.file_order import Files
from jenkins_resilient.policy.scheduling.ledger import Ledger
from jenkins_resilient.policy.scheduling.units import groups


def is_once_only(entry: Entry, ledger: Ledger) -> bool:
    """Whether the user forbids running it again for the sake of an examination or an experiment."""
    rules = [rule.examine for rule in ledger.rulebook.matching(entry.case) if rule.examine is not None]
    return rules[-1:] == [False] or (entry.terms.attempts or ledger.max_attempts) == 1


class Companions:
    def __init__(self, plan: Plan, ledger: Ledger, files: Files) -> None:
        self._plan, self._ledger, self._files = plan, ledger, files
        self._groups = groups(plan.cases, plan.isolation)
        self._barred = {
            entry.case.parent or entry.case.id for entry in ledger.entries.values() if not self._may_run(entry)
        }
        """The tests that must not run again, or their containers."""

    def _may_run(self, entry: Entry) -> bool:
        return entry.verdict not in (Verdict.FAILED, Verdict.NOT_RUN) and not is_once_only(entry, self._ledger)

    def _holder(self, entry: Entry) -> Case:
        return self._ledger.entries.get(entry.case.parent, entry).case

    def _group(self, entry: Entry) -> Sequence[Case]:
        return self._groups.get(self._holder(entry).together(self._plan.isolation), ())

    def is_exempt(self, entry: Entry) -> bool:
        group = (self._ledger.entries[case.id] for case in self._group(entry))
        return any(is_once_only(each, self._ledger) for each in (entry, *group))

    def earlier(self, entry: Entry) -> list[Case]:
        """The tests of its file that it may need, unless it is run with them anyway."""
        entries = self._ledger.entries
        before = () if self._group(entry) else self._files.before(entry.case)
        return [entries[case.id].case if case.id in entries else case for case in before if case.id not in self._barred]

    def own_job(self, entry: Entry, *, after_earlier: bool) -> list[Case]:
        if group := [case.id for case in self._group(entry)]:
            members = (self._ledger.entries[test] for test in group[: group.index(self._holder(entry).id) + 1])
            # A test that takes its process down would keep those after it from their turn.
            deadly = (Outcome.CRASHED, Outcome.TIMED_OUT)
            return [each.case for each in members if each.attempts and each.attempts[-1].outcome not in deadly]
        return [*(self.earlier(entry) if after_earlier else ()), entry.case]

    def share(self, entry: Entry) -> tuple[str, list[Case]] | None:
        """A name for the tests that may share a job with it, as on a first attempt, and what it adds to that job."""
        holder, plan = self._holder(entry), self._plan
        if holder.id in self._barred or holder.isolated:
            return None
        cases = self.own_job(entry, after_earlier=False) if self._group(entry) else [holder]
        if plan.isolation.shares and (plan.sessions or holder.batch):
            return f"batch {holder.batch}", cases
        return f"job {holder.together(plan.isolation) or holder.id}", cases
