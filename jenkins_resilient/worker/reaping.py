"""Finds and ends what a job left running."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from time import monotonic, sleep

_PR_SET_CHILD_SUBREAPER = 36
_POLITE_SECONDS = 0.5  # Between SIGTERM and SIGKILL. Every job that leaks a stubborn process waits this long.
_MOST_SECONDS = 5.0  # What outlives SIGKILL so long is stuck in the kernel, or is not ours to kill.
_unkillable: set[int] = set()


def bury() -> list[tuple[int, int]]:
    """Reap the children that have ended, and return their ids and statuses.

    That must be done at once: when Jenkins aborts, it waits 5 s for each process that stays a zombie.
    """
    buried = []
    with suppress(ChildProcessError):
        while sys.platform != "win32" and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            buried.append((ended[0], os.waitstatus_to_exitcode(ended[1])))
    return buried


if sys.platform == "linux":
    from ctypes import CDLL, c_ulong
    from os import waitpid  # Bound now, before a conftest can have gevent replace it.

    def adopt_orphans() -> None:
        """Become the parent of any descendant that loses its own, so that even a daemon cannot slip away."""
        CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, c_ulong(1), c_ulong(0), c_ulong(0), c_ulong(0))

    def _children() -> set[int]:
        me, found = os.getpid(), set()
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == me:
                    found.add(int(name))
        return found

    def terminate_children() -> None:
        for pid in _children():
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)

    def sweep(group: int) -> None:
        """End every descendant. When there is none, which is usual, this is one system call."""
        began = monotonic()
        warned: set[int] = set()
        while True:
            try:
                if waitpid(-1, os.WNOHANG)[0]:
                    continue
            except ChildProcessError:
                return
            waited = monotonic() - began
            children = _children() - _unkillable
            if waited > _MOST_SECONDS:
                _unkillable.update(children)
            if waited > _MOST_SECONDS or (_unkillable and not children):
                return
            if waited > _POLITE_SECONDS:
                warned.clear()
            for pid in (children | {-group} if group else children) - warned:
                warned.add(pid)
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL if waited > _POLITE_SECONDS else signal.SIGTERM)
            sleep(0.002)

else:

    def adopt_orphans() -> None:
        """Only Linux can; elsewhere jr finds orphans by a variable in their environment."""

    def sweep(group: int) -> None:
        if group and sys.platform != "win32":
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
