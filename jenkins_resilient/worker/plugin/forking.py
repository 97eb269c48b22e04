"""A keeper that is a copy of the process that has collected the suite, and starts each job by forking."""

from __future__ import annotations

import os
import sys
from _signal import set_wakeup_fd, signal  # type: ignore[import-not-found]
from typing import Any

import pytest

from jenkins_resilient.worker.channel import KEEPER_VARIABLE
from jenkins_resilient.worker.keeper import Forked, Keeper
from jenkins_resilient.worker.plugin import internals
from jenkins_resilient.worker.spool import Spool

if sys.platform != "win32":
    from os import fork, setpgid


class ForkingKeeper(Keeper):
    def __init__(self, request: dict[str, Any], config: pytest.Config) -> None:
        spool = Spool(request["output"])
        internals.redirect_uncaptured(config, log := spool.writer())
        os.close(log)
        spool.close()
        super().__init__(request["keeper"])
        os.environ[KEEPER_VARIABLE] = self.mark
        # The temporary folders from collection are for the first process to remove, once.
        internals.forget_finalizers()

    def start(self, command: Any) -> None:
        self.child = fork()
        if self.child:
            return
        setpgid(0, 0)
        set_wakeup_fd(-1)
        for number, handler in self.handlers.items():
            signal(number, handler)
        for ours in (self.control.socket, self.woken, self.waker):
            ours.close()
        raise Forked(command)
