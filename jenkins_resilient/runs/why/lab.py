"""Makes trials with real processes."""

import itertools
import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from random import Random

from jenkins_resilient.errors import UsageError
from jenkins_resilient.events import Assignment, Job, Progress
from jenkins_resilient.frameworks.running import AdapterExecutor
from jenkins_resilient.frameworks.suite import Suite
from jenkins_resilient.frameworks.traits import Traits
from jenkins_resilient.model import Attempt, Case, Outcome
from jenkins_resilient.policy.diagnosis.trials import Ability, Batch, Trial, TrialJobs
from jenkins_resilient.policy.terms import Rulebook
from jenkins_resilient.processes.host import busy_machine
from jenkins_resilient.runs.loop import drive
from jenkins_resilient.store.files import writing
from jenkins_resilient.store.snapshots import Snapshot

_USUAL_SEED = 1000  # Any but the small ones that are tried as other seeds.
_HANG_FACTOR = 20  # Times its longest pass, which leaves room for a busy machine.
_LEAST_HANG_SECONDS = 5.0  # Load can stall even a quick test for a few.
_START_FACTOR = 5  # Times what finding the tests took, for a plain command to start.
_MOST_HEAD_START = 0.8  # Of the neighbour's time, so that the two still meet.
# The jobs of a run count from 1, and these may follow them in the same executor.
_job_ids = itertools.count(1 << 30)


class _Ticks(Progress):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def ticked(self) -> None:
        self._progress.ticked()


