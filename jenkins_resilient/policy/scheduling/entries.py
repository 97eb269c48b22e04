"""One test in the course of a run."""

from dataclasses import dataclass, field
from typing import Literal

from jenkins_resilient.model import Attempt, Case, Examination, TestResult, Verdict
from jenkins_resilient.policy.scheduling.terms import Terms
from jenkins_resilient.policy.scheduling.verdicts import tried


@dataclass(slots=True, eq=False)
class Entry:
    case: Case
    terms: Terms
    quarantined: bool
    place: int
    """In the plan's order; the tests found in containers come after."""
    attempts: list[Attempt] = field(default_factory=list)
    verdict: Verdict | None = None
    note: str = ""
    losses: int = 0
    repeats: list[Attempt] = field(default_factory=list)
    examination: Examination | None = None
    failed_at: float = 0.0
    """When its last failure became known, by the scheduler's clock."""
    followed_the_suite: bool = False
    """It has run after all the tests that come before it."""
    company: Literal["", "file", "suite"] = ""
    """The earlier tests after which it has been granted a try, although it seemed to have run in its place."""
    crowded_attempt: int = 0
    """The number of the retry that it had beside other jobs, if it had one."""

    @property
    def delay(self) -> float:
        """The seconds that it wants between its last failure and its next attempt."""
        return max([self.terms.retry_delay, *self.case.delays[: len(self.attempts)][-1:]])

    @property
    def stands_aside(self) -> bool:
        """A container that ran to its end is no test, as those found in it speak for it. Nor is a clean ending."""
        return (self.case.container or self.case.ending) and self.verdict is Verdict.PASSED

    @property
    def missed(self) -> int:
        """How often it was skipped after a failure before it had its first turn."""
        return len(self.attempts) - len(tried(self.attempts))

    def result(self, unfinished: str = "") -> TestResult:
        verdict = self.verdict or (Verdict.FAILED if tried(self.attempts) else Verdict.NOT_RUN)
        note = self.note if self.verdict else unfinished
        return TestResult(
            self.case.id,
            verdict,
            tuple(self.attempts),
            self.case,
            self.quarantined,
            note,
            repeats=tuple(self.repeats),
            examination=self.examination,
        )
