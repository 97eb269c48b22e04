"""What this machine allows, and the last resort for ending processes on it."""

import math
import os
import sys
import time
from contextlib import suppress

from jenkins_resilient.errors import UsageError
from jenkins_resilient.processes.cgroups import Cgroups
from jenkins_resilient.worker.channel import KEEPER_VARIABLE

_FILES_PER_SLOT = 4
_SPARE_FILES = 64
_MEMORY_PER_SLOT = 512 << 20


def _allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))


def available_cpus(cgroups: Cgroups | None = None) -> int:
    """A container's quota counts too: it may see 64 CPUs and be allowed two."""
    return min([len(_allowed_cpus()), *(math.ceil(quota) for quota, _ in (cgroups or Cgroups()).cpu_quotas())])


def free_memory(cgroups: Cgroups | None = None) -> int:
    """In bytes. Past a container's limit the kernel kills tests, or jr itself."""
    import psutil

    return min([int(psutil.virtual_memory().available), *(cgroups or Cgroups()).free_memory()])


def slots_in_memory() -> int:
    return max(1, free_memory() // _MEMORY_PER_SLOT)


class IdleCpus:
    """Measures how many CPUs nobody uses, of those that this process may use."""

    def __init__(self, cgroups: Cgroups | None = None) -> None:
        self._cgroups, self._cpus = cgroups or Cgroups(), _allowed_cpus()
        self._last = self._unused()

    def _unused(self) -> tuple[float, list[float]]:
        """The time, and for the machine and each quota a count of the CPU seconds that were left unused."""
        import psutil

        now, times = time.monotonic(), psutil.cpu_times(percpu=True)
        # Where a container shows only its own CPUs, they have other numbers.
        ours = [times[cpu] for cpu in self._cpus] if max(self._cpus) < len(times) else times
        idle = sum(each.idle + getattr(each, "iowait", 0.0) for each in ours)
        return now, [idle, *(quota * now - used for quota, used in self._cgroups.cpu_quotas())]

    def since_last_look(self) -> float:
        (then, before), (now, after) = self._last, (latest := self._unused())
        self._last = latest
        return max(0.0, min(new - old for old, new in zip(before, after, strict=False)) / max(now - then, 1e-3))


def children_cpu_seconds() -> float:
    """What all the descendants that have ended have used. Windows does not say."""
    times = os.times()
    return times.children_user + times.children_system


def contention() -> float:
    """How many processes have lately wanted each CPU, and at least 1."""
    if sys.platform == "win32":
        return 1.0
    return max(1.0, os.getloadavg()[0] / (os.cpu_count() or 1))


def allow_open_files(slots: int) -> None:
    if sys.platform != "win32":
        import resource

        needed = slots * _FILES_PER_SLOT + _SPARE_FILES
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= hard < needed:
            raise UsageError(
                f"{slots} slots need {needed} open files, but {hard} are allowed", "lower -j, or raise ulimit -n"
            )
        if 0 <= soft < needed:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def end_strays(mark: str, keeper: int = 0) -> None:
    """Kill the processes of one run, or of one of its keepers, which are known by their environment."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            found = process.environ().get(KEEPER_VARIABLE, "")
            if not found.endswith(mark) or process.pid == keeper:
                continue
            # A fork shows the environment of the template, but stays in its keeper's session.
            forked = sys.platform == "linux" and os.getsid(process.pid) == keeper
            if not keeper or forked or found.startswith(f"{keeper}:"):
                process.kill()
