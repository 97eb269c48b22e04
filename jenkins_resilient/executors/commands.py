"""Runs each job as a command that a framework composes, and has the framework read what came of it."""

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, Job
from jenkins_resilient.executors.host import Host
from jenkins_resilient.executors.local import LocalExecutor, Running, describe_status
from jenkins_resilient.files import excerpt, writing
from jenkins_resilient.frameworks.protocol import Ended, Framework, Reading
from jenkins_resilient.model import Attempt, Case, Discovery, Outcome
from jenkins_resilient.outputs import OutputFolder, file_chunks
from jenkins_resilient.policy.terms import Rulebook


@dataclass(slots=True)
class _Work:
    folder: Path
    progress: int = 0


class CommandExecutor(LocalExecutor):
    def __init__(self, host: Host, out: OutputFolder, framework: Framework) -> None:
        super().__init__(host, out)
        self.stack_signal = framework.stack_signal
        self._framework = framework
        self._rulebook = Rulebook(host.settings.rule, host.settings.timeout)
        self._work: dict[int, _Work] = {}

    def discover(self) -> Discovery:
        return self.out.keep_discovery(self._framework.discover())

    def reproduce(self, case: Case) -> Sequence[str]:
        return self._framework.reproduce(case)

    def start(self, job: Job) -> None:
        folder = self.host.path("job")
        with writing(folder):
            folder.mkdir()
            command = self._framework.command([assignment.case for assignment in job.assignments], folder)
        running = self.track(job, self.plain_keeper(job.slot))
        self._work[job.slot] = _Work(folder)
        learned = [assignment.learned or 0.0 for assignment in job.assignments]
        timeout = max(assignment.timeout for assignment in job.assignments)
        running.set_limit(timeout, max(learned) if all(learned) else None)
        number = max(assignment.number for assignment in job.assignments)
        env = {"JR_ATTEMPT": str(number), "JR_SLOT": str(job.slot), **self.temporary_variables(job), **command.env}
        running.keeper.send({"start": self.host.order(command.argv, command.cwd, env, running.output)})

    def inspect(self, running: Running) -> None:
        work = self._work[running.job.slot]
        if len(running.owed) > 1 and (progress := self._framework.progress(work.folder)) != work.progress:
            work.progress, running.since = progress, time.monotonic()

    def conclude(self, running: Running, status: int) -> str:
        folder = self._work.pop(running.job.slot).folder
        owed = {assignment.case.id: assignment for assignment in running.owed}
        cases = [assignment.case for assignment in running.owed]
        ended = Ended(status, running.output, round(time.time() - running.began, 6), running.timed_out)
        readings = self._framework.read(cases, folder, ended)
        if len(cases) == 1 and not readings and (status or running.stopped):
            readings = [Reading(cases[0], Attempt(Outcome.CRASHED, ended.seconds))]
        elif len(cases) == 1 and running.stopped and not readings[0].attempt.failed:
            readings = [replace(readings[0], attempt=Attempt(Outcome.CRASHED, ended.seconds), output=None)]
        began = running.began
        for reading in readings:
            if assignment := owed.pop(reading.case.id, None):
                attempt = self._keep(running, status, assignment, reading, began)
                self.emit(
                    AttemptFinished(
                        running.job.id,
                        reading.case.id,
                        attempt,
                        self._parts(running, status, assignment, reading, began),
                    )
                )
                began += attempt.seconds
        shutil.rmtree(folder, ignore_errors=True)
        if not owed:
            return ""
        said = excerpt(running.output, 1 << 20).strip()
        return f"its job {describe_status(status)} without running it" + (
            said and f": {self.out.masker.text(said)[-500:]}"
        )

    def _parts(
        self, running: Running, status: int, container: Assignment, reading: Reading, began: float
    ) -> tuple[tuple[Case, Attempt], ...]:
        parts = []
        cases = self.out.masked(replace(part.case, parent=container.case.id) for part in reading.parts)
        for case, part in zip(cases, reading.parts, strict=True):
            # The container's attempts are numbered apart from the test's own, so their logs need a name of their own.
            named = replace(case, id=f"{container.case.id} {case.id}")
            assignment = replace(container, case=named, no_retry_output=self._rulebook.terms(case).no_retry_output)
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
        elif reading.output is None and self.size(running):
            output = file_chunks(running.output)
        attempt = replace(attempt, started=attempt.started or round(began, 3), slot=running.job.slot)
        return self.out.keep(assignment, attempt, output)
