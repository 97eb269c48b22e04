"""One package through the run: which of its tests a process takes, and what its processes have shown so far."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.go import endings
from jenkins_resilient.frameworks.go.building import MAIN, Package
from jenkins_resilient.frameworks.go.flags import Flags, NameFilter
from jenkins_resilient.frameworks.go.reading import ProcessOutput, mapped
from jenkins_resilient.frameworks.protocol import Ended, Reading
from jenkins_resilient.model import Attempt, Case, Outcome, Problem

# Their names go into one argument. Windows limits a command line to 32 KB, and Linux an argument to 128 KB.
_MOST_NAME_BYTES = 28_000 if sys.platform == "win32" else 100_000
_MOST_FAILED_STARTS = 3
_MOST_EVIDENCE = 3000


class Runner:
    def __init__(self, package: Package, flags: Flags, cwd: Path, *, whole: bool) -> None:
        """`whole` says that its tests run and are retried as one."""
        self.package = package
        self.cwd = cwd
        self.selection = NameFilter(package.arguments)
        self.wanted = [name for name in package.tests if flags.rounds and self.selection.wants(name)]
        self._flags = flags
        self._whole = whole
        self._problems: dict[str, Problem] = {}
        self._failed_starts = 0
        self._reported: set[str] = set()
        self._failed: dict[str, set[str]] = {}
        """The tests that have failed, each with its subtests that have."""
        self._most_together: dict[str, int] = {}
        """For the tests that run again because a failure hid how their process would have ended."""
        self._passes: dict[str, tuple[float, bool]] = {}
        """The seconds of each test's last pass, and whether it is parallel."""

    def take(self, cases: Sequence[Case]) -> tuple[dict[str, Case], str | None]:
        """The cases for one process by name, and its -run unless that is the user's. The others stay owed."""
        retry = any(case.selector in self._reported for case in cases)
        most = len(cases) if retry else self._most_together.get(cases[0].selector, len(cases))
        taken = {case.selector: case for case in cases[:most]}
        if taken.keys() == set(self.wanted):
            return taken, None
        while len((pattern := self.selection.pattern(list(taken))).encode()) > _MOST_NAME_BYTES and len(taken) > 1:
            taken = dict(list(taken.items())[: len(taken) // 2])
        return taken, pattern if self.wanted and pattern else "^$"

    def read(self, cases: Mapping[str, Case], ended: Ended, watched: Mapping[str, float]) -> list[Reading]:
        """`watched` has the seconds that each test was seen to run."""
        with mapped(ended.output) as data:
            process = ProcessOutput(cases, ended, data, self.package.sources)
            first, outside = next(iter(cases.values())), process.outside()
            if first.container or (first.selector == MAIN and not self.package.tests):
                outcome, note = (
                    (Outcome.PASSED, "") if first.container else (Outcome.SKIPPED, "the package has no tests")
                )
                return [Reading(first, outside or Attempt(outcome, ended.seconds, message=note), process.whole)]
            if outside and process.transcript.first is None:
                return [Reading(case, outside, process.whole) for case in self._charged(list(cases.values()))]
            if outside and len(cases) == 1:
                return [Reading(first, outside, process.whole)]
            if outside:
                self._complain(outside)
            readings = self._readings(process, ended, watched)
        if len(cases) == 1:
            return [replace(each, attempt=replace(each.attempt, seconds=ended.seconds)) for each in readings]
        return readings

    def _charged(self, cases: Sequence[Case]) -> Sequence[Case]:
        """For a failed start. The first test pays and the others get a new process, until it is plain none will."""
        self._failed_starts += 1
        return cases if self._failed_starts >= _MOST_FAILED_STARTS else cases[:1]

    def _complain(self, attempt: Attempt) -> None:
        message = f"{self.package.path}: {attempt.message}"
        evidence = attempt.detail.removeprefix("PASS\n").strip()[:_MOST_EVIDENCE]
        remedy = "no one test is to blame, so none is retried; --isolation test may show which one causes it"
        self._problems.setdefault(message, Problem(f"{message}\n{evidence}".strip(), remedy))

    def _readings(self, process: ProcessOutput, ended: Ended, watched: Mapping[str, float]) -> list[Reading]:
        stories = process.transcript.stories
        rounds = self._flags.rounds
        good = {name for name in stories if name not in process.blamed and process.finished(name, rounds)}
        last_words = process.last_words if process.transcript.closed else None
        if process.blamed and endings.is_hidden(self.package.ending, ended.status, last_words):
            good -= self._unproved(good, process.blamed)
        readings = []
        for name, story in stories.items():
            seconds = round(max(story.seconds, watched.get(name, 0.0)), 3)
            if name in process.blamed:
                reading = process.failure(name)
                subtests = (sub for sub, result in story.subtests.items() if result == "FAIL")
                self._failed.setdefault(name, set()).update(subtests)
            elif name in good:
                reading = process.success(name, self._failed.get(name, set()))
                self._passes[name] = (seconds, story.parallel)
            else:
                continue
            self._reported.add(name)
            readings.append(replace(reading, attempt=replace(reading.attempt, seconds=seconds)))
        return readings

    def _unproved(self, good: set[str], blamed: set[str]) -> set[str]:
        """The tests whose pass does not count yet, because it takes a process that TestMain sees end well."""
        # A test that fails every time must not keep its companions from ever passing.
        retried = good & self._failed.keys() if blamed - self._failed.keys() else set()
        if self._whole:
            # The others have their turn again in the retry of the package.
            return retried
        again = good - self._reported
        # Among many tests one or another always flakes, so from the second time they go in halves.
        most = max(1, len(again) // 2) if again & self._most_together.keys() else len(again)
        self._most_together |= dict.fromkeys(again, most)
        return again | retried

    def problems(self, parallelism: int) -> list[Problem]:
        """-timeout is for a package's tests together, which new processes and retries must not get around."""
        problems = list(self._problems.values())
        parallel = [seconds for seconds, is_parallel in self._passes.values() if is_parallel]
        least = sum(seconds for seconds, is_parallel in self._passes.values() if not is_parallel)
        least += max([sum(parallel) / parallelism, *parallel])
        if 0 < self._flags.timeout < least:
            message = (
                f"the tests of {self.package.path} need {least:.1f} s, over -timeout {self._flags.values['timeout']}"
            )
            problems.append(Problem(message, "raise -timeout, or limit each test with jr's --timeout instead"))
        return problems
