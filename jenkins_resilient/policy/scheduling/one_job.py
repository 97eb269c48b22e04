"""The simplest scheduler: it runs one job, once, and keeps what came of it."""

from jenkins_resilient.events import Assignment, Event, Job, JobEnded, JobLost
from jenkins_resilient.model import TestResult


class OneJob:
    wake_at: float | None = None

    def __init__(self, job: Job) -> None:
        self._unstarted = [job]
        self.events: list[Event] = []
        self.done = False

    def jobs(self, now: float) -> list[Job]:
        jobs, self._unstarted = self._unstarted, []
        return jobs

    def answers(self, now: float) -> list[tuple[int, list[Assignment]]]:
        return []

    def hear(self, event: Event, now: float) -> None:
        self.events.append(event)
        self.done = self.done or isinstance(event, JobEnded | JobLost)

    def news(self) -> list[str | TestResult]:
        return []
