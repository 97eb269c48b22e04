"""How a run, an imported report or another history changes a history."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import (
    MOST_ATTEMPTS,
    WINDOW,
    Case,
    Conclusion,
    Outcome,
    Phase,
    Placement,
    RunRecord,
    TestResult,
    Value,
    Verdict,
)
from jenkins_resilient.policy.history.details import Revision, bounded, details_of, later
from jenkins_resilient.policy.history.flakiness import false_failures
from jenkins_resilient.policy.history.past import (
    FAILED,
    FLAKY,
    MISSED_UNTIL_GONE,
    PASSED,
    REGRESSED,
    SKIPPED,
    Examined,
    History,
    Past,
    alias_of,
    combine,
    latest_waits,
    pack_seconds,
    run_key,
    runs_used,
)

DAY = 86400.0
_MISSED_UNTIL_FORGOTTEN = 50  # With the days below, long enough for a deletion to be reverted.
_DAYS_UNTIL_FORGOTTEN = 30
_DAYS_OUT_OF_SCOPE = 7  # A test that another job runs, even weekly, is seen within so many.
_NOWHERE = Revision()

Scope = tuple[str, ...]
"""A run was sure to hold every test whose id, followed by `::`, starts with one of these."""


class ImportedRun(Value, frozen=True):
    """Results that another tool produced."""

    key: str
    """Tells this run from all others. A test is recorded once for each key."""
    started: float
    """Seconds since the epoch."""
    tests: Sequence[TestResult]


def _mark(test: TestResult) -> bytes | None:
    """Its mark in history. None if it has no result, or its failure was never confirmed."""
    if test.verdict is Verdict.NOT_RUN or test.unconfirmed:
        return None
    if test.verdict is Verdict.FAILED:
        return FAILED
    if test.verdict is Verdict.SKIPPED:
        return SKIPPED
    if test.verdict is Verdict.REGRESSED:
        return REGRESSED
    return FLAKY if test.flaked else PASSED


def _examined(test: TestResult, key: int) -> bytes:
    found = test.examination
    if found is None:
        return b""
    # A regression that has yet to be cleared stays the last word.
    conclusion = Conclusion.REGRESSED if test.verdict is Verdict.REGRESSED else found.conclusion
    return Examined(key, found.suspicion, conclusion, found.now, found.first_failed).packed()


def _stands_for_a_file(test: TestResult) -> bool:
    """Whether it is no test, but a file that failed to load or was skipped whole."""
    collected_only = bool(test.attempts) and all(attempt.phase is Phase.COLLECT for attempt in test.attempts)
    return collected_only and not test.case.container and not test.case.source


def _observed(test: TestResult, key: int, allowed: int, source: str, framework: str, now: float) -> Past | None:
    mark = _mark(test)
    if mark is None or test.case.ending or _stands_for_a_file(test):
        return None
    # A killed attempt lasts as long as its limit, so counting it would let a hang raise that limit.
    passing = next((attempt for attempt in test.attempts if attempt.outcome is Outcome.PASSED), None)
    # Reports write 0 for a duration that they do not know.
    seconds = passing.seconds - passing.shared_seconds if passing and (framework or passing.seconds) else None
    failures = min(false_failures(test), MOST_ATTEMPTS) if mark == FLAKY else 0
    runs = key.to_bytes(4, "little")
    return Past(
        runs,
        mark,
        bytes([failures]),
        bytes([allowed and min(max(allowed, failures + 1), MOST_ATTEMPTS + 1)]),
        pack_seconds(seconds),
        latest_waits([(key, *wait) for wait in passing.waits], runs) if passing and passing.waits else (),
        source,
        alias_of(test.case),
        framework,
        test.case.parent,
        test.case.container,
        now,
        examined=_examined(test, key),
        together=passing is not None and passing.placement is Placement.UNIT and len(test.attempts) > 1,
        markers=sys.intern(" ".join(sorted(test.case.markers))),
        attempts=test.case.attempts,
        full_limit=test.killed_before_failing,
        file="" if framework else test.case.file,
        failed_last=any(attempt.failed for attempt in test.attempts),
    )


def _by_alias(aliases: Iterable[tuple[int, str]]) -> dict[int, str]:
    """The aliases that name exactly one test."""
    named: dict[int, str | None] = {0: None}
    for alias, test in aliases:
        named[alias] = None if alias in named else test
    return {alias: test for alias, test in named.items() if test is not None}


def _adopt(tests: dict[str, Past], times: dict[int, float]) -> None:
    """Hand each imported past to the test that jr itself knows under that JUnit name."""
    imported = [test for test, past in tests.items() if not past.framework]
    if not imported:
        return
    named = _by_alias((past.alias, test) for test, past in tests.items() if past.framework and not past.gone)
    for test in imported:
        if known := named.get(tests[test].alias):
            tests[known] = combine(tests[known], tests.pop(test), times)


def _joined(history: History, others: Iterable[History]) -> History:
    tests, times, details = dict(history.tests), dict(history.times), dict(history.details)
    for other in others:
        for key, account in other.details.items():
            details[key] = later(details.get(key, account), account)
        for key, started in other.times.items():
            times.setdefault(key, started)
        for test, past in other.tests.items():
            known = tests.get(test)
            tests[test] = combine(known, past, times) if known else past
    _adopt(tests, times)
    return History(tests, times, details)


def _tidied(history: History) -> History:
    """Drop the runs that have left every window. One in which no test ran is in none, but still was red."""
    latest = sorted(history.details, key=lambda key: (history.times[key], key))[-WINDOW:]
    times = {key: history.times[key] for key in runs_used(history.tests.values()).union(latest)}
    return History(history.tests, times, bounded(history.details, times))


def _aged(history: History, present: Collection[str], framework: str, scope: Scope | None, now: float) -> History:
    """Count a miss against each test that should have been present, and forget those that are long gone.

    A test within the scope is gone at once. Of any other there is only a hint, and only if most tests were present.
    """
    peers = {test: past for test, past in history.tests.items() if past.framework in (framework, "")}
    most = 2 * len(present) > sum(not past.gone for past in peers.values())
    tests = dict(history.tests)
    for test, past in peers.items():
        if test in present:
            continue
        days = (now - past.seen) / DAY
        if scope is not None and past.framework and f"{test}::".startswith(scope):
            missed = max(past.missed + 1, MISSED_UNTIL_GONE)
        elif most and (scope is None or days > _DAYS_OUT_OF_SCOPE or not past.framework):
            missed = past.missed + 1
        else:
            continue
        # An id that came up only once, such as one with a random parameter, has nothing worth waiting for.
        if missed >= _MISSED_UNTIL_FORGOTTEN and (len(past.marks) == 1 or days > _DAYS_UNTIL_FORGOTTEN):
            del tests[test]
        else:
            tests[test] = replace(past, missed=missed)
    return replace(history, tests=tests)


def merged(history: History, others: Iterable[History]) -> History:
    return _tidied(_joined(history, others))


def with_run(
    history: History,
    record: RunRecord,
    allowed: Mapping[str, int],
    scope: Scope | None,
    now: float,
    revision: Revision = _NOWHERE,
) -> History:
    """Add a run. `allowed` has the attempts that differed from the run's; `scope` is None if it is unknown."""
    key = run_key(record.run_id)
    sources = {test.id: test.case.source for test in record.containers}
    observed: dict[str, Past] = {}
    for test in (*record.containers, *record.tests):
        source = test.case.source or sources.get(test.case.parent, "")
        if past := _observed(test, key, allowed.get(test.id, record.max_attempts), source, record.framework, now):
            observed[test.id] = past
    result = _joined(history, [History(observed, {key: record.started}, {key: details_of(record, revision, now)})])
    partial = record.aborted or record.shard or record.left_out or key in history.times
    # The tests of a file that did not load, or of a container that did not end, are absent but not deleted.
    unknown = any(
        (test.case.container or _stands_for_a_file(test)) and test.verdict in (Verdict.FAILED, Verdict.NOT_RUN)
        for test in record.tests
    )
    if observed and not partial and not unknown:
        present = {test.id for test in (*record.containers, *record.tests)}
        result = _aged(result, present, record.framework, scope, now)
    return _tidied(result)


