"""What an abort in Jenkins does to the processes of a step. Both stand-ins use it."""

import itertools
import threading
import time
from contextlib import suppress
from random import Random

import psutil

PATIENCE = 5.0
_one_step_at_a_time = threading.Lock()
_seeds = itertools.count()


def _family(step):
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(step.pid)
        return [top, *top.children(recursive=True)]
    return []


def _status(process):
    """None once it has left /proc."""
    with suppress(psutil.NoSuchProcess):
        return process.status() if process.is_running() else None


def abort(step, seed=None, arrange=lambda processes: processes):
    """Send SIGTERM to one process of `step` after another, and wait for each to leave. No SIGKILL follows.

    Jenkins takes them in the order of a hash table, for which `seed` stands. `arrange` may change that order.
    Return the names of those that were waited for in vain because nobody had reaped them.
    """
    zombies = []
    with _one_step_at_a_time:
        processes = _family(step)
        Random(next(_seeds) if seed is None else seed).shuffle(processes)
        for process in arrange(processes):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
                deadline = time.monotonic() + PATIENCE
                while _status(process) and time.monotonic() < deadline:
                    step.poll()  # The agent reaps its own child.
                    time.sleep(0.01)
                # On a busy machine the step may take this long to end, and be reaped only at the agent's next look.
                if _status(process) == psutil.STATUS_ZOMBIE and process.pid != step.pid:
                    zombies.append(process.name())
    return zombies


def lose(step):
    """With its agent, everything just stops."""
    processes = _family(step)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for process in processes:
        while _status(process) not in (None, psutil.STATUS_ZOMBIE):
            time.sleep(0.01)
