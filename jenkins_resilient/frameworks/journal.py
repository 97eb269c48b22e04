"""The journal in which a job says what happens, one JSON object a line, and the state that its events add up to."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from jenkins_resilient.model import Outcome, Phase, Value

Kind = Literal["open", "start", "pause", "end", "fault", "unchecked", "close", "done"]
_WORKER_DIED = "its process ended before it did"


class Event(Value, frozen=True):
    """docs/adding-a-framework.md explains each kind."""

    kind: Kind
    unit: str = ""
    test: str = ""
    """The key that finds the same test of this unit in another process."""

    name: str = ""
    """The end of a found test's id."""
    classname: str = ""
    title: str = ""
    suite: str = ""
    """With `classname` and `title`: what the tool's own JUnit XML calls it."""
    attempts: int = 0
    """How many its author has allowed it by marking it as flaky."""
    data: dict[str, str] = {}  # noqa: RUF012
    """For the adapter's own `name`."""

    outcome: Outcome = Outcome.FAILED
    seconds: float | None = None
    phase: Phase | None = None
    position: int = 0
    message: str = ""
    detail: str = ""
    error: str = ""
    final: bool = False
    static: bool = False
    expected: bool = False
    properties: tuple[tuple[str, str], ...] = ()
    """From `outcome` to here, see `Attempt`."""
    retried: bool = False
    """The tool runs the test again by itself, so this was an attempt of its own."""

    at: int | None = None
    """The size of the job's output so far."""
    output: str | None = None
    """The test's own output, where offsets cannot tell it."""
    files: str = ""
    """The name of the folder, beside JR_ARTIFACTS, to which what the test left there was moved."""
    attachments: tuple[str, ...] = ()
    """The paths of further files that the tool offers for this attempt."""


@dataclass(slots=True)
class Execution:
    """One run of one test."""

    first: Event
    """Its start, or its end if that is all that was said."""
    stamp: float
    """When it was first heard of, by the wall clock."""
    end: Event | None = None
    since: float | None = None
    """When its clock was last started, if that runs."""
    spent: float = 0.0

    def seconds(self, now: float) -> float:
        """How long it was seen to run."""
        return self.spent + (0.0 if self.since is None else now - self.since)


@dataclass(slots=True)
class UnitRecord:
    opened: float
    heard: float
    """With `opened`: when its first and its latest event were read."""
    stamp: float
    executions: list[Execution] = field(default_factory=list)
    """Those that have ended, in that order."""
    unfinished: dict[str, Execution] = field(default_factory=dict)
    faults: list[Event] = field(default_factory=list)
    close: Event | None = None

    @property
    def running(self) -> dict[str, Execution]:
        """The tests that have started and are not paused, by key."""
        return {key: each for key, each in self.unfinished.items() if each.since is not None}

    def add(self, event: Event, now: float) -> None:
        self.heard = now
        if event.kind in ("open", "close"):
            # The worker that ran these has died, and the tool has gone on.
            for key in self.running:
                self.add(Event("end", event.unit, key, outcome=Outcome.CRASHED, message=_WORKER_DIED), now)
        if event.kind == "fault":
            self.faults.append(event)
        elif event.kind == "close":
            self.close = event
        elif event.kind in ("start", "pause", "end"):
            execution = self.unfinished.setdefault(event.test, Execution(event, time.time()))
            execution.spent, execution.since = execution.seconds(now), now if event.kind == "start" else None
            if event.kind == "end":
                execution.end = event
                self.executions.append(self.unfinished.pop(event.test))


class Journal:
    """`now` is always a monotonic time."""

    def __init__(self, path: Path, now: float) -> None:
        self._path = path
        self._position = 0
        self._decode = msgspec.json.Decoder(Event).decode
        self.units: dict[str, UnitRecord] = {}
        self.open: dict[str, UnitRecord] = {}
        self.faults: list[Event] = []
        """Those that belong to no unit."""
        self.unchecked = ""
        """Why the checks at the job's end never saw its tests through, if they did not."""
        self.done = False
        self.heard = now

    def catch_up(self, now: float) -> None:
        """Read the whole lines that are new. A process that is killed may leave half a line."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._position)
                news = file.read()
        except FileNotFoundError:
            return
        *lines, rest = news.split(b"\n")
        self._position += len(news) - len(rest)
        for line in lines:
            try:
                self.add(self._decode(line), now)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                self.add(Event("fault", message=f"a line of the job's journal cannot be read: {error}"), now)

    def add(self, event: Event, now: float) -> None:
        self.heard = now
        if event.kind == "done":
            self.done = True
        elif event.kind == "unchecked":
            self.unchecked = event.message
        elif event.kind == "fault" and not event.unit:
            self.faults.append(event)
        else:
            if event.unit not in self.units:
                self.units[event.unit] = self.open[event.unit] = UnitRecord(now, now, time.time())
            self.units[event.unit].add(event, now)
            if event.kind == "close":
                self.open.pop(event.unit, None)
