"""Runs pytest jobs: in forks of a template that has collected once, or else in new interpreters."""

import os
import shutil
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus, InfrastructureError
from jenkins_resilient.events import Assignment, AttemptFinished, Holding, Job, MoreWanted
from jenkins_resilient.executors.host import Host
from jenkins_resilient.executors.links import Link, Message
from jenkins_resilient.executors.local import LocalExecutor, Running, describe_status
from jenkins_resilient.executors.templates import Launcher, Template, collect
from jenkins_resilient.files import excerpt, writing
from jenkins_resilient.frameworks import pytest
from jenkins_resilient.model import DEFAULT_TIMEOUT, Attempt, Case, Discovery, Isolation, Phase, Problem
from jenkins_resilient.outputs import OutputFolder, file_chunks

_MOST_RESTARTS = 3
_LEAVING_SECONDS = 60.0
_STACK_BYTES = 200_000


@dataclass(slots=True)
class _Talk:
    """The conversation with the process that runs a slot's job."""

    link: Link
    forked: bool
    only: str = ""
    """The one file that it has collected, if it has not collected all."""
    reached: bool = False
    """It has got as far as a test."""
    testing: bool = False
    """The first test that it owes is in hand, and is to blame if the process dies."""
    ran: list[str] = field(default_factory=list)
    last_words: Attempt | None = None
    """What it reported after we had begun to end it."""


