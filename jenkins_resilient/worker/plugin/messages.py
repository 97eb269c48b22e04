"""What jr and a pytest process say to each other. Each message is a JSON object with one of these shapes."""

from __future__ import annotations

from typing import Any, Literal, TypedDict

Role = Literal["first", "follower", "closing"]
"""The first process collects. A follower only runs tests. A closing one only has the last word."""

HOOKS, LATE, EXIT, UNCHECKED = "session hooks", "late errors", "exit", "unfinished checks"
"""What can fail a session's ending, beside the teardown of a fixture. The last stands for all of them."""


REPORTS = "reports-"
"""Starts the names of the files in which reports wait for the last word.

A line holds a test, an attempt's number, its reports or its crash, its warnings, and the worker's name.
"""


def spools(output: str) -> list[str]:
    """A session's files for captured standard output, captured standard error, and all else."""
    return [f"{output}.out", f"{output}.err", output]


def waits_file(output: str) -> str:
    """Where a session's tests note their calls of `wait_until`."""
    return f"{output}.waits"


class Launch(TypedDict):
    """Read from a file as the process starts."""

    role: Role
    args: list[str]
    slots: int
    slots_given: bool
    """Otherwise pytest's -n may choose them."""
    slot: int
    runs_tests: bool
    """The tests will run on this machine, and are not only listed."""
    describes: bool
    """It is to report what it collects."""
    forks_each_test: bool
    run: str
    """What xdist calls the test run's uid."""
    wants_reports: bool
    hash_seeded: bool
    seed: int
    """For plugins that draw one, so that it holds for every process of the run."""
    cpus: int
    folder: str
    """Where the run's pytest processes leave things for each other."""
    basetemp: str
    artifacts: str
    """What code sees as JR_ARTIFACTS as it is imported, in a process that has no slot."""
    coverage_part: str
    """Where to leave the coverage unjudged, if other machines run the rest of the suite."""
    secrets: list[str]
    deadly: dict[str, str]
    """Files whose import ends the process, with the story of each."""
    only: list[str]
    """The files to collect, if not all."""


class Order(TypedDict):
    """One attempt to make."""

    test: str
    identity: str
    number: int
    seen_as: int
    retry: bool
    timeout: float
    learned: float | None
    waits: dict[str, float]
    halts_at: int


class KeeperRequest(TypedDict):
    """Asks the first process for a keeper that forks."""

    talk: str
    """The address of the link that its forks share."""
    output: str
    slot: int


class JobOrder(TypedDict):
    id: int
    orders: list[Order]
    extensible: bool
    may_doubt: bool
    fork_series: bool
    """It runs each test in a fork, and asks for more between them."""
    spools: list[str]
    basetemp: str
    artifacts: str
    env: dict[str, str]
    counted: list[str] | None
    """The checks at the end whose failure counts; None for all."""
    owns_checks: bool
    """A check that fails after one test alone is that test's own."""
    brief: bool
    """The process may leave without the interpreter's own shutdown, which takes longer than a quick test."""


class Source(TypedDict):
    """A further folder in which the test in hand may leave files."""

    folder: str
    name: str
    """What their names start with in the reports."""
    since: int
    """Files that last changed no later than this, in nanoseconds, were there before."""
    if_failed: bool


class Close(TypedDict):
    """Sent in place of a job. Every other session has ended."""

    failed: int
    tests: list[str]
    crashed: list[int]
    """The slot of each session that did not reach its end."""


class Facts(TypedDict):
    """What the first process knows once it is configured."""

    slots: int
    root: str
    suite: str
    prefix: str
    junit: str
    basetemp: str
    dist: str
    fail_on_flaky: bool
    max_failures: int
    last_failed: bool
    django: bool
    repeat_args: list[str]
    """Further arguments that a command needs to repeat what this run did."""
    plain_args: list[str]
    """Those that make plain pytest run the tests that it is given once each, in that order and in one process."""
    env: dict[str, str]
    """What its start added to the environment, which xdist's workers would inherit."""
    wants_reports: bool
    owes_last_word: bool
    """A plugin writes or judges something from all the tests' reports."""


class Collected(TypedDict):
    tests: list[list[Any]]
    """A row for each test: its id, source, address, identity and markers."""
    extras: dict[str, dict[str, Any]]
    """Further fields of `Case`, for the tests that have any."""
    obstacle: str
    """Why this process cannot be forked at all."""
    unshareable: str
    """Why it can be forked only once."""
    reads_attempt: bool


class Failure(TypedDict):
    """A failed check that may be the doing of any test from number `since` on, counted from 0 in its process."""

    check: str
    since: int
    doubt: bool
    """Another test's failure, or the absence of other tests, may explain it."""
    final: bool
    message: str
    detail: str


class Ended(TypedDict):
    """The session has run to its end."""

    failure: Failure | None
    had_last_word: bool
    coverage_failed: bool


class ToPytest(TypedDict, total=False):
    job: JobOrder | int  # A whole job, or the id of the one that `orders` extend.
    orders: list[Order]


class FromPytest(TypedDict, total=False):
    # While it starts and collects.
    unusable: str  # What is wrong with this interpreter's pytest.
    broken: str  # A conftest that cannot be loaded.
    facts: Facts
    collecting: str  # The file that it is about to import.
    settled: str  # A file that failed or was skipped as a whole, with its `attempt`.
    gave_way: str  # Why it leaves the collecting to another process.
    collected: Collected

    # While it runs a job.
    ready: list[int]  # The sizes of its spools as the next test begins.
    missing: str  # A test that it cannot find.
    lifted: bool  # Whether the learned limit is suspended for a wide fixture.
    source: Source
    cleaning: bool  # The test in hand is tearing fixtures down, which an abort should let finish.
    most: int  # How many further tests it asks for, with the number that it has `returned` unrun.
    returned: int
    doubting: bool  # It has torn everything down, and asks whether it is spoiled.
    interrupted: int  # The first test whose checks that teardown cut short.
    failure: Failure
    ended: Ended
    fork_status: int  # How the last fork of a series has exited.

    # The result of an attempt.
    test: str
    attempt: dict[str, Any]  # Fields of an `Attempt`.
    sizes: list[int]
    going: bool  # Whether the session goes on.
    stop: str  # Why the whole run must stop.
    unchecked: int | None
    own_checks: list[str]
    waits: list[Any]
    files: str
