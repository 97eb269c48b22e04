"""One experiment on a test, and the place where it is made."""

from enum import StrEnum
from typing import Protocol

from jenkins_resilient.model import Value


class Trial(Value, frozen=True):
    """The conditions for one execution of the test. With none given, it runs alone."""

    before: tuple[str, ...] = ()
    """The tests that run first, in this order and as far as possible in the test's process. It may be among them."""
    apart: bool = False
    """The test starts a new process after them."""
    plain: bool = False
    """The framework's own command runs it, and loads no other files than it must."""
    imports: tuple[str, ...] = ()
    """Further files for that command to load, without running their tests."""
    seed: int = 0
    """For hashing and for random values; 0 stands for the seeds that all the other trials have."""
    beside: str = ""
    """The test that runs meanwhile in another slot."""
    busy: bool = False
    untidy: bool = False
    """It finds the files that the last trial left."""


ALONE = Trial()


class Ability(StrEnum):
    """What only some frameworks allow."""

    PLAIN = "plain"
    FORKS = "forks"
    """Every trial but a plain one has the whole suite loaded. Otherwise a test brings the import of its file along."""
    SEEDS = "seeds"
    TWO_SLOTS = "two slots"


class OutOfTime(Exception):
    """The trial would have passed its deadline, so it shows nothing."""


class Lab(Protocol):
    @property
    def abilities(self) -> frozenset[Ability]: ...

    def now(self) -> float: ...

    def fails(self, trial: Trial, deadline: float) -> bool:
        """Make the trial, or raise `OutOfTime`."""

    def seconds(self, test: str) -> float:
        """How long a test took when it last ran; 0 if that is unknown."""
