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


class Artifact(Value, frozen=True):
    """A file that an attempt left."""

    name: str
    path: str = ""
    """Relative to the output folder; empty if it was not kept."""
    size: int = 0
    note: str = ""
    """Why it was not kept."""


class Attempt(Value, frozen=True):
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
    hung: bool = False
    """A retry then passed in the usual time, so the test is not merely slower. The scheduler sets it."""
    outage: bool = False
    """It failed along with many others, by one fault of the environment. The scheduler sets it."""
    final: bool = False
    """This failure, a data race say, must never be retried into a pass."""
    expected: bool = False
    """A skip that stands for an expected failure (xfail)."""
    static: bool = False
    """A skip that the framework knows to be declared in the source, so that no failure can have caused it."""
    doubtful: bool = False
    """A skip that followed a failure in its process, and so says nothing about the test. The scheduler sets it."""
    late: bool = False
    """It failed by an error in a thread or a destructor, which an earlier test may have left behind."""
    apart: bool = False
    """It did not run after the earlier tests of its file. The scheduler sets it."""
    unfair: bool = False
    """A failure that is not held against the test, which had to do without the earlier tests that it needs."""
    spoiled: bool = False
    """It failed in a session that was then found to be spoiled. The scheduler sets it."""
    shared_seconds: float = 0.0
    """The part of `seconds` spent on fixtures that serve other tests too."""
    overhead: float = 0.0
    """For a retry, what its job took beyond `seconds`: mostly to start its process. The scheduler sets it."""
    shared_with: tuple[str, ...] = ()
    """It failed in tearing down what these tests had used before it, so any of them may be the cause."""
    waits: tuple[tuple[str, float], ...] = ()
    """The name and duration of each `wait_until` that succeeded."""
    properties: tuple[tuple[str, str], ...] = ()

    @property
    def failed(self) -> bool:
        return self.outcome is not Outcome.PASSED and self.outcome is not Outcome.SKIPPED

    @property
    def own_failure(self) -> bool:
        """Whether it failed by the test's own doing, and not by an outage or by the way in which jr ran it."""
        return self.failed and not (self.unfair or self.outage or (self.learned and not self.hung))

    @property
    def cost(self) -> float:
        """Its seconds and its overhead."""
        return self.seconds + self.overhead

    @property
    def reach(self) -> tuple[int, int]:
        """How far it got: the phase, then the position in the test's body."""
        return list(Phase).index(self.phase), self.position
