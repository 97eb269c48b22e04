"""Tests that need earlier tests, as a rule those of their file, and so fail when they run apart from them."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Attempt, Case, Outcome

EARLIER_FILES = "earlier files"
"""The group of a test that needs tests in other files, and of all the tests before it."""
_VARYING = re.compile(r"0x[0-9a-f]+|[0-9a-f-]{8,}|\d+")


class Files:
    """The order of the tests in each file."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._cases: dict[str, list[Case]] = {}
        self.suite = [case for case in cases if case.file and not (case.container or case.isolated)]
        for case in self.suite:
            self._cases.setdefault(case.file, []).append(case)

    def of(self, case: Case) -> Sequence[Case]:
        """All the tests of its file; none for a test to which their order means nothing."""
        return () if case.parent or case.container or case.isolated else self._cases.get(case.file, ())

    def before(self, case: Case, *, in_any_file: bool = False) -> Sequence[Case]:
        tests = self.suite if in_any_file else self.of(case)
        return tests[: next((index for index, test in enumerate(tests) if test.id == case.id), 0)]


def _way(attempt: Attempt) -> object:
    return attempt.outcome, attempt.reach, _VARYING.sub("", attempt.message.partition("\n")[0])


def may_lack_state(attempts: Sequence[Attempt]) -> bool:
    """Whether it has always raised the same error, as code does that misses something. An assertion is no such sign."""
    first = attempts[0]
    raised = first.outcome is Outcome.FAILED and not first.message.startswith(("assert", "AssertionError", "Failed"))
    return raised and not first.outage and all(_way(attempt) == _way(first) for attempt in attempts)


def as_apart(attempts: Sequence[Attempt]) -> list[Attempt]:
    return [replace(attempt, apart=True) for attempt in attempts]


def _failures_apart(attempts: Sequence[Attempt]) -> list[Attempt]:
    return [attempt for attempt in attempts if attempt.apart and attempt.failed and not attempt.learned]


def fails_otherwise_apart(attempts: Sequence[Attempt]) -> bool:
    """Whether it failed after the earlier tests, and in another way without them."""
    if attempts[0].apart:
        return False
    known = {_way(attempt) for attempt in attempts if not attempt.apart}
    return any(_way(attempt) not in known for attempt in _failures_apart(attempts))


def is_owed_company(attempts: Sequence[Attempt]) -> bool:
    """Whether it has yet to have its one try after the earlier tests."""
    if any(attempt.final for attempt in attempts) or not all(attempt.apart for attempt in attempts[1:]):
        return False
    return bool(_failures_apart(attempts)) if attempts[0].apart else fails_otherwise_apart(attempts)


def wants_company(attempts: Sequence[Attempt], allowed: int) -> bool:
    """Whether its next attempt is to follow the earlier tests.

    A test that has never run after them first uses up its attempts, as most such failures are ordinary flakes.
    """
    if attempts[0].apart:
        return len(attempts) >= allowed and is_owed_company(attempts)
    flaked_again = not attempts[-1].apart and _way(attempts[-1]) == _way(attempts[0])
    return is_owed_company(attempts) or (flaked_again and fails_otherwise_apart(attempts))


def _since_first_pass(attempts: Sequence[Attempt]) -> Sequence[Attempt]:
    first = next((index for index, each in enumerate(attempts) if each.outcome is Outcome.PASSED), len(attempts))
    return attempts[first:]


def awaits_confirmation(attempts: Sequence[Attempt]) -> bool:
    """Whether it has only failed apart and then passed after the earlier tests, which might have been luck."""
    rest = _since_first_pass(attempts)
    only_apart = all(attempt.apart for attempt in attempts if attempt.failed)
    return only_apart and bool(rest) and not any(attempt.apart for attempt in rest)


def passed_by_luck(attempts: Sequence[Attempt], budget: int) -> bool:
    """Whether it passed in its extra try, but needs no earlier test and so had no claim to that try."""
    return attempts[0].apart and len(attempts) - len(_since_first_pass(attempts)) >= budget


def needs_earlier_tests(attempts: Sequence[Attempt]) -> bool:
    rest = _since_first_pass(attempts)
    if not rest or any(attempt.apart and attempt.outcome is Outcome.PASSED for attempt in rest):
        return False
    return bool(_failures_apart(rest)) if attempts[0].apart else fails_otherwise_apart(attempts)


def with_failures_apart_unfair(attempts: Sequence[Attempt]) -> list[Attempt]:
    return [replace(attempt, unfair=True) if attempt.apart and attempt.failed else attempt for attempt in attempts]
