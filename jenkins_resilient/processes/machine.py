"""What this machine and its control groups allow, and the last resort for ending processes on it."""

import math
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.worker.channel import KEEPER_VARIABLE

_FILES_PER_SLOT = 4
_SPARE_FILES = 64
_MEMORY_PER_SLOT = 512 << 20  # A guess at an interpreter with its application, or at a browser.


def _number(file: Path, name: str = "") -> int:
    """The number that a file starts with, or the one after `name`. No limit, written "max", raises `ValueError`."""
    found = re.search(rf"^{name} (\d+)" if name else r"\A(\d+)", file.read_text(), re.MULTILINE)
    if found is None:
        raise ValueError(file)
    return int(found[1])


class Cgroups:
    """The limits that Linux puts on our control group, and on each group above it, in both versions."""

    def __init__(self, mount: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> None:
        self._mount = mount
        self._groups: dict[str, Path] = {}
        with suppress(OSError, ValueError):
            for line in membership.read_text().splitlines():
                _, controllers, group = line.split(":", 2)
                self._groups |= dict.fromkeys(controllers.split(","), Path(group.lstrip("/")))

    def _upwards(self, controller: str) -> Iterator[Path]:
        """Our group and those above it. In a container the mount may begin at ours, so that only the last exists."""
        group = self._groups.get(controller, Path())
        return (self._mount / controller / each for each in (group, *group.parents))

    def cpu_quotas(self) -> Iterator[tuple[float, float]]:
        """For each group with a quota: how many CPUs it may use, and the CPU seconds that it has used so far."""
        for folder in self._upwards(""):
            with suppress(OSError, ValueError):
                quota, period = map(int, (folder / "cpu.max").read_text().split())
                yield quota / period, _number(folder / "cpu.stat", "usage_usec") / 1e6
        for folder in self._upwards("cpu"):
            with suppress(OSError, ValueError):
                cpus, used = _number(folder / "cpu.cfs_quota_us") / _number(folder / "cpu.cfs_period_us"), 0.0
                with suppress(OSError):
                    used = _number(self._mount / "cpuacct" / folder.relative_to(self._mount / "cpu") / "cpuacct.usage")
                yield cpus, used / 1e9

    def free_memory(self) -> Iterator[int]:
        """For each group with a limit, the bytes that are left. Cached files that are not in use count as free."""
        for controller, limit, usage, cache in (
            ("", "memory.max", "memory.current", "inactive_file"),
            ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ):
            for folder in self._upwards(controller):
                with suppress(OSError, ValueError):
                    yield _number(folder / limit) - _number(folder / usage) + _number(folder / "memory.stat", cache)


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
