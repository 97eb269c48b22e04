"""A history as people and programs read it, with the project's settings, quarantine and owners. This loads scipy."""

import time
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import WINDOW
from jenkins_resilient.policy.chance.from_history import HistoryEstimate, estimate_from_history
from jenkins_resilient.policy.chance.probability import DEFAULT_TARGET, max_attempts
from jenkins_resilient.policy.history.listing import HistoryListing, ListedTest, list_history, list_tests
from jenkins_resilient.policy.history.planning import budgets_of, remembered_plan
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.history.runs import PastRun, past_runs
from jenkins_resilient.policy.history.stories import Story, failures_of, story_of, to_fix
from jenkins_resilient.policy.shards.sizing import ExpectedTime, expected_times
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.codeowners import Codeowners
from jenkins_resilient.store.history.database import load
from jenkins_resilient.store.quarantine_file import read_quarantine


class HistoryView:
    """What a history file held when it was read. Nothing here writes to it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._now = settings, time.time()
        self._history = load(settings.history)
        self._quarantine = read_quarantine(settings, self._now)
        self._cases = [past.case(test) for test, past in self._history.suite.items()]
        self._excused = in_quarantine(self._quarantine)
        self.warnings: list[str] = []
        """Why the stories that were asked for have no owners."""

    @cached_property
    def listing(self) -> HistoryListing:
        return list_history(self._history, self._quarantine, self._settings, self._now)

    @property
    def tests(self) -> tuple[ListedTest, ...]:
        """Those with flakes or failures come first."""
        return self.listing.tests

    @cached_property
    def runs(self) -> tuple[PastRun, ...]:
        """The latest 150 that ran to their end, oldest first."""
        return tuple(past_runs(self._history, WINDOW, self._excused).values())

    @cached_property
    def to_fix(self) -> tuple[str, ...]:
        """The ids of the tests that flake, fail now, or keep breaking; the costliest first."""
        return tuple(to_fix(self._history, self.runs))

    @cached_property
    def times(self) -> list[ExpectedTime]:
        """How long the first attempts should take, by agents and slots."""
        return expected_times(remembered_plan(self._history, self._settings.rule, self._settings.isolation))

    def find(self, text: str) -> list[str]:
        """The test with this id, or else all whose ids hold the text; those that failed or flaked most come first."""
        known = {test: past for test, past in self._history.tests.items() if not past.container}
        if text in known:
            return [text]
        if found := sorted(test for test in known if text in test):
            return sorted(found, key=lambda test: -len(known[test].letters.translate(None, b"PS")))
        names = {test.rpartition("::")[2]: test for test in known}
        close = get_close_matches(text.rpartition("::")[2], names, 1)
        remedy = f"did you mean {names[close[0]]!r}?" if close else "'jr history show --all' lists the ids"
        raise UsageError(f"no test in {self._settings.history} has {text!r} in its id", remedy)

    def stories(self, tests: Sequence[str]) -> list[Story]:
        """Of the tests with exactly these ids."""
        history = self._history
        if unknown := [test for test in tests if test not in history.tests]:
            raise UsageError(f"no test in {self._settings.history} has the id {unknown[0]!r}", "give a whole id")
        failures, owners = failures_of(history, tests), self._codeowners
        return [
            story_of(
                listed,
                history,
                self.runs,
                failures,
                owners.of(listed.id, history.tests[listed.id].file) if owners else (),
            )
            for listed in list_tests(history, tests, self._quarantine, self._settings.nightly_streak)
        ]

    def story(self, test: str) -> Story:
        return self.stories([test])[0]

    @cached_property
    def _codeowners(self) -> Codeowners | None:
        try:
            return Codeowners(self._settings.root)
        except UsageError as error:
            self.warnings.append(f"owners are not shown: {error}")
            return None

    def estimate(self, k: int | None = None, target: float | None = None) -> HistoryEstimate:
        """What `jr estimate` says."""
        settings = self._settings
        if not self._cases:
            remedy = "run 'jr run' or 'jr history import' first, or give --n and --pf"
            raise UsageError(f"there is no history in {settings.history}", remedy)
        fixed = k or settings.attempts
        return estimate_from_history(
            self._history,
            fixed or max_attempts(len(self._cases)),
            target or settings.target or DEFAULT_TARGET,
            budgets_of(self._cases, settings.rule, fixed is not None),
            self._excused,
            aimed=settings.target is not None and not (fixed or target),
        )
