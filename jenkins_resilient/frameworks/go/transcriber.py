"""Turns the output of one running test binary into the journal's events. Each top-level test is a unit."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.adapter import Ended, Event
from jenkins_resilient.frameworks.go import evidence
from jenkins_resilient.frameworks.go.building import Package
from jenkins_resilient.frameworks.go.transcript import Story, Transcript, plain
from jenkins_resilient.frameworks.journal import Kind
from jenkins_resilient.model import Outcome, Phase
from jenkins_resilient.store.files import MEGABYTE, excerpt

_OWN_LINE = re.compile(r"^(?!=== (RUN|PAUSE|CONT) | *--- PASS: |PASS$).", re.M)
_RACE_REPORT = re.compile(rb"WARNING: DATA RACE\r?\n.{0,1500}", re.S)
_CHUNK = 16 * MEGABYTE  # One look at a job reads no more, so that a flood of output cannot hold up the limits.
_LONGEST_FRAME = 64_000  # A longer line is no line of package testing, and need not be read whole.
_UNCHECKED = "TestMain may have left out its checks, as a test had failed"


def _key(story: Story) -> str:
    return story.name.partition("/")[2]


def _failed_by_itself(story: Story) -> bool:
    """A test fails along with its subtests. If it has also written to its own log, that may be a failure of its own."""
    return story.failed and (not any(child.failed for child in story.children) or bool(evidence.last_note(story)))


class Transcriber:
    def __init__(self, package: Package, wanted: Mapping[str, Collection[str]], output: Path, rounds: int) -> None:
        """`wanted` has the names of top-level tests, each with those of the subtests that are retried, if any are."""
        self._package, self._wanted, self._output, self._rounds = package, wanted, output, rounds
        self.transcript = Transcript(wanted)
        self._read = 0
        self._unreported = set(wanted)
        self._open: dict[str, Story] = {}
        self._race = ""
        """The first report of a data race."""
        self._race_blamed = False

    def events(self, ended: Ended | None) -> Iterator[Event]:
        for top in self._catch_up(to_the_end=ended is not None):
            self._open[top.name] = top
            yield self._event("start" if top.busy else "pause", top, self._timed_key(top))
        # A test that fails may be about to panic, which shows only after its result.
        held = self.transcript.failures[-1].top if self.transcript.failures else None
        panicked = evidence.panicked(self.transcript) if ended and not self.transcript.closed else []
        for top in list(self._open.values()):
            if self._is_finished(top) and top not in panicked and (ended or top is not held):
                yield from self._results(top)
        if ended:
            yield from self._ending(ended, panicked)

    def _catch_up(self, *, to_the_end: bool) -> list[Story]:
        touched: list[Story] = []
        while self._output.exists():
            with self._output.open("rb") as file:
                file.seek(self._read)
                news = file.read(_CHUNK)
            is_last = len(news) < _CHUNK
            if not (to_the_end and is_last):
                news = news[: max(news.rfind(b"\n") + 1, len(news) - _LONGEST_FRAME)]
            self._read += len(news)
            touched += self.transcript.feed(news)
            if not self._race and (report := _RACE_REPORT.search(news)):
                self._race = plain(report[0])
            if is_last or not to_the_end:
                break
        return [top for top in dict.fromkeys(touched) if top.name in self._unreported]

    def _event(self, kind: Kind, top: Story, key: str = "") -> Event:
        return Event(kind, f"{self._package.path}::{top.name}", key)

    def _timed_key(self, top: Story) -> str:
        """The subtests of a retry share the limit of the first."""
        return next(iter(self._wanted[top.name]), "")

    def _is_finished(self, top: Story) -> bool:
        """Under -count or -cpu, a test that has had only some of its rounds has proved nothing."""
        rounds = 1 if top.name.startswith("Example") else self._rounds
        return not top.active and len(top.results) >= (1 if self.transcript.closed else rounds)

    def _results(self, top: Story) -> Iterator[Event]:
        """Each subtest that has none of its own is a test. One that has is reported only if it fails by itself."""
        retried = self._wanted[top.name]
        yield self._event("pause", top, self._timed_key(top))
        for story in top.descendants():
            if story.results and (not story.children or _failed_by_itself(story) or _key(story) in retried):
                yield self._result(story)
        if not retried:
            yield self._result(top)
        elif top.failed and not any(child.failed for child in top.children):
            yield replace(self._result(top), kind="fault")
        yield self._close(top)

    def _close(self, top: Story) -> Event:
        del self._open[top.name]
        self._unreported.remove(top.name)
        return self._event("close", top)

    def _result(self, story: Story) -> Event:
        text, note = plain(story.said), evidence.last_note(story)
        # Go's own figure leaves out parallel subtests, so for their test the journal's clock counts.
        seconds = None if not story.parent and any(each.parallel for each in story.descendants()) else story.seconds
        end = replace(self._event("end", story.top, _key(story)), title=story.name, name=_key(story), seconds=seconds)
        if not _failed_by_itself(story):
            if "SKIP" in story.results and not {"PASS", "FAIL"} & set(story.results):
                return replace(end, outcome=Outcome.SKIPPED, message=note, output=text)
            # What TestMain says is kept once, with the first test.
            if story.top is next(iter(self.transcript.stories.values())) and not story.parent:
                text = plain(self.transcript.opening or b"") + text
            # Most tests say nothing, and writing a log for each would cost more than running them.
            output = self._whole() if story.cut else text if _OWN_LINE.search(text) else ""
            return replace(end, outcome=Outcome.PASSED, output=output)
        message = note or ("wrong output" if "\nwant" in text else "it failed")
        return self._failure(replace(end, message=message, detail=text), story)

    def _failure(self, end: Event, story: Story) -> Event:
        line = evidence.position(end.detail, self._package.sources.get(story.top.name))
        if evidence.RACE.search(end.detail) or evidence.RACE.search(plain(story.said)):
            self._race_blamed = True
            # The detector's report goes to whichever test spoke last.
            return replace(end, position=line, message=f"data race: {end.message}", final=True, output=self._whole())
        return replace(end, position=line, output=self._whole() if story.cut else self._log(story))

    def _log(self, story: Story) -> str:
        """What it said, after what TestMain and the tests around it did."""
        return (self._log(story.parent) if story.parent else plain(self.transcript.opening or b"")) + plain(story.said)

    def _whole(self) -> str:
        return plain(excerpt(self._output, 32 * MEGABYTE).encode())

    def _ending(self, ended: Ended, panicked: list[Story]) -> Iterator[Event]:
        transcript = self.transcript
        message, stacks = evidence.crash_in(plain(transcript.last_words))
        running = [top for top in self._open.values() if top.active and not top.paused]
        overdue = [top for top in running if self._event("end", top).unit == ended.overdue]
        # Tests that were running beside one that hung or panicked are innocent, and run again.
        victims = overdue or panicked or running
        for top in list(self._open.values()):
            yield self._event("pause", top, self._timed_key(top))
            if top in victims:
                yield from self._crash(top, message, stacks)
            elif top.failed or any(map(_failed_by_itself, top.descendants())):
                yield from self._crash(top, "its process ended before it did, and after it had failed", "")
        fault = Event("fault", outcome=Outcome.CRASHED, message=message, detail=stacks)
        others_ran = any(story.top not in victims for story in transcript.stories.values())
        is_stray_panic = message.startswith("panic: ") and not (panicked or message.startswith("panic: test timed out"))
        if self._race and ended.status and not self._race_blamed:
            yield Event("fault", message="data race outside of any test", detail=self._race, final=True)
        elif message and (not victims or (is_stray_panic and others_ran)):
            # The cause may be a goroutine that an earlier test left running, which a retry alone would escape.
            yield replace(fault, phase=Phase.TEARDOWN if transcript.stories else Phase.SETUP)
        elif self._package.main_goes_on and (victims or transcript.failures):
            yield Event("unchecked", message=_UNCHECKED)
        if transcript.closed or victims:
            yield Event("done")

    def _crash(self, top: Story, message: str, stacks: str) -> Iterator[Event]:
        """The top-level test bears it, since those of its subtests that had not begun must run too."""
        text = "".join(plain(story.said) for story in (top, *top.descendants()))
        if not message:
            message, stacks = evidence.crash_in(text)
        end = replace(self._event("end", top), outcome=Outcome.CRASHED, message=message, detail=stacks)
        end = self._failure(end, top)
        last_words = plain(self.transcript.last_words)
        if not end.final:
            end = replace(
                end, output=plain(self.transcript.opening or b"") + text + last_words * (last_words not in text)
            )
        for key in self._wanted[top.name] or [""]:
            yield replace(end, test=key)
        yield self._close(top)
