"""What a run has found out about its number of slots."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from jenkins_resilient.model.values import Value

_Count = Annotated[int, Meta(ge=1)]


class Bound(StrEnum):
    """What kept a run from having more slots."""

    GIVEN = "given"
    WORK = "work"
    CPUS = "cpus"
    MEMORY = "memory"
    CAP = "cap"
    SLOWER = "slower"
    COLLISIONS = "collisions"


class SlotChoice(Value, frozen=True):
    """The number with which the next run of the same selection should start."""

    slots: _Count
    bound: Bound
    cpus: _Count
    """Those of the machine on which it was found."""
    selection: int = 0
    """A checksum of the selection, and of the command that runs it."""
    binding_runs: int = 0
    """For so many more runs it is also the most that they may have."""
