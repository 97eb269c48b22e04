"""Runs pytest jobs: in forks of the process that has collected, or else in new interpreters."""

import itertools
import math
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, Event, Job, JobLost, MoreWanted, StopAsked
from jenkins_resilient.frameworks.pytest import artifacts, closing, reading
from jenkins_resilient.frameworks.pytest.check_judge import CheckJudge
from jenkins_resilient.frameworks.pytest.collection import Collection, collect
from jenkins_resilient.frameworks.pytest.databases import DatabaseClaim
from jenkins_resilient.frameworks.pytest.endings import Checks
from jenkins_resilient.frameworks.pytest.interpreters import Interpreter, Launcher
from jenkins_resilient.model import DEFAULT_TIMEOUT, Attempt, Case, Discovery, Isolation, Outcome, Phase, Problem
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.links import Link, Message
from jenkins_resilient.processes.machine import allow_open_files
from jenkins_resilient.processes.slots import LocalExecutor, Running, describe_status
from jenkins_resilient.store.files import empty_folder, excerpt
from jenkins_resilient.store.outputs import OutputFolder, file_chunks
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE, ToKeeper
from jenkins_resilient.worker.plugin import messages
from jenkins_resilient.worker.plugin.messages import Close, JobOrder, Order, Source, ToPytest
from jenkins_resilient.worker.spool import drained_size

if TYPE_CHECKING:
    from jenkins_resilient.frameworks.pytest.plain import PlainPytest

_LEAST_ENDING_SECONDS = 60.0
_STACK_BYTES = 200_000


@dataclass(slots=True)
class _Talk:
    """The conversation with the process that runs a job."""

    link: Link
    order: JobOrder
    interpreter: Interpreter | None
    """None for a fork."""
    ending: Assignment | None
    """The ending that the job retries."""
    partial: bool = False
    """It has collected only some of the files."""
    offsets: list[int] = field(default_factory=lambda: [0, 0, 0])
    """Where the output of the test in hand starts in each of its files."""
    testing: bool = False
    """The first test that it owes is in hand, and is to blame if the process dies."""
    failed: bool = False
    checks: Checks = field(default_factory=Checks)
    last_words: Attempt | None = None
    """What it reported after we had begun to end it."""
    files: str = ""
    """The folder that has what the test in hand left in JR_ARTIFACTS."""
    sources: list[Source] = field(default_factory=list)


