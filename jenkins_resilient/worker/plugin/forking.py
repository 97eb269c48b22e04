"""Runs tests in forks of a slot's session, as pytest-forked does. The session's hooks run only in the session."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Callable

import pytest

from jenkins_resilient.worker import reaping
from jenkins_resilient.worker.plugin import internals, outcomes, plugins

if sys.platform != "win32":
    from os import P_ALL, WEXITED, WNOHANG, WNOWAIT, fork, waitid, waitpid


class Forks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._answer = mmap.mmap(-1, 1)
        """Shared with the forks, as an exit status proves nothing."""
        # What a fork leaves running cannot be told from what a conftest has started. It then lives until the job ends.
        self._sweeps = not _has_children()
        if self._sweeps:
            reaping.adopt_orphans()
        plugins.keep_one_coverage_collector(config)

    def run(self, action: Callable[[], int]) -> tuple[int, int]:
        """Return the small number that `action` has returned in a fork, or else 0; and the fork's exit status."""
        self._answer[0] = 0
        if not (pid := fork()):
            try:
                internals.forget_exit_handlers()
                self._answer[0] = action()
            except BaseException as error:
                sys.stderr.write(outcomes.stack(error))
            finally:
                internals.leave_now(int(not self._answer[0]))
        status, interrupted = None, False
        while status is None:
            try:
                status = os.waitstatus_to_exitcode(waitpid(pid, 0)[1])
            except KeyboardInterrupt:
                interrupted = True  # So is the fork, which may have fixtures to tear down.
        if self._sweeps:
            reaping.sweep(0)
        return 0 if interrupted else self._answer[0], status


def _has_children() -> bool:
    try:
        waitid(P_ALL, 0, WEXITED | WNOHANG | WNOWAIT)
    except ChildProcessError:
        return False
    return True
