"""The limits that Linux puts on this process's control group, and on each group above it, in both versions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def _number(file: Path, name: str = "") -> int:
    """The number that a file starts with, or the one after `name`. No limit, written "max", raises `ValueError`."""
    found = re.search(rf"^{name} (\d+)" if name else r"\A(\d+)", file.read_text(), re.MULTILINE)
    if found is None:
        raise ValueError(file)
    return int(found[1])


class Cgroups:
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