class ProcessLab:
    """The `snapshots` are set back before each trial. Without any, each job has a new temporary folder instead.

    `start_seconds` is how long it took to find the tests, which a plain command may need again.
    """

    def __init__(
        self,
        suite: Suite,
        cases: Sequence[Case],
        test: Case,
        progress: Progress,
        snapshots: Sequence[Snapshot] = (),
        *,
        two_slots: bool = False,
        hash_seeds: bool = False,
        start_seconds: float = 0.0,
    ) -> None:
        self._suite, self._host, self._progress, self._snapshots = suite, suite.host, progress, snapshots
        self.test = test
        self.cases = {case.id: case for case in (*cases, test)}
        self._places = {case.id: place for place, case in enumerate(cases)}
        self._rulebook = Rulebook(self._host.settings.rule, self._host.settings.timeout)
        self._seconds: dict[str, float] = {}
        self._longest_pass = math.inf
        self._failed_alone: bool | None = None
        self._start_limit = _LEAST_HANG_SECONDS + _START_FACTOR * start_seconds
        self._trials = itertools.count(1)
        self._random = Random()
        self._forks = suite.keep_sessions()
        self.plain = suite.plain()
        self._plain_executor = (
            AdapterExecutor(self._host, suite.out, self.plain, Traits("the tool")) if self.plain else None
        )
        self.failures: dict[Trial, Attempt] = {}
        """The latest failure in each kind of trial."""
        has = {
            Ability.PLAIN: self.plain is not None,
            Ability.FORKS: self._forks,
            Ability.SEEDS: self.plain.draws_seeds if self.plain else hash_seeds,
            Ability.TWO_SLOTS: two_slots,
        }
        self.abilities = frozenset(ability for ability in has if has[ability])

    def now(self) -> float:
        return time.monotonic()

    def seconds(self, test: str) -> float:
        return self._seconds.get(test, 0.0)

    def hash_seed(self, seed: int) -> dict[str, str]:
        if self.plain:
            return self.plain.hash_seed(seed)
        return {"PYTHONHASHSEED": str(seed or _USUAL_SEED)} if Ability.SEEDS in self.abilities else {}

    def fails(self, trial: Trial, deadline: float) -> bool:
        for snapshot in () if trial.untidy else self._snapshots:
            with writing(snapshot.folder):
                snapshot.restore()
        with busy_machine(self._host) if trial.busy else nullcontext():
            attempt = self._attempt(trial, deadline)
        if attempt is None or attempt.outcome is Outcome.SKIPPED:
            if self._failed_alone is None:
                why = f"is skipped: {attempt.message}" if attempt else "did not run"
                raise UsageError(
                    f"alone, {self.test.id} {why}".removesuffix(": "), "only a test that runs can be tried"
                )
            return self._failed_alone  # It shows no difference, and so can neither be a lead nor prove one.
        self._progress.attempted(self.test, next(self._trials), attempt)
        if self._failed_alone is None:
            self._failed_alone = attempt.failed
        if attempt.failed:
            self.failures[trial] = attempt
        elif self._longest_pass == math.inf or attempt.seconds > self._longest_pass:
            self._longest_pass = attempt.seconds
        return attempt.failed

    def _attempt(self, trial: Trial, deadline: float) -> Attempt | None:
        neighbour = (self._assign(self.cases[trial.beside]),) if trial.beside else ()
        head_start = self._random.uniform(0, _MOST_HEAD_START) * self.seconds(trial.beside)
        batches = self._plain_batches(trial) if trial.plain else self._batches(trial)
        jobs = TrialJobs(batches, partial(self._job, trial), deadline, neighbour, self.now() + head_start)
        executor = self._plain_executor if trial.plain and self._plain_executor else self._suite
        drive(jobs, executor, _Ticks(self._progress), self._host.interrupts, lambda _: None)
        self._seconds.update((test, attempt.seconds) for test, attempt in jobs.attempts.items())
        return jobs.attempts.get(self.test.id)

    def _limit(self, case: Case) -> float:
        """A case's limit. A test that hangs in every other trial must not use up the budget with the first."""
        timeout = self._rulebook.terms(case).timeout
        if case.id != self.test.id:
            return timeout
        return min(timeout, max(_LEAST_HANG_SECONDS, _HANG_FACTOR * self._longest_pass))

    def _assign(self, case: Case) -> Assignment:
        # Under pytest a retry would have a temporary folder and a hash seed of its own.
        return Assignment(case, 1, self._limit(case), retry=not (self.plain and self._snapshots))

    def _job(self, trial: Trial, slot: int, batch: Batch) -> Job:
        if self._forks and not trial.plain:
            return Job(next(_job_ids), slot, batch)
        temporary = {name: self._host.environment[name] for name in ("TMPDIR", "TEMP", "TMP")}
        return Job(next(_job_ids), slot, batch, env=temporary | self.hash_seed(trial.seed))

    def _shares_a_process(self, earlier: Case, later: Case) -> bool:
        if self.plain:
            return earlier.id != later.id
        # The other frameworks keep to their own order within a process.
        is_in_order = self._places.get(earlier.id, math.inf) < self._places.get(later.id, 0)
        return bool(earlier.batch) and earlier.batch == later.batch and is_in_order

    def sequence(self, trial: Trial) -> list[list[Case]]:
        """The cases of each process. A container that holds the test stands for it."""
        processes: list[list[Case]] = []
        for case in map(self.cases.__getitem__, trial.before):
            if processes and self._shares_a_process(processes[-1][-1], case):
                processes[-1].append(case)
            else:
                processes.append([case])
        if trial.apart or not processes:
            return [*processes, [self.test]]
        holder = self.cases.get(self.test.parent, self.test)
        if self._shares_a_process(processes[-1][-1], holder):
            processes[-1].append(holder)
        elif processes[-1][-1].id != self.test.parent:
            processes.append([self.test])
        return processes

    def _batches(self, trial: Trial) -> list[Batch]:
        return [tuple(map(self._assign, cases)) for cases in self.sequence(trial)]

    def _plain_batches(self, trial: Trial) -> list[Batch]:
        assert self.plain
        tests = [*map(self.cases.__getitem__, trial.before), self.test]
        argv = self.plain.argv(tests, trial.imports, trial.seed)
        limit = self._start_limit + sum(map(self._limit, tests))
        return [(Assignment(self.plain.case_for(self.test, argv), 1, limit),)] if argv else []
