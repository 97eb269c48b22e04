"""What is to be run."""

from jenkins_resilient.model.cases import DEFAULT_TIMEOUT, Case, Isolation, QuarantineEntry, Rule, Tier
from jenkins_resilient.model.examinations import DEFAULT_REPEAT_TIME, Baseline
from jenkins_resilient.model.insights import SlotChoice
from jenkins_resilient.model.results import Problem, TestResult
from jenkins_resilient.model.values import Value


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
    workers: int = 0
    """Where the tool has workers of its own in place of slots: how many it would use. `most_slots` limits those."""
    whole_batches: bool = False
    """A batch is one job and keeps its order, even if slots stay idle for that."""
    is_stage: bool = False
    """A build waits for the results of these cases, and may then come to more."""
    is_cut_short: bool = False
    """The build has failed, and may have tests that it never came to."""
    bundles: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """The checks of a build, each with the ids of the cases that must all run on one machine for it."""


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
    bundles: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """See `Discovery` for these three."""
    isolation: Isolation = Isolation.AUTO
    timeout: float = DEFAULT_TIMEOUT
    fail_on_flaky: bool = False
    max_failures: int = 0
    """The run stops once this many tests have failed for good; 0 for no limit."""
    shared_environment: bool = False
    """Every retry runs alone."""
    rules: tuple[Rule, ...] = ()
    vet: bool = False
    """New and edited tests are repeated although they pass."""
    repeat_time: float = DEFAULT_REPEAT_TIME
    parallel: bool = False
    """Its first attempts are to run side by side, so its tests are judged against such runs."""
    slot_choice: SlotChoice | None = None
    """What the last run of the same selection has found."""
    raised: dict[str, int] = {}  # noqa: RUF012
    """Attempts for the tests that `--target` gives more than `max_attempts`."""
    learned: dict[str, float] = {}  # noqa: RUF012
    """Learned limits in seconds, without the grace period."""
    estimates: dict[str, float] = {}  # noqa: RUF012
    """Expected seconds, for the tests that have been timed."""
    waits: dict[str, dict[str, float]] = {}  # noqa: RUF012
    """Learned `wait_until` deadlines in seconds, by test and name."""
    baselines: dict[str, Baseline] = {}  # noqa: RUF012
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
