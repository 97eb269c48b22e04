"""One test's past in full, and which tests to fix first."""

import re
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import asdict

from jenkins_resilient.model import Attempt, Outcome, Value, Verdict
from jenkins_resilient.policy.causes import cause_of
from jenkins_resilient.policy.history.details import Revision, key_of
from jenkins_resilient.policy.history.flakiness import evidence_of, onset
from jenkins_resilient.policy.history.listing import ListedTest
from jenkins_resilient.policy.history.past import (
    FAILED,
    FLAKY,
    PASSED,
    SKIPPED,
    VERDICTS,
    History,
    Past,
    keys_in,
    trailing,
)
from jenkins_resilient.policy.history.runs import PastRun, blame
from jenkins_resilient.policy.history.suggestions import RECENT

_FAILED_AGAIN = re.compile(rb"F[PK]+F")
_LEAST_BLAME = 0.1  # Of a red run. Less means that it only ever broke along with many.
Failures = Mapping[int, Mapping[int, Mapping[str, float]]]
"""By a test's key and then a run's: the messages that it failed with, and the seconds of the retries after each."""


class PastResult(Value, frozen=True, omit_defaults=False):
    """A test in one run."""

    started: float
    commit: str
    branch: str
    verdict: Verdict
    messages: tuple[str, ...]


class Onset(Value, frozen=True):
    """Where a test began to flake, or to fail."""

    first: PastResult
    before: PastResult | None
    """The latest run before it in which the test passed at once."""
    clean_runs: int
    """How many such runs it had in a row."""
    certain: bool
    """False if a test that always flaked at this rate could have had those clean runs by luck."""


class PastCause(Value, frozen=True):
    cause: str
    """What its messages have in common."""
    message: str
    """The latest of them."""
    runs: int
    retry_seconds: float
    latest: PastResult


class Story(ListedTest, frozen=True):
    owners: tuple[str, ...]
    gone: bool
    red_runs: int
    """Those that it made red, alone or with others."""
    retry_seconds: float
    flaky_since: Onset | None
    failing_since: Onset | None
    """None unless its latest run failed."""
    causes: tuple[PastCause, ...]
    """The most frequent first."""
    results: tuple[PastResult, ...]
    """Oldest first."""


def failures_of(history: History, tests: Collection[str]) -> Failures:
    found: dict[int, dict[int, dict[str, float]]] = {key_of(test): {} for test in tests}
    for run, details in history.details.items():
        for key, message, seconds in details.failures():
            if key in found:
                messages = found[key].setdefault(run, {})
                messages[message] = messages.get(message, 0.0) + seconds
    return found


def _began(results: Sequence[PastResult], letters: bytes, index: int, certain: bool) -> Onset:
    passed = letters.rfind(PASSED, 0, index)
    clean = trailing(letters[:index].replace(SKIPPED, b""), PASSED)
    return Onset(results[index], results[passed] if passed >= 0 else None, clean, certain)


def _failing_since(results: Sequence[PastResult], letters: bytes) -> Onset | None:
    if not letters.endswith(FAILED):
        return None
    first = letters.index(FAILED, len(letters.rstrip(FAILED + SKIPPED)))
    return _began(results, letters, first, certain=PASSED in letters)


def story_of(
    listed: ListedTest, history: History, runs: Collection[PastRun], failures: Failures, owners: tuple[str, ...]
) -> Story:
    past, own = history.tests[listed.id], failures[key_of(listed.id)]
    letters, results = past.letters, []
    causes: dict[str, PastCause] = {}
    for run, letter in zip(keys_in(past.runs), letters, strict=True):
        revision, met = history.details[run].revision if run in history.details else Revision(), own.get(run, {})
        result = PastResult(history.times[run], revision.commit, revision.branch, VERDICTS[chr(letter)], tuple(met))
        results.append(result)
        for message, seconds in met.items():
            cause = cause_of(Attempt(Outcome.FAILED, 0.0, message=message))
            known = causes.get(cause) or PastCause(cause, message, 1, 0.0, result)
            count = known.runs + (known.latest is not result)
            causes[cause] = PastCause(cause, message, count, round(known.retry_seconds + seconds, 3), result)
    flaky = onset(past)
    return Story(
        **asdict(listed),
        owners=owners,
        gone=past.gone,
        red_runs=sum(listed.id in run.red_tests for run in runs),
        retry_seconds=round(sum(cause.retry_seconds for cause in causes.values()), 3),
        flaky_since=_began(results, letters, *flaky) if flaky else None,
        failing_since=_failing_since(results, letters),
        causes=tuple(sorted(causes.values(), key=lambda each: (-each.runs, -each.latest.started, each.cause))),
        results=tuple(results),
    )


def _needs_fixing(past: Past, red_runs: float) -> bool:
    """Whether it still fails or flakes, or keeps breaking other than along with many."""
    letters = past.letters.replace(SKIPPED, b"")
    keeps_breaking = red_runs >= _LEAST_BLAME and _FAILED_AGAIN.search(letters)
    return bool(letters.endswith(FAILED) or past.regressed or evidence_of(past).flakes or keeps_breaking)


def to_fix(history: History, runs: Collection[PastRun]) -> list[str]:
    """The tests to fix, by the red runs that each answers for, then its recent flakes, then its time in retries."""
    shares = blame(runs)
    pasts = {test: past for test, past in history.suite.items() if _needs_fixing(past, shares.get(test, 0))}
    failures = failures_of(history, pasts)

    def cost(test: str) -> tuple[int, int, float]:
        seconds = sum(sum(messages.values()) for messages in failures[key_of(test)].values())
        # Rounded, or one broken build would put its hundred tests ahead of one that flakes every day.
        return int(shares.get(test, 0) + 0.5), pasts[test].letters[-RECENT:].count(FLAKY), seconds

    return sorted(sorted(pasts), key=cost, reverse=True)
