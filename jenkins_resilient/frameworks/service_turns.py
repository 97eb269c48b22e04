"""Which waiting job starts next, where jobs need services that cannot be up together."""

from collections.abc import Sequence

from jenkins_resilient.events import Job
from jenkins_resilient.frameworks.extras import Serving


class ServiceTurns:
    """Starting services is slow, so a job that needs those that are up overtakes the jobs that need others."""

    def __init__(self, framework: Serving) -> None:
        self._framework = framework
        self._up: int | None = None
        self._overtakers: set[tuple[str, int]] = set()
        """Each attempt overtakes once, or a job that `jr why` starts again and again would hold the others up."""

    def next(self, waiting: Sequence[Job], *, idle: bool) -> Job | None:
        """The job to start now. Services are switched only while the slots are `idle`."""
        first, *others = waiting
        if self._needs(first) == self._up:
            return first
        for job in others:
            attempt = job.assignments[0].case.id, job.assignments[0].number
            if self._needs(job) == self._up and attempt not in self._overtakers:
                self._overtakers.add(attempt)
                return job
        if not idle:
            return None
        self._up = self._needs(first)
        self._framework.switch_services(self._up)
        return first

    def _needs(self, job: Job) -> int:
        return self._framework.services_for(job.assignments[0].case)
