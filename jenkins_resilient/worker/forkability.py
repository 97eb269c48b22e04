"""Whether the collected suite can be forked, and whether one template can serve every slot."""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SLOT_VARIABLES = ("JR_SLOT", "PYTEST_XDIST_WORKER")
ATTEMPT_VARIABLE = "JR_ATTEMPT"
JOB_VARIABLES = (*SLOT_VARIABLES, ATTEMPT_VARIABLE)


def connections() -> set[str]:
    """This process's open connections to servers."""
    found = set()
    for descriptor in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        with suppress(OSError):
            if (inode := os.readlink(f"/proc/self/fd/{descriptor}")).startswith("socket:"):
                probe = socket.SocketType(fileno=int(descriptor))
                try:
                    if probe.type == socket.SOCK_STREAM and probe.getpeername():
                        found.add(inode)
                finally:
                    probe.detach()
    return found


def obstacle(ours: set[str]) -> str:
    """Why forking is unsafe, or "" if it is safe. `ours` are the connections that were there before collection."""
    if sys.platform != "linux":
        return "forking is not safe on this system"
    threads = [thread.name for thread in threading.enumerate() if thread is not threading.current_thread()]
    if threads:
        return f"collection left a thread running ({threads[0]}), which a fork would lose"
    if connections() - ours:
        return "collection left a connection open, which forked tests would share"
    return ""


@contextmanager
def watching_job_variables(read: set[str]) -> Iterator[None]:
    """Note which of the variables are looked for: what is made of them at import time holds for one job only."""
    original = type(os.environ)

    class Watched(original):  # type: ignore[valid-type, misc]
        def __getitem__(self, key: str) -> str:
            if key in JOB_VARIABLES:
                read.add(key)
                if key.startswith("JR_"):
                    return "1"
            return str(super().__getitem__(key))

    os.environ.__class__ = Watched
    try:
        yield
    finally:
        os.environ.__class__ = original
