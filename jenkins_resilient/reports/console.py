"""The console: live progress on a terminal and plain lines in a CI log, for a run, for `--repeat` and for `jr why`."""

import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient.events import Assignment, Job, Progress
from jenkins_resilient.model import Attempt, Case, Plan, RunRecord, TestResult, Tier
from jenkins_resilient.reports.closing import STYLES, closing, label, name
from jenkins_resilient.reports.screen import Line, Screen, open_screen
from jenkins_resilient.reports.summary import Standing, attempts_text, outcome_text, standing, standings_text
from jenkins_resilient.reports.wording import block, counted, duration, first_line, who_leaves_out

_REDRAW_SECONDS = 0.1  # Often enough to look alive.
_LOG_SECONDS = 30.0  # A sign of life that does not swamp an hour's log.
_MOST_EVENT_LINES = 200  # A mass failure must not bury the ending.
_MOST_RUNNING = 8  # The status must fit a small terminal.
_BAR = 24
_EXPERIMENT_LOG_SECONDS = 15.0
_MOST_FAILURES_SHOWN = 10


class Ticking(Progress, ABC):
    """Redraws its status on a terminal, and adds it to a log every `log_seconds`."""

    def __init__(self, screen: Screen, log_seconds: float) -> None:
        self._screen = screen
        self._period = _REDRAW_SECONDS if screen.live else log_seconds
        self._began = time.monotonic()
        self._due = self._began + self._period

    @abstractmethod
    def _status(self, now: float) -> Iterator[Line]: ...

    def ticked(self) -> None:
        now = time.monotonic()
        if now >= self._due:
            self._due = now + self._period
            self._screen.show(self._status(now))


