"""One package through the run: how its tests are selected, and what its processes have shown so far."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from jenkins_resilient.frameworks.go.building import Package
from jenkins_resilient.frameworks.go.flags import Flags, NameFilter
from jenkins_resilient.frameworks.go.transcript import Transcript
from jenkins_resilient.model import Problem

# A pattern is one argument. Windows limits a command line to 32 KB, and Linux an argument to 128 KB.
_MOST_PATTERN_BYTES = 14_000 if sys.platform == "win32" else 100_000


def _fits(pattern: str) -> bool:
    return len(pattern.encode()) <= _MOST_PATTERN_BYTES


class Runner:
    def __init__(self, package: Package, flags: Flags, cwd: Path) -> None:
        self.package = package
        self.cwd = cwd
        self.selection = NameFilter(package.arguments)
        self.wanted = [name for name in package.tests if flags.rounds and self.selection.wants(name)]
        self._flags = flags
        self._subtests: dict[str, dict[str, None]] = defaultdict(dict)
        """The full names of the subtests that have been seen, by that of their parent."""
        self._passes: dict[str, tuple[float, bool]] = {}
        """The seconds of each test's first pass, and whether it is parallel."""

    def selecting(self, wanted: Mapping[str, Collection[str]]) -> dict[str, str]:
        """The flags for these tests, each with the subtests to retry. Tests that do not fit are left to another job."""
        flags, names = {}, list(wanted)
        if set(names) != set(self.wanted):
            while not _fits(pattern := self.selection.pattern(names)) and len(names) > 1:
                names = names[: len(names) // 2]
            flags["run"] = pattern if self.wanted and pattern else "^$"
        others = [
            each for top, keys in wanted.items() if keys for each in self._others(top, {f"{top}/{k}" for k in keys})
        ]
        if others and _fits(pattern := self.selection.skipping(others)):
            flags["skip"] = pattern
        return flags

    def _others(self, parent: str, retried: set[str]) -> Iterator[str]:
        """The known subtests that a retry leaves out.

        Naming the retried ones in -run would also leave out those that never began because one of them had failed.
        """
        for name in self._subtests[parent]:
            if any(each.startswith(f"{name}/") for each in retried):
                yield from () if name in retried else self._others(name, retried)
            elif name not in retried:
                yield name

    def learn(self, transcript: Transcript) -> None:
        for story in transcript.stories.values():
            if story.parent and story.results and transcript.closed:
                self._subtests[story.parent.name][story.name] = None
            elif story.results and not (story.parent or story.failed) and story.name not in self._passes:
                longest = max((each.seconds for each in story.descendants()), default=0.0)
                self._passes[story.name] = (max(story.seconds, longest), story.parallel)

    def problems(self, parallelism: int) -> Iterator[Problem]:
        """-timeout is for a package's tests together, which new processes and retries must not get around."""
        parallel = [seconds for seconds, is_parallel in self._passes.values() if is_parallel]
        least = sum(seconds for seconds, is_parallel in self._passes.values() if not is_parallel)
        least += max([sum(parallel) / parallelism, *parallel])
        if 0 < self._flags.timeout < least:
            given = self._flags.values["timeout"]
            message = f"the tests of {self.package.path} need {least:.1f} s, over -timeout {given}"
            yield Problem(message, "raise -timeout, or limit each test with jr's --timeout instead")
