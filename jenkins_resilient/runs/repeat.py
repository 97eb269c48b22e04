"""`jr run --repeat`: rounds of first attempts, each in new processes with new seeds. History is read, not written."""

import os
import random
from collections.abc import Sequence
from contextlib import nullcontext

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus, InfrastructureError, some
from jenkins_resilient.events import Assignment, Event, Executor, Job, Progress
from jenkins_resilient.model import Plan, Problem, RunRecord, Tally, TestResult, Tier, Verdict
from jenkins_resilient.policy.chance.probability import check_count
from jenkins_resilient.policy.diagnosis.clues import on_record
from jenkins_resilient.policy.diagnosis.rounds import join_rounds
from jenkins_resilient.policy.terms import Reason, Rulebook
from jenkins_resilient.processes.host import busy_machine
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.reports.diagnosis import against_record
from jenkins_resilient.runs.lifecycle import Run, open_run
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative

MOST_ROUNDS = 10_000  # They rule out a rate of 0.03%.
_STEADY = (Verdict.PASSED, Verdict.SKIPPED)


class _RoundExecutor:
    """An executor that numbers the attempts by their round, while each test takes its own for the first."""

    def __init__(self, executor: Executor, number: int, env: dict[str, str]) -> None:
        self._executor, self._number, self._env = executor, number, env

    def _numbered(self, assignments: Sequence[Assignment]) -> tuple[Assignment, ...]:
        return tuple(replace(assignment, number=self._number, seen_as=1) for assignment in assignments)

    def start(self, job: Job) -> None:
        self._executor.start(replace(job, assignments=self._numbered(job.assignments), env=self._env))

    def extend(self, job: int, assignments: Sequence[Assignment]) -> None:
        self._executor.extend(job, self._numbered(assignments))

    def wait(self, seconds: float) -> list[Event]:
        return self._executor.wait(seconds)

    def stop(self) -> None:
        self._executor.stop()


class _Repetition:
    def __init__(self, run: Run, rounds: int, busy: bool) -> None:
        self._run, self._rounds, self._busy = run, rounds, busy
        self._results: list[TestResult] = []
        self._problems: list[Problem] = []
        self._once: set[str] = set()
        self._settled: tuple[TestResult, ...] = ()

    def body(self, run: Run) -> None:
        while run.discovery.is_stage and not self._problems:
            results = self._repeat(run.stages.part_of(run.plan())) if run.discovery.cases else []
            run.stages.advance(results, red=any(test.verdict not in _STEADY for test in results))
        if not run.discovery.is_stage:
            self._repeat(run.stages.part_of(run.plan()))
        run.finish(sum(test.verdict not in _STEADY for test in self._tests()))

    def _repeat(self, plan: Plan) -> list[TestResult]:
        """Run all the rounds of a plan, and return the results of the worst."""
        run, worst = self._run, None
        # A fix is proved by the test's own results: no learned limit may fail it, and no quarantine excuse it.
        problems = tuple(problem for problem in plan.problems if problem.status is ExitStatus.NO_TESTS)
        self._settled = plan.settled
        plan = replace(plan, learned={}, waits={}, raised={}, quarantine=(), problems=problems, settled=())
        plan = replace(plan, max_attempts=self._rounds, attempts_fixed=True, max_failures=0, baselines={})
        with busy_machine(run.host) if self._busy else nullcontext():
            for number in range(1, self._rounds + 1):
                seeds = run.suite.seeds(random.randrange(1, 1 << 32))
                plan = plan if number == 1 else self._repeatable(plan)
                try:
                    run.execute(plan, _RoundExecutor(run.suite, number, seeds), retries=False)
                finally:
                    record = run.record()
                    self._results += record.tests
                    self._problems += record.problems
                worst = record if worst is None or not record.green else worst
                if record.problems or not plan.cases:
                    break
        return [*worst.tests, *worst.containers] if worst else []

    def _repeatable(self, plan: Plan) -> Plan:
        """Without the tests that may run only once, unless the user has named them one by one."""
        settings, rulebook = self._run.settings, Rulebook(plan.rules, plan.timeout)
        named = {relative(settings.cwd / path, settings.root).replace(os.sep, "/") for path in settings.paths}
        barred = {
            case.id
            for case in plan.cases
            if not rulebook.may_run_whole(case, Reason.REPEAT, named=case.id in named or case.id in settings.paths)
        }
        if barred:
            self._once |= barred
            self._run.notice(f"these run only once, since a rule or a marker forbids more: {some(barred)}")
        return replace(plan, cases=tuple(case for case in plan.cases if case.id not in barred))

    def _tests(self) -> list[TestResult]:
        pasts = self._run.learning.history.tests
        once = [test for test in self._results if (test.case.parent or test.id) in self._once]
        others = [test for test in self._results if (test.case.parent or test.id) not in self._once]
        return [
            replace(test, note=test.note or against_record(Tally.of(test.attempts), on_record(pasts.get(test.id))))
            for test in (*join_rounds(others, self._rounds), *join_rounds(once, 1))
        ]

    def record(self) -> RunRecord:
        record = self._run.record()
        return replace(
            record,
            tests=(*self._settled, *self._tests()) if self._results or self._settled else record.tests,
            containers=(),
            problems=tuple(dict.fromkeys([*self._problems, *record.problems])),
            max_attempts=self._rounds,
            fail_on_flaky=True,
        )


def repeat_suite(settings: Settings, rounds: int, progress: Progress, *, busy: bool = False) -> RunRecord:
    """Run the suite so many times without retries. Any failure makes it red."""
    check_count("repeat", rounds, MOST_ROUNDS)
    if settings.jobs == "auto":
        # Stepping down for failures would hide the very ones that the repeats are to show.
        settings = replace(settings, jobs=available_cpus())
    with open_run(replace(settings, tier=Tier.NIGHTLY), progress) as run:
        repetition = _Repetition(run, rounds, busy)
        run.perform_for_record(repetition.body, repetition.record, InfrastructureError)
        record = repetition.record()
        run.write_reports(record)
        return record
