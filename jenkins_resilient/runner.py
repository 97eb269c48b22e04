"""The one loop: events in, the scheduler's decisions out."""

import time

from jenkins_resilient.events import AttemptFinished, Executor, JobLost, MoreWanted, Progress
from jenkins_resilient.interrupts import Interrupts
from jenkins_resilient.policy.scheduling import Scheduler

_PATIENCE = 0.2


def drive(scheduler: Scheduler, executor: Executor, progress: Progress, interrupts: Interrupts) -> None:
    try:
        while True:
            interrupts.check()
            now = time.monotonic()
            for job in scheduler.jobs(now):
                executor.start(job)
                progress.started(job)
            for result in scheduler.ledger.settled:
                progress.settled(result)
            scheduler.ledger.settled.clear()
            if scheduler.done:
                return
            progress.ticked()
            for event in executor.wait(min(_PATIENCE, scheduler.wake_at - now) if scheduler.wake_at else _PATIENCE):
                if isinstance(event, AttemptFinished):
                    if assignment := scheduler.record(event):
                        progress.attempted(assignment.case, assignment.number, event.attempt)
                        for case, attempt in event.parts:
                            progress.attempted(case, assignment.number, attempt)
                elif isinstance(event, MoreWanted):
                    further = scheduler.extend(event)
                    executor.extend(event.job, further)
                    progress.extended(event, further)
                else:
                    if isinstance(event, JobLost):
                        progress.noticed(f"a job was lost, which counts against no test: {event.reason}")
                    scheduler.end(event, time.monotonic())
    finally:
        executor.stop()
        progress.finished()
