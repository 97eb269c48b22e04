"""What is remembered of a test, and how two memories of it combine."""

import hashlib
import operator
import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

from msgspec.structs import replace

from jenkins_resilient.model import WINDOW, Case, Conclusion, Suspicion, Tally, Value, Verdict
from jenkins_resilient.policy.history.details import Details

MOST_EXAMINED = 10  # Evidence adds up over so many builds.
_ENTRY = struct.Struct("<IBBBB?")
# Their places here are what is stored, so a new one goes at the end.
_SUSPICIONS = (Suspicion.FLAKED, Suspicion.NEW, Suspicion.EDITED, Suspicion.REGRESSED)
_CONCLUSIONS = (
    Conclusion.WAITING,
    Conclusion.CLEARED,
    Conclusion.UNCLEAR,
    Conclusion.UNREPEATABLE,
    Conclusion.REGRESSED,
)
MISSED_UNTIL_GONE = 5  # Fewer may be runs of a part of the suite.
PASSED, FLAKY, REGRESSED, FAILED, SKIPPED = b"P", b"K", b"R", b"F", b"S"
MARKS = PASSED + FLAKY + REGRESSED + FAILED + SKIPPED
VERDICTS = {"P": Verdict.PASSED, "K": Verdict.FLAKY, "R": Verdict.REGRESSED, "F": Verdict.FAILED, "S": Verdict.SKIPPED}
"""What each mark stands for."""
_WAIT_WINDOW = 30  # Three times the samples that a learned deadline needs.
_MOST_WAITS = 20  # Names for a test, in case it makes them up as it goes.
_SHORTEST, _LONGEST = 1e-6, 65504.0  # What a half-precision float can hold, 0 aside.

Wait = tuple[int, str, float]
"""A run, the name of a `wait_until`, and the longest that it took in that run."""


class Examined(NamedTuple):
    """A run's `Examination`."""

    run: int
    suspicion: Suspicion
    conclusion: Conclusion
    tally: Tally
    first_failed: bool

    def packed(self) -> bytes:
        counts = min(self.tally.failed, 255), min(self.tally.passed, 255)
        kinds = _SUSPICIONS.index(self.suspicion), _CONCLUSIONS.index(self.conclusion)
        return _ENTRY.pack(self.run, *counts, *kinds, self.first_failed)


def unpacked(data: bytes) -> list[Examined]:
    return [
        Examined(run, _SUSPICIONS[suspicion], _CONCLUSIONS[conclusion], Tally(failed, passed), first_failed)
        for run, failed, passed, suspicion, conclusion, first_failed in _ENTRY.iter_unpack(data)
    ]


def latest_examined(accounts: Iterable[bytes], runs: Sequence[int]) -> bytes:
    """The union, in the order of `runs`. Of two accounts of one run, either order picks the same."""
    by_run = {entry[0]: entry for entry in sorted(_ENTRY.iter_unpack(b"".join(accounts)))}
    return b"".join(_ENTRY.pack(*by_run[run]) for run in [run for run in runs if run in by_run][-MOST_EXAMINED:])


def trailing(marks: bytes, among: bytes) -> int:
    """How many of the latest marks in a row are among these."""
    return len(marks) - len(marks.rstrip(among))


