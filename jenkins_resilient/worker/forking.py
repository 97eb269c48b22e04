"""A keeper that is a copy of the template, and starts each job by forking."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import traceback
from _signal import set_wakeup_fd, signal  # type: ignore[import-not-found]
from threading import get_native_id, main_thread
from typing import Any

import pytest

from jenkins_resilient.worker import fork_hooks, internals, plugins
from jenkins_resilient.worker.attempts import Attempts
from jenkins_resilient.worker.channel import KEEPER_VARIABLE, Channel
from jenkins_resilient.worker.keeper import Keeper
from jenkins_resilient.worker.pages import Copier
from jenkins_resilient.worker.spool import Spool

if sys.platform != "win32":
    from os import fork, setpgid


class ForkingKeeper(Keeper):
    def __init__(self, request: dict[str, Any], config: pytest.Config, attempts: Attempts) -> None:
        spool = Spool(request["output"])
        log = spool.writer()
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        self._config, self._attempts = config, attempts
        self._coverage = plugins.coverage_of(config)
        plugins.become_worker(config, request["workerinput"])
        attempts.prepare(Channel(request["talk"]), request["basetemp"], spool)
        super().__init__(request["keeper"])
        os.environ.update({**request["env"], KEEPER_VARIABLE: self.mark})
        # What was registered during collection is the template's to run, once.
        internals.forget_exit_handlers()
        self._copier = Copier()
        self._main_thread: Any = main_thread()
        fork_hooks.switch(on=False)
        gc.freeze()

    def start(self, command: dict[str, Any]) -> None:
        self._status = None
        self._copier.before_fork()
        self.child = fork()
        if self.child:
            return
        try:
            self._copier.copy()
            fork_hooks.switch(on=True)
            self._main_thread._native_id = get_native_id()
            setpgid(0, 0)
            set_wakeup_fd(-1)
            for number, handler in self.handlers.items():
                signal(number, handler)
            self.control.socket.close()
            if "gevent" in sys.modules:
                sys.modules["gevent"].reinit()
            self._attempts.run(command)
            self._copier.learn()
            if self._coverage:
                plugins.save_coverage(self._config, self._coverage)
            atexit._run_exitfuncs()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
