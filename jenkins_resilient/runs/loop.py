"""The one loop: events in, a scheduler's decisions out."""

import time
from collections.abc import Callable

from jenkins_resilient.events import (
    AttemptFinished,
    Event,
    Executor,
    Job,
    JobEnded,
    JobLost,
    MoreWanted,
    Progress,
    Scheduling,
)
from jenkins_resilient.processes.interrupts import Interrupts

_PATIENCE = 0.2  # Seconds. The console, an abort and `-j auto` are each looked after so often.


def drive(
    scheduler: Scheduling, executor: Executor, progress: Progress, interrupts: Interrupts, notice: Callable[[str], None]
) -> None:
    """Start the scheduler's jobs and tell it what comes of them, until it is done."""
    try:
        while True:
            interrupts.check()
            now = time.monotonic()
            for job in scheduler.jobs(now):
                executor.start(job)
                progress.started(job)
            for number, further in scheduler.answers(now):
                executor.extend(number, further)
                progress.extended(number, further)
            for news in scheduler.news():
                if isinstance(news, str):
                    notice(news)
                else:
                    progress.settled(news)
            if scheduler.done:
                return
            progress.ticked()
            for event in executor.wait(min(_PATIENCE, scheduler.wake_at - now) if scheduler.wake_at else _PATIENCE):
                _deliver(event, scheduler, progress)
    finally:
        executor.stop()
        progress.finished()


def _deliver(event: Event, scheduler: Scheduling, progress: Progress) -> None:
    assignment = scheduler.hear(event, time.monotonic())
    if isinstance(event, AttemptFinished) and assignment:
        for case, attempt in [(assignment.case, event.attempt), *event.parts]:
            progress.attempted(case, assignment.number, attempt)
    elif isinstance(event, MoreWanted):
        progress.returned(event.job, event.returned)
    elif isinstance(event, JobLost):
        progress.noticed(f"a job was lost, which counts against no test: {event.reason}")


class OneJob(Scheduling):
    """The simplest scheduler: it runs one job, once, and keeps what came of it."""

    wake_at: float | None = None

    def __init__(self, job: Job) -> None:
        self._unstarted = [job]
        self.events: list[Event] = []

    @property
    def done(self) -> bool:
        return any(isinstance(event, JobEnded | JobLost) for event in self.events)

    def jobs(self, now: float) -> list[Job]:
        jobs, self._unstarted = self._unstarted, []
        return jobs

    def hear(self, event: Event, now: float) -> None:
        self.events.append(event)
