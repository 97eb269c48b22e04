"""Makes keepers, by forking where it can, which spares each of them an interpreter's start."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from select import select

from jenkins_resilient.worker import reaping
from jenkins_resilient.worker.channel import LINK_VARIABLE, Channel, Message, take_address
from jenkins_resilient.worker.keeper import Keeper
from jenkins_resilient.worker.removal import remove_tree


def breed(channel: Channel, keeper: type[Keeper]) -> Message | None:
    """Make a keeper for each request. Return the message that ends this, once the keepers have gone."""
    if sys.platform == "win32":
        while (message := channel.receive()) and "keeper" in message:
            env = {**os.environ, LINK_VARIABLE: message["keeper"]}
            subprocess.Popen([sys.executable, "-I", "-S", sys.argv[0], "keeper", ""], env=env)
        return message

    def next_message() -> Message | None:
        # A handler whose signal comes just before we block runs only when we wake, so we do that each second.
        while not (channel.unread or select([channel.socket], (), (), 1)[0]):
            continue
        return channel.receive()

    # Ignoring the signal would reap them too, but drop the tests' CPU time from what `time jr run` shows.
    signal.signal(signal.SIGCHLD, lambda *_: reaping.bury())
    keepers = []
    while (message := next_message()) and "keeper" in message:
        if pid := os.fork():
            keepers.append(pid)
            continue
        try:
            channel.socket.close()
            keeper(message["keeper"]).serve()
        except (Exception, KeyboardInterrupt):
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    for pid in keepers:
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
    return message


def main(scratch: str) -> None:
    if sys.argv[1] == "keeper":
        Keeper(take_address()).serve()
    reaping.adopt_orphans()
    try:
        channel = Channel(take_address())
    except ConnectionError:  # jr was killed already.
        remove_tree(scratch)
        return
    nursery, terminated = os.getpid(), False

    def retire(_number: int, _frame: object) -> None:
        """Leave after the keepers. They would else pass to process 1, which in a container may never reap them."""
        nonlocal terminated
        if os.getpid() != nursery:
            os._exit(0)  # A keeper that has no handler of its own yet.
        terminated = True
        with suppress(OSError):
            channel.socket.shutdown(socket.SHUT_RDWR)
        reaping.terminate_children()

    if sys.platform == "linux":
        signal.signal(signal.SIGTERM, retire)
    last = breed(channel, Keeper)
    reaping.sweep(0)
    if last is None and not terminated:
        # jr was killed, and the folder holds output that is not masked yet.
        remove_tree(scratch)
    os._exit(0)