class Console(Ticking):
    def __init__(self, label: str = "") -> None:
        super().__init__(open_screen(label), _LOG_SECONDS)
        self._noticed: set[str] = set()
        self._planned = 0
        self._waiting: set[str] = set()
        self._to_retry: set[str] = set()
        self._counts: Counter[Standing] = Counter()
        self._standings: dict[str, Standing] = {}
        self._event_lines = 0
        self._queues: dict[int, deque[Assignment]] = {}
        self._since: dict[int, float] = {}
        self._slots: dict[str, int] = {}
        self._jobs: dict[int, int] = {}

    def noticed(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            lines = block(text).strip("\n").split("\n")
            # Many lines are a table, such as that of coverage, which a prefix would put out of line.
            self._screen.print([[("note: ", "cyan"), *lines]] if len(lines) == 1 else [[line] for line in lines])

    def planned(self, plan: Plan, slots: int) -> None:
        self._waiting = {case.id for case in plan.cases}
        self._planned = len(self._waiting)
        containers = sum(case.container for case in plan.cases)
        parts = [counted(self._planned - containers, "test")] if self._planned > containers or not containers else []
        parts += [f"{counted(containers, 'group')} of tests"] if containers else []
        is_partial = plan.last_failed or plan.tier is Tier.DAILY
        text = f"Running {' and '.join(parts)} on {counted(slots, 'slot')}, with up to "
        text += f"{counted(plan.max_attempts, 'attempt')} each"
        text += f" (more for {len(plan.raised):,} known to flake)" if plan.raised else ""
        text += f"; {who_leaves_out(plan.last_failed)} leaves out {plan.left_out:,}" if is_partial else ""
        self._screen.print([[(text, "bold")]])

    def started(self, job: Job) -> None:
        self._jobs[job.id] = job.slot
        self._queues[job.slot] = deque()
        self._since[job.slot] = time.monotonic()
        self.extended(job.id, job.assignments)

    def returned(self, job: int, tests: Sequence[str]) -> None:
        for _ in tests:
            self._queues[self._jobs[job]].pop()

    def extended(self, job: int, assignments: Sequence[Assignment]) -> None:
        slot = self._jobs[job]
        self._queues[slot] += assignments
        self._slots.update((assignment.case.id, slot) for assignment in assignments)

    def attempted(self, case: Case, number: int, attempt: Attempt) -> None:
        self._leave_slot(case.id)
        if attempt.failed:
            if case.id not in self._standings:
                self._to_retry.add(case.id)
            text = f": attempt {number} {outcome_text(attempt)} after {duration(attempt.seconds)}"
            message = first_line(attempt.message, 160)
            self._event([label("attempt", "dim"), name(case.id), (f"{text}: {message}" if message else text, "dim")])

    def settled(self, result: TestResult) -> None:
        self._leave_slot(result.id)
        for unsettled in (self._waiting, self._to_retry):
            unsettled.difference_update((result.id, result.case.parent))
        kind = standing(result)
        if earlier := self._standings.get(result.id):
            self._counts[earlier] -= 1
        self._standings[result.id] = kind
        self._counts[kind] += 1
        if kind in (Standing.FAILED, Standing.REGRESSED, Standing.FLAKY, Standing.EXCUSED):
            text = f": {attempts_text(result)}" + (" (in quarantine)" if result.quarantined else "")
            self._event([label(result.verdict.upper(), STYLES[kind]), name(result.id), text])

    def finished(self) -> None:
        self._screen.clear()

    def summarise(self, record: RunRecord, out: Path, report_url: str = "") -> None:
        """End with what went wrong, how to reproduce it, the figures and the verdict."""
        self._screen.clear()
        for notice in record.notices:
            self.noticed(notice)
        self._screen.print(closing(record, out, report_url))

    def _leave_slot(self, test: str) -> None:
        slot = self._slots.pop(test, 0)
        queue = self._queues.get(slot, deque())
        if done := next((assignment for assignment in queue if assignment.case.id == test), None):
            queue.remove(done)
            self._since[slot] = time.monotonic()

    def _event(self, line: Line) -> None:
        self._event_lines += 1
        if self._event_lines <= _MOST_EVENT_LINES:
            self._screen.print([line])
        elif self._event_lines == _MOST_EVENT_LINES + 1:
            self.noticed("further failures are only counted here; junit.xml and results.json will have them all")

    def _status(self, now: float) -> Iterator[Line]:
        done = self._planned - len(self._waiting)
        count = f"{done:,}/{self._planned:,} after {duration(now - self._began)}"
        count += f": {standings_text(self._counts)}" if self._counts else ""
        count += f"; {len(self._to_retry):,} to retry" if self._to_retry else ""
        if self._screen.live:
            filled = _BAR * done // max(1, self._planned)
            bad = (Standing.FAILED, Standing.REGRESSED, Standing.FLAKY)
            worst = next((kind for kind in bad if self._counts[kind]), Standing.PASSED)
            yield [("━" * filled, STYLES[worst]), ("─" * (_BAR - filled), "dim"), " ", count]
        else:
            yield [label("progress", ""), count]
        running = sorted((self._since[slot], slot) for slot, queue in self._queues.items() if queue)
        for since, slot in running[:_MOST_RUNNING]:
            assignment = self._queues[slot][0]
            again = f" (attempt {assignment.number})" if assignment.retry else ""
            yield [label("running", "dim"), (f"{duration(now - since)}  ", "dim"), name(assignment.case.id), again]
        if len(running) > _MOST_RUNNING:
            yield [label("", ""), (f"and {len(running) - _MOST_RUNNING:,} more", "dim")]


class _Counting(Ticking):
    def __init__(self) -> None:
        super().__init__(open_screen(), _EXPERIMENT_LOG_SECONDS)
        self._runs = self._failed = 0
        self._state = ""

    def attempted(self, case: Case, number: int, attempt: Attempt) -> None:
        self._runs += not case.container
        self._failed += attempt.failed

    def _status(self, now: float) -> Iterator[Line]:
        counts = f"{counted(self._runs, 'run')} in {duration(now - self._began)}, {self._failed:,} failed"
        yield [label("progress", "dim"), f"{counts}; {self._state}"]

    def close(self) -> None:
        self._screen.clear()


class WhyConsole(_Counting):
    def noticed(self, text: str) -> None:
        self._state = name(text)
        if not self._screen.live:
            self._screen.print([[label("why", "dim"), self._state]])


class RepeatConsole(_Counting):
    def __init__(self, rounds: int) -> None:
        super().__init__()
        self._round, self._rounds = 0, rounds

    def noticed(self, text: str) -> None:
        self._screen.print([[("note: ", "cyan"), first_line(text, 1000)]])

    def planned(self, plan: Plan, slots: int) -> None:
        self._round += 1
        self._state = f"round {self._round:,} of {self._rounds:,}"
        if self._round == 1:
            self._screen.print(
                [[(f"Running {counted(len(plan.cases), 'test')} {counted(self._rounds, 'time')}", "bold")]]
            )

    def attempted(self, case: Case, number: int, attempt: Attempt) -> None:
        super().attempted(case, number, attempt)
        if attempt.failed and self._failed <= _MOST_FAILURES_SHOWN:
            said = f": failed in round {self._round:,}: {first_line(attempt.message, 160)}"
            self._screen.print([[label("attempt", "dim"), name(case.id), (said, "dim")]])
