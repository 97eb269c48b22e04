"""Runs pytest jobs: in forks of the process that has collected, or else in new interpreters."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, Event, Job, JobLost
from jenkins_resilient.frameworks.pytest import closing, reading
from jenkins_resilient.frameworks.pytest.check_judge import CheckJudge
from jenkins_resilient.frameworks.pytest.collection import Collection, collect
from jenkins_resilient.frameworks.pytest.databases import DatabaseClaim
from jenkins_resilient.frameworks.pytest.interpreters import Interpreter, Launcher
from jenkins_resilient.frameworks.pytest.talk import Talk, order_for
from jenkins_resilient.model import Case, Discovery, Isolation, Problem
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.links import Link
from jenkins_resilient.processes.machine import allow_open_files
from jenkins_resilient.processes.slots import LocalExecutor, Running
from jenkins_resilient.store.files import empty_file, empty_folder
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.worker.messages import ToKeeper
from jenkins_resilient.worker.plugin import messages
from jenkins_resilient.worker.plugin.messages import Close, FromPytest, JobOrder, KeeperRequest, ToPytest

if TYPE_CHECKING:
    from jenkins_resilient.frameworks.pytest.plain import PlainPytest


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
        """By slot: a keeper that forks, and the link that its forks speak over."""
        self._interpreters: dict[int, Interpreter] = {}
        """By slot, for the jobs that are no forks."""
        self._talks: dict[int, Talk] = {}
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
        in_series = job.extensible and not self.host.settings.isolation.shares
        if in_series:
            job = replace(job, assignments=job.assignments[:1], extensible=False, may_doubt=False)
        self._judge.sessions += job.extensible
        ready = self._found.ready
        if job.retry and (unused := [ready.pop(slot) for slot in list(ready) if ready[slot].role == "follower"]):
            closing.dismiss_unused(self.host, unused)
        if not (job.retry or job.env) and (waiting := ready.pop(job.slot, None)) and waiting.alive:
            self._hand_over(job, self._job_order(job), waiting)
        elif self._is_safe_to_fork(job):
            self._fork(job, in_series and not self._found.unshareable)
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

    def _job_order(self, job: Job, fork_series: bool = False) -> JobOrder:
        ending = job.assignments[-1].case if job.assignments[-1].case.ending else None
        variables = self._databases.variables if self._databases else {}
        return JobOrder(
            id=job.id,
            orders=[order_for(assignment) for assignment in job.assignments if not assignment.case.ending],
            extensible=job.extensible,
            may_doubt=job.may_doubt,
            fork_series=fork_series,
            spools=[],
            basetemp=self._launcher.basetemp(job.place),
            artifacts=self._launcher.artifacts(f"retry{job.id}" if job.retry else job.place),
            env=self._launcher.slot_variables(job.place) | variables | self.variables(job),
            counted=self._judge.counted(job, ending),
            owns_checks=not (ending or self._judge.continues_the_one_session(job)),
            brief=not job.retry and self.host.settings.isolation is Isolation.TEST,
        )

    def _begin_talk(self, job: Job, order: JobOrder, keeper: Link, link: Link, output: Path) -> None:
        order["spools"] = messages.spools(str(output))
        self._talks[job.slot] = Talk(self, self._launcher, self._judge, self.track(job, keeper, output), link, order)

    def _converse(self, slot: int, message: FromPytest | None) -> None:
        if message and slot in self.running:
            self._talks[slot].hear(message)

    def _fork(self, job: Job, in_series: bool = False) -> None:
        slot, first = job.slot, self._found.first
        assert first
        output = self.host.scratch / f"slot-{slot}.log"
        if slot not in self._forkers or any(link.closed for link in self._forkers[slot]):
            for stale in self._forkers.get(slot, ()):
                stale.close()
            link = self.host.board.expect("pytest forks", partial(self._converse, slot), started_by=first.link)
            request = KeeperRequest(talk=link.address, output=str(output), slot=job.place)
            self._forkers[slot] = self.host.keeper(self.listener(slot), first.link, request), link
        keeper, link = self._forkers[slot]
        order = self._job_order(job, in_series)
        self._begin_talk(job, order, keeper, link, output)
        keeper.send(ToKeeper(start=order))

    def _spawn(self, job: Job, files: Sequence[str]) -> None:
        """It collects only these files, if any are named."""
        assert self._launcher.facts
        order = self._job_order(job)
        paths = [os.path.normpath(os.path.join(self._launcher.facts["root"], file)) for file in files]
        only = paths if all(map(os.path.isfile, paths)) else []
        self._hand_over(job, order, Interpreter(self._launcher, "follower", job.place, job=order, only=only))

    def _files_for(self, job: Job) -> list[str]:
        """Those that its process must collect; none stands for all."""
        cases = [assignment.case for assignment in job.assignments]
        if job.extensible:
            return [file for lock in cases[0].locks for file in self._found.shares.get(lock, ())]
        return [] if cases[-1].ending else list({case.file for case in cases})

    def _hand_over(self, job: Job, order: JobOrder, interpreter: Interpreter) -> None:
        self._interpreters[job.slot] = interpreter
        self._begin_talk(job, order, interpreter.keeper, interpreter.link, interpreter.output)
        interpreter.relay = self.listener(job.slot)
        interpreter.link.listener = partial(self._converse, job.slot)
        interpreter.link.send(ToPytest(job=order))

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        for slot, running in self.running.items():
            if running.job.id == job:
                self._talks[slot].extend(assignments)

    def unread_bytes(self, running: Running) -> int:
        return self._talks[running.job.slot].unread_bytes

    def let_finish(self, running: Running) -> bool:
        talk = self._talks[running.job.slot]
        if talk.cleaning:
            talk.link.close()
        return talk.cleaning

    def conclude(self, running: Running, status: int) -> str | None:
        job = running.job
        talk, interpreter = self._talks[job.slot], self._interpreters.get(job.slot)
        talk.link.drain()
        if talk.never_began and interpreter and (interpreter.only or self._can_fork(job)):
            # A new interpreter has not found the test, or could not start beside the first one.
            self._clear_away(job.slot)
            if self._can_fork(job):
                self._fork(job)
            else:
                self._spawn(job, ())
            return None
        reason = talk.conclude(status)
        if talk.checks.ended:
            self._had_last_word |= talk.checks.ended["had_last_word"]
        else:
            self._crashed.append(job.place)
        return reason

    def end_job(self, running: Running, event: Event) -> None:
        if isinstance(event, JobLost):
            self._talks[running.job.slot].lose()
        self._clear_away(running.job.slot)
        super().end_job(running, event)

    def _clear_away(self, slot: int) -> None:
        order = self._talks[slot].order
        with suppress(FileNotFoundError):
            os.unlink(messages.waits_file(order["spools"][-1]))
        empty_folder(order["artifacts"])
        for path in order["spools"]:
            empty_file(path)
        if interpreter := self._interpreters.pop(slot, None):
            interpreter.keeper.send(ToKeeper(quit=True))
            interpreter.keeper.close()
            interpreter.link.close()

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
        # Its hooks may stop what they started for the whole run.
        with self.host.interrupts.patient():
            return closing.close(self.host, last, message, self.out.masker, only_coverage=alone)
