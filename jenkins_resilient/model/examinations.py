"""What is weighed when a test may have regressed, and what comes of it."""

from collections.abc import Iterable
from enum import StrEnum

from jenkins_resilient.model.attempts import Attempt, Outcome
from jenkins_resilient.model.values import Value

DEFAULT_REPEAT_TIME = 1500.0
"""Seconds for all the repeats of a run. A test of 30 s can have the most that any test gets, which is 40."""


class Tally(Value, frozen=True):
    """How many attempts or repeats failed, and how many passed."""

    failed: int = 0
    passed: int = 0

    @classmethod
    def of(cls, attempts: Iterable[Attempt]) -> "Tally":
        """Count attempts. A skip shows nothing either way."""
        failed = [attempt.failed for attempt in attempts if attempt.outcome is not Outcome.SKIPPED]
        return cls(sum(failed), len(failed) - sum(failed))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.failed + other.failed, self.passed + other.passed)

    @property
    def total(self) -> int:
        return self.failed + self.passed

    @property
    def share(self) -> float:
        return self.failed / max(1, self.total)


class Suspicion(StrEnum):
    """Why a test is examined for a regression."""

    FLAKED = "flaked"
    NEW = "new"
    EDITED = "edited"
    REGRESSED = "regressed"


class Conclusion(StrEnum):
    WAITING = "waiting"
    CLEARED = "cleared"
    UNCLEAR = "unclear"
    UNREPEATABLE = "unrepeatable"
    REGRESSED = "regressed"


class Baseline(Value, frozen=True):
    """What history says of a test, against which a run is weighed."""

    before: Tally = Tally()
    """Its record."""
    carried: Tally = Tally()
    """The evidence of an examination that had to stop. For a regression, the passes in a row since its last failure."""
    first_attempts: Tally = Tally()
    """Those of the latest runs, from the first that raised a suspicion. They are no part of `before`."""
    suspicion: Suspicion | None = None
    changed: bool = False
    """It is new or edited in this very run."""
    failed_last: bool = False
    """It failed an attempt in its last run, so that nothing excuses a failure in this one."""
    needs_unit: bool = False
    """It has been seen to pass only along with the other tests of its unit."""


class Examination(Value, frozen=True):
    suspicion: Suspicion
    conclusion: Conclusion
    evidence: str
    """Such as "failed 7 of 15 now, 0 of 112 before"."""
    now: Tally
    """The attempts and repeats of this run that count."""
    first_failed: bool = False


class Suspects(Value, frozen=True):
    """The commits that may have brought a regression."""

    commits: tuple[str, ...]
    """Those that were built, oldest first. None if it has passed on the very commit on which it now fails."""
    since: str = ""
    """The last commit before them, on which it passed too often for luck; empty if there is none."""
