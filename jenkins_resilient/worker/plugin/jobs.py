"""Takes jobs from jr, and runs their tests in this process or in forks of it."""

from __future__ import annotations

import os
import tempfile
from functools import cached_property, partial

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin import describing
from jenkins_resilient.worker.plugin.agenda import Agenda
from jenkins_resilient.worker.plugin.attempts import Attempts
from jenkins_resilient.worker.plugin.forking import Forks
from jenkins_resilient.worker.plugin.messages import FromPytest, JobOrder

# What a fork says of its tests. One that has died says 0.
_WENT_WELL, _FAILED, _FOUND_NONE, _ENDED_THE_JOB = 1, 2, 3, 4


class Jobs:
    def __init__(self, session: pytest.Session, channel: Channel, attempts: Attempts) -> None:
        self._session, self._channel, self._attempts = session, channel, attempts

    @cached_property
    def _forks(self) -> Forks:
        describing.locate(self._session.items)
        return Forks(self._session.config)

    def serve(self) -> JobOrder | None:
        """Return the job with which the session ends, unless jr dismisses it without one."""
        while (message := self._channel.receive()) and "job" in message:
            job: JobOrder = message["job"]
            if job["forks"] == "job":
                self._channel.send(FromPytest(fork_status=self._forks.run(partial(self._run, job))[1]))
                continue
            if job["forks"] == "test":
                self._fork_each_test(job)
            else:
                self._run(job)
            return job
        return None

    def _run(self, job: JobOrder) -> int:
        os.environ.update(job["env"])
        if "TMPDIR" in job["env"]:
            tempfile.tempdir = None
        ran, failures = self._attempts.ran, self._attempts.failures
        if not self._attempts.run(job):
            return _ENDED_THE_JOB
        if self._attempts.ran == ran:
            return _FOUND_NONE
        return _FAILED if self._attempts.failures > failures else _WENT_WELL

    def _fork_each_test(self, job: JobOrder) -> None:
        os.environ.update(job["env"])
        agenda = Agenda(job, self._channel)
        while agenda.orders:
            order, basetemp = agenda.orders.pop(), f"{job['basetemp']}-{self._attempts.ran}"
            own: JobOrder = {**job, "orders": [order], "extensible": False, "env": {}, "basetemp": basetemp}
            answer, status = self._forks.run(partial(self._run, own))
            if answer != _FOUND_NONE:
                self._attempts.count(order, failed=answer != _WENT_WELL)
            if answer in (0, _ENDED_THE_JOB) or self._channel.is_closed():
                self._channel.send(FromPytest(fork_status=status))
                return
            agenda.refill()
