"""Makes keepers, by forking where it can, which spares each of them an interpreter's start."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from jenkins_resilient.worker import reaping
from jenkins_resilient.worker.channel import LINK_VARIABLE, Channel, Message, take_address
from jenkins_resilient.worker.keeper import Forked, Keeper
from jenkins_resilient.worker.removal import remove_tree

if sys.platform != "win32":
    from os import fork, waitpid


def breed(channel: Channel, make_keeper: Callable[[Message], Keeper]) -> Message | None:
    """Make a keeper for each request. Return the message that ends this, once the keepers have gone."""
    if sys.platform == "win32":
        import subprocess

        while (message := channel.receive()) and "keeper" in message:
            env = {**os.environ, LINK_VARIABLE: message["keeper"]}
            subprocess.Popen([sys.executable, "-I", "-S", sys.argv[0], "keeper", ""], env=env)
        return message

    keepers: set[int] = set()
    previous = _signal.getsignal(_signal.SIGCHLD) or _signal.SIG_DFL

    def bury_keepers() -> None:
        # Only those: in pytest's process, a conftest may have children whose status it wants.
        keepers.difference_update([pid for pid in list(keepers) if reaping.bury(pid)])

    def child_ended(number: int, frame: object) -> None:
        bury_keepers()
        if callable(previous):
            previous(number, frame)

    _signal.signal(_signal.SIGCHLD, child_ended)
    while (message := channel.receive()) and "keeper" in message:
        if pid := fork():
            keepers.add(pid)
            bury_keepers()
        else:
            try:
                _signal.signal(_signal.SIGCHLD, previous)
                channel.socket.close()
                make_keeper(message).serve()
            except Forked:
                raise
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
    for pid in list(keepers):
        with suppress(OSError):
            waitpid(pid, 0)
    _signal.signal(_signal.SIGCHLD, previous)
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
        _signal.signal(_signal.SIGCHLD, lambda *_: reaping.bury())
        _signal.signal(_signal.SIGTERM, retire)
    last = breed(channel, lambda request: Keeper(request["keeper"]))
    reaping.sweep(0)
    if last is None and not terminated:
        # jr was killed, and the folder holds output that is not masked yet.
        remove_tree(scratch)
    os._exit(0)