class PytestExecutor(LocalExecutor):
    # A KeyboardInterrupt says where the test hung, and lets its fixtures be torn down.
    stack_signal = "SIGINT"
    stack_seconds = 2.0

    def __init__(self, host: Host, out: OutputFolder, run_id: str) -> None:
        super().__init__(host, out)
        self._launcher = Launcher(host, run_id)
        self._first: Template | None = None
        self._templates: dict[int, Template] = {}
        self._forkers: dict[int, tuple[Link, Link]] = {}
        self._talks: dict[int, _Talk] = {}
        self._slots_by_job: dict[int, int] = {}
        self._restarts = 0
        self._worth_collecting_all = False

    def discover(self) -> Discovery:
        self._first, discovery = collect(self._launcher, self.out.masker)
        about = self._launcher.about
        if self._first and discovery.cases:
            self._prepare(self._first, about)
        return self.out.keep_discovery(discovery)

    def _prepare(self, first: Template, about: Message) -> None:
        given = about["basetemp"]
        self._basetemp = Path(given, self.host.scratch.name) if given else self.host.path("pytest")
        for earlier in Path(given).glob(f"jr-{'?' * 8}") if given else ():
            shutil.rmtree(earlier, ignore_errors=True)
        with writing(self._basetemp):
            self._basetemp.mkdir(parents=True)
        if about["obstacle"]:
            faster = "; --isolation worker starts fewer" * (self.host.settings.isolation is not Isolation.WORKER)
            self.host.notice(f"starting an interpreter for each job, as {about['obstacle']}{faster}")
        elif about["reads_slot"]:
            self.host.notice(
                "each slot collects for itself, as {1} reads {0} at import time".format(*about["reads_slot"][0])
            )
        else:
            self._templates[0] = first
        if about["dist"] in ("loadfile", "loadscope") and self.host.settings.isolation is not Isolation.FILE:
            self.host.notice(f"--dist {about['dist']} has no effect; --isolation file keeps a file's tests together")
        if about["junit"] and not self.host.settings.junit:
            self.host.notice(f"pytest's own {about['junit']} is not written; name that file with --junit")

    def reproduce(self, case: Case) -> Sequence[str]:
        root = self._launcher.about.get("root", str(self.host.settings.cwd))
        return pytest.reproduce(case, self.host.settings, self._launcher.python, root)

    def start(self, job: Job) -> None:
        self._slots_by_job[job.id] = job.slot
        about = self._launcher.about
        if job.fresh or about["obstacle"] or (about["reads_attempt"] and job.assignments[0].number > 1):
            self._spawn(job)
        else:
            self._fork(job)

    def _order(self, assignment: Assignment) -> Message:
        return {
            "test": assignment.case.selector,
            "identity": assignment.case.identity,
            "address": assignment.case.address,
            "number": assignment.number,
            "timeout": assignment.timeout,
            "learned": assignment.learned,
            "waits": assignment.waits,
        }

    def _brief(self, job: Job) -> Message:
        return {
            "id": job.id,
            "output": str(self.output_of(job.slot)),
            "orders": [self._order(assignment) for assignment in job.assignments],
            "extensible": job.extensible,
            "isolation": str(self.host.settings.isolation),
            "tmpdir": self.temporary_variables(job),
        }

    def _basetemp_of(self, slot: int) -> str:
        """All have one parent, where tests that follow xdist's advice put what their workers share."""
        return str(self._basetemp / f"slot{slot}")

    def _template(self, slot: int) -> Template:
        key = slot if self._launcher.about["reads_slot"] else 0
        if key in self._templates and not self._templates[key].alive:
            self._restarts += 1
            if self._restarts > _MOST_RESTARTS * len(self._templates):
                said = self._templates[key].said(self.out.masker)[-2000:]
                raise InfrastructureError(
                    f"the pytest process that tests are forked from keeps dying\n{said}".strip(), "check the memory"
                )
            self.host.dismiss([self._templates.pop(key).process.keeper])
        if key not in self._templates:
            self._templates[key] = Template(self._launcher, slot)
        return self._templates[key]

    def _fork(self, job: Job) -> None:
        slot = job.slot
        if slot not in self._forkers or any(link.closed for link in self._forkers[slot]):
            for stale in self._forkers.get(slot, ()):
                stale.close()
            template = self._template(slot)
            talk = self.host.board.expect(lambda message: self._converse(slot, message), started_by=template.link)
            request = {
                "talk": talk.quick_address,
                "basetemp": self._basetemp_of(slot),
                "output": str(self.output_of(slot)),
                "env": self._launcher.slot_variables(slot),
                "workerinput": self._launcher.about["inputs"][slot - 1],
            }
            self._forkers[slot] = self.host.keeper(self.listener(slot), template.link, request), talk
        keeper, talk = self._forkers[slot]
        self._talks[slot] = _Talk(talk, forked=True)
        self._begin(self.track(job, keeper))
        keeper.send({"start": self._brief(job)})

    def _spawn(self, job: Job) -> None:
        running = self.track(job, self.plain_keeper(job.slot))
        link = self.host.board.expect(lambda message: self._converse(job.slot, message))
        roams = job.extensible and (self._worth_collecting_all or self.host.settings.isolation is Isolation.WORKER)
        files = {assignment.case.file for assignment in job.assignments}
        file = "" if roams or len(files) > 1 else files.pop()
        path = os.path.normpath(os.path.join(self._launcher.about["root"], file))
        only = path if file and os.path.isfile(path) else ""
        self._talks[job.slot] = _Talk(link, forked=False, only=only and file)
        brief = {**self._brief(job), "basetemp": self._basetemp_of(job.slot)}
        running.keeper.send({"start": self._launcher.order(link, running.output, job.slot, brief, only)})

    def _begin(self, running: Running) -> None:
        talk = self._talks[running.job.slot]
        talk.reached = talk.testing = True
        running.begin()
        running.set_limit(running.owed[0].timeout, running.owed[0].learned)

    def _converse(self, slot: int, message: Message | None) -> None:
        running = self.running.get(slot)
        if message is None or running is None or not running.owed:
            return
        talk, current = self._talks[slot], running.owed[0]
        if running.stopped:
            if "attempt" in message and message["test"] == current.case.selector:
                talk.last_words = pytest.attempt(message)
        elif "attempt" in message:
            self._record(running, talk, message)
        elif "offers" in message:
            holdings = [Holding(frozenset(needs), file, prefix) for needs, file, prefix in message["offers"]]
            if talk.only:
                self._worth_collecting_all |= not all(holding.file for holding in holdings)
                holdings = [replace(holding, file=talk.only) for holding in holdings]
            # The test's clock stands while it waits for us.
            running.limit += DEFAULT_TIMEOUT
            returned = [running.owed.pop().case.id for _ in range(message["returned"])]
            self.emit(MoreWanted(running.job.id, tuple(holdings), message["most"], tuple(reversed(returned))))
        elif "lifted" in message:
            if message["lifted"]:
                running.set_limit(current.timeout - running.seconds)
            else:
                left = current.timeout - running.seconds
                running.set_limit(left, current.learned if (current.learned or left) < left else None)
        elif "ready" in message:
            running.offset = message["ready"]
            self._begin(running)
        elif "missing" in message:
            talk.testing = False
            talk.reached = talk.forked or len(running.owed) < len(running.job.assignments)

    def _record(self, running: Running, talk: _Talk, message: Message) -> None:
        if message["test"] != running.owed[0].case.selector:
            return
        assignment = running.owed.popleft()
        started = max(running.stamp, time.time() - message["attempt"]["seconds"])
        attempt = pytest.attempt(message, started=round(started, 3), slot=running.job.slot)
        if "sharers" in message:
            attempt = replace(attempt, shared_with=tuple(talk.ran[message["sharers"] :]))
        talk.ran.append(assignment.case.id)
        kept = self.out.keep(assignment, attempt, self.output(running, message["size"]))
        self.emit(AttemptFinished(running.job.id, assignment.case.id, kept))
        if running.owed and message["going"]:
            self._begin(running)
            self.unhurried = len(running.owed) > 3
        else:
            talk.testing = False
            running.set_limit(min(assignment.timeout, _LEAVING_SECONDS) + 5)

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        running = self.running.get(self._slots_by_job.get(job, 0))
        if running and running.job.id == job:
            running.limit -= DEFAULT_TIMEOUT
            running.owed += assignments
            self._talks[running.job.slot].link.send({"job": job, "orders": list(map(self._order, assignments))})

    def conclude(self, running: Running, status: int) -> str | None:
        job = running.job
        talk = self._talks[job.slot]
        talk.link.drain()
        if not talk.forked:
            talk.link.close()
        if not talk.reached and not self._launcher.about["obstacle"]:
            os.truncate(running.output, 0)
            self._fork(job)
            return None
        del self._slots_by_job[job.id]
        if not running.owed:
            if status < 0 and status != -signal.SIGTERM and not running.stopped:
                self.host.notice(f"a process {describe_status(status)} after its last test, {talk.ran[-1]}, had ended")
            return ""
        if not talk.testing:
            said = excerpt(running.output, _STACK_BYTES).strip()
            if status in (0, 5):
                return "pytest did not find it again; its id or its parameter differs from one process to the next"
            return f"pytest {describe_status(status)} before it got to it: {self.out.masker.text(said)[-500:]}"
        Path(f"{self._basetemp_of(job.slot)}-waits").unlink(missing_ok=True)
        assignment, end = running.owed[0], self.size(running)
        tail = b"".join(file_chunks(running.output, max(min(running.offset, end), end - _STACK_BYTES)))
        crash = pytest.crash(assignment.case, running.seconds, tail.decode(errors="replace"))
        if crash.phase is Phase.TEARDOWN:
            crash = replace(crash, shared_with=tuple(talk.ran))
        if talk.last_words and not crash.detail:
            crash = replace(crash, detail=talk.last_words.detail, position=talk.last_words.position)
        attempt = replace(self.casualty(running, status, crash), started=round(running.stamp, 3), slot=job.slot)
        self.emit(
            AttemptFinished(job.id, assignment.case.id, self.out.keep(assignment, attempt, self.output(running, end)))
        )
        return ""

    def _end_all_but_the_first(self) -> None:
        self.host.dismiss([keeper for keeper, _ in self._forkers.values()])
        for template in self._templates.values():
            if template is not self._first and template.alive:
                template.finish(0, self.out.masker)

    def release(self) -> None:
        self._end_all_but_the_first()
        if self._first and self._first.alive:
            self._first.finish(1, self.out.masker)

    def finish(self, failed: int) -> list[Problem]:
        self._end_all_but_the_first()
        if self._first is None:
            return []
        if not self._first.alive:
            lost = "the pytest process that was to report coverage died"
            return [Problem(lost, "run again", ExitStatus.INFRASTRUCTURE)] if self._launcher.about["coverage"] else []
        said, problem = self._first.finish(failed, self.out.masker)
        if said:
            self.host.notice(said)
        return [problem] if problem else []
