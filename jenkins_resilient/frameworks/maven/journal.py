"""The events that `Journal.java` writes, sorted into what happened to each case of a job."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jenkins_resilient.model import Value

EVENTS = "events"


class Event(Value, frozen=True, rename="camel"):
    kind: str
    unit: int
    """The index of a case in the job; -1 for the job as a whole."""
    time: int = 0
    """Milliseconds since the epoch: the wall clock at the JVM's start, and a monotonic one from there."""
    at: int = 0
    """The size of the job's output so far."""
    key: str = ""
    owner: str = ""
    method: str = ""
    label: str = ""
    shape: str = ""
    """As `label`, but the same for rows that nothing but their number tells apart."""
    generated: bool = False
    outcome: str = ""
    detail: str = ""
    elapsed: int | None = None
    static: bool = False
    """It was skipped by @Disabled or @Ignore."""
    files: str = ""
    # What the provider calls the test.
    source: str = ""
    source_text: str = ""
    qualified: str = ""
    name: str = ""
    name_text: str = ""
    # Of the kind "begin": it is a retry.
    again: bool = False
    # Of the kind "ties": the class needs other classes, its methods need each other, it has a suite's hooks.
    shared: bool = False
    ordered: bool = False
    hooks: bool = False


@dataclass(slots=True)
class TestEvents:
    """One run of one test."""

    start: Event
    output_from: int
    end: Event | None = None

    @property
    def last(self) -> Event:
        return self.end or self.start


@dataclass(slots=True)
class CaseEvents:
    opened: Event | None = None
    closed: Event | None = None
    runs: list[TestEvents] = field(default_factory=list)
    faults: list[Event] = field(default_factory=list)
    """Errors outside any test."""
    skip: Event | None = None
    output_from: int = 0
    """Where the output after its last test starts."""


def read_events(folder: Path) -> Iterator[Event]:
    decode = msgspec.json.Decoder(Event).decode
    with suppress(FileNotFoundError), (folder / EVENTS).open("rb") as file:
        # A JVM that is killed may leave half a line.
        yield from (decode(line) for line in file if line.endswith(b"\n"))


class Journal:
    def __init__(self, folder: Path, count: int) -> None:
        self.units = [CaseEvents() for _ in range(count)]
        self.faults: list[Event] = []
        """Errors outside any class."""
        self.again = self.done = False
        self.expired = ""
        """Why the JVM ended itself, if it did."""
        self.times: list[int] = []
        self._runs: dict[str, TestEvents] = {}
        for event in read_events(folder):
            self.times.append(event.time)
            self.again |= event.again
            self.done |= event.kind == "done"
            if event.unit >= 0:
                self._add(self.units[event.unit], event)
            elif event.kind == "fault":
                self.faults.append(event)
            elif event.kind == "expired":
                self.expired = event.detail

    def _add(self, unit: CaseEvents, event: Event) -> None:
        if unit.opened is None:
            unit.opened, unit.output_from = event, event.at
        unit.closed = event if event.kind == "close" else None
        if event.kind == "skip":
            unit.skip = event
        # JUnit 4 makes up a test of this name when it cannot find out what a class's tests are.
        elif event.kind == "fault" or (event.method == "initializationError" and event.outcome == "failed"):
            self._runs.pop(event.key, None)
            unit.faults.append(event)
        elif event.kind == "start" or (event.kind == "end" and event.key not in self._runs):
            self._runs[event.key] = run = TestEvents(event, unit.output_from)
            unit.runs.append(run)
        if event.kind == "end" and event.key in self._runs:
            run, unit.output_from = self._runs[event.key], event.at
            if run.end and run.end.outcome == "failed":
                event = replace(run.end, at=event.at, detail=f"{run.end.detail}\n{event.detail}")
            run.end = event
