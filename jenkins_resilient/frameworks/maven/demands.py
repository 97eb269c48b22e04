"""Surefire's settings about a whole execution, which no single job can keep: each is followed, checked or named."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from jenkins_resilient.frameworks.maven.forks import Execution
from jenkins_resilient.frameworks.protocol import Reading
from jenkins_resilient.model import Outcome, Problem


def max_failures(executions: Iterable[Execution]) -> int:
    """A run has one limit, so the lowest holds."""
    return min((each.skip_after_failure_count for each in executions if each.skip_after_failure_count > 0), default=0)


def is_serial(execution: Execution, jobs: int | None) -> bool:
    """One fork is Surefire's default, so it counts only where the project asks for it or for an order. -j overrules."""
    relied_on = execution.fork_count == "1" or (execution.by_name and not execution.fork_count)
    return execution.fork_count == "0" or (relied_on and jobs is None)


def replaced(execution: Execution, jobs: int | None) -> Iterator[str]:
    """A notice for each setting that jr has its own rule for."""
    if execution.test_failure_ignore:
        yield "testFailureIgnore does not hold: a failed test makes the run red unless it is quarantined"
    if execution.rerun_failing_tests_count:
        yield "rerunFailingTestsCount is replaced by jr's own attempts"
    if execution.fork_count and not is_serial(execution, jobs):
        yield f"forkCount={execution.fork_count} is replaced by -j"
    if execution.run_order not in ("", "filesystem") and not (execution.by_name and is_serial(execution, jobs)):
        yield f"runOrder={execution.run_order} does not hold: jr starts the longest classes first"


@dataclass(slots=True)
class _Count:
    tests: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    passed: set[str] = field(default_factory=set)
    seconds: float = 0.0
    """The least that one JVM would have needed for the tests that have passed."""
    warm_up: float = 0.0
    """The most that a class took beside its tests. The longest such time in each job may be its JVM warming up."""


def _overhead(reading: Reading) -> float:
    if not reading.case.container or reading.attempt.outcome is not Outcome.PASSED:
        return 0.0
    return max(0.0, reading.attempt.seconds - sum(part.attempt.seconds for part in reading.parts))


class Tally:
    """What the tests of each execution have done in this process's jobs."""

    def __init__(self) -> None:
        self._counts: dict[Execution, _Count] = defaultdict(_Count)

    def add(self, execution: Execution, readings: Sequence[Reading], job_seconds: float) -> None:
        count = self._counts[execution]
        *overheads, warm_up = sorted([0.0, *(_overhead(each) for each in readings if each.case.id not in count.passed)])
        count.warm_up, seconds = max(count.warm_up, warm_up), sum(overheads)
        for reading in (each for holder in readings for each in (holder, *holder.parts)):
            test, attempt = reading.case.id, reading.attempt
            if not reading.case.container or attempt.outcome is not Outcome.PASSED:
                count.tests.add(test)
            # A test that kills its JVM fails its class too, and is still one flake.
            if attempt.failed and not any(part.attempt.failed for part in reading.parts):
                count.failed.add(test)
            elif attempt.outcome is Outcome.PASSED and test not in count.passed:
                count.passed.add(test)
                if not reading.case.container:
                    seconds += attempt.seconds
        # Tests may run side by side within a JVM.
        count.seconds += min(seconds, job_seconds)

    def _judged_by(self, execution: Execution) -> Iterable[_Count]:
        """failsafe:verify judges all of its module's integration tests."""
        for other, count in self._counts.items():
            if other == execution or (execution.failsafe and other.failsafe and other.module == execution.module):
                yield count

    def problems(self, execution: Execution, *, whole: bool) -> Iterator[Problem]:
        """`whole` says that all the tests of its module have run here."""
        counts, name = list(self._judged_by(execution)), f"{execution.coordinates} ({execution.id})"
        flakes = sum(len(count.failed & count.passed) for count in counts)
        if 0 < (most := execution.fail_on_flake_count) <= flakes:
            yield Problem(f"{name} has {flakes} flaky, and its failOnFlakeCount is {most}", "fix the flaky tests")
        if execution.fail_if_no_tests and whole and not any(count.tests for count in counts):
            yield Problem(f"{name} ran no test, and sets failIfNoTests", "check its includes and groups")
        own = self._counts[execution]
        limit, seconds = execution.forked_process_timeout_in_seconds, own.seconds + own.warm_up
        if execution.reuses and execution.fork_count in ("", "1") and 0 < limit < seconds:
            message = f"the tests of {name} took {seconds:.0f} s in all, and forkedProcessTimeoutInSeconds is {limit}"
            yield Problem(message, "raise that limit, or make the tests quicker")
