"""What a test binary's output proves.

Under -test.v=test2json, package testing starts its own lines with ^V, so a test that prints "--- PASS" misleads nobody.
"""

import mmap
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.files import MEGABYTE
from jenkins_resilient.frameworks.go.building import Source
from jenkins_resilient.frameworks.protocol import Ended, Reading
from jenkins_resilient.model import Attempt, Case, Outcome, Phase

Data = bytes | mmap.mmap
RESULT = b"\x16--- "
_FRAME = re.compile(rb"\x16(?:=== (\w+) +(\S*)| *--- (PASS|FAIL|SKIP): (\S+) \((\d+\.\d+)s\)|(PASS|FAIL))\r?\n")
_RACE = re.compile(rb"^WARNING: DATA RACE|race detected during execution of test|^fatal error: concurrent map ", re.M)
_CRASH = re.compile(r"^(?:panic: |fatal error: |SIG[A-Z]+: ).*", re.M)
_NOTE = re.compile(r"^ +\S+\.go:\d+: (.*(?:\n {8}.*){0,8})", re.M)
_OWN_CALL = re.compile(r"^(?!goroutine |created by |runtime\.|internal/|testing\.|main\.main|os/signal\.)\S", re.M)
_OWN_LINE = re.compile(r"^(?!=== (RUN|PAUSE|CONT) | *--- PASS: |PASS$).", re.M)
_RACE_STATUS = 66
_FRAMING = re.compile(rb"\x16=== NAME .*\n|\x16")
_MOST_TEXT = 32 * MEGABYTE
_LAST_WORDS = 64_000


@dataclass
class _Test:
    results: list[str] = field(default_factory=list)
    seconds: float = 0.0
    running: bool = False
    spans: list[tuple[int, int]] = field(default_factory=list)
    subtests: dict[str, str] = field(default_factory=dict)


@contextmanager
def _mapped(path: Path) -> Iterator[Data]:
    with path.open("rb") as file:
        if path.stat().st_size < MEGABYTE:
            yield file.read()
        else:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield data


def _text(data: bytes) -> str:
    return _FRAMING.sub(b"", data).decode(errors="replace")


def _parse(data: Data, names: Sequence[str]) -> tuple[dict[str, _Test], bool]:
    """Each test's story, and whether package testing came to its end."""
    tests = {name: _Test() for name in names}
    speaker, since, closed = None, 0, False
    for frame in _FRAME.finditer(data):
        if speaker:
            speaker.spans.append((since, frame.start()))
        since, closed = frame.start(), bool(frame[6])
        top, _, subtest = (frame[2] or frame[4] or b"").decode(errors="replace").partition("/")
        if not (speaker := tests.get(top)):
            continue
        if subtest:
            if frame[3] and speaker.subtests.get(subtest) != "FAIL":
                speaker.subtests[subtest] = frame[3].decode()
        elif frame[3]:
            speaker.results.append(frame[3].decode())
            speaker.seconds, speaker.running = speaker.seconds + float(frame[5]), False
        elif frame[1] in (b"RUN", b"CONT", b"PAUSE"):
            speaker.running = frame[1] != b"PAUSE"
    if speaker:
        speaker.spans.append((since, len(data)))
    return tests, closed


def _position(text: str, source: Source | None) -> int:
    lines = re.findall(rf"(?<![\w.]){re.escape(source.file)}:(\d{{1,9}})", text) if source else []
    return max((int(line) for line in lines if source and int(line) in source.lines), default=0)


def _stacks(dump: str) -> str:
    """After SIGQUIT, leave the registers and the runtime's own goroutines to the log."""
    if not dump.startswith("SIGQUIT"):
        return dump
    goroutines = (block for block in dump.split("\n\n") if block.startswith("goroutine ") and _OWN_CALL.search(block))
    return re.sub(r" (fp|gp)=0x.*?(?= \[|$)", "", "\n\n".join(goroutines), flags=re.M) or dump


