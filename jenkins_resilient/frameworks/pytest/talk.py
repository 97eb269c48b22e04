"""The conversation with the pytest process that runs a job, and the attempts that follow from it."""

import itertools
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, Event, MoreWanted, StopAsked
from jenkins_resilient.frameworks.pytest import artifacts, closing, reading
from jenkins_resilient.frameworks.pytest.endings import CheckJudge, Checks
from jenkins_resilient.frameworks.pytest.interpreters import Interpreter, Launcher
from jenkins_resilient.model import DEFAULT_TIMEOUT, Attempt, Outcome
from jenkins_resilient.processes.slots import LocalExecutor, Running, describe_status
from jenkins_resilient.store.files import excerpt, size_of
from jenkins_resilient.store.outputs import file_chunks
from jenkins_resilient.worker.plugin.messages import FromPytest, JobOrder, Order, Source, ToPytest, spools
from jenkins_resilient.worker.removal import remove_tree

_LEAST_ENDING_SECONDS = 60.0
_STACK_BYTES = 200_000


def order_for(assignment: Assignment) -> Order:
    return {
        "test": assignment.case.selector,
        "identity": assignment.case.identity,
        "address": assignment.case.address if assignment.case.drawn else "",
        "number": assignment.number,
        "seen_as": assignment.seen_as or assignment.number,
        "retry": assignment.retry,
        "timeout": assignment.timeout,
        "learned": assignment.learned,
        "waits": assignment.waits,
        "halts_at": assignment.halts_at,
    }