class PytestExecutor(LocalExecutor):
    # A KeyboardInterrupt says where the test hung, and lets its fixtures be torn down.
    stack_signal = "SIGINT"
    stack_seconds = 2.0

    def __init__(self, host: Host, out: OutputFolder, run_id: str, runs_tests: bool) -> None:
        super().__init__(host, out)
        self._launcher = Launcher(host, run_id, runs_tests)
        self._found = Collection()
        self._databases: DatabaseClaim | None = None
        self._forkers: dict[int, tuple[Link, Link]] = {}
        self._talks: dict[int, _Talk] = {}
        self._started = 0
        self._judge = CheckJudge(out)
        self._crashed: list[int] = []
        self._had_last_word = False

    def discover(self) -> Discovery:
        found = self._found
        collect(self._launcher, self.out.masker, found)
        if (facts := self._launcher.facts) and found.discovery.cases:
            allow_open_files(facts["slots"])
            if facts["junit"] and not self.host.settings.junit:
                self.host.notice(f"pytest's own {facts['junit']} is not written; name that file with --junit")
        return self.out.keep_discovery(found.discovery)

    def reproduce(self, case: Case) -> Sequence[str]:
        return reading.reproduce(case, self.host.settings, self._launcher.python, self._launcher.facts)

    def plain(self) -> "PlainPytest":
        from jenkins_resilient.frameworks.pytest.plain import PlainPytest

        return PlainPytest(self._launcher, self._found.discovery.cases)

    def always_forks(self, case: Case) -> bool:
        found = self._found
        return not (found.obstacle or found.unshareable or case.pinned) and bool(found.first and found.first.alive)

    @property
    def forks_unseen(self) -> bool:
        """Whether further forks would leave no trace in coverage or in a plugin's report."""
        facts = self._launcher.facts
        return bool(facts and not (facts["owes_last_word"] or facts["wants_reports"] or self._found.reads_attempt))

    def start(self, job: Job) -> None:
        if not self._started:
            self._prepare(job)
        self._started += 1
        self._judge.sessions += job.extensible
        ready = self._found.ready
        if job.retry and (unused := [ready.pop(slot) for slot in list(ready) if ready[slot].role == "follower"]):
            closing.dismiss_unused(self.host, unused)
        if not (job.retry or job.env) and (waiting := ready.pop(job.slot, None)) and waiting.alive:
            self._hand_over(job, self._job_order(job), waiting)
        elif self._is_safe_to_fork(job):
            self._fork(job)
        else:
            self._spawn(job, self._files_for(job))

    def _prepare(self, job: Job) -> None:
        self._judge.slots, self._judge.tests = self._launcher.slots, len(self._found.discovery.cases)
        if self._found.first and job.extensible and self._files_for(job):
            closing.dismiss_unused(self.host, [self._found.first])
        if self._launcher.facts and self._launcher.facts["django"]:
            self._databases = DatabaseClaim(self.host.environment)
        reason = self._found.obstacle or self._found.unshareable
        if reason and not self.host.settings.isolation.shares:
            self.host.notice(f"starting an interpreter for each job, as {reason}")
        elif reason and self._launcher.slots > 1:
            self.host.notice(f"each slot starts an interpreter and collects for itself, as {reason}")

    def _can_fork(self, job: Job) -> bool:
        return not (job.env or self._found.obstacle) and self._found.first is not None and self._found.first.alive

    def _is_safe_to_fork(self, job: Job) -> bool:
        if not self._can_fork(job) or job.fresh or (job.retry and self._found.reads_attempt):
            return False
        has_drawn = self._found.unshareable or any(assignment.case.pinned for assignment in job.assignments)
        return self._started == 1 or not has_drawn

    def _job_order(self, job: Job) -> JobOrder:
        ending = job.assignments[-1].case if job.assignments[-1].case.ending else None
        variables = self._databases.variables if self._databases else {}
        own = {ARTIFACTS_VARIABLE: self._launcher.artifacts(f"retry{job.id}" if job.retry else job.place)}
        return JobOrder(
            id=job.id,
            slot=job.place,
            orders=[_order(assignment) for assignment in job.assignments if not assignment.case.ending],
            extensible=job.extensible,
            may_doubt=job.may_doubt,
            output="",
            spools=[],
            basetemp=self._launcher.basetemp(job.place),
            env={**self._launcher.slot_variables(job.place), **variables, **self.variables(job), **own},
            counted=self._judge.counted(job, ending),
            owns_checks=not (ending or self._judge.continues_the_one_session(job)),
            brief=not job.retry and self.host.settings.isolation is Isolation.TEST,
        )

    def _begin_talk(self, job: Job, keeper: Link, talk: _Talk, output: Path) -> None:
        running = self.track(job, keeper, output)
        talk.ending = running.owed.pop() if running.owed[-1].case.ending else None
        talk.order["output"], talk.order["spools"] = str(output), messages.spools(str(output))
        self._talks[job.slot] = talk

    def _fork(self, job: Job) -> None:
        slot, first = job.slot, self._found.first
        assert first
        output = self.host.scratch / f"slot-{slot}.log"
        if slot not in self._forkers or any(link.closed for link in self._forkers[slot]):
            for stale in self._forkers.get(slot, ()):
                stale.close()
            link = self.host.board.expect(
                "pytest forks", lambda message: self._converse(slot, message), started_by=first.link
            )
            request = {"talk": link.address, "output": str(output), "slot": job.place}
            self._forkers[slot] = self.host.keeper(self.listener(slot), first.link, request), link
        keeper, link = self._forkers[slot]
        talk = _Talk(link, self._job_order(job), None, None)
        self._begin_talk(job, keeper, talk, output)
        keeper.send(ToKeeper(start=talk.order))

    def _spawn(self, job: Job, files: Sequence[str]) -> None:
        """It collects only these files, if any are named."""
        assert self._launcher.facts
        order = self._job_order(job)
        paths = [os.path.normpath(os.path.join(self._launcher.facts["root"], file)) for file in files]
        only = paths if all(map(os.path.isfile, paths)) else []
        self._hand_over(job, order, Interpreter(self._launcher, "follower", job.place, job=order, only=only))
        self._talks[job.slot].partial = bool(only)

    def _files_for(self, job: Job) -> list[str]:
        """Those that its process must collect; none stands for all."""
        cases = [assignment.case for assignment in job.assignments]
        if job.extensible:
            return [file for lock in cases[0].locks for file in self._found.shares.get(lock, ())]
        return [] if cases[-1].ending else list({case.file for case in cases})

    def _hand_over(self, job: Job, order: JobOrder, interpreter: Interpreter) -> None:
        self._begin_talk(job, interpreter.keeper, _Talk(interpreter.link, order, interpreter, None), interpreter.output)
        interpreter.relay = self.listener(job.slot)
        interpreter.link.listener = lambda message: self._converse(job.slot, message)
        interpreter.link.send(ToPytest(job=order))

    def _begin_test(self, running: Running, talk: _Talk) -> None:
        talk.testing = bool(running.owed)
        running.begin()
        if running.owed:
            running.set_limit(running.owed[0].timeout, running.owed[0].learned)
        else:
            running.set_limit(max(self.host.settings.timeout, _LEAST_ENDING_SECONDS))

    def _converse(self, slot: int, message: Message | None) -> None:
        running = self.running.get(slot)
        if message is None or running is None:
            return
        talk = self._talks[slot]
        if "attempt" in message:
            if running.owed and message["test"] == running.owed[0].case.selector:
                self._hear_attempt(running, talk, message)
        elif "source" in message:
            talk.sources.append(message["source"])
        elif "failure" in message:
            talk.checks.fail(message["failure"])
        elif "ended" in message:
            talk.checks.ended = message["ended"]
        elif running.stopped:
            return
        elif "most" in message:
            self._hear_request(running, talk, message)
        elif "lifted" in message:
            current = running.owed[0]
            left = current.timeout - running.seconds
            running.set_limit(left, None if message["lifted"] or (current.learned or left) >= left else current.learned)
        elif "ready" in message:
            talk.offsets = message["ready"]
            self._begin_test(running, talk)
        elif "missing" in message:
            talk.testing = False
        elif "interrupted" in message:
            reason = "its fixtures were torn down halfway, so their checks never saw all of its tests"
            talk.checks.interrupt(message["interrupted"], reason)

    def _hear_request(self, running: Running, talk: _Talk, message: Message) -> None:
        # The test's clock stands while it waits for us.
        running.limit += math.inf if message["doubting"] else DEFAULT_TIMEOUT
        talk.testing = not message["doubting"]
        returned = [running.owed.pop().case.id for _ in range(message["returned"])]
        self.emit(MoreWanted(running.job.id, message["most"], tuple(reversed(returned)), message["doubting"]))

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        if running := next((running for running in self.running.values() if running.job.id == job), None):
            running.limit -= DEFAULT_TIMEOUT
            running.owed += assignments
            self._talks[running.job.slot].link.send(ToPytest(job=job, orders=list(map(_order, assignments))))

    def _hear_attempt(self, running: Running, talk: _Talk, message: Message) -> None:
        talk.files = message.get("files", "")
        if running.stopped:
            talk.last_words = reading.attempt(message)
            return
        assignment = running.owed.popleft()
        started = max(running.stamp, time.time() - message["attempt"]["seconds"])
        attempt = reading.attempt(message, started=round(started, 3), slot=running.job.place)
        talk.checks.unchecked = message.get("unchecked", talk.checks.unchecked)
        if "own_checks" in message:
            self._judge.own_checks.setdefault(assignment.case.id, message["own_checks"])
        self._report(running, talk, assignment, attempt, message["sizes"])
        if "stop" in message:
            self.emit(StopAsked(running.job.id, self.out.masker.text(message["stop"])))
        if not message["going"]:
            running.owed.clear()
        self._begin_test(running, talk)
        self.unhurried = len(running.owed) > 3

    def _report(self, running: Running, talk: _Talk, assignment: Assignment, attempt: Attempt, ends: list[int]) -> None:
        kept = self.out.keep(assignment, attempt, self._output(talk, ends))
        if talk.files or talk.sources:
            kept = self._with_files(talk, assignment, kept)
        talk.checks.ran.append(assignment.case.id)
        talk.failed |= attempt.failed
        if attempt.outcome is not Outcome.PASSED and not running.job.retry:
            self._judge.first_sessions[assignment.case.id] = talk.checks
        if attempt.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT):
            output = excerpt(self.out.path / kept.log, _STACK_BYTES) if kept.log else ""
            closing.save_crash(self._launcher, assignment.case.selector, assignment.number, kept, output)
        self.emit(AttemptFinished(running.job.id, assignment.case.id, kept))

    def _with_files(self, talk: _Talk, assignment: Assignment, attempt: Attempt) -> Attempt:
        offers = artifacts.offers(talk.files, talk.sources, attempt)
        kept = self.out.artifacts.keep(assignment.case.id, assignment.number, attempt, offers)
        if talk.files:
            shutil.rmtree(talk.files, ignore_errors=True)
        talk.files, talk.sources = "", []
        return kept

    def _output(self, talk: _Talk, ends: list[int]) -> Iterable[bytes]:
        """What the job has written since this was last called."""
        starts, talk.offsets = talk.offsets, ends
        if starts == ends:
            return ()
        spans = zip(map(Path, talk.order["spools"]), starts, ends, strict=True)
        return itertools.chain.from_iterable(file_chunks(*span) for span in spans if span[2] > span[1])

    def unread_bytes(self, running: Running) -> int:
        talk = self._talks[running.job.slot]
        return sum(map(drained_size, talk.order["spools"])) - sum(talk.offsets)

    def conclude(self, running: Running, status: int) -> str | None:
        job, talk = running.job, self._talks[running.job.slot]
        talk.link.drain()
        ends = list(map(drained_size, talk.order["spools"]))
        tail = b"".join(file_chunks(running.output, max(talk.offsets[2], ends[2] - _STACK_BYTES)))
        said, reason = tail.decode(errors="replace"), ""
        if running.owed and not talk.testing:
            if not talk.checks.ran and talk.interpreter and (talk.partial or self._can_fork(job)):
                self._start_again(running, talk)
                return None
            reason = _why_missing(status, said)
        elif running.owed:
            self._report_crash(running, talk, status, said, ends)
        death = "hung" if running.timed_out else describe_status(status) if status or not talk.checks.ended else ""
        talk.checks.end("" if running.owed else death, said.strip())
        self._report_endings(running, talk)
        if talk.checks.ended and talk.checks.ended["had_last_word"]:
            self._had_last_word = True
            if said.strip():
                self.host.notice(said.strip())
        elif not talk.checks.ended:
            self._crashed.append(job.place)
        return reason

    def _start_again(self, running: Running, talk: _Talk) -> None:
        """A new interpreter has not found the test, or could not start beside the first one."""
        self._clear_away(talk)
        if self._can_fork(running.job):
            self._fork(running.job)
        else:
            self._spawn(running.job, ())

    def _report_crash(self, running: Running, talk: _Talk, status: int, said: str, ends: list[int]) -> None:
        assignment = running.owed[0]
        crash = reading.crash(assignment.case, running.seconds, said)
        if talk.last_words and not crash.detail:
            crash = replace(crash, detail=talk.last_words.detail, position=talk.last_words.position)
        if not (talk.checks.cut_short() or talk.checks.ended or running.job.retry):
            self._judge.own_checks[assignment.case.id] = (
                None if crash.phase is Phase.TEARDOWN or not talk.checks.ran else []
            )
        attempt = replace(self.casualty(running, status, crash), started=round(running.stamp, 3))
        talk.files = talk.files or talk.order["env"][ARTIFACTS_VARIABLE]
        self._report(running, talk, assignment, replace(attempt, slot=running.job.place), ends)

    def _report_endings(self, running: Running, talk: _Talk) -> None:
        job, counted = running.job, talk.order["counted"]
        events: Iterable[Event] = ()
        if talk.ending:
            if not running.owed:
                events = self._judge.judge_retried_ending(job, talk.ending, talk.checks, counted)
        elif not (job.retry and talk.failed):
            events = self._judge.judge(job, talk.checks, counted)
        for event in events:
            self.emit(event)

    def end_job(self, running: Running, event: Event) -> None:
        talk = self._talks[running.job.slot]
        if isinstance(event, JobLost) and talk.checks.cut_short():
            talk.ending = None
            self._report_endings(running, talk)
        self._clear_away(talk)
        super().end_job(running, event)

    def _clear_away(self, talk: _Talk) -> None:
        Path(f"{talk.order['basetemp']}-waits").unlink(missing_ok=True)
        empty_folder(Path(talk.order["env"][ARTIFACTS_VARIABLE]))
        for path in talk.order["spools"]:
            if os.path.exists(path) and os.path.getsize(path):
                os.truncate(path, 0)
        if talk.interpreter:
            talk.interpreter.keeper.send(ToKeeper(quit=True))
            talk.interpreter.keeper.close()
            talk.link.close()

    def release(self) -> None:
        self._close(1, may_start=False)

    def finish(self, failed: int) -> list[Problem]:
        return self._close(failed, may_start=bool(self._started))

    def _close(self, failed: int, *, may_start: bool) -> list[Problem]:
        found, facts = self._found, self._launcher.facts
        self.host.dismiss([keeper for keeper, _ in self._forkers.values()])
        closing.dismiss_unused(self.host, [each for each in found.ready.values() if each.role == "follower"])
        if self._databases:
            self._databases.release()
        if facts is None or self._had_last_word:
            return []
        alone = bool(found.obstacle) and self._launcher.slots == 1
        last = found.first
        if last is None or not last.alive:
            if not (may_start and (facts["owes_last_word"] or (facts["wants_reports"] and not alone))):
                return []
            last = Interpreter(self._launcher, "closing")
        message = Close(failed=failed, tests=[case.selector for case in found.discovery.cases], crashed=self._crashed)
        return closing.close(self.host, last, message, self.out.masker, only_coverage=alone)


def _order(assignment: Assignment) -> Order:
    return {
        "test": assignment.case.selector,
        "identity": assignment.case.identity,
        "number": assignment.number,
        "seen_as": assignment.seen_as or assignment.number,
        "retry": assignment.retry,
        "timeout": assignment.timeout,
        "learned": assignment.learned,
        "waits": assignment.waits,
        "halts_at": assignment.halts_at,
    }


def _why_missing(status: int, said: str) -> str:
    if status in (0, 5):
        return "pytest did not find it again; its id or its parameter differs from one process to the next"
    return f"pytest {describe_status(status)} before it got to it: {said.strip()[-500:]}"
