"""Plain values: what is planned, and what came of it."""

from collections import Counter
from datetime import date
from enum import StrEnum

from msgspec import Struct

from jenkins_resilient.errors import ExitStatus

DEFAULT_TIMEOUT = 1800.0
MOST_ATTEMPTS = 100
LIMIT_FACTOR = 3
"""A learned limit is at least this many times the longest that a test usually takes."""
WINDOW = 150
"""The runs that history keeps for each test."""


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed_out"
    SKIPPED = "skipped"


class Verdict(StrEnum):
    PASSED = "passed"
    FLAKY = "flaky"
    REGRESSED = "regressed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_RUN = "not_run"


class Phase(StrEnum):
    """In the order in which an attempt goes through them."""

    COLLECT = "collect"
    SETUP = "setup"
    CALL = "call"
    TEARDOWN = "teardown"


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


class Value(Struct, frozen=True, omit_defaults=True):
    """An immutable value. In JSON, a field that has its default is left out."""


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
    services: int = 0
    """It needs services that cannot be up along with those of another number. Higher numbers start first."""
    group: str = ""
    """Tests that build on each other, by their own word or by history, have the same group."""
    locks: frozenset[str] = frozenset()
    """Those that the test itself declares, beside those of the rules."""
    container: bool = False
    parent: str = ""
    """The id of the container in which it was found."""
    isolated: bool = False
    """A rule gives it a process of its own."""
    pinned: bool = False
    """Its file drew random values as it was imported, so it belongs in the session that collected the suite."""
    drawn: bool = False
    """Its parameter may be such a random value, which no other process has."""
    attempts: int = 0
    """What its own marker or a plugin's option asks for: 1 forbids retries, and more is the least that it gets."""
    delays: tuple[float, ...] = ()
    """The seconds that it wants before its first retry, its second, and so on. The last holds for the rest."""
    ending: bool = False
    """It is no test, but stands for the way in which a process ended after several tests had run in it."""

    def together(self, isolation: Isolation) -> str:
        """Cases with the same non-empty answer run in one job and are retried as one."""
        if isolation is Isolation.TEST or self.isolated:
            return ""
        return self.group or (self.file or self.id if isolation is Isolation.FILE else "")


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


class Tally(Value, frozen=True):
    """How many attempts or repeats failed, and how many passed."""

    failed: int = 0
    passed: int = 0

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
    lately: Tally = Tally()
    """The runs since then, from the first that raised a suspicion."""
    first_attempts: Tally = Tally()
    """Those of the same runs."""
    suspicion: Suspicion | None = None
    """It is examined even if it passes at once."""
    repeatable: bool = True


class Examination(Value, frozen=True):
    suspicion: Suspicion
    conclusion: Conclusion
    evidence: str
    """Such as "failed 7 of 15 now, 0 of 112 before"."""
    now: Tally
    """The attempts and repeats of this run that count."""
    first_failed: bool = False


class TestResult(Value, frozen=True):
    __test__ = False

    id: str
    verdict: Verdict
    attempts: tuple[Attempt, ...]
    case: Case
    quarantined: bool = False
    note: str = ""
    """Why it did not run, or why its retries stopped early."""
    reproduce: str = ""
    """A shell command; given for failed and flaky tests."""
    repeats: tuple[Attempt, ...] = ()
    """The executions after its first pass by which it was examined. They are no retries."""
    examination: Examination | None = None
    polluters: tuple[str, ...] = ()
    """For a flaky test, the tests after which it was proved to fail."""
    why: str = ""
    """For any other flaky test, the `jr why` command."""

    @property
    def executions(self) -> tuple[Attempt, ...]:
        """Its attempts, followed by its repeats if a failure among those is held against it."""
        if not self.examination or self.examination.conclusion is Conclusion.UNREPEATABLE:
            return self.attempts
        has_failed = self.verdict is not Verdict.PASSED and any(each.failed for each in self.repeats)
        return self.attempts + self.repeats if has_failed else self.attempts

    @property
    def broken(self) -> bool:
        """Whether it makes a run red unless it is in quarantine, however lenient that run is with flakes."""
        return self.verdict in (Verdict.FAILED, Verdict.REGRESSED)

    @property
    def failures(self) -> list[Attempt]:
        return [attempt for attempt in self.executions if attempt.failed and not attempt.unfair]

    @property
    def furthest(self) -> Attempt | None:
        """The failure to report. A learned limit says least about the test, so any other failure comes first."""
        return max(self.failures, key=lambda attempt: (not attempt.learned, attempt.reach), default=None)

    @property
    def varied(self) -> bool:
        """Whether it failed at different points."""
        return len({attempt.reach for attempt in self.failures if not attempt.learned}) > 1

    @property
    def flaked(self) -> bool:
        """Whether it is flaky by its own doing, and not just by an outage or because it has become slower."""
        return self.verdict is Verdict.FLAKY and any(attempt.own_failure for attempt in self.executions)

    @property
    def met_outage(self) -> bool:
        return any(attempt.outage for attempt in self.attempts)


class Problem(Value, frozen=True):
    """A reason, other than a test's verdict, why a run is not green."""

    message: str
    remedy: str = ""
    status: ExitStatus = ExitStatus.RED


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


