"""The orders in which other tests are run before a test, the likeliest first."""

from collections.abc import Callable, Iterator
from random import Random

from jenkins_resilient.policy.diagnosis.clues import Clues
from jenkins_resilient.policy.diagnosis.narrowing import Items

_SHUFFLES = 12
_FORK_SECONDS = 0.02


def others(clues: Clues) -> Items:
    return tuple(test for test in clues.suite if test != clues.test)


def of_its_file(clues: Clues, tests: Items) -> Items:
    file = clues.files.get(clues.test)
    return tuple(test for test in tests if file and clues.files.get(test) == file)


def likely(clues: Clues) -> list[Items]:
    """A file's own tests come before the whole suite, as they cost less and are to blame more often."""
    earlier, everything = clues.suite[: clues.suite.index(clues.test)], others(clues)
    orders: list[Items] = [(clues.container,)] if clues.container else []
    orders += [of_its_file(clues, clues.before), clues.before, of_its_file(clues, earlier), earlier]
    orders += [of_its_file(clues, everything), everything, everything[::-1]]
    return [order for order in dict.fromkeys(orders) if order]


def unusual(clues: Clues, random: Random) -> Iterator[Items]:
    """In the likely orders a later test may have undone the harm. Here each test gets to be the last."""
    everything = others(clues)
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