def _imported(run: ImportedRun, now: float) -> History:
    key = run_key(run.key)
    named = _by_alias((alias_of(test.case), test.id) for test in run.tests)
    tests = {}
    for test in run.tests:
        if past := _observed(test, key, 0, "", "", now):
            tests[test.id] = past if past.alias in named else replace(past, alias=0)
    # A clock that ran ahead would keep this run the latest for ever.
    return History(tests, {key: min(run.started, now)})


def history_of_imports(runs: Iterable[ImportedRun], now: float) -> History:
    """Imported runs as a history of their own. They are taken one at a time, so any number fits in memory."""
    return _joined(History(), (_imported(run, now) for run in runs))


def with_imports(history: History, imported: History, now: float) -> History:
    result = _joined(history, [imported])
    latest = max(history.times.values(), default=0.0)
    if any(started > latest and key not in history.times for key, started in imported.times.items()):
        result = _aged(result, imported.tests, "", None, now)
    return _tidied(result)


def adoptions(history: History, cases: Sequence[Case], framework: str) -> History:
    """The imported pasts of those cases that history does not yet know by their own ids."""
    imported = _by_alias((past.alias, test) for test, past in history.tests.items() if not past.framework)
    tests = {}
    if imported:
        by_id = {case.id: case for case in cases}
        for alias, test in _by_alias((alias_of(case), case.id) for case in cases).items():
            if alias in imported and (test not in history.tests or test == imported[alias]):
                past = history.tests[imported[alias]]
                tests[test] = replace(past, source=by_id[test].source, framework=framework, missed=0)
    return History(tests, history.times)
