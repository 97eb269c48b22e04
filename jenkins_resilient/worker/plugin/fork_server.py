"""Spares each session the import of pytest. The server imports nothing else: no plugin and none of the project."""

from __future__ import annotations

import gc
import os
import signal
from io import FileIO

from jenkins_resilient.worker.channel import KEEPER_VARIABLE, Channel
from jenkins_resilient.worker.keeper import Forked, Keeper
from jenkins_resilient.worker.messages import Program
from jenkins_resilient.worker.nursery import breed
from jenkins_resilient.worker.plugin import internals
from jenkins_resilient.worker.plugin.messages import FromPytest


class _ForkingKeeper(Keeper):
    """Where a keeper would start the program, this one goes on as that program in a fork."""

    def start(self, command: Program, output: FileIO) -> None:
        self.child = os.fork()
        if self.child:
            return
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        for ours in (self.control.socket, self.woken, self.waker, *self.pipes):
            ours.close()
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        os.environ.clear()
        os.environ.update({**command["env"], KEEPER_VARIABLE: self.mark})
        raise Forked(command["cwd"], command["argv"][-1])


def serve(channel: Channel) -> str:
    """Make keepers until jr has gone. Return only in a fork, with the file that says what it is to do."""
    internals.import_builtin_plugins()
    gc.freeze()
    channel.send(FromPytest(serving=True))
    try:
        breed(channel, _ForkingKeeper)
    except Forked as forked:
        os.chdir(forked.args[0])
        return str(forked.args[1])
    os._exit(0)
