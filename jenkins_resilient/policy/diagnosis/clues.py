"""What the last run and history suggest trying first, and the orders of tests that follow from that."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random

from jenkins_resilient.model import Attempt, Case, RunRecord, Tally, TestResult, Value
from jenkins_resilient.policy.diagnosis.trials import Items
from jenkins_resilient.policy.history.flakiness import evidence_of
from jenkins_resilient.policy.history.past import FLAKY, History, Past, keys_in
from jenkins_resilient.policy.slots.collisions import colliding

_CLOCK_SLACK = 0.05  # Seconds. Starts are noted by different processes, each a little late.
_MOST_FELLOWS = 10  # Each costs several trials.
_SHUFFLES = 12  # A polluter comes after its one cleaner in half of them, so all but one in 4,096 show it.
_FORK_SECONDS = 0.02  # About what a trial costs beside its tests.


class Clues(Value, frozen=True):
    test: str
    suite: tuple[str, ...] = ()
    """Every test in the usual order, this one included."""
    files: dict[str, str] = {}  # noqa: RUF012
    """The file of each test that has one."""
    container: str = ""
    """The one in which it was found, if that may run whole."""
    before: tuple[str, ...] = ()
    """What ran before it in its slot when it failed, in that order."""
    beside: tuple[str, ...] = ()
    """What ran meanwhile, and what has flaked in the same runs."""
    concurrent: bool = False
    """It failed while other jobs ran beside it."""
    colliding: int = 0
    """How many tests of that run collided, if it was one of them."""
    kept_apart: frozenset[str] = frozenset()
    """The tests that the rules never let run beside it."""
    record: Tally = Tally()
    """Its attempts in history."""


def on_record(past: Past | None) -> Tally:
    evidence = evidence_of(past or Past())
    return Tally(evidence.failures, evidence.passes)


def _timeline(results: Sequence[TestResult], test: str, failure: Attempt) -> list[tuple[Attempt, str]]:
    """The other tests' attempts on the machine of a failure. A test found in a container stands for all of that."""
    attempts = [
        (attempt, result.case.parent or result.id)
        for result in results
        if result.id != test and not result.case.ending
        for attempt in result.attempts
        if attempt.shard == failure.shard and attempt.url == failure.url and attempt.started
    ]
    return sorted(attempts, key=lambda each: each[0].started)


def ran_before(results: Sequence[TestResult], test: TestResult) -> tuple[str, ...]:
    if not test.failures:
        return ()
    failure = test.failures[0]
    # Starts are known to the millisecond, in which several quick tests fit. Those ran in the order of the results.
    place = {result.id: index for index, result in enumerate(results)}
    earlier = [
        other
        for attempt, other in _timeline(results, test.id, failure)
        if attempt.slot == failure.slot and (attempt.started, place.get(other, 0)) < (failure.started, place[test.id])
    ]
    return tuple(dict.fromkeys(earlier))


def _ran_beside(results: Sequence[TestResult], test: TestResult) -> list[str]:
    overlaps: dict[str, float] = {}
    for failure in test.failures:
        for attempt, other in _timeline(results, test.id, failure):
            end = min(attempt.started + attempt.seconds, failure.started + failure.seconds)
            overlap = end - max(attempt.started, failure.started)
            if attempt.slot != failure.slot and overlap > -_CLOCK_SLACK:
                overlaps[other] = overlap
    return sorted(overlaps, key=lambda other: -overlaps[other])


def _flaky_runs(past: Past) -> set[int]:
    return {run for run, letter in zip(keys_in(past.runs), past.letters, strict=True) if letter in FLAKY}


def _fellows(history: History, test: str) -> list[str]:
    """The tests that most often flaked in the same runs, as tests that collide do."""
    ours = _flaky_runs(history.tests.get(test, Past()))
    shared = Counter({id: len(ours & _flaky_runs(past)) for id, past in history.tests.items() if FLAKY in past.letters})
    return [other for other, _ in shared.most_common(_MOST_FELLOWS)]


def clues_for(test: Case, suite: Sequence[Case], last_run: RunRecord | None, history: History) -> Clues:
    """Gather the clues about a test. Tests that the suite no longer has are left out."""
    results = last_run.tests if last_run else ()
    result = next((result for result in results if result.id == test.id), None)
    others = {case.id for case in suite} - {test.id, test.parent}
    before = ran_before(results, result) if result else ()
    beside = [*(_ran_beside(results, result) if result else ()), *_fellows(history, test.id)]
    collided = colliding(last_run) if last_run else ()
    order = [case.id for case in suite]
    if test.id not in order:
        order.insert(order.index(test.parent) + 1 if test.parent in order else len(order), test.id)
    return Clues(
        test=test.id,
        suite=tuple(order),
        files={case.id: case.file for case in (*suite, test) if case.file},
        container=test.parent if test.parent in order else "",
        before=tuple(other for other in before if other in others),
        beside=tuple(other for other in dict.fromkeys(beside) if other in others),
        concurrent=bool(result and any(failure.concurrent for failure in result.failures)),
        colliding=len(collided) if result in collided else 0,
        record=on_record(history.tests.get(test.id)),
    )


def other_tests(clues: Clues) -> Items:
    return tuple(test for test in clues.suite if test != clues.test)


def of_its_file(clues: Clues, tests: Items) -> Items:
    file = clues.files.get(clues.test)
    return tuple(test for test in tests if file and clues.files.get(test) == file)


def likely_orders(clues: Clues) -> list[Items]:
    """What to run before the test. Its own file comes first, as that costs less and is to blame more often."""
    earlier, everything = clues.suite[: clues.suite.index(clues.test)], other_tests(clues)
    orders: list[Items] = [(clues.container,)] if clues.container else []
    orders += [of_its_file(clues, clues.before), clues.before, of_its_file(clues, earlier), earlier]
    orders += [of_its_file(clues, everything), everything, everything[::-1]]
    return [order for order in dict.fromkeys(orders) if order]


def unusual_orders(clues: Clues, random: Random) -> Iterator[Items]:
    """Orders in which each test gets to be the last, since in the likely ones a later test may undo the harm."""
    everything = other_tests(clues)
    by_file: dict[str, list[str]] = {}
    for test in everything:
        by_file.setdefault(clues.files.get(test, test), []).append(test)
    near = dict.fromkeys([*of_its_file(clues, everything), *clues.beside])
    yield from ((test,) for test in near)
    yield from (tuple(tests) for tests in by_file.values() if len(tests) > 1)
    for _ in range(_SHUFFLES if len(everything) > 2 else 0):
        yield tuple(random.sample(everything, len(everything)))
    yield from ((test,) for test in everything if test not in near)


def unusual_seconds(clues: Clues, seconds: Callable[[str], float]) -> float:
    """About how long all of those take, given the time of each test."""
    trials = len(clues.suite) + _SHUFFLES
    return (_SHUFFLES + 2) * sum(map(seconds, clues.suite)) + trials * (seconds(clues.test) + _FORK_SECONDS)
