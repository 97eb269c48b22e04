"""The one loop: events in, the scheduler's decisions out."""

import time
from collections.abc import Callable

from jenkins_resilient.events import (
    AttemptFinished,
    EndingFailed,
    Event,
    Executor,
    JobLost,
    MoreWanted,
    Progress,
    StopAsked,
)
from jenkins_resilient.policy.scheduling.scheduler import Scheduler
from jenkins_resilient.processes.interrupts import Interrupts

_PATIENCE = 0.2


def drive(
    scheduler: Scheduler, executor: Executor, progress: Progress, interrupts: Interrupts, notice: Callable[[str], None]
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
                progress.extended(MoreWanted(number), further)
            while scheduler.ledger.notices:
                notice(scheduler.ledger.notices.pop(0))
            for result in scheduler.ledger.settled:
                progress.settled(result)
            scheduler.ledger.settled.clear()
            if scheduler.done:
                return
            progress.ticked()
            for event in executor.wait(min(_PATIENCE, scheduler.wake_at - now) if scheduler.wake_at else _PATIENCE):
                _deliver(event, scheduler, progress)
    finally:
        executor.stop()
        progress.finished()


def _deliver(event: Event, scheduler: Scheduler, progress: Progress) -> None:
    if isinstance(event, AttemptFinished):
        if assignment := scheduler.record(event):
            progress.attempted(assignment.case, assignment.number, event.attempt)
            for case, attempt in event.parts:
                progress.attempted(case, assignment.number, attempt)
    elif isinstance(event, MoreWanted):
        scheduler.ask(event)
        progress.extended(event, ())
    elif isinstance(event, EndingFailed):
        scheduler.record_ending(event)
    elif isinstance(event, StopAsked):
        scheduler.stop(event)
    else:
        if isinstance(event, JobLost):
            progress.noticed(f"a job was lost, which counts against no test: {event.reason}")
        scheduler.end(event, time.monotonic())
