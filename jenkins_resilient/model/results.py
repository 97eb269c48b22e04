"""What came of a run. These values are the format of results.json."""

from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from itertools import count, pairwise

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.model.attempts import Attempt, NoResult
from jenkins_resilient.model.cases import Case, QuarantineEntry, Tier
from jenkins_resilient.model.examinations import Examination, Suspects
from jenkins_resilient.model.insights import FindingKind, Insights, RunEstimate, SlotChoice
from jenkins_resilient.model.values import Value


class Verdict(StrEnum):
    PASSED = "passed"
    FLAKY = "flaky"
    REGRESSED = "regressed"
    FAILED = "failed"
    SKIPPED = "skipped"
    NOT_RUN = "not_run"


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
    no_results: tuple[NoResult, ...] = ()
    for_neighbours: tuple[Attempt, ...] = ()
    """Its executions for another test's sake, which change no verdict."""
    excused: bool = False
    """It is flaky, but not by its own doing: it met an outage, has only become slower, or cannot run twice."""
    unconfirmed: bool = False
    """It has failed, but the run ended its retries before it had run alone. That does not enter its record."""
    why: str = ""
    """For a flaky or regressed test, the `jr why` command."""
    suspects: Suspects | None = None
    owners: tuple[str, ...] = ()
    """For a test that has failed, those whom CODEOWNERS names for its file."""

    @property
    def executions(self) -> tuple[Attempt, ...]:
        """Its attempts, followed by its repeats if any of those has failed."""
        return self.attempts + self.repeats if any(repeat.failed for repeat in self.repeats) else self.attempts

    def with_executions(self, change: Callable[[int, Attempt], Attempt]) -> "TestResult":
        """A copy for another place, in which `change` has had each execution of any kind and its number."""
        numbers = count(1)

        def changed(executions: tuple[Attempt, ...]) -> tuple[Attempt, ...]:
            return tuple(change(next(numbers), execution) for execution in executions)

        attempts, repeats, others = changed(self.attempts), changed(self.repeats), changed(self.for_neighbours)
        return replace(self, attempts=attempts, repeats=repeats, for_neighbours=others)

    @property
    def shared_with(self) -> tuple[str, ...]:
        """For a failure of no single test, or an ending without a result: the tests that it belongs to."""
        turns: tuple[Attempt | NoResult, ...] = (*self.no_results, *self.attempts[:1])
        return max((turn.shared_with for turn in turns), key=len, default=())

    @property
    def broken(self) -> bool:
        """Whether it makes a run red unless it is in quarantine, however lenient that run is with flakes."""
        return self.verdict in (Verdict.FAILED, Verdict.REGRESSED)

    @property
    def makes_red(self) -> bool:
        """Whether it makes any run red. Quarantine excuses a failure, never a missing result."""
        return self.verdict is Verdict.NOT_RUN or (self.broken and not self.quarantined)

    @property
    def failures(self) -> list[Attempt]:
        return [attempt for attempt in self.executions if attempt.failed]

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
        """Whether it is flaky by its own doing."""
        return self.verdict is Verdict.FLAKY and not self.excused

    @property
    def met_outage(self) -> bool:
        return self.excused and any(attempt.after_wait for attempt in self.attempts)

    @property
    def killed_before_failing(self) -> bool:
        """Whether a learned limit ended an attempt, and the retry then failed in another way."""
        pairs = pairwise(self.attempts)
        return any(one.learned and then.failed and then.outcome is not one.outcome for one, then in pairs)


class Problem(Value, frozen=True):
    """A reason, other than a test's verdict, why a run is not green."""

    message: str
    remedy: str = ""
    status: ExitStatus = ExitStatus.RED


class Coverage(Value, frozen=True):
    """Of a run that is spread over machines."""

    percent: float | None = None
    """Known for the whole."""
    gates: bool = False
    """It has a threshold."""
    part: str = ""
    """In a shard's record, the file with what it has measured, relative to the output folder."""


class Selection(Value, frozen=True):
    """What a run was asked to run, with its secrets masked."""

    folder: str
    """Where the tests were run, from the folder of jr.toml."""
    paths: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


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
    raised: dict[str, int] = {}  # noqa: RUF012
    """Attempts for the tests that `--target` allowed more than `max_attempts`."""
    slots: int = 1
    parallel: bool = False
    """Whether first attempts ran side by side on a machine. A test is judged against runs of the same kind."""
    slot_choice: SlotChoice | None = None
    load: float = 0.0
    """How many processes wanted each CPU in its last minute, and at least 1; 0 if that is not known."""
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
    selection: Selection | None = None
    """What `jr why` keeps to. Version 0.2.0 recorded none."""

    def gates(self, test: TestResult) -> bool:
        """Whether this result makes the run red."""
        is_flaky = test.flaked or test.met_outage
        return test.makes_red or (self.fail_on_flaky and is_flaky and not test.quarantined)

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
