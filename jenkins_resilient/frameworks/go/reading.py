"""What a process that has ended proves about its tests, and about itself."""

import mmap
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.go.building import Source
from jenkins_resilient.frameworks.go.transcript import Data, Transcript, first_error, plain
from jenkins_resilient.frameworks.protocol import Ended, Reading
from jenkins_resilient.model import Attempt, Case, Outcome, Phase
from jenkins_resilient.store.files import MEGABYTE

_RACE = re.compile(r"^WARNING: DATA RACE|race detected during execution of test|^fatal error: concurrent map ", re.M)
_RACE_REPORT = re.compile(rb"WARNING: DATA RACE\r?\n")
_CRASH = re.compile(r"^(?:panic: |fatal error: |SIG[A-Z]+: ).*", re.M)
_FAILS_AND_PANICS = re.compile(r"^--- FAIL: .*\npanic: ", re.M)
_RAISED_AGAIN = re.compile(r"^testing\.(?:[tf]Runner\.func1|\(\*InternalExample\)\.processRunResult)", re.M)
_NOTE = re.compile(r"^ +\S+\.go:\d+: (.*(?:\n {8}.*){0,8})", re.M)
_OWN_CALL = re.compile(r"^(?!goroutine |created by |runtime\.|internal/|testing\.|main\.main|os/signal\.)\S", re.M)
_OWN_LINE = re.compile(r"^(?!=== (RUN|PAUSE|CONT) | *--- PASS: |PASS$).", re.M)
_MOST_TEXT = 32 * MEGABYTE


@contextmanager
def mapped(path: Path) -> Iterator[Data]:
    with path.open("rb") as file:
        if path.stat().st_size < MEGABYTE:
            yield file.read()
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield data


def _position(text: str, source: Source | None) -> int:
    lines = re.findall(rf"(?<![\w.]){re.escape(source.file)}:(\d{{1,9}})", text) if source else []
    return max((int(line) for line in lines if source and int(line) in source.lines), default=0)


def _stacks(dump: str) -> str:
    """After SIGQUIT, leave the registers and the runtime's own goroutines to the log."""
    if not dump.startswith("SIGQUIT"):
        return dump
    goroutines = (block for block in dump.split("\n\n") if block.startswith("goroutine ") and _OWN_CALL.search(block))
    return re.sub(r" (fp|gp)=0x.*?(?= \[|$)", "", "\n\n".join(goroutines), flags=re.M) or dump


