"""What an inquiry comes to."""

from enum import StrEnum

from jenkins_resilient.model import Tally, Value
from jenkins_resilient.policy.diagnosis.trials import ALONE, Trial

DEFAULT_BUDGET = 300.0  # Seconds; about as long as a user waits at a terminal.


class Cause(StrEnum):
    POLLUTED = "polluted"
    NEEDS = "needs"
    COLLISION = "collision"
    LOAD = "load"
    SEED = "seed"
    LEFTOVER = "leftover"
    CHANCE = "chance"
    BROKEN = "broken"
    NONE = "none"


class Observation(Value, frozen=True):
    """How often the test failed under one condition."""

    condition: str
    failed: int
    runs: int

    @classmethod
    def of(cls, condition: str, count: Tally) -> "Observation":
        return cls(condition, count.failed, count.total)

    @property
    def count(self) -> Tally:
        return Tally(self.failed, self.runs - self.failed)


class Explanation(Value, frozen=True):
    cause: Cause
    evidence: tuple[Observation, ...]
    """The first is the one that the cause rests on."""
    culprits: tuple[str, ...] = ()
    failing: Trial = ALONE
    """The trial in which it fails."""
    outlives: bool = False
    """What the culprits or the test itself leave is not gone with their process."""
    out_of_reach: bool = False
    """It changed once and for all, through something that no trial could set back."""
    sharers: int = 0
    """For a collision, how many tests of the run had the same trouble."""
    notes: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()
    """The searches that the deadline cut short."""


class Diagnosis(Value, frozen=True, omit_defaults=False, rename={"culprits": "with"}):
    """What `jr why` says."""

    id: str
    cause: Cause
    culprits: tuple[str, ...]
    summary: str
    evidence: tuple[Observation, ...]
    message: str
    """That of a failure which the experiments saw."""
    reproduce: str
    """A shell command that fails; empty if the test never did."""
    remedy: str
    left_out: tuple[str, ...]
    """The experiments that were not made or not finished, each with its reason."""
    notes: tuple[str, ...]
    seconds: float
