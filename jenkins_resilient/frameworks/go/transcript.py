"""Splits a test binary's output into the story of each test and subtest.

Under -test.v=test2json, package testing starts its own lines with ^V, so a test that prints "--- PASS" misleads nobody.
From Go 1.27 it also puts an error between ^O and ^N, and ^[ before any of these four characters in a test's own log.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from jenkins_resilient.store.files import MEGABYTE

_FRAME = re.compile(
    rb"\x16(?<!\x1b\x16)(?:=== (\w+) +(\S*)(?: .*)?| *--- (PASS|FAIL|SKIP): (\S+) \((\d+\.\d+)s\)|(PASS|FAIL))\r?\n"
)
_MARKS = re.compile(rb"\x1b([\x0e\x0f\x16\x1b])|\x16=== NAME .*\n|[\x0e\x0f\x16]")
_ERROR = re.compile(rb"\x0f(?<!\x1b\x0f)((?:\x1b.|[^\x0e\x0f\x1b]){0,4000})")
_MOST_SAID = MEGABYTE  # Each test's words are held in memory. One that says more gets all of the job's output.
_MOST_LAST_WORDS = 32 * MEGABYTE  # They hold the stacks of all goroutines.


@dataclass(slots=True, eq=False)
class Story:
    """Of one test or subtest, over all the rounds of -count and -cpu."""

    name: str
    parent: "Story | None"
    children: list["Story"] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    seconds: float = 0.0
    parallel: bool = False
    active: bool = False
    """It has begun and not ended."""
    paused: bool = False
    said: bytearray = field(default_factory=bytearray)
    cut: bool = False
    """The start of what it said is missing."""

    @property
    def failed(self) -> bool:
        return "FAIL" in self.results

    @property
    def busy(self) -> bool:
        """It neither waits for its own turn, nor only for its parallel subtests to have theirs."""
        active = [child for child in self.children if child.active]
        return self.active and not self.paused and (not active or any(child.busy for child in active))

    @property
    def top(self) -> "Story":
        return self.parent.top if self.parent else self

    def descendants(self) -> Iterator["Story"]:
        for child in self.children:
            yield child
            yield from child.descendants()


class Transcript:
    def __init__(self, names: Iterable[str]) -> None:
        """`names` are those of the top-level tests."""
        self._names = set(names)
        self.stories: dict[str, Story] = {}
        """In the order in which they began."""
        self.failures: list[Story] = []
        """In the order in which they failed."""
        self.closed = False
        """Package testing came to its end."""
        self.opening: bytes | None = None
        """What came before its first line, once that has come."""
        self.last_words = bytearray()
        """Its last line, and what followed."""
        self._speaker: Story | None = None

    def feed(self, data: bytes) -> list[Story]:
        """Take the next whole lines, and return the top-level tests that they are about."""
        since = 0
        touched: dict[Story, None] = {}
        for frame in _FRAME.finditer(data):
            self._add(data[since : frame.start()])
            if self.opening is None:
                self.opening = bytes(self.last_words[-_MOST_SAID:])
            self.last_words.clear()
            since, self.closed = frame.start(), bool(frame[6])
            name = (frame[2] or frame[4] or b"").decode(errors="replace")
            self._speaker = self._story(name)
            if self._speaker:
                self._hear(self._speaker, (frame[1] or frame[3]).decode(), float(frame[5] or 0))
                touched[self._speaker.top] = None
        self._add(data[since:])
        return list(touched)

    def _add(self, data: bytes) -> None:
        self.last_words += data
        del self.last_words[:-_MOST_LAST_WORDS]
        if story := self._speaker:
            story.said += data
            story.cut = story.cut or len(story.said) > _MOST_SAID
            del story.said[:-_MOST_SAID]

    def _story(self, name: str) -> Story | None:
        if name in self.stories or name.partition("/")[0] not in self._names:
            return self.stories.get(name)
        # A subtest's own name may have slashes, so its parent is the longest prefix that is running.
        prefixes = (self.stories.get(name[: slash.start()]) for slash in reversed(list(re.finditer("/", name))))
        parent = next((each for each in prefixes if each and each.active and not each.paused), None)
        parent = parent or self.stories.get(name.partition("/")[0])
        story = self.stories[name] = Story(name, parent)
        if parent:
            parent.children.append(story)
        return story

    def _hear(self, story: Story, event: str, seconds: float) -> None:
        if event in ("RUN", "CONT", "PAUSE"):
            story.active, story.paused = True, event == "PAUSE"
            story.parallel = story.parallel or story.paused
        elif event in ("PASS", "FAIL", "SKIP"):
            story.active = False
            story.results.append(event)
            story.seconds += seconds
            if event == "FAIL":
                self.failures.append(story)


def plain(data: bytes | bytearray) -> str:
    """Without the marks of package testing."""
    return _MARKS.sub(lambda mark: mark[1] or b"", data).decode(errors="replace")


def first_error(data: bytes | bytearray) -> str:
    """Empty before Go 1.27, whose logs and errors look alike."""
    error = _ERROR.search(data)
    return plain(error[1]) if error else ""
