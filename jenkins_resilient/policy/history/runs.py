"""The runs in a history: their kinds, which are one slot or several, and how many of the recent ones were green."""

from collections import Counter
from collections.abc import Collection
from functools import cache

from msgspec.structs import replace

from jenkins_resilient.model import RecentRuns, RedTest, Value
from jenkins_resilient.policy.history.details import MOST_RED
from jenkins_resilient.policy.history.past import FAILED, FLAKY, History, keys_in

_RECENT_RUNS = 50  # Enough to show a few red builds in a hundred, and recent enough to be today's suite.
_MOST_RED_TESTS = 15  # They fit on a screen.


class PastRun(Value, frozen=True, omit_defaults=False):
    started: float
    """Seconds since the epoch."""
    green: bool
    flaky: int
    red: int
    """How many tests made it red. A run can be red without any, as when a shard is missing."""
    red_tests: tuple[str, ...]
    """Up to 100 of them."""
    commit: str = ""
    branch: str = ""
    seconds: float | None = None
    retry_seconds: float | None = None
    """The two times are None for a run that was imported, or recorded in format 1."""


def _judged_by_marks(history: History, keys: Collection[int], quarantined: Collection[str]) -> dict[int, PastRun]:
    """Work out how runs without details ended. Today's quarantine stands in for theirs, which is not known."""
    failed: dict[int, list[str]] = {key: [] for key in keys}
    flaky = Counter[int]()
    for test, past in history.tests.items() if keys else ():
        letters = past.letters
        if not past.container and (FAILED in letters or FLAKY in letters):
            for key, letter in zip(keys_in(past.runs), letters, strict=True):
                flaky[key] += letter in FLAKY
                if letter in FAILED and key in failed and test not in quarantined:
                    failed[key].append(test)
    return {
        key: PastRun(history.times[key], not tests, flaky[key], len(tests), tuple(sorted(tests)[:MOST_RED]))
        for key, tests in failed.items()
    }


def past_runs(history: History, latest: int, quarantined: Collection[str]) -> dict[int, PastRun]:
    """The latest runs by their keys, oldest first. An aborted run has no colour, and is left out."""
    details = history.details
    ended = (key for key in history.times if key not in details or details[key].exit_status <= 128)
    keys = sorted(ended, key=lambda key: (history.times[key], key))[-latest:]
    runs = _judged_by_marks(history, [key for key in keys if key not in details], quarantined)
    for key in details.keys() & keys:
        each = details[key]
        where, times = (each.revision.commit, each.revision.branch), (each.seconds, each.retry_seconds)
        runs[key] = PastRun(
            history.times[key], each.exit_status == 0, each.flaky, each.red, each.red_tests, *where, *times
        )
    return {key: runs[key] for key in keys}


def blame(runs: Collection[PastRun]) -> dict[str, float]:
    """The red runs that each test answers for, where a run is shared among all that failed in it."""
    shares: dict[str, float] = {}
    for run in runs:
        for test in run.red_tests:
            shares[test] = shares.get(test, 0.0) + 1 / run.red
    return shares


def recent_runs(history: History, quarantined: Collection[str]) -> RecentRuns:
    runs = past_runs(history, _RECENT_RUNS, quarantined).values()
    shares, counts = blame(runs), Counter(test for run in runs for test in run.red_tests)
    worst = sorted(shares, key=lambda test: (-shares[test], test))[:_MOST_RED_TESTS]
    green = sum(run.green for run in runs)
    return RecentRuns(len(runs), green, tuple(RedTest(test, counts[test]) for test in worst), len(shares) - len(worst))


def of_kind(history: History, *, parallel: bool) -> History:
    """Each test's past in runs of this kind, which may be empty.

    An imported run is taken to be serial, as most tools are. One of jr that did not note its kind counts for both.
    """
    kinds = {key: history.details[key].parallel if key in history.details else False for key in history.times}
    others = {key for key, kind in kinds.items() if kind is (not parallel)}
    if not others:
        return history

    @cache
    def wanted(runs: bytes) -> list[bool]:
        return [key not in others for key in keys_in(runs)]

    return replace(history, tests={test: past.only(wanted(past.runs)) for test, past in history.tests.items()})


def of_latest_kind(history: History) -> History:
    """The runs that are of the same kind as the latest, which the next is likely to be too."""
    latest = max(history.details, key=history.times.__getitem__, default=None)
    kind = None if latest is None else history.details[latest].parallel
    return history if kind is None else of_kind(history, parallel=kind)
