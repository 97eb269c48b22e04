"""One execution of one test."""

from enum import StrEnum

from jenkins_resilient.model.values import Value


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    SKIPPED = "skipped"


class Phase(StrEnum):
    """In the order in which an attempt goes through them."""

    COLLECT = "collect"
    SETUP = "setup"
    CALL = "call"
    TEARDOWN = "teardown"


class Placement(StrEnum):
    """Where an execution ran, or is to run."""

    FIRST = "first"
    """Among the first attempts."""
    SHARED = "shared"
    """In a new process, which it may share with others of its kind, and in any free slot."""
    ALONE = "alone"
    """In a process of its own, with no other job beside it."""
    UNIT = "unit"
    """With the other tests of its unit, and no other job beside them."""


class Artifact(Value, frozen=True):
    """A file that an attempt left."""

    name: str
    path: str = ""
    """Relative to the output folder; empty if it was not kept."""
    size: int = 0
    note: str = ""
    """Why it was not kept."""


class Attempt(Value, frozen=True):
    """It never changes once the scheduler has recorded it."""

    outcome: Outcome
    seconds: float
    started: float = 0.0
    """Seconds since the epoch."""
    slot: int = 0
    shard: int = 0
    phase: Phase = Phase.CALL
    position: int = 0
    """The line of the test's body at which it failed; 0 if unknown."""
    error: str = ""
    """The class of its exception, where the framework reports that apart from the message."""
    message: str = ""
    detail: str = ""
    """The stack, cut to a bounded size. The log has all of it."""
    log: str = ""
    """Relative to the output folder; empty if the attempt wrote nothing."""
    files: tuple[Artifact, ...] = ()
    url: str = ""
    """The Jenkins build that ran it."""
    learned: bool = False
    """It was ended by a learned limit, short of the full one."""
    final: bool = False
    """This failure, a data race say, must never be retried into a pass."""
    expected: bool = False
    """A skip that stands for an expected failure (xfail)."""
    static: bool = False
    """A skip that the framework knows to be declared in the source, so that no failure can have caused it."""
    shared_seconds: float = 0.0
    """The part of `seconds` spent on fixtures that serve other tests too."""
    overhead: float = 0.0
    """For a retry, what its job took beyond `seconds`: mostly to start its process."""
    shared_with: tuple[str, ...] = ()
    """The failure belongs to no single test: any of these, which ran in its process, may be the cause."""
    waits: tuple[tuple[str, float], ...] = ()
    """The name and duration of each `wait_until` that succeeded."""
    properties: tuple[tuple[str, str], ...] = ()
    placement: Placement = Placement.FIRST
    """The scheduler fills in this field and the four below, but not for a first attempt that did not fail."""
    concurrent: bool = False
    """Another job ran beside it."""
    had_predecessors: bool = False
    """Tests of its unit had run before it in its process."""
    lacked_predecessors: bool = False
    """Some of the earlier tests of its unit had not run in its process, or had failed there."""
    after_wait: bool = False
    """The run had waited for an outage to pass since its test failed."""

    @property
    def failed(self) -> bool:
        return self.outcome is not Outcome.PASSED and self.outcome is not Outcome.SKIPPED

    @property
    def may_follow_from_a_failure(self) -> bool:
        """Whether it is a skip that an earlier failure in its process can have caused."""
        has_run = self.expected and self.phase is Phase.CALL
        return self.outcome is Outcome.SKIPPED and not (self.static or has_run)

    @property
    def cost(self) -> float:
        """Its seconds and its overhead."""
        return self.seconds + self.overhead

    @property
    def reach(self) -> tuple[int, int]:
        """How far it got: the phase, then the position in the test's body."""
        return list(Phase).index(self.phase), self.position

    @property
    def way(self) -> tuple[Outcome, Phase, int, str]:
        """What tells one way of failing from another. A message is no part of it, as that may hold any value."""
        return self.outcome, self.phase, self.position, self.error


class NoResult(Value, frozen=True):
    """A turn that says nothing about a test, and costs it no attempt."""

    reason: str
    lost: bool = False
    """Its job vanished, perhaps while the test was running."""
    after_failure_in_unit: bool = False
    """Something had failed in its own unit, on which it may build."""
    shared_with: tuple[str, ...] = ()
    """For an ending, the tests that its checks never saw."""
