"""What `jr why` may run: the selection of the run that it explains, less the tests that must not run again."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError, some
from jenkins_resilient.frameworks import recognise, traits_of
from jenkins_resilient.frameworks.adapter import Address
from jenkins_resilient.model import Case, Outcome, RunRecord, Selection
from jenkins_resilient.policy.diagnosis.choosing import matching
from jenkins_resilient.policy.terms import Reason, Rulebook, may_run_again
from jenkins_resilient.reports.wording import counted
from jenkins_resilient.runs.invoking import command_line
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.store.masking import MASK, Masker
from jenkins_resilient.store.settings_file import load_settings


def _folder(case: Case) -> str:
    file = case.file or (case.parent or case.id).partition("::")[0]
    return posixpath.dirname(file)


def _is_masked(words: Sequence[str]) -> bool:
    return any(MASK.decode() in word for word in words)


class Scope:
    """The record's paths and arguments say what is collected. Its results say what may run, whatever else is found."""

    def __init__(self, settings: Settings, given: str, record: RunRecord | None) -> None:
        self._usual, self._record = load_settings(settings.cwd), record
        self._rulebook = Rulebook(settings.rule, settings.timeout)
        self._results = (*record.containers, *record.tests) if record else ()
        self._inside: dict[str, list[Case]] = defaultdict(list)
        for result in self._results:
            self._inside[result.case.parent].append(result.case)
        self._explains = explains = bool(matching(given, [result.id for result in self._results]))
        has_named_paths = settings.paths != self._usual.paths
        self._keeps_to_record = bool(record) and (explains or not has_named_paths)
        self._keeps_to_folder = not (explains or settings.paths or settings.list_command)
        self._lacks_selection = bool(explains and record and not record.selection)
        self.settings = settings
        if settings.command and not (settings.paths or settings.list_command):
            self.settings = replace(settings, paths=self._recorded_jobs() or (given.partition("::")[0],))
        if explains and record and record.selection:
            self._adopt(record.selection, with_paths=not (has_named_paths or settings.command))
        elif not self.settings.paths and traits_of(recognise(settings)).lists_by_importing:
            # Collecting imports a file, which may do harm too.
            files = dict.fromkeys(result.case.file for result in self._results) if explains else {}
            if files and all(file and (settings.cwd / file).is_file() for file in files):
                self.settings = replace(settings, paths=tuple(files))
            elif not explains:
                self.look_around(given)

    def _recorded_jobs(self) -> tuple[str, ...]:
        """The last run's jobs, which the command framework cannot find. One that is a file has that path for its id."""
        root, cwd = self.settings.root, self.settings.cwd
        jobs = self._inside[""] if self._record and self._record.framework == recognise(self.settings) else []
        return tuple(relative(root / job.id, cwd) if (root / job.id).exists() else Address.of(job).unit for job in jobs)

    def _adopt(self, selection: Selection, *, with_paths: bool) -> None:
        """Take the record's selection, in all that the user has not given anew."""
        settings = self.settings
        masked_args = tuple(map(Masker(os.environ).text, settings.args))
        if settings.args == self._usual.args and masked_args != selection.args:
            if _is_masked(selection.args):
                raise UsageError(
                    f"a secret was masked in that run's arguments: {command_line(selection.args)}",
                    "give them again, as in: jr why ID -- ARGS",
                )
            settings = replace(settings, args=selection.args)
        if with_paths:
            cwd = (settings.root / selection.folder).resolve()
            if _is_masked(selection.paths) or not (cwd.is_dir() and cwd.is_relative_to(settings.root.resolve())):
                raise UsageError(
                    f"that run's paths cannot be found here: {some([selection.folder, *selection.paths])}",
                    "give them again, as in: jr why ID PATH...",
                )
            settings = replace(settings, cwd=settings.root / selection.folder, paths=selection.paths)
        self.settings = settings

    def look_around(self, given: str) -> bool:
        """Collect the folder of the file that the id names, and say whether that is anything new."""
        file = given.partition("::")[0]
        paths = (os.path.dirname(file) or os.curdir,)
        if self.settings.paths == paths or not (self.settings.cwd / file).is_file():
            return False
        self.settings, self._keeps_to_folder = replace(self.settings, paths=paths), True
        return True

    def may_run(self, case: Case) -> bool:
        """Whether the rules let it run for another test's sake. A container runs all of its tests."""
        if case.container and not self._inside[case.id]:
            # Its tests are not known, so any rule may be about one of them.
            rules = (replace(rule, tests=None, marker=None) for rule in self.settings.rule)
            terms = [Rulebook([rule], self.settings.timeout).terms(case) for rule in rules]
        else:
            terms = list(map(self._rulebook.terms, self._inside[case.id]))
        return all(may_run_again(each, Reason.NEIGHBOUR) for each in (self._rulebook.terms(case), *terms))

    def cases(self, found: Sequence[Case], test: Case) -> list[Case]:
        """Those that may run, in their order. The test itself is among them, since the user has named it."""
        ran = {
            result.case.parent or result.id
            for result in self._results
            if any(attempt.outcome is not Outcome.SKIPPED for attempt in result.attempts)
        }

        def is_selected(case: Case) -> bool:
            if self._keeps_to_record and case.id not in ran:
                return False
            return not self._keeps_to_folder or _folder(case) == _folder(test)

        return [case for case in found if case.id == test.id or (is_selected(case) and self.may_run(case))]

    @property
    def selection(self) -> str:
        """The paths and arguments with which the tests are collected, in words."""
        paths = some(self.settings.paths) if self.settings.paths else "the usual paths"
        args = f" -- {command_line(self.settings.args)}" if self.settings.args else ""
        return paths + args + (" (that run did not record its arguments)" if self._lacks_selection else "")

    def describe(self, test: Case, others: int) -> str:
        """What will run, for the user to read before it does."""
        text = f"will repeat {test.id} and up to {counted(others, 'other test')}"
        if self._keeps_to_record:
            return f"{text} that ran in the last run" + " (name paths to allow others)" * (not self._explains)
        return f"{text} of its folder" if self._keeps_to_folder else text
