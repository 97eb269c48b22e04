"""The message, line and stack of a failure, from what a test binary has printed."""

import re

from jenkins_resilient.frameworks.go.building import Source
from jenkins_resilient.frameworks.go.transcript import Story, Transcript, first_error, plain

RACE = re.compile(r"^WARNING: DATA RACE|race detected during execution of test|^fatal error: concurrent map ", re.M)
_CRASH = re.compile(r"^(?:panic: |fatal error: |SIG[A-Z]+: ).*", re.M)
_FAILS_AND_PANICS = re.compile(r"^--- FAIL: .*\npanic: ", re.M)
_RAISED_AGAIN = re.compile(r"^testing\.(?:[tf]Runner\.func1|\(\*InternalExample\)\.processRunResult)", re.M)
_NOTE = re.compile(r"^ +\S+\.go:\d+: (.*(?:\n {8}.*){0,8})", re.M)
_OWN_CALL = re.compile(r"^(?!goroutine |created by |runtime\.|internal/|testing\.|main\.main|os/signal\.)\S", re.M)


def position(text: str, source: Source | None) -> int:
    """The last line of the test's body that the text names."""
    lines = re.findall(rf"(?<![\w.]){re.escape(source.file)}:(\d{{1,9}})", text) if source else []
    return max((int(line) for line in lines if source and int(line) in source.lines), default=0)


def crash_in(text: str) -> tuple[str, str]:
    """The first line of a crash and its stacks, if there is one. After SIGQUIT, the runtime's own are left out."""
    crash = _CRASH.search(text)
    dump = text[crash.start() :] if crash else ""
    if dump.startswith("SIGQUIT"):
        blocks = (block for block in dump.split("\n\n") if block.startswith("goroutine ") and _OWN_CALL.search(block))
        dump = re.sub(r" (fp|gp)=0x.*?(?= \[|$)", "", "\n\n".join(blocks), flags=re.M) or dump
    return crash[0] if crash else "", dump


def last_note(story: Story) -> str:
    """Where errors are not marked, a test's last words before its result are nearly always the cause."""
    notes = _NOTE.findall(first_error(story.said))[:1] or _NOTE.findall(plain(story.said).partition("--- FAIL: ")[0])
    return " ".join("".join(notes[-1:]).split())


def panicked(transcript: Transcript) -> list[Story]:
    """The top-level tests that ended the process with a panic of their own.

    Package testing catches such a panic, reports the failure, and panics again. Others may speak in between.
    """
    failed = [story for story in transcript.failures if not story.parent]
    if spoke_last := [story for story in failed if _FAILS_AND_PANICS.search(plain(story.said))]:
        return spoke_last
    message, dump = crash_in(plain(transcript.last_words))
    stack = "".join(dump.split("\ngoroutine ")[1:2])
    if not (message.startswith("panic: ") and _RAISED_AGAIN.search(stack)):
        return []
    return [story for story in failed if f".{story.name}(" in stack or f".{story.name}.func" in stack] or failed[-1:]