@cache
def _markers_in(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Past(Value, frozen=True):
    """A test's latest runs, oldest first, as parallel packed arrays: 10,000 tests must load in a moment."""

    runs: bytes = b""
    """Four bytes a run; see `run_key`."""
    marks: bytes = b""
    """One of `MARKS` a run; in lower case once the test's source has changed."""
    false_failures: bytes = b""
    """The failed attempts before the pass."""
    allowed: bytes = b""
    """The attempts that it could have had; 0 if unknown."""
    seconds: bytes = b""
    """The passing attempt's duration as a little-endian half-precision float; 0 if there is none."""
    waits: tuple[Wait, ...] = ()
    source: str = ""
    alias: int = 0
    """Stands for its name in JUnit XML; see `alias_of`."""
    framework: str = ""
    """Empty for a test that is known only from imported reports."""
    parent: str = ""
    container: bool = False
    seen: float = 0.0
    """When it was last recorded."""
    missed: int = 0
    """Runs since then that should have held it."""
    together: bool = False
    """It has been seen to pass only along with the other tests of its unit."""
    markers: str = ""
    """Separated by spaces. With `attempts`, as in its case: what decides how often it may be tried."""
    attempts: int = 0
    full_limit: bool = False
    """In its last run a retry failed after a learned limit had ended the attempt before it."""
    examined: bytes = b""
    """The latest runs in which it was examined for a regression, oldest first; see `Examined`."""
    file: str = ""
    """For an imported test, the file that its report names."""
    failed_last: bool = False
    """An attempt failed in its last run, even if that was excused."""

    @property
    def regressed(self) -> bool:
        """Whether it has regressed, and has yet to show that it is mended."""
        return bool(self.examined) and unpacked(self.examined)[-1].conclusion is Conclusion.REGRESSED

    @property
    def gone(self) -> bool:
        """Whether it seems to have been deleted or renamed."""
        return self.missed >= MISSED_UNTIL_GONE

    @property
    def letters(self) -> bytes:
        """The marks, whatever the source was."""
        return self.marks.upper()

    @property
    def current(self) -> int:
        """How many of its latest runs were of the present source."""
        return trailing(self.marks, MARKS)

    @property
    def streak(self) -> int:
        """The unbroken passes of the present source."""
        return trailing(self.marks, PASSED)

    @property
    def first_run(self) -> int:
        return int.from_bytes(self.runs[:4], "little")

    @property
    def last_run(self) -> int:
        return int.from_bytes(self.runs[-4:], "little")

    def durations(self, latest: int) -> list[float]:
        """The passing durations among its latest runs."""
        count = min(latest, len(self.marks))
        return list(filter(None, struct.unpack_from(f"<{count}e", self.seconds, len(self.seconds) - 2 * count)))

    def only(self, wanted: Sequence[bool]) -> "Past":
        """Its past in the runs that are wanted."""

        def kept(array: bytes, kind: str) -> bytes:
            items = tuple(compress(struct.unpack(f"{len(self.marks)}{kind}", array), wanted))
            return struct.pack(f"{len(items)}{kind}", *items)

        return replace(
            self,
            runs=kept(self.runs, "I"),
            marks=kept(self.marks, "B"),
            false_failures=kept(self.false_failures, "B"),
            allowed=kept(self.allowed, "B"),
            seconds=kept(self.seconds, "H"),
        )

    def case(self, test: str) -> Case:
        """As much of its case as the rules read."""
        return Case(test, parent=self.parent, markers=_markers_in(self.markers), attempts=self.attempts)

    def edited(self, source: str) -> bool:
        return bool(source and self.source and source != self.source)


class History(Value, frozen=True):
    tests: dict[str, Past] = {}  # noqa: RUF012
    times: dict[int, float] = {}  # noqa: RUF012
    """When each run started."""
    details: dict[int, Details] = {}  # noqa: RUF012
    """Of all runs but those that were imported, or recorded in format 1."""

    @property
    def suite(self) -> dict[str, Past]:
        """The tests, but not the containers, that still exist."""
        return {test: past for test, past in self.tests.items() if not past.container and not past.gone}


def _digest(text: str, size: int) -> int:
    digest = hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=size).digest()
    return int.from_bytes(digest, "little")


def run_key(run_id: str) -> int:
    """A run's number in history. It is the same on every machine, so that merging needs no renumbering."""
    return _digest(run_id, 4)


def alias_of(case: Case) -> int:
    """What a test has in common with its entry in the framework's own JUnit XML; 0 if there is nothing."""
    return _digest(f"{case.classname or case.suite}\0{case.name}", 7) if case.name and not case.container else 0


def pack_seconds(seconds: float | None) -> bytes:
    return struct.pack("<e", 0 if seconds is None else min(max(_SHORTEST, seconds), _LONGEST))


def keys_in(runs: bytes) -> Sequence[int]:
    return struct.unpack(f"<{len(runs) // 4}I", runs)


def runs_used(pasts: Iterable[Past]) -> set[int]:
    return set().union(*map(keys_in, {past.runs for past in pasts}))


def latest_waits(waits: Iterable[Wait], runs: bytes) -> tuple[Wait, ...]:
    order = {key: index for index, key in enumerate(keys_in(runs))}
    by_name: dict[str, dict[int, float]] = {}
    for key, name, seconds in sorted((wait for wait in waits if wait[0] in order), key=lambda w: (-order[w[0]], w)):
        by_name.setdefault(name, {})[key] = seconds
    return tuple(
        (key, name, seconds)
        for name, samples in list(by_name.items())[:_MOST_WAITS]
        for key, seconds in list(samples.items())[:_WAIT_WINDOW]
    )


