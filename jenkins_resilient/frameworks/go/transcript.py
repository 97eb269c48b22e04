"""Splits a test binary's output into each test's story.

Under -test.v=test2json, package testing starts its own lines with ^V, so a test that prints "--- PASS" misleads nobody.
From Go 1.27 it also puts an error between ^O and ^N, and ^[ before any of these four characters in a test's own log.
"""

import mmap
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

Data = bytes | mmap.mmap
_FRAME = re.compile(
    rb"\x16(?<!\x1b\x16)(?:=== (\w+) +(\S*)| *--- (PASS|FAIL|SKIP): (\S+) \((\d+\.\d+)s\)|(PASS|FAIL))\r?\n"
)
_MARKS = re.compile(rb"\x1b([\x0e\x0f\x16\x1b])|\x16=== NAME .*\n|[\x0e\x0f\x16]")
_ERROR = re.compile(rb"\x0f(?<!\x1b\x0f)((?:\x1b.|[^\x0e\x0f\x1b]){0,4000})")


@dataclass(slots=True)
class Story:
    """Of a top-level test."""

    results: list[str] = field(default_factory=list)
    seconds: float = 0.0
    parallel: bool = False
    running: set[str] = field(default_factory=set)
    paused: set[str] = field(default_factory=set)
    """With `running`: the full names of it and its subtests."""
    spans: list[tuple[int, int]] = field(default_factory=list)
    subtests: dict[str, str] = field(default_factory=dict)

    @property
    def queued(self) -> bool:
        """It only waits for its parallel subtests to have their turn."""
        return all(any(other.startswith(f"{name}/") for other in self.paused) for name in self.running)


class Transcript:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self.stories: dict[str, Story] = {}
        """In the order in which they began."""
        self.running: dict[str, Story] = {}
        self.closed = False
        """Package testing came to its end."""
        self.first: int | None = None
        self.last = 0
        """With `first`: where its first and its last line start."""
        self._speaker: Story | None = None

    def feed(self, data: Data, offset: int = 0) -> None:
        """`data` is the next whole lines, which start at `offset`."""
        since = offset
        for frame in _FRAME.finditer(data):
            self.last = offset + frame.start()
            if self.first is None:
                self.first = self.last
            if self._speaker:
                self._speaker.spans.append((since, self.last))
            since, self.closed = self.last, bool(frame[6])
            name = (frame[2] or frame[4] or b"").decode(errors="replace")
            self._hear(name, (frame[1] or frame[3] or b"").decode(), float(frame[5] or 0))
        if self._speaker:
            self._speaker.spans.append((since, offset + len(data)))

    def _hear(self, name: str, event: str, seconds: float) -> None:
        top, _, subtest = name.partition("/")
        if top not in self._names:
            self._speaker = None
            return
        story = self._speaker = self.stories.get(top) or self.stories.setdefault(top, Story())
        if event in ("RUN", "CONT"):
            story.running.add(name)
            story.paused.discard(name)
        elif event == "PAUSE":
            story.running.discard(name)
            story.paused.add(name)
            story.parallel = story.parallel or not subtest
        elif event in ("PASS", "FAIL", "SKIP"):
            story.running.discard(name)
            if not subtest:
                story.results.append(event)
                story.seconds += seconds
                story.running.clear()
            elif story.subtests.get(subtest) != "FAIL":
                story.subtests[subtest] = event
        if top in story.running:
            self.running[top] = story
        else:
            self.running.pop(top, None)


def plain(data: bytes) -> str:
    """Without the marks of package testing."""
    return _MARKS.sub(lambda mark: mark[1] or b"", data).decode(errors="replace")


def first_error(data: bytes) -> str:
    """Empty before Go 1.27, whose logs and errors look alike."""
    error = _ERROR.search(data)
    return plain(error[1]) if error else ""
