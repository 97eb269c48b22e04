"""Whether the collected suite can be forked, and whether one template can serve every slot."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socket import SOCK_STREAM, SocketType

SLOT_VARIABLES = ("JR_SLOT", "PYTEST_XDIST_WORKER")
ATTEMPT_VARIABLE = "JR_ATTEMPT"
JOB_VARIABLES = (*SLOT_VARIABLES, ATTEMPT_VARIABLE)
_HARMLESS_READERS = {"pytest_benchmark", "syrupy"}


def connections() -> set[str]:
    """This process's open connections to servers."""
    found = set()
    for descriptor in os.listdir("/proc/self/fd") if sys.platform == "linux" else ():
        with suppress(OSError):
            if (inode := os.readlink(f"/proc/self/fd/{descriptor}")).startswith("socket:"):
                # Wrapping it applies any default timeout to the descriptor, which must be undone.
                blocking, probe = os.get_blocking(int(descriptor)), SocketType(fileno=int(descriptor))
                try:
                    if probe.type == SOCK_STREAM and probe.getpeername():
                        found.add(inode)
                finally:
                    os.set_blocking(probe.detach(), blocking)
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
def watching_job_variables(read: dict[str, str]) -> Iterator[None]:
    """Note which file looks for which variable: what is made of one at import time holds for one job only."""
    original = type(os.environ)

    class Watched(original):  # type: ignore[valid-type, misc]
        def __getitem__(self, key: str) -> str:
            if key in JOB_VARIABLES:
                frame = sys._getframe(1)
                while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
                    frame = frame.f_back
                if str(frame.f_globals.get("__name__")).partition(".")[0] not in _HARMLESS_READERS:
                    read.setdefault(key, frame.f_code.co_filename)
                if key.startswith("JR_"):
                    return "1"
            return str(super().__getitem__(key))

    os.environ.__class__ = Watched
    try:
        yield
    finally:
        os.environ.__class__ = original
