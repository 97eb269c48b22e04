"""Tests, and the terms on which they run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from jenkins_resilient.model.values import Value

DEFAULT_TIMEOUT = 1800.0  # Seconds. Until history knows better, only a hang should reach it.
MOST_ATTEMPTS = 100  # History keeps the count in a byte.


class Isolation(StrEnum):
    AUTO = "auto"
    TEST = "test"
    FILE = "file"
    WORKER = "worker"

    @property
    def shares(self) -> bool:
        """Whether a process goes on from one test to any other."""
        return self in (Isolation.AUTO, Isolation.WORKER)


class Tier(StrEnum):
    DAILY = "daily"
    NIGHTLY = "nightly"


class Case(Value, frozen=True):
    """A test, or a container: a file or class whose tests become known only by running it."""

    id: str
    file: str = ""
    """What `--isolation file` keeps in one process."""
    classname: str = ""
    name: str = ""
    suite: str = ""
    """With `classname` and `name`: what the framework's own JUnit XML calls this test."""
    selector: str = ""
    """What the framework needs to run it. Nothing else reads this."""
    source: str = ""
    """A fingerprint of the test's source; empty if unknown."""
    markers: frozenset[str] = frozenset()
    address: str = ""
    """For a parametrised test, "position/count/function"."""
    identity: str = ""
    """A checksum of what the id leaves unsaid. A retry runs only a test that has the same."""
    batch: str = ""
    """Under `auto` and `worker`, first attempts with the same non-empty batch may share a job."""
    group: str = ""
    """Tests that build on each other, by their own word or by history, have the same group."""
    locks: frozenset[str] = frozenset()
    """Those that the test itself declares, beside those of the rules."""
    container: bool = False
    parent: str = ""
    """The id of the container in which it was found."""
    isolated: bool = False
    """A rule gives it a process of its own."""
    drawn: bool = False
    """Its function's parameters are drawn anew in each process, so one process must run them all."""
    attempts: int = 0
    """What its own marker or a plugin's option asks for: 1 forbids retries, and more is the least that it gets."""
    known_flaky: bool = False
    """Its author has marked this very test as flaky."""
    delays: tuple[float, ...] = ()
    """The seconds that it wants before its first retry, its second, and so on. The last holds for the rest."""
    ending: bool = False
    """It is no test, but stands for the way in which a process ended after several tests had run in it."""

    def together(self, isolation: Isolation) -> str:
        """Cases with the same non-empty answer have their first attempts in one process."""
        if isolation is Isolation.TEST or self.isolated:
            return ""
        return self.group or (self.file or self.id if isolation is Isolation.FILE else "")


class Rule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, rename="kebab"):
    """Terms for the tests that match `tests` (a pattern with * and ?) and `marker`; for all, if neither is given."""

    tests: str | None = None
    marker: str | None = None
    attempts: int | None = None
    timeout: float | None = None
    retry: bool | None = None
    no_retry_output: str | None = None
    retry_only_output: str | None = None
    retry_delay: float | None = None
    alone: bool | None = None
    lock: str | tuple[str, ...] = ()
    isolation: Isolation | None = None
    examine: bool | None = None


class QuarantineEntry(Value, frozen=True):
    id: str
    reason: str
    added: date
    days_left: int

    @property
    def expired(self) -> bool:
        return self.days_left <= 0


def numbered(name: str, count: int) -> str:
    """The id of a test that shares its name: `ID`, `ID #2` and so on."""
    return name if count == 1 else f"{name} #{count}"


def with_distinct_ids(cases: Sequence[Case]) -> Iterator[Case]:
    """Number the namesakes. A number is passed over if another test has that id of its own."""
    taken = {case.id for case in cases}
    counts: Counter[str] = Counter()
    for case in cases:
        counts[case.id] += 1
        while counts[case.id] > 1 and numbered(case.id, counts[case.id]) in taken:
            counts[case.id] += 1
        yield case if counts[case.id] == 1 else replace(case, id=numbered(case.id, counts[case.id]))
