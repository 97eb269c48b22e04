"""Gives each test of a job a fork of its own, one after another.

A job for each test would do the same. For quick tests that takes a sixth longer, since jr and the keeper act on each.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import mmap
import os
import sys
from _signal import signal

from jenkins_resilient.worker import reaping
from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin.agenda import Agenda
from jenkins_resilient.worker.plugin.messages import FromPytest, JobOrder
from jenkins_resilient.worker.plugin.watchdog import Watchdog

if sys.platform != "win32":
    from os import fork, waitpid


class ForkSeries:
    """It goes on only while all is well. Otherwise the job ends as that fork did, and jr judges it like any other."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._went_well = mmap.mmap(-1, 1)
        """Shared with the forks, as a status of 0 proves nothing."""

    def allow_the_next(self) -> None:
        """For a fork whose test and session have ended without a failure."""
        self._went_well[0] = 1

    def serve(self, job: JobOrder) -> JobOrder:
        """Return in each fork with a job of one test, and at last in this process with a job of none."""
        reaping.adopt_orphans()
        theirs = signal(_signal.SIGCHLD, _signal.SIG_DFL) or _signal.SIG_DFL
        clock, count = Watchdog.clock[0], 0
        agenda = Agenda(job, self._channel, clock())
        while agenda.orders and not self._channel.is_closed():
            count += 1
            own: JobOrder = {**job, "orders": [agenda.orders.pop()], "basetemp": f"{job['basetemp']}-{count}"}
            self._went_well[0] = 0
            if not (pid := fork()):
                signal(_signal.SIGCHLD, theirs)
                return own
            self._wait_for(pid)
            if agenda.wants_more(now := clock()):
                agenda.ask(now)
        return {**job, "orders": []}

    def _wait_for(self, pid: int) -> None:
        ended, status, interrupted = 0, 0, False
        while ended != pid:
            try:
                ended, status = waitpid(-1, 0)
            except KeyboardInterrupt:
                interrupted = True  # So is the fork, which may have fixtures to tear down.
        if status or interrupted or not self._went_well[0]:
            status = os.waitstatus_to_exitcode(status)
            self._channel.send(FromPytest(fork_status=status))
            os._exit(128 - status if status < 0 else status)
        reaping.sweep(0)
