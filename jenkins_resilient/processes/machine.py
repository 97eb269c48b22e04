"""What this machine allows, and the last resort for ending processes on it."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.worker.channel import KEEPER_VARIABLE

_FILES_PER_SLOT = 4
_SPARE_FILES = 64
_MEMORY_PER_SLOT = 512 << 20


def available_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """A container's quota counts too: it may see 64 CPUs and be allowed two."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / file).read_text() for file in files).split())
            if quota > 0:
                cpus = min(cpus, math.ceil(quota / period))
    return cpus


def slots_in_memory(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """How many fit a container's memory. Past that limit the kernel kills tests, or jr itself."""
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            return max(1, int((cgroup / file).read_text()) // _MEMORY_PER_SLOT)
    return sys.maxsize


def default_slots(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    return min(available_cpus(cgroup), slots_in_memory(cgroup))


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