class Talk:
    def __init__(
        self,
        executor: LocalExecutor,
        launcher: Launcher,
        judge: CheckJudge,
        running: Running,
        interpreter: Interpreter,
        order: JobOrder,
    ) -> None:
        self._executor, self._out, self._launcher, self._judge = executor, executor.out, launcher, judge
        self._running, self._job, self.interpreter, self.order = running, running.job, interpreter, order
        self.spools = spools(str(interpreter.output))
        self._ending = running.owed.pop() if running.owed[-1].case.ending else None
        """The ending that the job retries."""
        self._offsets = [0, 0, 0]
        """Where the output of the test in hand starts in each of its files."""
        self._testing = False
        """The first test that it owes is in hand, and is to blame if the process dies."""
        self.cleaning = False
        """It is tearing fixtures down, or ending its session."""
        self.checks = Checks()
        self._last_words: Attempt | None = None
        """What it reported after we had begun to end it."""
        self._files = ""
        """The folder that has what the test in hand left in JR_ARTIFACTS."""
        self._sources: list[Source] = []
        self._fork_status: int | None = None
        self._has_missed = False
        self.said = ""
        """What it wrote after its last test, masked."""

    @property
    def never_began(self) -> bool:
        return bool(self._running.owed or self._has_missed) and not (self._testing or self.checks.ran)

    @property
    def unread_bytes(self) -> int:
        return sum(map(size_of, self.spools)) - sum(self._offsets)

    def _begin_test(self) -> None:
        running = self._running
        self._testing, self.cleaning = bool(running.owed), not running.owed
        running.begin()
        if running.owed:
            running.set_limit(running.owed[0].timeout, running.owed[0].learned)
        else:
            running.set_limit(max(self._executor.host.settings.timeout, _LEAST_ENDING_SECONDS))

    def hear(self, message: FromPytest) -> None:
        running = self._running
        if "attempt" in message:
            if running.owed and message["test"] == running.owed[0].case.selector:
                self._hear_attempt(message)
        elif "source" in message:
            if self._executor.host.settings.keep_tmp_path or not message["source"]["if_failed"]:
                self._sources.append(message["source"])
        elif "cleaning" in message:
            self.cleaning = True
        elif "failure" in message:
            self.checks.fail(message["failure"])
        elif "ended" in message:
            self.checks.ended = message["ended"]
        elif "fork_status" in message:
            self._fork_status = message["fork_status"]
        elif running.stopped:
            return
        elif "most" in message:
            self._hear_request(message)
        elif "lifted" in message:
            current = running.owed[0]
            left = current.timeout - running.seconds
            running.set_limit(left, None if message["lifted"] or (current.learned or left) >= left else current.learned)
        elif "ready" in message:
            self._offsets = message["ready"]
            self._begin_test()
        elif "missing" in message:
            self._has_missed = True
            running.owed.popleft()
            self._begin_test()

    def _hear_request(self, message: FromPytest) -> None:
        # The test's clock stands while it waits for us.
        self._running.limit += DEFAULT_TIMEOUT
        returned = [self._running.owed.pop().case.id for _ in range(message["returned"])]
        self._executor.emit(MoreWanted(self._job.id, message["most"], tuple(reversed(returned))))

    def extend(self, assignments: Sequence[Assignment]) -> None:
        self._running.limit -= DEFAULT_TIMEOUT
        self._running.owed += assignments
        self.interpreter.link.send(ToPytest(orders=list(map(order_for, assignments))))

    def _hear_attempt(self, message: FromPytest) -> None:
        running = self._running
        self._files = message.get("files", "")
        if running.stopped:
            self._last_words = reading.attempt(message)
            return
        assignment = running.owed.popleft()
        started = max(running.stamp, time.time() - message["attempt"]["seconds"])
        attempt = reading.attempt(message, started=round(started, 3), slot=self._job.slot)
        self.checks.unchecked = message.get("unchecked", self.checks.unchecked)
        self._report(assignment, attempt, message["sizes"])
        if "stop" in message:
            self._executor.emit(StopAsked(self._job.id, self._out.masker.text(message["stop"])))
        if not message["going"]:
            self.checks.halted = bool(running.owed) and attempt.outcome is Outcome.FAILED
            running.owed.clear()
        self._executor.unhurried = len(running.owed) > 3
        self._begin_test()

    def _report(self, assignment: Assignment, attempt: Attempt, ends: list[int]) -> None:
        case, kept = assignment.case, self._out.keep(assignment, attempt, self._output(ends))
        if self._files or self._sources:
            offers = artifacts.offers(self._files, self._sources, kept)
            kept = self._out.artifacts.keep(case.id, assignment.number, kept, offers)
            if self._files:
                remove_tree(self._files)
            self._files, self._sources = "", []
        self.checks.ran.append(case.id)
        self.checks.has_failed_test |= attempt.failed
        if attempt.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT):
            output = excerpt(self._out.path / kept.log, _STACK_BYTES) if kept.log else ""
            closing.save_crash(self._launcher, case.selector, assignment.number, kept, output)
        self._executor.emit(AttemptFinished(self._job.id, case.id, kept))

    def _output(self, ends: list[int]) -> Iterable[bytes]:
        """What the job has written since this was last called."""
        starts, self._offsets = self._offsets, ends
        if starts == ends:
            return ()
        spans = zip(map(Path, self.spools), starts, ends, strict=True)
        return itertools.chain.from_iterable(file_chunks(*span) for span in spans if span[2] > span[1])

    def conclude(self, status: int) -> str:
        """The process has exited, and its keeper has drained its output. Return why any attempt is missing."""
        running, status = self._running, status if self._fork_status is None else self._fork_status
        ends = list(map(size_of, self.spools))
        said = reason = ""
        if ends[2] > self._offsets[2]:
            tail = file_chunks(running.output, max(self._offsets[2], ends[2] - _STACK_BYTES))
            said = b"".join(tail).decode(errors="replace").strip()
        if self._has_missed:
            reason = "pytest did not find it again; its id or its parameter differs from one process to the next"
        elif running.owed and not self._testing:
            reason = f"pytest {describe_status(status)} before it got to it: {said[-500:]}"
        if running.owed and self._testing:
            self._report_crash(status, said, ends)
        death = "hung" if running.timed_out else describe_status(status) if status or not self.checks.ended else ""
        self.checks.end("" if running.owed else death, said, interrupted=bool(running.owed and running.stopped))
        self._report_endings()
        self.said = self._out.masker.text(said)
        return reason

    def lose(self) -> None:
        """Its keeper has gone."""
        self.checks.cut_short()
        self._report_endings()

    def _report_crash(self, status: int, said: str, ends: list[int]) -> None:
        running = self._running
        assignment = running.owed[0]
        crash = reading.crash(assignment.case, running.seconds, said)
        if self._last_words and not crash.detail:
            crash = replace(crash, detail=self._last_words.detail, position=self._last_words.position)
        self.checks.cut_short()
        attempt = self._executor.casualty(running, status, crash)
        self._files = self._files or self.order["artifacts"]
        self._report(assignment, replace(attempt, started=round(running.stamp, 3), slot=self._job.slot), ends)

    def _report_endings(self) -> None:
        events: Iterable[Event] = ()
        if self._ending:
            if not (self._running.owed or self._has_missed):
                events = self._judge.judge_again(self._job, self.checks, self._ending)
        elif self.order["forks"] != "job":
            is_plain = not (self._launcher.workers or self.order["forks"])
            events = self._judge.judge(self._job, self.checks, is_plain=is_plain)
        for event in events:
            self._executor.emit(event)
