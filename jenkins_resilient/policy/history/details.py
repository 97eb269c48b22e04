"""What is remembered of a run as a whole: where it ran, how it ended, and why its tests failed."""

import struct
import zlib
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from jenkins_resilient.model import RunRecord, TestResult, Value, Verdict

_ENTRY = struct.Struct("<If")
_MOST_RED = 100
_MOST_CAUSES = 300
_LONGEST_CAUSE = 200
_MOST_BYTES = 4_000_000
"""For the names and causes of all runs together."""


class Revision(Value, frozen=True):
    """What a run tested. Either is empty if it is unknown."""

    commit: str = ""
    branch: str = ""


class Details(Value, frozen=True):
    recorded: float
    exit_status: int
    seconds: float
    retry_seconds: float
    tests: int
    flaky: int
    red: int
    """How many tests made it red."""
    revision: Revision = Revision()
    red_tests: tuple[str, ...] = ()
    """The first of them."""
    causes: dict[str, bytes] = {}  # noqa: RUF012
    """For each cause of failure, the tests that met it, packed; see `failures`."""

    def failures(self) -> Iterator[tuple[int, str, float]]:
        """A test's `key_of`, a cause by which it failed, and the seconds of the retries that followed."""
        for cause, entries in self.causes.items():
            for key, seconds in _ENTRY.iter_unpack(entries):
                yield key, cause, seconds

    @property
    def whole(self) -> bool:
        return not any(len(entries) % _ENTRY.size for entries in self.causes.values())


def key_of(test: str) -> int:
    return zlib.crc32(test.encode(errors="backslashreplace"))


def _retry_seconds(test: TestResult) -> dict[str, float]:
    """Each retry is charged to the cause of the failure before it."""
    seconds: dict[str, float] = {}
    for attempt, following in zip(test.attempts, (*test.attempts[1:], None), strict=True):
        if attempt.failed:
            cause = (attempt.message.strip().partition("\n")[0] or attempt.outcome)[:_LONGEST_CAUSE]
            seconds[cause] = seconds.get(cause, 0.0) + (following.seconds if following else 0.0)
    return seconds


def details_of(record: RunRecord, revision: Revision, now: float) -> Details:
    troubled = [test for test in record.tests if test.attempts and test.verdict is not Verdict.PASSED]
    red = sorted(test.id for test in troubled if record.gates(test))
    causes: dict[str, bytearray] = {}
    # A broken branch can fail in thousands of ways, and they must not crowd out the flakes.
    for test in sorted(troubled, key=lambda test: test.verdict is Verdict.FAILED):
        for cause, seconds in _retry_seconds(test).items():
            if cause in causes or len(causes) < _MOST_CAUSES:
                causes.setdefault(cause, bytearray()).extend(_ENTRY.pack(key_of(test.id), seconds))
    return Details(
        recorded=now,
        exit_status=record.exit_status,
        seconds=record.seconds,
        retry_seconds=sum(attempt.seconds for test in troubled for attempt in test.attempts[1:]),
        tests=len(record.tests),
        flaky=sum(test.flaked for test in troubled),
        red=len(red),
        revision=revision,
        red_tests=tuple(red[:_MOST_RED]),
        causes={cause: bytes(entries) for cause, entries in causes.items()},
    )


def later(one: Details, other: Details) -> Details:
    """Of two accounts of one run, as when its shards were merged again with one that had been missing."""
    return one if one == other else max(one, other, key=lambda each: (each.recorded, repr(each)))


def bounded(details: Mapping[int, Details], times: Mapping[int, float]) -> dict[int, Details]:
    """Those of the runs in `times`. Where names and causes outgrow their room, the oldest runs lose theirs."""
    kept, size = {}, 0
    for key in sorted(details.keys() & times.keys(), key=lambda key: (times[key], key), reverse=True):
        each = details[key]
        size += len("".join((*each.red_tests, *each.causes)).encode()) + sum(map(len, each.causes.values()))
        kept[key] = each if size <= _MOST_BYTES else replace(each, red_tests=(), causes={})
    return kept