def _failure(test: _Test, text: str, ended: Ended, closed: bool, source: Source | None) -> Attempt:
    crash = None if closed else _CRASH.search(text)
    position = _position(text, source)
    if crash or test.running:
        timed_out = crash and crash[0].startswith("panic: test timed out")
        message, detail = (crash[0], _stacks(text[crash.start() :])) if crash else ("", "")
        return Attempt(
            Outcome.TIMED_OUT if timed_out else Outcome.CRASHED, 0, position=position, message=message, detail=detail
        )
    failed = [name for name, result in test.subtests.items() if result == "FAIL"]
    # Logs and errors look alike, but the last words before the first failure are nearly always its cause.
    notes = _NOTE.findall(text.partition("--- FAIL: ")[0])
    cause = " ".join(notes[-1].split()) if notes else "wrong output" if "\nwant" in text else "it failed"
    others = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
    message = f"subtest {failed[0]}{others}: {cause}" if failed else cause
    return Attempt(Outcome.FAILED, 0, position=position, message=message, detail=text)


def _success(test: _Test, text: str, failed_before: set[str]) -> Attempt:
    if "PASS" not in test.results:
        return Attempt(Outcome.SKIPPED, 0, message=" ".join("".join(_NOTE.findall(text)[-1:]).split()))
    if dodged := sorted(name for name in failed_before if test.subtests.get(name) == "SKIP"):
        return Attempt(Outcome.FAILED, 0, message=f"subtest {dodged[0]} failed before, and was now skipped")
    return Attempt(Outcome.PASSED, 0)


def read(
    cases: Sequence[Case], names: Sequence[str], ended: Ended, sources: dict[str, Source], failed: dict[str, set[str]]
) -> list[Reading]:
    """`failed` holds, by id, the subtests that have failed so far, and is added to."""
    alone = len(cases) == 1
    with _mapped(ended.output) as data:
        tests, closed = _parse(data, names)
        race = ended.status == _RACE_STATUS or _RACE.search(data) is not None
        whole, ending = _text(data[:]) if len(data) < _MOST_TEXT else None, _text(data[-_LAST_WORDS:])
        texts = {
            name: _text(b"".join(data[max(start, end - MEGABYTE) : end] for start, end in test.spans))
            for name, test in tests.items()
            if not (alone and whole)
        }
    blamed = {name for name, test in tests.items() if "FAIL" in test.results}
    # A panic names its test. Others that were running beside it are then not to blame, and run again.
    if closed or not any(re.search(r"^--- FAIL: .*\npanic: ", texts.get(name, ""), re.M) for name in blamed):
        blamed |= {name for name, test in tests.items() if test.running}
    readings = []
    for case, name in zip(cases, names, strict=True):
        test, text = tests[name], texts.get(name, whole or "")
        if name in blamed:
            attempt = _failure(test, text, ended, closed, sources.get(name))
            failed.setdefault(case.id, set()).update(sub for sub, result in test.subtests.items() if result == "FAIL")
        elif test.running:
            continue
        elif test.results and (blamed or not ended.status):
            attempt = _success(test, text, failed.get(case.id, set()))
        elif test.results or (alone and ended.status):
            attempt = _outside(ending, ended, Phase.TEARDOWN if test.results else Phase.SETUP)
        else:
            continue
        attempt = replace(attempt, seconds=ended.seconds if alone or test.running else test.seconds)
        if race and attempt.failed:
            attempt = replace(attempt, final=True, message=f"data race: {attempt.message}")
        output = whole if alone or (attempt.failed and name not in blamed) else text
        # Most tests say nothing, and writing a log for each would cost more than running them.
        silent = output and attempt.outcome is Outcome.PASSED and not _OWN_LINE.search(output)
        readings.append(Reading(case, attempt, "" if silent else output))
    return readings


def _outside(ending: str, ended: Ended, phase: Phase) -> Attempt:
    """The process failed in TestMain, in init or in a goroutine that outlived its test."""
    crash = _CRASH.search(ending)
    when = "before the test began" if phase is Phase.SETUP else "after the test had ended"
    message = crash[0] if crash else f"the process exited with status {ended.status} {when}" * (ended.status >= 0)
    outcome = Outcome.CRASHED if crash or ended.status < 0 or ended.timed_out else Outcome.FAILED
    return Attempt(outcome, 0, phase=phase, message=message, detail=_stacks(ending[crash.start() :]) if crash else "")
