"""What history and the machine add to the record of a run."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from jenkins_resilient.model.values import Value

LIMIT_FACTOR = 3
"""A learned limit is at least this many times the longest that a test usually takes."""
WINDOW = 150
"""The runs that history keeps for each test."""
_Count = Annotated[int, Meta(ge=1)]


class RedTest(Value, frozen=True):
    id: str
    runs: int
    """The recent runs that it made red, alone or with others."""


class RecentRuns(Value, frozen=True):
    """How the latest runs in history really ended."""

    runs: int
    green: int
    red_tests: tuple[RedTest, ...]
    """Those most to blame come first."""
    more_red_tests: int


class RunEstimate(Value, frozen=True):
    """The flake rate seen in one run, and its tests' chance of green at their own rates, with 95% intervals."""

    pf: float
    pf_low: float
    pf_high: float
    success_probability: float
    low: float
    high: float
    runs: int = 0
    """The passing runs on record for the median test."""
    recent: RecentRuns | None = None
    without_retries: float | None = None
    """The chance of green if each test had one attempt, as under the native tool."""


class FindingKind(StrEnum):
    REGRESSED = "regressed"
    MENDED = "mended"
    NEWLY_FLAKY = "newly_flaky"
    DRIFTING = "drifting"
    QUARANTINE_CANDIDATE = "quarantine_candidate"
    RELEASE_CANDIDATE = "release_candidate"
    BROKEN_IN_QUARANTINE = "broken_in_quarantine"


class Finding(Value, frozen=True):
    """Something that history shows about a test."""

    kind: FindingKind
    id: str
    text: str


class Insights(Value, frozen=True):
    """What history, this run included, adds to the record."""

    findings: tuple[Finding, ...] = ()
    recent: dict[str, str] = {}  # noqa: RUF012
    """For failed, flaky and quarantined tests, the mark of each recent run, oldest first; see `Past.marks`."""
    daily: int = 0
    nightly: int = 0
    """How many of the suite's tests are now in each tier."""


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
