"""Builds runs and histories from letters: P passed, K flaky, F failed, S skipped, N not run, 2-9 that many retries."""

import itertools

from jenkins_resilient.model import Attempt, Case, Outcome, Plan, RunRecord, TestResult, Verdict
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.recording import with_run

START = 1_800_000_000.0
_numbers = itertools.count()


def case(test, source="v1", **fields):
    return Case(test, **{"file": test.partition("::")[0], "source": source} | fields)


def result(test, letter="P", seconds=1.0, **attempt):
    test = case(test) if isinstance(test, str) else test
    failed, passed = Attempt(Outcome.FAILED, 99.0), Attempt(Outcome.PASSED, seconds, **attempt)
    verdict, attempts = {
        "P": (Verdict.PASSED, (passed,)),
        "K": (Verdict.FLAKY, (failed, passed)),
        "F": (Verdict.FAILED, (failed, failed)),
        "S": (Verdict.SKIPPED, (Attempt(Outcome.SKIPPED, 0.0),)),
        "N": (Verdict.NOT_RUN, ()),
    }.get(letter) or (Verdict.FLAKY, (*[failed] * int(letter), passed))
    return TestResult(test.id, verdict, attempts, test)


def run(*tests, at=None, k=7, **fields):
    """Each run starts a second after the one before, unless `at` is given."""
    number = next(_numbers)
    started = START + number if at is None else at
    return RunRecord(f"run-{number}", fields.pop("framework", "pytest"), started, 1.0, k, tests, **fields)


def recorded(*records, history=None, scope=None):
    history = history or History()
    for record in records:
        history = with_run(history, record, {}, scope, record.started)
    return history


def history_of(history=None, **letters):
    columns = itertools.zip_longest(*letters.values())
    runs = (
        run(*(result(test, letter) for test, letter in zip(letters, column, strict=True) if letter))
        for column in columns
    )
    return recorded(*runs, history=history, scope=())


def past_of(letters):
    return history_of(t=letters).tests["t"]


def timed(durations, history=None, source="v1"):
    return recorded(*(run(result(case("t", source), seconds=seconds)) for seconds in durations), history=history)


def plan(*cases, k=2, **fields):
    return Plan(
        "planned", "pytest", tuple(case(each) if isinstance(each, str) else each for each in cases), k, **fields
    )


def latest(history):
    return max(history.times.values())
