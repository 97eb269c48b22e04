"""Spares each session the import of pytest. The server imports nothing else: no plugin and none of the project."""

from __future__ import annotations

import gc
import os
import signal
import sys

from jenkins_resilient.worker.channel import KEEPER_VARIABLE, Channel
from jenkins_resilient.worker.keeper import Forked, Keeper
from jenkins_resilient.worker.messages import Program
from jenkins_resilient.worker.nursery import breed
from jenkins_resilient.worker.plugin import internals
from jenkins_resilient.worker.plugin.messages import FromPytest

if sys.platform != "win32":
    from os import fork, setpgid


class _ForkingKeeper(Keeper):
    """Where a keeper would start the program, this one goes on as that program in a fork."""

    def start(self, command: Program) -> None:
        output = self.outlets.open(command)[command["output"]].writer()
        self.child = fork()
        if self.child:
            os.close(output)
            return
        setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        for ours in (self.control.socket, self.woken, self.waker, *self.outlets.watched()):
            ours.close()
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.environ.clear()
        os.environ.update({**command["env"], KEEPER_VARIABLE: self.mark})
        raise Forked(dict(command))


def serve(channel: Channel) -> str:
    """Make keepers until jr has gone. Return only in a fork, with the file that says what it is to do."""
    internals.import_builtin_plugins()
    gc.freeze()
    channel.send(FromPytest(serving=True))
    try:
        breed(channel, lambda request: _ForkingKeeper(request["keeper"]))
    except Forked as forked:
        os.chdir(forked.command["cwd"])
        return str(forked.command["argv"][-1])
    os._exit(0)
