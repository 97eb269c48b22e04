"""Times the tests of a running process by looking at its output, since several may run at once."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from jenkins_resilient.frameworks.go.transcript import Transcript
from jenkins_resilient.store.files import MEGABYTE

_LONGEST_FRAME = 64_000


class Stopwatch:
    def __init__(self, output: Path, names: Iterable[str]) -> None:
        self._output = output
        self._transcript = Transcript(names)
        self._read = 0
        self._looked = 0.0
        self._in_hand: set[str] = set()
        self.seconds: dict[str, float] = defaultdict(float)
        """A little less than each test has run. Unlike Go's own figure, it includes parallel subtests."""

    def look(self, now: float) -> dict[str, float]:
        """The seconds of each test that is running, by name. With none, "" has those since the last was."""
        last = self._transcript.last
        self._catch_up()
        running = self._transcript.running
        in_hand = {name for name, story in running.items() if not story.queued} or set(running) or {""}
        for name in in_hand & self._in_hand:
            self.seconds[name] += now - self._looked
        if self._transcript.last != last:
            self.seconds[""] = 0.0
        self._in_hand, self._looked = in_hand, now
        return {name: self.seconds[name] for name in in_hand}

    def _catch_up(self) -> None:
        if self._output.exists():
            with self._output.open("rb") as file:
                file.seek(self._read)
                news = file.read(16 * MEGABYTE)
            whole = max(news.rfind(b"\n") + 1, len(news) - _LONGEST_FRAME)
            self._transcript.feed(news[:whole], self._read)
            self._read += whole
