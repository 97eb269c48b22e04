"""The simplest scheduler: it runs one job, once, and keeps what came of it."""

from jenkins_resilient.events import Event, Job, JobEnded, JobLost, Scheduling


class OneJob(Scheduling):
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
