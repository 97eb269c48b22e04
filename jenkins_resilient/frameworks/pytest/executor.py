"""Runs pytest jobs, each in a session of its own, and makes attempts of what that session says."""

import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.events import Assignment, AttemptFinished, Event, Job, JobEnded, JobLost, MoreWanted, StopAsked
from jenkins_resilient.frameworks.pytest import reading
from jenkins_resilient.frameworks.pytest.endings import CheckJudge, Checks
from jenkins_resilient.frameworks.pytest.interpreters import CAN_FORK, LEAST_SECONDS, Interpreter, Launcher, Sessions
from jenkins_resilient.frameworks.pytest.plain import PlainPytest
from jenkins_resilient.frameworks.suite import Suite
from jenkins_resilient.model import DEFAULT_TIMEOUT, Attempt, Case, Discovery, Isolation, Outcome, Problem
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.machine import allow_open_files
from jenkins_resilient.processes.slots import Running, describe_status
from jenkins_resilient.store.artifacts.offers import Offer, offers_in
from jenkins_resilient.store.files import empty_file, empty_folder, excerpt, size_of, writing
from jenkins_resilient.store.outputs import OutputFolder, file_chunks
from jenkins_resilient.worker.messages import ToKeeper
from jenkins_resilient.worker.plugin.messages import REPORTS, FromPytest, JobOrder, Order, Source, ToPytest, spools
from jenkins_resilient.worker.removal import remove_tree

_NO_CONTROLLER = "the pytest process that controls the workers has ended early"
_STACK_BYTES = 200_000  # Enough for the stacks of some hundred threads.


def _order_for(assignment: Assignment) -> Order:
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
    """The conversation with the process that runs one job."""

    def __init__(self, executor: "PytestExecutor", running: Running, interpreter: Interpreter, order: JobOrder) -> None:
        self._executor, self._out, self._launcher = executor, executor.out, executor.launcher
        self._running, self._job, self.interpreter, self.order = running, running.job, interpreter, order
        self.spools = spools(str(interpreter.output))
        self._ending = running.owed.pop() if running.owed[-1].case.ending else None
        """The ending that the job retries."""
        self.offsets = [0, 0, 0]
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

    def _begin_test(self) -> None:
        running = self._running
        self._testing, self.cleaning = bool(running.owed), not running.owed
        running.begin()
        if running.owed:
            running.set_limit(running.owed[0].timeout, running.owed[0].learned)
        else:
            running.set_limit(max(self._executor.host.settings.timeout, LEAST_SECONDS))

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
            running.limit += DEFAULT_TIMEOUT  # The test's clock stands while it waits for us.
            returned = [running.owed.pop().case.id for _ in range(message["returned"])]
            self._executor.emit(MoreWanted(self._job.id, message["most"], tuple(reversed(returned))))
        elif "lifted" in message:
            current = running.owed[0]
            left = current.timeout - running.seconds
            running.set_limit(left, None if message["lifted"] or (current.learned or left) >= left else current.learned)
        elif "ready" in message:
            self.offsets = message["ready"]
            self._begin_test()
        elif "missing" in message:
            self._has_missed = True
            running.owed.popleft()
            self._begin_test()

    def extend(self, assignments: Sequence[Assignment]) -> None:
        self._running.limit -= DEFAULT_TIMEOUT
        self._running.owed += assignments
        self.interpreter.link.send(ToPytest(orders=list(map(_order_for, assignments))))

    def _hear_attempt(self, message: FromPytest) -> None:
        running = self._running
        self._files = message.get("files", "")
        if running.stopped:
            self._last_words = msgspec.convert(message["attempt"], Attempt)
            return
        assignment = running.owed.popleft()
        started = max(running.stamp, time.time() - message["attempt"]["seconds"])
        attempt = msgspec.convert({**message["attempt"], "started": round(started, 3), "slot": self._job.slot}, Attempt)
        self.checks.unchecked = message["unchecked"]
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
            kept = self._out.artifacts.keep(case.id, assignment.number, kept, self._offers(kept))
            if self._files:
                remove_tree(self._files)
            self._files, self._sources = "", []
        self.checks.ran.append(case.id)
        self.checks.has_failed_test |= attempt.failed
        if attempt.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT):
            output = excerpt(self._out.path / kept.log, _STACK_BYTES) if kept.log else ""
            # The session can no longer save its reports for the last word.
            crash = {"message": kept.message, "output": output, "seconds": kept.seconds}
            with writing(path := self._launcher.folder / f"{REPORTS}crashes"), path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps([case.selector, assignment.number, crash, [], None]))
        self._executor.emit(AttemptFinished(self._job.id, case.id, kept))

    def _offers(self, attempt: Attempt) -> Iterator[Offer]:
        """The attempt's files. What the test meant to keep comes first, so that a limit strikes `tmp_path`."""
        if self._files:
            yield from offers_in(Path(self._files))
        for source in sorted(self._sources, key=lambda source: source["if_failed"]):
            if attempt.failed or not source["if_failed"]:
                yield from offers_in(Path(source["folder"]), source["name"], source["since"])

    def _output(self, ends: list[int]) -> Iterable[bytes]:
        """What the job has written since this was last called."""
        starts, self.offsets = self.offsets, ends
        if starts == ends:
            return ()
        spans = zip(map(Path, self.spools), starts, ends, strict=True)
        return itertools.chain.from_iterable(file_chunks(*span) for span in spans if span[2] > span[1])

    def conclude(self, status: int) -> str:
        """The process has exited, and its keeper has drained its output. Return why any attempt is missing."""
        running, status = self._running, status if self._fork_status is None else self._fork_status
        ends = list(map(size_of, self.spools))
        reason, said = "", excerpt(running.output, _STACK_BYTES, self.offsets[2], whole_lines=True).strip()
        if self._has_missed:
            reason = "pytest did not find it again; its id or its parameter differs from one process to the next"
        elif running.owed and not self._testing:
            reason = f"pytest {describe_status(status)} before it got to it: {said[-500:]}"
        if running.owed and self._testing:
            self._report_crash(status, said, ends)
        death = "hung" if running.timed_out else describe_status(status) if status or not self.checks.ended else ""
        self.checks.end("" if running.owed else death, said, interrupted=bool(running.owed and running.stopped))
        self.said = self._out.masker.text(said)
        return reason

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

    def endings(self) -> Iterable[Event]:
        """What has come of the session's checks."""
        if self._ending:
            is_whole = not (self._running.owed or self._has_missed)
            return self._executor.judge.judge_again(self._job, self.checks, self._ending) if is_whole else ()
        if self.order["forks"] == "job":
            return ()
        is_plain = not (self._launcher.workers or self.order["forks"])
        return self._executor.judge.judge(self._job, self.checks, is_plain=is_plain)


