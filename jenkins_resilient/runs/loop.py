"""The one loop: events in, a scheduler's decisions out."""

import time
from collections.abc import Callable

from jenkins_resilient.events import AttemptFinished, Event, Executor, JobLost, MoreWanted, Progress, Scheduling
from jenkins_resilient.processes.interrupts import Interrupts

_PATIENCE = 0.2


def drive(
    scheduler: Scheduling, executor: Executor, progress: Progress, interrupts: Interrupts, notice: Callable[[str], None]
) -> None:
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
