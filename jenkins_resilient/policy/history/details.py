"""What is remembered of a run as a whole: where it ran, how it ended, and why its tests failed."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from msgspec.structs import replace

from jenkins_resilient.model import Outcome, RunRecord, SlotChoice, TestResult, Value, Verdict
from jenkins_resilient.policy.causes import cause_of

_ENTRY = struct.Struct("<If")
_KEY = struct.Struct("<I")
MOST_RED = 100  # A broken branch can fail every test, and must not fill the file.
_MOST_WORD_FOR_WORD = 100  # This and the next two keep a run's messages within some 50 kB.
_MOST_MESSAGES = 300
_LONGEST_MESSAGE = 200
_MOST_BYTES = 4_000_000
"""For the names and messages of all runs together."""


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
    messages: dict[str, bytes] = {}  # noqa: RUF012
    """For each message of a failure, the attempts that had it, packed; see `failures`."""
    parallel: bool | None = None
    """None if the run did not note its kind."""
    unproven: bytes = b""
    """The `key_of` each test, packed, whose failure was unconfirmed or that had a part in a failed ending."""
    slots: SlotChoice | None = None

    def failures(self) -> Iterator[tuple[int, str, float]]:
        """For each failed attempt: its test's `key_of`, its message, and the seconds of the retry that followed."""
        for message, entries in self.messages.items():
            for key, seconds in _ENTRY.iter_unpack(entries):
                yield key, message, seconds

    def unproven_keys(self) -> Iterator[int]:
        return (key for (key,) in _KEY.iter_unpack(self.unproven))

    @property
    def intact(self) -> bool:
        if len(self.unproven) % _KEY.size:
            return False
        return not any(len(entries) % _ENTRY.size for entries in self.messages.values())


def key_of(test: str) -> int:
    return zlib.crc32(test.encode(errors="backslashreplace"))


def _messages(tests: Iterable[TestResult]) -> dict[str, bytes]:
    """Pack the failures by message. The first are kept word for word, and the rest as their far fewer causes."""
    messages: dict[str, bytearray] = {}
    # A broken branch can fail in thousands of ways, and they must not crowd out the flakes.
    for test in sorted(tests, key=lambda test: test.verdict is Verdict.FAILED):
        for attempt, retry in zip_longest(test.executions, test.attempts[1:]):
            if not attempt.failed:
                continue
            text = attempt.message.strip().partition("\n")[0][:_LONGEST_MESSAGE]
            if not text or attempt.outcome is Outcome.TIMED_OUT or len(messages) >= _MOST_WORD_FOR_WORD:
                text = cause_of(attempt)
            if text in messages or len(messages) < _MOST_MESSAGES:
                entry = _ENTRY.pack(key_of(test.id), retry.cost if retry else 0.0)
                messages.setdefault(text, bytearray()).extend(entry)
    return {text: bytes(entries) for text, entries in messages.items()}


def _unproven(tests: Sequence[TestResult]) -> bytes:
    """Pack `Details.unproven`. A container stands for its tests, which can be chosen only along with it."""
    planned_as = {test.id: test.case.parent or test.id for test in tests}
    failed = [test for test in tests if test.verdict is Verdict.FAILED]
    ids = {planned_as[test.id] for test in failed if test.unconfirmed}
    ids.update(planned_as.get(other, other) for test in failed for other in test.shared_with)
    return b"".join(map(_KEY.pack, sorted(map(key_of, ids))))


def details_of(record: RunRecord, revision: Revision, now: float) -> Details:
    troubled = [test for test in record.tests if test.attempts and test.verdict is not Verdict.PASSED]
    red = sorted(test.id for test in troubled if record.gates(test))
    return Details(
        recorded=now,
        exit_status=record.exit_status,
        seconds=record.seconds,
        retry_seconds=sum(attempt.cost for test in troubled for attempt in test.attempts[1:]),
        tests=len(record.tests),
        flaky=sum(test.flaked for test in troubled),
        red=len(red),
        revision=revision,
        red_tests=tuple(red[:MOST_RED]),
        messages=_messages(troubled),
        parallel=record.parallel,
        slots=record.slot_choice,
        unproven=_unproven(record.tests),
    )


def later(one: Details, other: Details) -> Details:
    """The later of two accounts of one run, as when its shards were merged again with one that had been missing."""
    return one if one == other else max(one, other, key=lambda each: (each.recorded, repr(each)))


def bounded(details: Mapping[int, Details], times: Mapping[int, float]) -> dict[int, Details]:
    """The details of the runs in `times`. Where names and messages outgrow their room, the oldest runs lose theirs."""
    kept, size = {}, 0
    for key in sorted(details.keys() & times.keys(), key=lambda key: (times[key], key), reverse=True):
        each = details[key]
        size += len("".join((*each.red_tests, *each.messages)).encode()) + sum(map(len, each.messages.values()))
        size += len(each.unproven)
        kept[key] = each if size <= _MOST_BYTES else replace(each, red_tests=(), messages={}, unproven=b"")
    return kept