class Discovery(Value, frozen=True):
    """What a framework found."""

    cases: tuple[Case, ...]
    settled: tuple[TestResult, ...] = ()
    """Files or packages that failed to load or were skipped whole. They are reported, but there is nothing to run."""
    sessions: bool = False
    """One process can run any of the cases, one after another, and prefers them in their order."""
    fail_on_flaky: bool = False
    max_failures: int = 0
    last_failed: bool = False
    """The framework's own options ask for these three."""
    usual_slots: int = 0
    """How many jobs its options ask for, unless the user has said; 0 if they do not."""
    most_slots: int = 0
    """How many jobs the project's own settings allow at once; 0 if they set no limit."""
    whole_batches: bool = False
    """A batch is one job and keeps its order, even if slots stay idle for that."""


class Plan(Value, frozen=True):
    """Everything that the scheduler needs, so that a shard needs neither history nor the quarantine file."""

    run_id: str
    framework: str
    cases: tuple[Case, ...]
    max_attempts: int
    attempts_fixed: bool = False
    """The user chose `max_attempts`; otherwise it grows when containers turn out to hold more tests."""
    settled: tuple[TestResult, ...] = ()
    sessions: bool = False
    whole_batches: bool = False
    """See `Discovery` for these two."""
    isolation: Isolation = Isolation.AUTO
    timeout: float = DEFAULT_TIMEOUT
    fail_on_flaky: bool = False
    max_failures: int = 0
    """The run stops once this many tests have failed for good; 0 for no limit."""
    shared_environment: bool = False
    """Every retry runs alone."""
    rules: tuple[Rule, ...] = ()
    urgent: frozenset[str] = frozenset()
    """The cases that are new or edited, or have failed of late."""
    raised: dict[str, int] = {}
    """Attempts for the tests that `--target` gives more than `max_attempts`."""
    learned: dict[str, float] = {}
    """Learned limits in seconds, without the grace period."""
    estimates: dict[str, float] = {}
    """Expected seconds, for the tests that have been timed."""
    waits: dict[str, dict[str, float]] = {}
    """Learned `wait_until` deadlines in seconds, by test and name."""
    baselines: dict[str, Baseline] = {}
    """For the tests that history knows, and those that are new. A test in a container falls back on its container's."""
    significance: float = 0.0
    """How unlikely a test's failures must be, given its record, for it to have regressed."""
    quarantine: tuple[QuarantineEntry, ...] = ()
    shards: int = 1
    """This is one of so many parts, whose containers hold unknown numbers of tests."""
    tier: Tier = Tier.NIGHTLY
    left_out: int = 0
    """Tests that the daily tier leaves to the nightly run, or that `last_failed` leaves out."""
    last_failed: bool = False
    """Only the tests that failed in their last run are wanted."""
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()

    def along_with(self, ids: set[str]) -> tuple[Case, ...]:
        """The cases with these ids and the rest of their jobs: tests that build on each other run all or not at all."""
        jobs = {case.together(self.isolation) for case in self.cases if case.id in ids} - {""}
        return tuple(case for case in self.cases if case.id in ids or case.together(self.isolation) in jobs)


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


class FindingKind(StrEnum):
    REGRESSED = "regressed"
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
    recent: dict[str, str] = {}
    """For failed, flaky and quarantined tests, the mark of each recent run, oldest first; see `Past.marks`."""
    daily: int = 0
    nightly: int = 0
    """How many of the suite's tests are now in each tier."""


class Coverage(Value, frozen=True):
    """Of a run that is spread over machines."""

    percent: float | None = None
    """Known for the whole."""
    gates: bool = False
    """It has a threshold."""
    part: str = ""
    """In a shard's record, the file with what it has measured, relative to the output folder."""


class RunRecord(Value, frozen=True):
    """The one record from which the exit status and every report are drawn."""

    run_id: str
    framework: str
    started: float
    seconds: float
    max_attempts: int
    tests: tuple[TestResult, ...]
    containers: tuple[TestResult, ...] = ()
    """Containers that ran to their end, so that their tests speak for them. Only history and merging read these."""
    raised: dict[str, int] = {}
    """Attempts for the tests that `--target` allowed more than `max_attempts`."""
    slots: int = 1
    fail_on_flaky: bool = False
    tier: Tier = Tier.NIGHTLY
    left_out: int = 0
    last_failed: bool = False
    shard: int = 0
    """From 1, in the record of one shard."""
    aborted: int = 0
    """The signal that ended the run early."""
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()
    quarantine: tuple[QuarantineEntry, ...] = ()
    outlook: RunEstimate | None = None
    insights: Insights = Insights()
    coverage: Coverage | None = None

    def gates(self, test: TestResult) -> bool:
        """Whether this result makes the run red. Quarantine excuses a failure, never a missing result."""
        if test.verdict is Verdict.NOT_RUN:
            return True
        is_flaky = test.flaked or (test.verdict is Verdict.FLAKY and test.met_outage)
        return not test.quarantined and (test.broken or (self.fail_on_flaky and is_flaky))

    @property
    def newly_flaky(self) -> list[str]:
        return [each.id for each in self.insights.findings if each.kind is FindingKind.NEWLY_FLAKY]

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(test.verdict for test in self.tests)

    @property
    def exit_status(self) -> int:
        if self.aborted:
            return 128 + self.aborted
        if self.problems:
            return int(max(problem.status for problem in self.problems))
        return int(ExitStatus.RED if any(map(self.gates, self.tests)) else ExitStatus.GREEN)

    @property
    def green(self) -> bool:
        return self.exit_status == ExitStatus.GREEN
