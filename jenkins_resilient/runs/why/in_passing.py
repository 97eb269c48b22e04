"""Names the polluters of a run's flaky tests, where that takes next to no time and changes no result."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random

from msgspec.structs import replace

from jenkins_resilient.errors import JrError
from jenkins_resilient.events import Progress
from jenkins_resilient.frameworks.pytest.executor import PytestExecutor
from jenkins_resilient.model import Outcome, TestResult
from jenkins_resilient.policy.diagnosis.clues import Clues, ran_before
from jenkins_resilient.policy.diagnosis.inquiry import Inquiry
from jenkins_resilient.policy.regression.companions import is_once_only
from jenkins_resilient.policy.scheduling.ledger import Ledger
from jenkins_resilient.processes.slots import LocalExecutor
from jenkins_resilient.runs.invoking import command_line
from jenkins_resilient.runs.why.lab import ProcessLab
from jenkins_resilient.store.outputs import OutputFolder

SECONDS = 3.0
_TRIALS = 30
_REPLAYS = 4
"""About so many times the test itself runs, and the tests before it, until a polluter is proved."""


@contextmanager
def _off_the_record(suite: LocalExecutor) -> Iterator[None]:
    host, out, notice = suite.host, suite.out, suite.host.notice
    suite.out, host.notice = OutputFolder(host.path("experiments"), out.masker), lambda _: None
    try:
        yield
    finally:
        suite.out, host.notice = out, notice


def _is_worth_trying(test: TestResult, before: Sequence[TestResult], ledger: Ledger) -> bool:
    first = [result.attempts[0] for result in (*before, test)]
    if not before or any(is_once_only(ledger.entries[result.id], ledger) for result in (*before, test)):
        return False
    if any(attempt.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT) for attempt in first):
        return False
    own = max(attempt.seconds for attempt in test.attempts)
    return _REPLAYS * sum(attempt.seconds for attempt in first) + _TRIALS * own < SECONDS


def _replay(
    suite: PytestExecutor, test: TestResult, before: Sequence[TestResult], deadline: float
) -> TestResult | None:
    cases = {result.id: result.case for result in (*before, test)}
    lab = ProcessLab(suite, list(cases.values()), test.case, Progress())
    found = Inquiry(lab, Clues(test.id, before=tuple(result.id for result in before)), deadline, Random()).polluter()
    if found is None:
        return None
    argv = suite.plain().argv([cases[each] for each in (*found.culprits, test.id)])
    return replace(test, polluters=found.culprits, reproduce=command_line(map(suite.out.masker.text, argv)))


def name_polluters(suite: LocalExecutor, ledger: Ledger) -> dict[str, TestResult]:
    """The polluted tests, with their polluters and a command that fails.

    Call it once every test has its verdict, and before the framework has its last word.
    """
    if not (isinstance(suite, PytestExecutor) and suite.forks_unseen):
        return {}
    deadline = time.monotonic() + SECONDS
    results = [entry.result() for entry in ledger.entries.values()]
    sharing = {
        result.id: result
        for result in results
        if not (result.case.ending or result.case.isolated) and suite.always_forks(result.case)
    }
    named, replayed = {}, False
    with _off_the_record(suite), suppress(JrError, OSError):
        for test in (result for result in sharing.values() if result.flaked and time.monotonic() < deadline):
            before = [sharing[other] for other in ran_before(results, test) if other in sharing]
            near = [result for result in before if result.case.file == test.case.file]
            affordable = next((tests for tests in (before, near) if _is_worth_trying(test, tests, ledger)), None)
            replayed |= bool(affordable)
            if affordable and (polluted := _replay(suite, test, affordable, deadline)):
                named[test.id] = polluted
    if replayed:
        suite.host.notice("some tests ran again to look for the polluter of a flake, which changes no result")
    return named
