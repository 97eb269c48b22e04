"""Runs each job as a command that a framework composes, and has the framework read what came of it."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, Event, Job, MoreWanted
from jenkins_resilient.frameworks.artifacts import JobFiles
from jenkins_resilient.frameworks.extras import OUTPUT, Finishing, Following, Reusable, SlowToStart, Timing
from jenkins_resilient.frameworks.protocol import Ended, Framework, Reading
from jenkins_resilient.model import DEFAULT_TIMEOUT, Attempt, Case, Discovery, Outcome, Problem
from jenkins_resilient.policy.terms import Rulebook
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.links import Link, Message
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.processes.slots import LocalExecutor, Running, describe_status
from jenkins_resilient.store.files import MEGABYTE, excerpt, writing
from jenkins_resilient.store.outputs import OutputFolder, file_chunks
from jenkins_resilient.worker.channel import LINK_VARIABLE
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE, ToKeeper
from jenkins_resilient.worker.removal import remove_tree
from jenkins_resilient.worker.spool import drained_size

_MOST_STARTING_SECONDS = 1.0


@dataclass(slots=True)
class _Work:
    folder: Path
    """That of the cases in hand. A process that goes on to further cases has a new one for each."""
    files: JobFiles
    progress: int = 0
    link: Link | None = None
    nearest: str = ""
    """The id of the case that is nearest to its limit, if the framework tells."""


class CommandExecutor(LocalExecutor):
    def __init__(self, host: Host, out: OutputFolder, framework: Framework) -> None:
        super().__init__(host, out)
        self.stack_signal = framework.stack_signal
        self._framework = framework
        self._reusable = framework if isinstance(framework, Reusable) else None
        self._timing = framework if isinstance(framework, Timing) else None
        self._slow = framework if isinstance(framework, SlowToStart) else None
        self._rulebook = Rulebook(host.settings.rule, host.settings.timeout)
        self._keepers: dict[int, Link] = {}
        self._work: dict[int, _Work] = {}
        self._queued: deque[Job] = deque()
        self._cpus = available_cpus()

    def discover(self) -> Discovery:
        return self.out.keep_discovery(self._framework.discover())

    def reproduce(self, case: Case) -> Sequence[str]:
        return self._framework.reproduce(case)

    def finish(self, failed: int) -> list[Problem]:
        problems: list[Problem] = []
        if not failed and isinstance(self._framework, Following):
            problems += self._framework.follow_tests()
        if isinstance(self._framework, Finishing):
            problems += self._framework.finish()
        return [replace(problem, message=self.out.masker.text(problem.message)) for problem in problems]

    def release(self) -> None:
        if isinstance(self._framework, Finishing):
            self._framework.finish()

    def start(self, job: Job) -> None:
        self._queued.append(job)
        self._start_queued()

    def wait(self, seconds: float) -> list[Event]:
        self._start_queued()
        return super().wait(seconds)

    def _start_queued(self) -> None:
        """Processes that start all at once share the processors, and are all late. In turn, only the last one is."""
        while self._queued and self._starting() < self._cpus:
            self._launch(self._queued.popleft())

    def _starting(self) -> int:
        if self._slow is None:
            return 0
        new = (each.output.parent for each in self.running.values() if each.seconds < _MOST_STARTING_SECONDS)
        # A process that has gone on to a further case has another folder in hand.
        in_hand = {work.folder for work in self._work.values()}
        return sum(folder in in_hand and not self._slow.has_started(folder) for folder in new)

    def _launch(self, job: Job) -> None:
        folder = self.host.path("job")
        with writing(folder):
            folder.mkdir()
            command = self._framework.command([assignment.case for assignment in job.assignments], folder)
        if job.slot not in self._keepers or self._keepers[job.slot].closed:
            self._keepers[job.slot] = self.host.keeper(self.listener(job.slot))
        running = self.track(job, self._keepers[job.slot], folder / OUTPUT)
        work = self._work[job.slot] = _Work(folder, JobFiles(self.host.path("files")))
        learned = [assignment.learned or 0.0 for assignment in job.assignments]
        timeout = max(assignment.timeout for assignment in job.assignments)
        running.set_limit(timeout, max(learned) if all(learned) else None)
        # Our runners in Java and JavaScript read JR_RETRY, as they get no assignment.
        env = {**command.env, "JR_RETRY": str(int(job.retry)), **self.variables(job)}
        env[ARTIFACTS_VARIABLE] = str(work.files.folder)
        if self._reusable:
            work.link = self.host.board.expect("runner", lambda message: self._case_ended(running, message))
            env[LINK_VARIABLE] = work.link.address
        running.keeper.send(ToKeeper(start=self.host.program(command.argv, command.cwd, env, running.output)))

    def _case_ended(self, running: Running, message: Message | None) -> None:
        if message is None or running.stopped or self.running.get(running.job.slot) is not running:
            return
        work = self._work[running.job.slot]
        drained_size(running.output)
        self._report(running, 0)
        if running.job.extensible and message.get("more") and not running.owed:
            running.set_limit(DEFAULT_TIMEOUT)
            self.emit(MoreWanted(running.job.id))
        elif work.link:
            work.link.send({})

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        running = next((running for running in self.running.values() if running.job.id == job), None)
        if running is None or self._reusable is None:
            return
        work, order = self._work[running.job.slot], {}
        if assignments:
            (assignment,) = assignments
            if work.folder != running.output.parent:
                remove_tree(work.folder)
            work.folder, work.progress = running.output.parent / self.host.path("case").name, 0
            with writing(work.folder):
                work.folder.mkdir()
                order = self._reusable.further(assignment.case, work.folder)
            running.owed.append(assignment)
            running.begin()
            running.offset = drained_size(running.output)
            running.set_limit(assignment.timeout, assignment.learned)
        if work.link:
            work.link.send(order)

    def inspect(self, running: Running) -> None:
        """The full limit is each test's. A learned one was learned from the whole of a container, and stays whole."""
        work = self._work[running.job.slot]
        if self._timing:
            self._follow(running, work, self._timing.in_hand(work.folder))
            return
        cases = [assignment.case for assignment in islice(running.owed, 2)]
        several = len(cases) > 1 or (cases and (cases[0].container or cases[0].parent) and not running.learned)
        if several and (progress := self._framework.progress(work.folder)) != work.progress:
            work.progress, running.since = progress, time.monotonic()

    def _follow(self, running: Running, work: _Work, spent: Mapping[str, float]) -> None:
        """Give the job the limit that will strike first. What it does outside of its cases has the full limit."""
        in_hand = [assignment for assignment in running.owed if assignment.case.id in spent]
        if in_hand:
            nearest = min(in_hand, key=lambda each: (each.learned or each.timeout) - spent[each.case.id])
            work.nearest = nearest.case.id
            running.set_limit(nearest.timeout, nearest.learned)
        else:
            work.nearest = ""
            running.set_limit(max(assignment.timeout for assignment in running.owed))
        running.since -= spent[work.nearest]

    def conclude(self, running: Running, status: int) -> str:
        if link := self._work[running.job.slot].link:
            link.drain()
            link.close()
        if running.owed:
            self._report(running, status)
        said = self.out.masker.text(excerpt(running.output, MEGABYTE)).strip()[-500:] if running.owed else ""
        remove_tree(running.output.parent)
        remove_tree(self._work.pop(running.job.slot).files.home)
        if not running.owed:
            return ""
        return f"its job {describe_status(status)} without running it" + (said and f": {said}")

    def _read(self, running: Running, status: int) -> list[Reading]:
        cases = [assignment.case for assignment in running.owed]
        overdue = self._work[running.job.slot].nearest if running.timed_out else ""
        ended = Ended(status, running.output, running.seconds, running.timed_out, overdue)
        readings = self._framework.read(cases, self._work[running.job.slot].folder, ended)
        crash = Attempt(Outcome.CRASHED, ended.seconds)
        if len(cases) == 1 and not readings and (status or running.stopped):
            return [Reading(cases[0], crash)]
        if self._timing:
            return readings
        if running.stopped and len(readings) == len(cases) and not any(each.attempt.failed for each in readings):
            # It said that all was well, and then hung.
            return [*readings[:-1], replace(readings[-1], attempt=crash, output=None)]
        return readings

    def _report(self, running: Running, status: int) -> None:
        """Pass on what the job has proved, and leave the rest owed."""
        owed = {assignment.case.id: assignment for assignment in running.owed}
        readings = self._read(running, status)
        files = self._work[running.job.slot].files
        files.deal(readings)
        began = running.stamp
        for reading in readings:
            if assignment := owed.pop(reading.case.id, None):
                attempt = self._keep(running, status, assignment, reading, began)
                parts = self._parts(running, status, assignment, reading, began) if reading.parts else ()
                self.emit(AttemptFinished(running.job.id, reading.case.id, attempt, parts))
                began += attempt.seconds
        files.clear()
        running.owed.clear()
        running.owed.extend(owed.values())

    def _parts(
        self, running: Running, status: int, holder: Assignment, reading: Reading, began: float
    ) -> tuple[tuple[Case, Attempt], ...]:
        """The tests found in a container, or the siblings that ran along with the retry of one of them."""
        parent = holder.case.parent or holder.case.id
        # The holder is masked along with them, so that none of them can end up with its id.
        _, *cases = self.out.masked([holder.case, *(replace(part.case, parent=parent) for part in reading.parts)])
        parts = []
        for case, part in zip(cases, reading.parts, strict=True):
            # The holder's attempts are numbered apart from the test's own, so their logs need a name of their own.
            named = replace(case, id=f"{holder.case.id} {case.id}")
            terms = self._rulebook.terms(case)
            assignment = replace(
                holder, case=named, no_retry_output=terms.no_retry_output, retry_only_output=terms.retry_only_output
            )
            parts.append((case, self._keep(running, status, assignment, part, began)))
            began += part.attempt.seconds
        return tuple(parts)

    def _keep(self, running: Running, status: int, assignment: Assignment, reading: Reading, began: float) -> Attempt:
        attempt = reading.attempt
        if attempt.outcome is Outcome.CRASHED:
            attempt = self.casualty(running, status, attempt)
        output: Iterable[bytes] = ()
        if reading.output:
            output = [reading.output.encode(errors="backslashreplace")]
        elif reading.output is None and (size := drained_size(running.output)):
            output = file_chunks(running.output, running.offset, size)
        attempt = replace(attempt, started=attempt.started or round(began, 3), slot=running.job.slot)
        files = self._work[running.job.slot].files
        if files.has_any(reading):
            attempt = self.out.artifacts.keep(assignment.case.id, assignment.number, attempt, files.offers(reading))
        return self.out.keep(assignment, attempt, output)
