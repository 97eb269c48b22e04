"""Joins a run to its history: what history adds to the plan, and what the run adds to history."""

import os
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus, JrError
from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.model import Plan, QuarantineEntry, RunRecord
from jenkins_resilient.policy.chance.odds import estimate_from_run
from jenkins_resilient.policy.history import quarantine
from jenkins_resilient.policy.history.details import Revision
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.planning import budgets_of, informed, later_containers
from jenkins_resilient.policy.history.recording import Scope, adoptions, merged, with_run
from jenkins_resilient.policy.history.suggestions import insights, with_suspects
from jenkins_resilient.settings import Settings
from jenkins_resilient.store import git
from jenkins_resilient.store.history import load, update
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.quarantine_file import day_of, read_quarantine


def _scope(settings: Settings, framework: str) -> Scope:
    traits = traits_of(framework)
    # Arguments can leave out any test.
    if (
        settings.args
        or os.environ.get(traits.options_variable)
        or traits.paths_are_jobs
        or settings.cwd != settings.root
    ):
        return ()
    paths = [os.path.normpath(path).replace(os.sep, "/") for path in settings.paths]
    return ("",) if not paths or "." in paths else tuple(f"{path}{end}" for path in paths for end in ("/", "::"))


class Learning:
    """Reads and adds to history. Trouble with that file never stops a run or changes its colour; it is a notice."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._mask = Masker(os.environ).text
        self._trouble: str | None = None
        self._scope: Scope | None = None

    @cached_property
    def history(self) -> History:
        try:
            return load(self._settings.history)
        except JrError as error:
            self._trouble = self._mask(f"running without history: {error}")
            return History()

    @cached_property
    def _revision(self) -> Revision:
        found = git.revision(self._settings.cwd, os.environ)
        return Revision(self._mask(found.commit), self._mask(found.branch))

    def _quarantine(self, now: float) -> tuple[QuarantineEntry, ...]:
        entries = read_quarantine(self._settings, now)
        return tuple(replace(entry, id=self._mask(entry.id), reason=self._mask(entry.reason)) for entry in entries)

    def apply(self, plan: Plan, now: float, *, is_whole: bool = True) -> Plan:
        """Select the tier from a plan of the suite, and fill in what has been learned.

        Unless the plan `is_whole`, a build has further stages, for whose tests history stands in.
        """
        settings, entries, history = self._settings, self._quarantine(now), self.history
        self._scope = _scope(settings, plan.framework) if is_whole else ()
        if (adopted := adoptions(history, plan.cases, plan.framework)).tests:
            history = merged(history, [adopted])
            # Saved now, since a test that the daily tier leaves out needs its fingerprint for an edit to be noticed.
            with suppress(JrError):
                update(settings.history, lambda latest: merged(latest, [adopted]))
        # The commit is asked for now, since someone may commit while the tests run.
        refusal = "" if self._revision.commit else self._mask(git.refusal(settings.cwd))
        notices = [*plan.notices, *filter(None, [self._trouble, refusal]), *quarantine.expiry_notices(entries)]
        if self._scope == ("",) and not any(case.container for case in plan.cases):
            ids = {case.id for case in plan.cases}
            notices += [
                f"{entry.id} is in quarantine, but no test has that id" for entry in entries if entry.id not in ids
            ]
        problems = quarantine.problems(entries, day_of(now), settings.quarantine_limit)
        plan = replace(plan, quarantine=entries, problems=(*plan.problems, *problems), notices=tuple(notices))
        if not is_whole:
            later = () if settings.paths else later_containers(plan, history)
            whole = replace(plan, cases=plan.cases + later)
            whole = informed(whole, history, settings.nightly_streak, settings.target, now)
            found = {case.id for case in plan.cases}
            return replace(whole, cases=tuple(case for case in whole.cases if case.id in found), notices=plan.notices)
        del self.history  # It takes as much memory as the plan, and the end of the run reads the file again anyway.
        return informed(plan, history, settings.nightly_streak, settings.target, now)

    def conclude(self, record: RunRecord, now: float) -> RunRecord:
        """Record the run, once however often it is given, and add what history then shows."""
        settings, trouble = self._settings, self._trouble
        ran = any(test.attempts for test in (*record.tests, *record.containers))
        # A failed setup counts among the red runs, but is no reason to begin a history.
        broke = record.exit_status in (ExitStatus.RED, ExitStatus.INFRASTRUCTURE)
        if not (trouble or ran or (broke and self.history.tests)):
            return replace(record, insights=insights(self.history, record, settings.nightly_streak))
        budgets = budgets_of([test.case for test in record.tests], settings.rule, settings.attempts is not None)
        allowed = {test: budgets.of(test, record.max_attempts) for test in budgets.least}
        allowed |= {**record.raised, **budgets.fixed}

        def add(history: History) -> History:
            return with_run(history, record, allowed, self._scope, now, self._revision)

        if not trouble:
            try:
                _, history = update(settings.history, add)
            except JrError as error:
                trouble = self._mask(f"this run was not added to history: {error}")
        if trouble:
            history = add(self.history)
            record = replace(record, notices=tuple(dict.fromkeys([*record.notices, trouble])))
        else:
            record = with_suspects(record, history)
            record = replace(record, insights=insights(history, record, settings.nightly_streak))
        return replace(record, outlook=estimate_from_run(record, history, budgets, settings.target))
