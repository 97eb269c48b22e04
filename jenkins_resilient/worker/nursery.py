"""Makes keepers, by forking where it can, which spares each of them an interpreter's start."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from jenkins_resilient.worker import reaping
from jenkins_resilient.worker.channel import LINK_VARIABLE, Channel, take_address
from jenkins_resilient.worker.keeper import Keeper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from jenkins_resilient.worker.channel import Message

if sys.platform != "win32":
    from os import fork, waitpid


def breed(channel: Channel, make_keeper: Callable[[Message], Keeper]) -> Message | None:
    """Make a keeper for each request. Return the message that ends this, once the keepers have gone."""
    keepers = []
    while (message := channel.receive()) and "keeper" in message:
        if sys.platform == "win32":
            import subprocess

            env = {**os.environ, LINK_VARIABLE: message["keeper"]}
            subprocess.Popen([sys.executable, "-I", "-S", sys.argv[0], "keeper", ""], env=env)
        elif pid := fork():
            keepers.append(pid)
        else:
            try:
                channel.socket.close()
                make_keeper(message).serve()
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(1)
    for pid in keepers:
        with suppress(OSError):
            waitpid(pid, 0)
    return message


def main(scratch: str) -> None:
    if sys.argv[1] == "keeper":
        Keeper(take_address()).serve()
    reaping.adopt_orphans()
    last = breed(Channel(take_address()), lambda request: Keeper(request["keeper"]))
    reaping.sweep(0)
    if last is None:
        # The controller was killed, and the folder holds output that is not masked yet.
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)
