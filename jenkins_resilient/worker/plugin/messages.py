"""What jr and a pytest process say to each other. Each message is a JSON object with one of these shapes."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Role = Literal["first", "later", "closing"]
"""The first process is plain pytest or the controller. Later ones run tests. A closing one only has the last word."""

Tells = Literal["", "collected", "identities"]
"""What a process is to say once it has collected: all about its tests, or only which parameters they have."""

HOOKS, LATE, EXIT, UNCHECKED = "session hooks", "late errors", "exit", "checks of its session"
"""What can fail a session's ending, beside the teardown of a fixture. The last stands for all of them."""

RUNNER_FILE = r"[/\\](_pytest|pluggy|jenkins_resilient[/\\]worker)[/\\]"
"""Frames in these files are left out of the stacks that we show."""

FORK_SERVER = "fork-server"
"""In place of a launch file, it makes the process that sessions are forked from."""

REPORTS = "reports-"
"""Starts the names of the files in which reports wait for the last word.

A line holds a test, an attempt's number, its reports or its crash, its warnings, and the worker's name.
"""


def function_of(name: str) -> str:
    """The id of a parametrised test without its parameters; else ""."""
    return name[: name.find("[", name.find("::"))] if name.endswith("]") else ""


def spools(output: str) -> list[str]:
    """A session's files for captured standard output, captured standard error, and all else."""
    return [f"{output}.out", f"{output}.err", output]


class Launch(TypedDict):
    """Read from a file as the process starts."""

    role: Role
    args: list[str]
    workers: int | None  # 0 for plain pytest; None if -n is to say.
    reports: bool  # Plugins may clear and write their output. They may not where tests are only listed or tried.
    tells: Tells
    wants_reports: bool
    reported: bool  # The first session has made all first attempts, so its plugins' reports are whole.
    hash_seeded: bool
    seed: int  # For plugins that draw one, so that it holds for every process of the run.
    folder: str  # Where the run's pytest processes leave things for each other.
    output: str
    basetemp: str
    coverage_part: str  # Where to leave the coverage unjudged, if other machines run the rest of the suite.
    secrets: list[str]
    deadly: dict[str, str]  # Files whose import ends the process, with the story of each.
    only: list[str]  # The files to collect, if not all.


class Order(TypedDict):
    """One attempt to make."""

    test: str
    identity: str
    address: str  # Given if its parameters are drawn anew in each process.
    number: int
    seen_as: int
    retry: bool
    timeout: float
    learned: float | None
    waits: dict[str, float]
    halts_at: int


class JobOrder(TypedDict):
    orders: list[Order]
    extensible: bool
    forks: Literal["", "test", "job"]  # What gets a fork. After a job's fork, the session waits for another job.
    for_checks: bool  # Its tests run again only for the sake of the checks at their end.
    basetemp: str
    artifacts: str
    env: dict[str, str]


class Source(TypedDict):
    """A further folder in which the test in hand may leave files."""

    folder: str
    name: str  # What their names start with in the reports.
    since: int  # Files that last changed no later than this, in nanoseconds, were there before.
    if_failed: bool


class Facts(TypedDict):
    """What the first process knows once it is configured."""

    workers: int
    why_plain: str  # Why there are no workers, although some were asked for.
    root: str
    suite: str
    asked: dict[str, Any]  # The user's values of the options that jr honours in pytest's place.
    django: bool
    repeat_args: list[str]  # Further arguments that a command needs to repeat what this run did.
    plain_args: list[str]  # Those that make plain pytest run the given tests once each, in order and in one process.
    env: dict[str, str]  # What the controller has added to the environment, which its workers inherit.
    wants_reports: bool
    needs_closing: bool  # A plain session's plugins write or judge something that retries would leave out of date.


class Failure(TypedDict):
    """A failed check that may be the doing of any test from number `since` on, counted from 0 in its job."""

    check: str
    since: int
    unsure: bool  # The check has no result: a test's failure, or the absence of other tests, may explain it.
    message: str
    detail: str


class Ended(TypedDict):
    """The session has run to its end."""

    failure: Failure | None
    had_last_word: bool
    coverage_failed: bool


class ToPytest(TypedDict, total=False):
    job: JobOrder
    orders: list[Order]  # They extend its job.
    node: str  # A worker that the controller is to configure.

    # In place of a job, once every other session has ended.
    failed: int
    tests: list[str]
    crashed: list[str]  # The worker of each session that did not reach its end.


class FromPytest(TypedDict, total=False):
    # While it starts and collects.
    unusable: str  # What is wrong with this interpreter's pytest.
    serving: bool
    broken: str  # A conftest that cannot be loaded.
    facts: Facts
    configured: str
    collecting: str  # The file that it is about to import.
    settled: str  # A file that failed or was skipped as a whole, with its `attempt`.
    collected: list[list[Any]]  # For each test: its id, source, address, identity, markers and further `Case` fields.
    has_gate: bool  # A hook could fail the session by what it has seen of the tests.
    sets_xml_attributes: bool
    identities: dict[str, str]

    # While it runs a job.
    ready: list[int]  # The sizes of its spools as the next test begins.
    missing: str  # A test that it cannot find.
    lifted: bool  # Whether the learned limit is suspended for a wide fixture.
    source: Source
    cleaning: bool  # The test in hand is tearing fixtures down, which an abort should let finish.
    most: int  # How many further tests it asks for, with the number that it has `returned` unrun.
    returned: int
    failure: Failure
    ended: Ended
    fork_status: int  # How the fork that ends its job has exited.

    # The result of an attempt.
    test: str
    attempt: dict[str, Any]  # Fields of an `Attempt`.
    sizes: list[int]
    going: bool  # Whether the session goes on.
    stop: str  # Why the whole run must stop.
    unchecked: int | None  # The first test whose doings a crash would now keep from being checked.
    files: str