class ProcessOutput:
    """`cases` are those that it was to run, by name."""

    def __init__(self, cases: Mapping[str, Case], ended: Ended, data: Data, sources: Mapping[str, Source]) -> None:
        self._cases = cases
        self._ended = ended
        self._data = data
        self._sources = sources
        self.transcript = transcript = Transcript(cases)
        transcript.feed(data)
        self._opening = plain(data[: min(transcript.first or 0, MEGABYTE)])
        self.last_words = plain(data[max(transcript.last, len(data) - _MOST_TEXT) :])
        failed = [name for name, story in transcript.stories.items() if "FAIL" in story.results]
        self._panicked = [] if transcript.closed else self._find_panicked(failed)
        # Tests that were running beside one that hung or panicked are innocent, and run again.
        overdue = [name for name, case in cases.items() if case.id == ended.overdue]
        self._victims = overdue or self._panicked or list(transcript.running)
        self.blamed = {*failed, *self._victims}

    def _raw(self, name: str) -> bytes:
        spans = self.transcript.stories[name].spans
        return b"".join([self._data[max(start, end - MEGABYTE) : end] for start, end in spans])

    def _log(self, name: str, text: str) -> str | None:
        """A test that wrote more than `_raw` gives is left with all of the job's output."""
        spans = self.transcript.stories[name].spans
        return self.whole if any(end - start > MEGABYTE for start, end in spans) else text

    def _find_panicked(self, failed: list[str]) -> list[str]:
        """Package testing catches a test's panic, reports the failure, and panics again. Others may speak between."""
        if panicked := [name for name in failed if _FAILS_AND_PANICS.search(plain(self._raw(name)))]:
            return panicked
        crash = _CRASH.search(self.last_words)
        stack = "".join(self.last_words[crash.start() :].split("\ngoroutine ")[1:2]) if crash else ""
        if not (crash and crash[0].startswith("panic: ") and _RAISED_AGAIN.search(stack)):
            return []
        named = [name for name in failed if f".{name}(" in stack or f".{name}.func" in stack]
        return named or sorted(failed, key=lambda name: self.transcript.stories[name].spans[-1])[-1:]

    @cached_property
    def whole(self) -> str | None:
        """None if it is too long to hold."""
        return plain(self._data[:]) if len(self._data) < _MOST_TEXT else None

    def finished(self, name: str, rounds: int) -> bool:
        """Under -count or -cpu, a test that has had only some of its rounds has proved nothing."""
        story = self.transcript.stories[name]
        enough = self.transcript.closed or name.startswith("Example") or len(story.results) >= rounds
        return bool(story.results) and enough and not story.running

    def failure(self, name: str) -> Reading:
        raw = self._raw(name)
        text = plain(raw)
        attempt = self._casualty(name, text) if name in self._victims else self._complaint(name, text, first_error(raw))
        # The detector's report goes to whichever test spoke last.
        if _RACE.search(text) or _RACE.search(attempt.detail):
            return Reading(
                self._cases[name], replace(attempt, final=True, message=f"data race: {attempt.message}"), self.whole
            )
        if (name in self._victims or self.transcript.closed) and not text.endswith(self.last_words):
            text += self.last_words
        return Reading(self._cases[name], attempt, self._log(name, self._opening + text))

    def _casualty(self, name: str, text: str) -> Attempt:
        crash = _CRASH.search(self.last_words) or _CRASH.search(text)
        message, dump = (crash[0], crash.string[crash.start() :]) if crash else ("", "")
        timed_out = message.startswith("panic: test timed out")
        sharers: tuple[str, ...] = ()
        if not (timed_out or self._ended.timed_out or self._panicked):
            # The cause may be a goroutine that an earlier test left running, which a retry alone would escape.
            earlier = (other for other, story in self.transcript.stories.items() if story.results)
            sharers = tuple(self._cases[other].id for other in earlier if other not in self._victims)
        return Attempt(
            Outcome.TIMED_OUT if timed_out else Outcome.CRASHED,
            0,
            position=_position(text + dump, self._sources.get(name)),
            message=message,
            detail=_stacks(dump),
            shared_with=sharers,
        )

    def _complaint(self, name: str, text: str, error: str) -> Attempt:
        failed = [sub for sub, result in self.transcript.stories[name].subtests.items() if result == "FAIL"]
        # Where errors are not marked, the last words before the first failure are nearly always its cause.
        notes = _NOTE.findall(error)[:1] or _NOTE.findall(text.partition("--- FAIL: ")[0])
        cause = " ".join(notes[-1].split()) if notes else "wrong output" if "\nwant" in text else "it failed"
        others = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
        message = f"subtest {failed[0]}{others}: {cause}" if failed else cause
        position = _position(text, self._sources.get(name))
        return Attempt(Outcome.FAILED, 0, position=position, message=message, detail=text)

    def success(self, name: str, failed_before: set[str]) -> Reading:
        """`failed_before` are subtests."""
        case, story, text = self._cases[name], self.transcript.stories[name], plain(self._raw(name))
        if "PASS" not in story.results:
            reason = " ".join("".join(_NOTE.findall(text)[-1:]).split())
            return Reading(case, Attempt(Outcome.SKIPPED, 0, message=reason), self._log(name, text))
        if dodged := sorted(sub for sub in failed_before if story.subtests.get(sub) == "SKIP"):
            message = f"subtest {dodged[0]} failed before, and was now skipped"
            return Reading(case, Attempt(Outcome.FAILED, 0, message=message), self._log(name, text))
        # What TestMain says is kept once, with the first test.
        if name == next(iter(self.transcript.stories)):
            text = self._opening + text + (self.last_words if self.transcript.closed else "")
        # Most tests say nothing, and writing a log for each would cost more than running them.
        return Reading(case, Attempt(Outcome.PASSED, 0), self._log(name, text) if _OWN_LINE.search(text) else "")

    def outside(self) -> Attempt | None:
        """Its failure in init, in TestMain, or in a goroutine that outlived its test; None if it had none."""
        status = self._ended.status
        if self._victims or (self.blamed and self.transcript.closed):
            return self._stray_race()
        if not (status or self._ended.timed_out):
            return None
        began = self.transcript.first is not None
        crash = _CRASH.search(self.last_words)
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        how = "hung" if self._ended.timed_out else how
        message = f"the process {how} {'after' if began else 'before'} its tests"
        outside = Attempt(
            Outcome.CRASHED if crash or status < 0 or self._ended.timed_out else Outcome.FAILED,
            self._ended.seconds,
            phase=Phase.TEARDOWN if began else Phase.SETUP,
            message=crash[0] if crash and not self._ended.timed_out else message,
            detail=_stacks(self.last_words[crash.start() :]) if crash else self.last_words[-MEGABYTE:],
            final=began or bool(_RACE.search(self.last_words)),
        )
        return self._stray_race() or outside

    def _stray_race(self) -> Attempt | None:
        """One that no test has failed for."""
        report = _RACE_REPORT.search(self._data) if self._ended.status else None
        if not report or any(_RACE.search(plain(self._raw(name))) for name in self.blamed):
            return None
        detail = plain(self._data[report.start() : report.start() + 1500])
        message = "data race outside of any test"
        return Attempt(
            Outcome.FAILED, self._ended.seconds, phase=Phase.TEARDOWN, message=message, detail=detail, final=True
        )
