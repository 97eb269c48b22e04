"""A job that is under way, and what the scheduler has seen of it."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, Job, MoreWanted
from jenkins_resilient.model import Attempt, Case
from jenkins_resilient.policy.scheduling.file_order import Files


@dataclass(slots=True)
class Flight:
    job: Job
    owed: dict[str, Assignment]
    retry: bool
    launched: float
    halts_at: int
    alone: bool = False
    """Nothing may start beside it."""
    spent: float = 0.0
    """The seconds of its attempts."""
    last: Case | None = None
    """The case that it answered for last."""
    failed: bool = False
    """Something has failed in its process."""
    in_order: dict[str, int] = field(default_factory=dict)
    """For each file, how many of its tests have run here one after another from its first."""
    in_suite_order: int = 0
    """Likewise, for the whole suite."""
    checks: MoreWanted | None = None
    """It retries a test for this job, which waits to hear whether it is spoiled."""
    suspected: bool = False
    """A check has passed what failed in it, which the end of an outage may explain."""
    spoiled: bool = False
    failures: list[str] = field(default_factory=list)
    """The tests that have failed in it."""

    def follows(self, files: Files, case: Case) -> bool:
        """Whether all the tests before it have run here, in their order."""
        follows = self.in_suite_order < len(files.suite) and files.suite[self.in_suite_order].id == case.id
        self.in_suite_order += follows
        return follows

    def placed(self, files: Files, case: Case, attempt: Attempt) -> Attempt:
        """Note whether it ran apart from the earlier tests of its file."""
        tests = files.of(case)
        if len(tests) < 2 or case.group:
            return attempt
        place = self.in_order.get(case.file, 0)
        # A retry leaves out only the earlier tests that cannot run.
        accompanied = self.retry and len(self.job.assignments) > 1
        if accompanied or (place < len(tests) and tests[place].id == case.id):
            self.in_order[case.file] = place + 1
            return attempt
        return replace(attempt, apart=True) if attempt.failed or self.retry else attempt