class _Arrays(NamedTuple):
    runs: bytes
    marks: bytes
    false_failures: bytes
    allowed: bytes
    seconds: bytes

    def cut(self, start: int, end: int = WINDOW) -> "_Arrays":
        runs, marks, failures, allowed, seconds = self
        part = slice(start, end)
        return _Arrays(
            runs[4 * start : 4 * end], marks[part], failures[part], allowed[part], seconds[2 * start : 2 * end]
        )

    def then(self, later: "_Arrays") -> "_Arrays":
        runs, marks, failures, allowed, seconds = map(operator.add, self, later)
        kept = slice(-WINDOW, None)
        return _Arrays(runs[-4 * WINDOW :], marks[kept], failures[kept], allowed[kept], seconds[-2 * WINDOW :])


def _interleaved(first: _Arrays, second: _Arrays, times: Mapping[int, float]) -> _Arrays:
    if not (first.runs and second.runs):
        return first if first.runs else second
    rows: dict[int, tuple[int, int, int, int]] = {}
    for each in (first, second):
        seconds = struct.unpack(f"{len(each.marks)}H", each.seconds)
        columns = zip(each.marks, each.allowed, each.false_failures, seconds, strict=True)
        for key, row in zip(keys_in(each.runs), columns, strict=True):
            # Of two accounts of one run, either order must pick the same; lower case sorts last, so an edit is kept.
            if key not in rows or row > rows[key]:
                rows[key] = row
    keys = sorted(sorted(rows), key=times.__getitem__)[-WINDOW:]
    marks, allowed, failures, seconds = zip(*map(rows.__getitem__, keys), strict=True)
    packed = struct.pack(f"{len(keys)}H", *seconds)
    return _Arrays(struct.pack(f"<{len(keys)}I", *keys), bytes(marks), bytes(failures), bytes(allowed), packed)


def _united(older: Past, newer: Past, times: Mapping[int, float]) -> _Arrays:
    one = _Arrays(older.runs, older.marks, older.false_failures, older.allowed, older.seconds)
    other = _Arrays(newer.runs, newer.marks, newer.false_failures, newer.allowed, newer.seconds)
    start = newer.first_run
    if (times[older.last_run], older.last_run) < (times[start], start):
        return one.then(other)
    # Two copies of one history differ only in their last few runs, and only those need to be taken apart.
    for first, second in ((one, other), (other, one)):
        offset, misaligned = divmod(first.runs.find(second.runs[:4]), 4)
        for tail in () if misaligned else (0, 1, 4, 16):
            shared = min(len(first.marks) - offset, len(second.marks)) - tail
            if shared > 0 and first.cut(offset, offset + shared) == second.cut(0, shared):
                rest = _interleaved(first.cut(offset + shared), second.cut(shared), times)
                return first.cut(0, offset + shared).then(rest)
    return _interleaved(one, other, times)


def combine(one: Past, other: Past, times: Mapping[int, float]) -> Past:
    """The union of two pasts of one test. Their order does not matter, and neither does repeating it."""
    if one == other:
        return one
    older, newer = sorted((one, other), key=lambda past: (times[past.last_run], past.last_run, past.source, past.seen))
    if older.edited(newer.source):
        older = replace(older, marks=older.marks.lower(), waits=(), together=False)
    runs, marks, failures, allowed, seconds = _united(older, newer, times)
    named = newer if newer.framework or not older.framework else older
    seen, missed = max((one.seen, one.missed), (other.seen, other.missed))
    waits, examined = older.waits + newer.waits, (older.examined, newer.examined)
    return Past(
        runs,
        marks,
        failures,
        allowed,
        seconds,
        latest_waits(waits, runs[-4 * trailing(marks, MARKS) :]) if waits else (),
        newer.source or older.source,
        named.alias,
        named.framework,
        named.parent,
        named.container,
        seen,
        missed,
        older.together or newer.together,
        markers=named.markers,
        attempts=named.attempts,
        full_limit=newer.full_limit,
        file=newer.file or older.file,
        failed_last=newer.failed_last,
        examined=latest_examined(examined, keys_in(runs)) if any(examined) else b"",
    )
