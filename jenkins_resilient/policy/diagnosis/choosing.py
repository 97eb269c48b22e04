"""Finds the test that a user means."""

import difflib
from collections.abc import Collection

from jenkins_resilient.errors import UsageError, some


class UnknownTest(UsageError):
    def __init__(self, given: str, tests: Collection[str]) -> None:
        close = difflib.get_close_matches(given, tests, 1)
        remedy = f"did you mean '{close[0]}'?" if close else "give its id as 'jr run' prints it, and the same options"
        super().__init__(f"no test has the id {given}", remedy)


def _matches(test: str, given: str) -> bool:
    names = (test, test.partition("[")[0])
    if given.startswith(("/", "../")):
        return any(given.endswith(f"/{name}") for name in names)
    return any(f"/{name}".endswith((f"/{given}", f"::{given}")) for name in names)


def matching(given: str, tests: Collection[str]) -> list[str]:
    """The tests that it may stand for. Leading folders, the file and the parameters may be left out."""
    given = given.strip().removeprefix("./")
    return [given] if given in tests else [test for test in tests if _matches(test, given)]


def choose(given: str, tests: Collection[str], failed: Collection[str] = ()) -> str | None:
    """The one test that it stands for, or the only one of several that has failed."""
    matches = matching(given, tests)
    matches = [test for test in matches if test in failed] or matches
    if len(matches) > 1:
        raise UsageError(f"{given} could mean {some(matches)}", "give the whole id of one test")
    return matches[0] if matches else None