class PytestExecutor(Suite):
    # A KeyboardInterrupt says where the test hung, and lets its fixtures be torn down.
    stack_signal = "SIGINT"
    stack_seconds = 2.0

    def __init__(self, host: Host, out: OutputFolder) -> None:
        super().__init__(host, out)
        self.launcher = Launcher(host)
        self._sessions = Sessions(self.launcher, out.masker)
        self._talks: dict[int, Talk] = {}
        self.judge = CheckJudge(out)
        self._jobs = 0
        self._keeps_sessions = False
        self._crashed: list[int] = []
        self._last_word: Talk | None = None
        """The first session, if it ran every test and no other has run since."""

    def discover(self) -> Discovery:
        self._sessions.collect()
        allow_open_files(self.launcher.workers)
        return self.out.keep_discovery(self._sessions.discovery)

    def reproduce(self, case: Case) -> Sequence[str]:
        return reading.reproduce(case, self.host.settings, self.launcher.python, self.launcher.facts)

    def plain(self) -> PlainPytest:
        return PlainPytest(self.launcher, self._sessions.discovery.cases)

    def seeds(self, seed: int) -> dict[str, str]:
        return self.plain().seeds(seed) if self.launcher.facts else {}

    def keep_sessions(self) -> bool:
        self._keeps_sessions = CAN_FORK
        return CAN_FORK

    def start(self, job: Job) -> None:
        self._jobs += 1
        self._last_word = None
        self.launcher.reported &= job.retry
        isolation = self.host.settings.isolation
        self._sessions.has_isolated_tests |= not isolation.shares or job.assignments[0].case.isolated
        isolates = job.extensible and isolation is Isolation.TEST
        if isolates and (self._sessions.has_gate or not CAN_FORK):
            if CAN_FORK:
                self.host.notice("each test has a session of its own, as a hook may judge what the tests did")
            job = replace(job, assignments=job.assignments[:1], extensible=False)
        order = self._order(job, each_test=isolates and job.extensible)
        if job.env or (job.retry and not order["forks"]):
            self._sessions.dismiss_ready()  # Their hooks may hold what a new session needs.
        if (waiting := self._sessions.ready.pop(job.slot, None)) and waiting.alive:
            self._hand_over(job, order, waiting)
        elif not self._sessions.configure(job.slot):
            self.emit(JobLost(job.id, _NO_CONTROLLER))
        elif order["forks"] == "job":
            self._hand_over(job, order, self.launcher.start("later", job.slot))
        else:
            self._hand_over(job, order, self.launcher.start("later", job.slot, job=order, only=self._files_for(job)))

    def _order(self, job: Job, *, each_test: bool) -> JobOrder:
        return JobOrder(
            orders=[_order_for(assignment) for assignment in job.assignments if not assignment.case.ending],
            extensible=job.extensible,
            forks="job" if self._keeps_sessions and not job.env else "test" if each_test else "",
            for_checks=job.assignments[-1].case.ending,
            basetemp=self.launcher.basetemp(job.slot),
            artifacts=self.launcher.artifacts(f"retry{job.id}" if job.retry else job.slot),
            env=self.launcher.database_variables(job.slot) | self.variables(job),
        )

    def _files_for(self, job: Job) -> list[str]:
        """Those that its session must collect; none stands for all."""
        assert self.launcher.facts
        if job.extensible or job.assignments[-1].case.ending:
            return []
        root = self.launcher.facts["root"]
        paths = list({os.path.normpath(os.path.join(root, each.case.file)) for each in job.assignments})
        return paths if all(map(os.path.isfile, paths)) else []

    def _hand_over(self, job: Job, order: JobOrder, interpreter: Interpreter) -> None:
        running = self.track(job, interpreter.keeper, interpreter.output)
        self._talks[job.slot] = Talk(self, running, interpreter, order)
        interpreter.relay = self.listener(job.slot)
        interpreter.link.listener = partial(self._converse, running)
        interpreter.link.send(ToPytest(job=order))

    def _converse(self, running: Running, message: FromPytest | None) -> None:
        if message and self.running.get(running.job.slot) is running:
            talk = self._talks[running.job.slot]
            talk.hear(message)
            if "fork_status" in message and talk.order["forks"] == "job" and not running.stopped:
                talk.interpreter.relay, self._sessions.ready[running.job.slot] = None, talk.interpreter
                self.end_job(running, JobEnded(running.job.id, self.out.masker.text(talk.conclude(0))))

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        for slot, running in self.running.items():
            if running.job.id == job:
                self._talks[slot].extend(assignments)

    def unread_bytes(self, running: Running) -> int:
        talk = self._talks[running.job.slot]
        return sum(map(size_of, talk.spools)) - sum(talk.offsets)

    def let_finish(self, running: Running) -> bool:
        talk = self._talks[running.job.slot]
        if talk.cleaning:
            talk.interpreter.link.close()
        return talk.cleaning

    def conclude(self, running: Running, status: int) -> str | None:
        job, talk = running.job, self._talks[running.job.slot]
        talk.interpreter.link.drain()
        if talk.never_began and talk.interpreter.only:
            # The test may need other files to be collected too.
            self._clear_away(job.slot)
            self._hand_over(job, talk.order, self.launcher.start("later", job.slot, job=talk.order))
            return None
        reason = talk.conclude(status)
        if self._jobs == 1 and talk.checks.ended and not (job.retry or self.launcher.workers or talk.order["forks"]):
            self.launcher.reported = True
        if not talk.checks.ended:
            self._crashed.append(job.slot)
            most = self.launcher.facts["asked"]["maxworkerrestart"] if self.launcher.facts else None
            if most is not None and self.launcher.workers and len(self._crashed) > int(most):
                self.emit(StopAsked(job.id, f"more sessions have crashed than --max-worker-restart={most} allows"))
        elif talk.checks.ended["had_last_word"]:
            self._last_word = talk
        return reason

    def end_job(self, running: Running, event: Event) -> None:
        talk = self._talks[running.job.slot]
        if isinstance(event, JobLost):
            talk.checks.cut_short()
        for ending in talk.endings():
            self.emit(ending)
        self._clear_away(running.job.slot)
        super().end_job(running, event)

    def _clear_away(self, slot: int) -> None:
        talk = self._talks[slot]
        empty_folder(talk.order["artifacts"])
        for path in talk.spools:
            empty_file(path)
        if self._sessions.ready.get(slot) is not talk.interpreter:
            talk.interpreter.keeper.send(ToKeeper(quit=True))
            talk.interpreter.keeper.close()
            talk.interpreter.link.close()

    def release(self) -> None:
        self._close(1, may_start=False)

    def finish(self, failed: int) -> list[Problem]:
        return self._close(failed, may_start=bool(self._jobs or self.host.coverage_part))

    def _close(self, failed: int, *, may_start: bool) -> list[Problem]:
        facts, controller = self.launcher.facts, self._sessions.controller
        self._sessions.dismiss_ready()
        if self._last_word:
            return self._sessions.verdict(self._last_word.checks.ended, 0, self._last_word.said)
        if controller and not controller.alive:
            remedy = "check what killed it, and run again"
            return [Problem(f"{_NO_CONTROLLER}, so its hooks never judged the run", remedy, ExitStatus.INFRASTRUCTURE)]
        if not (controller or (may_start and facts and facts["needs_closing"])):
            return []
        # Its hooks may stop what they started for the whole run.
        with self.host.interrupts.patient():
            return self._sessions.close(failed, self._crashed)
