"""Runs pytest jobs, each in a session of its own."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.events import Assignment, Event, Job, JobEnded, JobLost
from jenkins_resilient.frameworks.pytest import closing, reading
from jenkins_resilient.frameworks.pytest.collection import Collection
from jenkins_resilient.frameworks.pytest.endings import CheckJudge
from jenkins_resilient.frameworks.pytest.interpreters import CAN_FORK, Interpreter, Launcher
from jenkins_resilient.frameworks.pytest.talk import Talk, order_for
from jenkins_resilient.frameworks.suite import Suite
from jenkins_resilient.model import Case, Discovery, Isolation, Problem
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.machine import allow_open_files
from jenkins_resilient.processes.slots import Running
from jenkins_resilient.store.files import empty_file, empty_folder
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.worker.messages import ToKeeper
from jenkins_resilient.worker.plugin import messages
from jenkins_resilient.worker.plugin.messages import Close, FromPytest, JobOrder, ToPytest

if TYPE_CHECKING:
    from jenkins_resilient.frameworks.pytest.plain import PlainPytest

_NO_CONTROLLER = "the pytest process that controls the workers has ended early"


class PytestExecutor(Suite):
    # A KeyboardInterrupt says where the test hung, and lets its fixtures be torn down.
    stack_signal = "SIGINT"
    stack_seconds = 2.0

    def __init__(self, host: Host, out: OutputFolder) -> None:
        super().__init__(host, out)
        self._launcher = Launcher(host)
        self._found = Collection(self._launcher, out.masker)
        self._talks: dict[int, Talk] = {}
        self._judge = CheckJudge(out)
        self._jobs = 0
        self._keeps_sessions = False
        self._crashed: list[int] = []
        self._last_word: Talk | None = None
        """The first session, if it ran every test and no other has run since."""

    def discover(self) -> Discovery:
        self._found.collect()
        allow_open_files(self._launcher.workers)
        return self.out.keep_discovery(self._found.discovery)

    def reproduce(self, case: Case) -> Sequence[str]:
        return reading.reproduce(case, self.host.settings, self._launcher.python, self._launcher.facts)

    def plain(self) -> "PlainPytest":
        from jenkins_resilient.frameworks.pytest.plain import PlainPytest

        return PlainPytest(self._launcher, self._found.discovery.cases)

    def seeds(self, seed: int) -> dict[str, str]:
        return self.plain().seeds(seed) if self._launcher.facts else {}

    def keep_sessions(self) -> bool:
        self._keeps_sessions = CAN_FORK
        return CAN_FORK

    def start(self, job: Job) -> None:
        self._jobs += 1
        self._last_word = None
        self._launcher.reported &= job.retry
        isolates = job.extensible and self.host.settings.isolation is Isolation.TEST
        if isolates and (self._found.has_gate or not CAN_FORK):
            if CAN_FORK:
                self.host.notice("each test has a session of its own, as a hook may judge what the tests did")
            job = replace(job, assignments=job.assignments[:1], extensible=False)
        order = self._order(job, each_test=isolates and job.extensible)
        if job.env or (job.retry and not order["forks"]):
            self._found.dismiss_ready()  # Their hooks may hold what a new session needs.
        if (waiting := self._found.ready.pop(job.slot, None)) and waiting.alive:
            self._hand_over(job, order, waiting)
        elif not self._found.configure(job.slot):
            self.emit(JobLost(job.id, _NO_CONTROLLER))
        elif order["forks"] == "job":
            self._hand_over(job, order, self._launcher.start("later", job.slot))
        else:
            self._hand_over(job, order, self._launcher.start("later", job.slot, job=order, only=self._files_for(job)))

    def _order(self, job: Job, *, each_test: bool) -> JobOrder:
        return JobOrder(
            orders=[order_for(assignment) for assignment in job.assignments if not assignment.case.ending],
            extensible=job.extensible,
            forks="job" if self._keeps_sessions and not job.env else "test" if each_test else "",
            for_checks=job.assignments[-1].case.ending,
            basetemp=self._launcher.basetemp(job.slot),
            artifacts=self._launcher.artifacts(f"retry{job.id}" if job.retry else job.slot),
            env=self._launcher.database_variables(job.slot) | self.variables(job),
        )

    def _files_for(self, job: Job) -> list[str]:
        """Those that its session must collect; none stands for all."""
        assert self._launcher.facts
        if job.extensible or job.assignments[-1].case.ending:
            return []
        root = self._launcher.facts["root"]
        paths = list({os.path.normpath(os.path.join(root, each.case.file)) for each in job.assignments})
        return paths if all(map(os.path.isfile, paths)) else []

    def _hand_over(self, job: Job, order: JobOrder, interpreter: Interpreter) -> None:
        running = self.track(job, interpreter.keeper, interpreter.output)
        self._talks[job.slot] = Talk(self, self._launcher, self._judge, running, interpreter, order)
        interpreter.relay = self.listener(job.slot)
        interpreter.link.listener = partial(self._converse, running)
        interpreter.link.send(ToPytest(job=order))

    def _converse(self, running: Running, message: FromPytest | None) -> None:
        if message and self.running.get(running.job.slot) is running:
            talk = self._talks[running.job.slot]
            talk.hear(message)
            if "fork_status" in message and talk.order["forks"] == "job" and not running.stopped:
                talk.interpreter.relay, self._found.ready[running.job.slot] = None, talk.interpreter
                self.end_job(running, JobEnded(running.job.id, self.out.masker.text(talk.conclude(0))))

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        for slot, running in self.running.items():
            if running.job.id == job:
                self._talks[slot].extend(assignments)

    def unread_bytes(self, running: Running) -> int:
        return self._talks[running.job.slot].unread_bytes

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
            self._hand_over(job, talk.order, self._launcher.start("later", job.slot, job=talk.order))
            return None
        reason = talk.conclude(status)
        if self._jobs == 1 and talk.checks.ended and not (job.retry or self._launcher.workers or talk.order["forks"]):
            self._launcher.reported = True
        if not talk.checks.ended:
            self._crashed.append(job.slot)
        elif talk.checks.ended["had_last_word"]:
            self._last_word = talk
        return reason

    def end_job(self, running: Running, event: Event) -> None:
        if isinstance(event, JobLost):
            self._talks[running.job.slot].lose()
        self._clear_away(running.job.slot)
        super().end_job(running, event)

    def _clear_away(self, slot: int) -> None:
        talk = self._talks[slot]
        with suppress(FileNotFoundError):
            os.unlink(messages.waits_file(talk.spools[-1]))
        empty_folder(talk.order["artifacts"])
        for path in talk.spools:
            empty_file(path)
        if self._found.ready.get(slot) is not talk.interpreter:
            talk.interpreter.keeper.send(ToKeeper(quit=True))
            talk.interpreter.keeper.close()
            talk.interpreter.link.close()

    def release(self) -> None:
        self._close(1, may_start=False)

    def finish(self, failed: int) -> list[Problem]:
        return self._close(failed, may_start=bool(self._jobs or self.host.coverage_part))

    def _close(self, failed: int, *, may_start: bool) -> list[Problem]:
        facts, last, masker = self._launcher.facts, self._found.controller, self.out.masker
        self._found.dismiss_ready()
        if self._last_word:
            return closing.verdict(self.host, self._last_word.checks.ended, 0, self._last_word.said, only_coverage=True)
        if last and not last.alive:
            remedy = "check what killed it, and run again"
            return [Problem(f"{_NO_CONTROLLER}, so its hooks never judged the run", remedy, ExitStatus.INFRASTRUCTURE)]
        is_owed = facts and not facts["workers"] and (facts["measures_coverage"] or facts["builds_report"])
        if not (last or (may_start and is_owed)):
            return []
        tests = [case.selector for case in self._found.discovery.cases]
        # Its hooks may stop what they started for the whole run.
        with self.host.interrupts.patient():
            message = Close(failed=failed, tests=tests, crashed=self._crashed)
            session = last or self._launcher.start("closing")
            return closing.close(self.host, session, message, masker, only_coverage=last is None)
