"""Turns a finished worker build into events. Its artifact decides; its colour and its console only explain."""

import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, Event, Job, JobEnded, JobLost
from jenkins_resilient.jenkins import orders
from jenkins_resilient.jenkins.client import JobClient
from jenkins_resilient.jenkins.connection import Refused
from jenkins_resilient.jenkins.orders import Parcel, Unreadable
from jenkins_resilient.model import Attempt, Outcome, Problem
from jenkins_resilient.policy.shards.measured import Measured
from jenkins_resilient.store.outputs import OutputFolder

_MOST_PROBLEMS = 5  # A broken teardown fails in every build, each time perhaps in other words.
_MOST_CONSOLE_MEGABYTES = 64  # Three lines of explanation are not worth a longer download.
_CONSOLE_TAIL = 8000  # Bytes; reaches back past a Java stack trace.
_ROUTINE = re.compile(r"Finished: |Archiving artifacts|Build step '|No artifacts found|‘jr-attempt|\s+at |\s*$")


@dataclass
class Collector:
    worker: JobClient
    commit: str
    out: OutputFolder
    problems: list[Problem]
    covered: Callable[[Measured | None], None]
    _complaints: set[str] = field(default_factory=set)

    def collect(self, job: Job, ticket: str, number: int, colour: str) -> list[Event]:
        """It ends in `JobEnded`, or is one `JobLost`. Several threads may call this at once."""
        url = self.worker.url(number)
        try:
            with tempfile.TemporaryFile() as file:
                if self.worker.artifact(number, orders.RESULT, file, orders.MOST_RESULT_MEGABYTES):
                    return self._events(job, ticket, url, colour, Parcel(file))
            reason = f"{url} ended as {colour} without a result{self._last_words(number)}"
        except Unreadable as error:
            reason = f"the result of {url} does not count ({error}){self._last_words(number)}"
        return [JobLost(job.id, self.out.masker.text(reason))]

    def _last_words(self, number: int) -> str:
        with tempfile.TemporaryFile() as file:
            try:
                if not self.worker.console(number, file, _MOST_CONSOLE_MEGABYTES):
                    return ", or was discarded"
            except Refused:
                return ""
            file.seek(max(0, file.seek(0, os.SEEK_END) - _CONSOLE_TAIL))
            lines = self.out.masker.data(file.read()).decode(errors="replace").splitlines()
        ours = [line.removeprefix(orders.TROUBLE) for line in lines if line.startswith(orders.TROUBLE)]
        said = " | ".join(ours[-1:] or [line.strip() for line in lines if not _ROUTINE.match(line)][-3:])
        return f": {said[-1000:]}" if said else ""

    def _events(self, job: Job, ticket: str, url: str, colour: str, parcel: Parcel) -> list[Event]:
        result, mask = parcel.result, self.out.masker.text
        if result.ticket != ticket:
            raise Unreadable("it is that of another attempt")
        if result.commit != self.commit:
            raise Unreadable(f"it is for commit {result.commit[:40]}, not {self.commit}")
        # An abort kills the test first, and the worker may have finished before its own turn came.
        if colour == "ABORTED" and any(each.attempt.outcome is Outcome.CRASHED for each in result.attempts):
            raise Unreadable("the build was aborted")
        owed = {assignment.case.id: assignment for assignment in job.assignments}
        events: list[Event] = []
        for event in result.attempts:
            if (assignment := owed.pop(event.id, None)) is None:
                raise Unreadable("it is for another test")
            cases = self.out.masked(case for case, _ in event.parts)
            parts = []
            for case, (_, part) in zip(cases, event.parts, strict=True):
                named = replace(assignment, case=replace(case, id=f"{event.id} {case.id}"), no_retry_output=())
                parts.append((case, self._keep(named, part, parcel, url)))
            attempt = self._keep(assignment, event.attempt, parcel, url)
            events.append(AttemptFinished(job.id, event.id, attempt, tuple(parts)))
        self.covered(result.coverage)
        for problem in result.problems:
            if problem.message not in self._complaints and len(self._complaints) < _MOST_PROBLEMS:
                self._complaints.add(problem.message)
                self.problems.append(
                    Problem(mask(f"in {url}: {problem.message}"), mask(problem.remedy), problem.status)
                )
        return [*events, JobEnded(job.id, mask(f"{result.reason or 'its build ended without running it'} ({url})"))]

    def _keep(self, assignment: Assignment, attempt: Attempt, parcel: Parcel, url: str) -> Attempt:
        # Only the worker had the output in which to look for what a retry needs.
        kept = self.out.keep(replace(assignment, retry_only_output=()), replace(attempt, log="", url=url))
        kept = self.out.artifacts.carry(assignment.case.id, assignment.number, kept, parcel.offer)
        if not attempt.log:
            return kept
        # The worker's log ends with the stack already, so it takes the place of the one that `keep` has written.
        log, _ = self.out.save_log(assignment.case.id, assignment.number, parcel.log(attempt.log))
        return replace(kept, log=log)
