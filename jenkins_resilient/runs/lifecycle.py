"""One run from start to end: set up, find the tests, run them, tear down, and publish the record."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from random import Random
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from jenkins_resilient import frameworks
from jenkins_resilient.errors import Aborted, ExitStatus, InfrastructureError, JrError
from jenkins_resilient.events import Executor, Progress, Scheduling
from jenkins_resilient.frameworks.running import load
from jenkins_resilient.frameworks.suite import Suite
from jenkins_resilient.model import Case, Coverage, Discovery, Plan, Problem, RunRecord, TestResult, Verdict
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history.past import FLAKY
from jenkins_resilient.policy.scheduling.scheduler import Scheduler
from jenkins_resilient.policy.shards.matching import as_planned
from jenkins_resilient.policy.terms import Rulebook
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.interrupts import Interrupts
from jenkins_resilient.processes.machine import contention
from jenkins_resilient.processes.setup_teardown import setup_and_teardown
from jenkins_resilient.runs.invoking import Invocation, command_line, selection_of
from jenkins_resilient.runs.loop import drive
from jenkins_resilient.runs.owners import with_owners
from jenkins_resilient.runs.slots import Slots
from jenkins_resilient.runs.stages import Stages, execute_planned, execute_whole
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import HISTORY_PAGE, OutputFolder
from jenkins_resilient.store.settings_file import load_settings
from jenkins_resilient.store.trace import trace

if TYPE_CHECKING:
    from jenkins_resilient.runs.learning import Learning

NO_TESTS = Problem("no test was found", "check the paths and the selection", ExitStatus.NO_TESTS)
_Result = TypeVar("_Result")


class Run:
    """The steps that every kind of run is made of. Each kind is a body that calls them, given to `perform`."""

    def __init__(
        self, settings: Settings, out: OutputFolder, progress: Progress, interrupts: Interrupts, plan: Plan | None
    ) -> None:
        self.settings = settings
        self.out = out
        self.progress = progress
        self.interrupts = interrupts
        self.slots = Slots(settings, lambda: self.learning.history, plan)
        self._most_slots = 1
        self.problems: list[Problem] = []
        self.notices: list[str] = []
        self.coverage: Coverage | None = None
        self._started, self._began = time.time(), time.monotonic()
        self._plan = plan or Plan(os.urandom(16).hex(), self.framework, (), settings.attempts or max_attempts(1))
        self._scheduler: Scheduler | None = None
        self._suite: Suite | None = None
        self._stages: Stages | None = None
        self._finished = False

    def notice(self, text: str) -> None:
        text = self.out.masker.text(text)
        if text not in self.notices:
            self.notices.append(text)
            self.progress.noticed(text)

    def complain(self, error: JrError) -> None:
        self.problems.append(self.out.problem(error))

    def perform(self, body: Callable[["Run"], _Result]) -> _Result:
        """Call `body` between setup and teardown. However it ends, no process is left. An abort raises `Aborted`."""
        self.host = Host(self.settings, self.slots.asked, self.interrupts, self.notice)
        self.host.run_id = self._plan.run_id
        with self.host, setup_and_teardown(self.host, self.out, self.complain):
            try:
                result = body(self)
            finally:
                if self._suite and not self._finished:
                    with suppress(JrError, OSError):
                        self._suite.release()
        if self.interrupts.signal:
            raise Aborted(self.interrupts.signal)
        return result

    def perform_for_record(
        self, body: Callable[["Run"], None], record: Callable[[], RunRecord], recorded: type[JrError]
    ) -> None:
        """Like `perform`, but an abort, or an error of the `recorded` kind, is left for the record to tell."""

        def reporting_an_abort(run: Run) -> None:
            try:
                body(run)
            except Aborted:
                # Jenkins moves on 20 s after an abort, and cleaning up may take longer.
                self.write_reports(record())
                raise

        try:
            self.perform(reporting_an_abort)
        except recorded as error:
            self.complain(error)
        except Aborted:
            pass

    def publish(self, record: RunRecord) -> RunRecord:
        """Write the reports, and for all but a shard the history."""
        if not record.shard:
            record = with_owners(self.learning.conclude(record, time.time()), self.settings.root)
            self._write_history_page(record)
        self.write_reports(record)
        return record

    def _write_history_page(self, record: RunRecord) -> None:
        """Write it once something has failed, and keep it up to date from then on. It takes a moment."""
        is_wanted = any(test.failures for test in record.tests) or (self.out.path / HISTORY_PAGE).exists()
        if is_wanted and not record.aborted:
            from jenkins_resilient.reports.html.history_page import write_history_page
            from jenkins_resilient.store.history.view import HistoryView

            with suppress(JrError):  # There is no history, or the run has said what is wrong with it.
                write_history_page(HistoryView(self.settings), self.out.path)

    def write_reports(self, record: RunRecord) -> None:
        from jenkins_resilient.reports.writing import write_reports

        write_reports(record, self.out, self.settings.junit)

    @cached_property
    def framework(self) -> str:
        return frameworks.recognise(self.settings)

    @property
    def suite(self) -> Suite:
        """The executor for this machine. It can run only what `discovery` has found."""
        if self._suite is None:
            self._suite = load(self.framework, self.host, self.out)
        return self._suite

    @property
    def stages(self) -> Stages:
        if self._stages is None:
            self._stages = Stages(self.suite)
        return self._stages

    @property
    def discovery(self) -> Discovery:
        """What can run now: the whole suite, or one stage of a build."""
        return self.stages.current

    @cached_property
    def learning(self) -> "Learning":
        from jenkins_resilient.runs.learning import Learning

        return Learning(self.settings)

    def plan(self) -> Plan:
        """Find the tests, and apply the settings and history to them. In a build, that is its stages so far."""
        settings, found = self.settings, self.stages.so_far
        self._plan = replace(
            self._plan,
            cases=self._with_rules(found.cases),
            sessions=found.sessions,
            settled=found.settled,
            max_attempts=settings.attempts or max_attempts(max(1, len(found.cases))),
            attempts_fixed=settings.attempts is not None,
            isolation=settings.isolation,
            timeout=settings.timeout,
            fail_on_flaky=settings.fail_on_flaky or found.fail_on_flaky,
            max_failures=found.max_failures if settings.max_failures is None else settings.max_failures,
            last_failed=settings.last_failed or found.last_failed,
            shared_environment=settings.shared_environment,
            vet=settings.vet,
            repeat_time=settings.repeat_time,
            parallel=self._is_parallel(self.slots.most(found)),
            slot_choice=self.slots.before,
            rules=settings.rule,
            tier=settings.tier,
            left_out=0,
            problems=(),
            notices=(),
        )
        if not (found.cases or found.is_stage) and all(result.verdict is Verdict.SKIPPED for result in found.settled):
            self._plan = replace(self._plan, problems=(NO_TESTS,))
        elif settings.rule and not self.stages.is_build and not any(case.container for case in found.cases):
            self._notice_idle_rules(found.cases)
        self._plan = self.learning.apply(self._plan, time.time(), is_whole=not (found.is_stage or found.is_cut_short))
        return self._plan

    def _with_rules(self, cases: tuple[Case, ...]) -> tuple[Case, ...]:
        if not any(rule.isolation for rule in self.settings.rule):
            return cases
        rulebook = Rulebook(self.settings.rule, self.settings.timeout)
        return tuple(replace(case, isolated=True) if rulebook.isolates(case) else case for case in cases)

    def _notice_idle_rules(self, cases: Sequence[Case]) -> None:
        usual = load_settings(self.settings.cwd)
        if (usual.paths, usual.args) != (self.settings.paths, self.settings.args):
            return
        for number, rule in enumerate(self.settings.rule, 1):
            if not any(map(Rulebook([rule], self.settings.timeout).matching, cases)):
                self.notice(f"rule {number} of jr.toml matches no test")

    def _is_parallel(self, slots: int) -> bool:
        """The kind of run, for history. Each stage of a build has slots of its own, so only the user's count there."""
        return slots > 1 and (bool(self.settings.jobs) or not (self._stages and self._stages.is_build))

    def execute(
        self,
        plan: Plan,
        executor: Executor | None = None,
        *,
        retries: bool = True,
        earlier: Iterable[TestResult] = (),
        is_whole: bool = False,
    ) -> None:
        """Run a plan, on this machine unless another executor is given. See `Scheduler` for `retries` and `earlier`.

        A plan that `is_whole` stands for all the tests, also those of stages that a build has not come to yet.
        """
        self._plan, is_first = plan, self._scheduler is None
        found = self.discovery if plan.cases or is_whole else Discovery(())
        self._most_slots = max(self._most_slots, self.slots.most(found))
        self.host.workers = self.slots.most(found)
        plan = replace(plan, whole_batches=found.whole_batches)
        if found.is_stage and executor is None:
            empty = replace(plan, cases=())
            scheduler = self._scheduler = self.slots.scheduler(empty, found, retries=retries, earlier=(), suite=())
            if is_whole:
                execute_whole(self, scheduler, plan)
            else:
                execute_planned(self, scheduler, plan, list(earlier), retries=retries)
            self._most_slots = max(self._most_slots, self.slots.most(self.stages.so_far))
        else:
            suite = as_planned(found.cases, plan.cases)
            scheduler = self._scheduler = self.slots.scheduler(
                plan, found, retries=retries, earlier=earlier, suite=suite
            )
            if plan.cases or is_first:
                self.announce(plan, self.host.workers if found.workers else scheduler.dispatcher.slots)
            self.drive(scheduler, executor)
        if executor is None:
            self.finish(sum(entry.test.makes_red for entry in scheduler.ledger.entries.values()))

    def announce(self, plan: Plan, slots: int) -> None:
        for text in plan.notices:
            self.notice(text)
        self.progress.planned(plan, slots)

    def drive(self, scheduler: Scheduling, executor: Executor | None = None) -> None:
        """Run a scheduler's jobs until it is done. On this machine, `discovery` must have found their tests."""
        drive(scheduler, executor or self.suite, self.progress, self.interrupts, self.notice)

    def finish(self, failed: int) -> None:
        """Give the framework the last word on the tests that ran here."""
        self._finished = True
        self.problems += self.suite.finish(failed)

    def with_slot_choice(self, record: RunRecord) -> RunRecord:
        """The record with what a run that came to its end on this machine has shown about its slots."""
        if record.aborted or not (self._finished and self._plan.cases):
            return record
        return self.slots.conclude(record, self._plan, self.stages.so_far)

    @cached_property
    def _invocation(self) -> Invocation:
        return Invocation(self.settings)

    def _with_command(self, result: TestResult, shard: int) -> TestResult:
        if self._suite is None or result.verdict in (Verdict.PASSED, Verdict.SKIPPED):
            return result
        mask = self.out.masker.text
        if (result.flaked or result.verdict is Verdict.REGRESSED) and not result.case.ending:
            why = self._invocation.why(result.id, of_a_shard=bool(shard))
            result = replace(result, why=command_line(map(mask, why)))
        return replace(result, reproduce=command_line(map(mask, self._suite.reproduce(result.case))))

    def record(self, shard: int = 0) -> RunRecord:
        plan = self._plan
        scheduler = self._scheduler or Scheduler(plan, 1, Random())
        aborted = self.interrupts.signal
        cut_short = "the run ended early" if self.problems or scheduler.stopped else "not retried yet"
        cut_short = "the run was aborted" if aborted else cut_short
        tests, containers = scheduler.ledger.results(cut_short)
        problems = [*plan.problems, *scheduler.problems, *self.problems]
        if self._scheduler is None and not (problems or aborted):
            problems.append(Problem("no test was run", "this is a fault in jr", ExitStatus.INFRASTRUCTURE))
        elif containers and not tests and not (shard or plan.left_out):
            problems.append(NO_TESTS)
        return RunRecord(
            run_id=plan.run_id,
            framework=self.framework,
            started=round(self._started, 3),
            seconds=round(time.monotonic() - self._began, 3),
            max_attempts=scheduler.ledger.plan.max_attempts,
            tests=tuple(self._with_command(test, shard) for test in tests),
            containers=tuple(containers),
            raised=plan.raised,
            slots=self._most_slots,
            parallel=self._is_parallel(self._most_slots),
            load=round(contention(), 1),
            fail_on_flaky=plan.fail_on_flaky,
            tier=plan.tier,
            left_out=plan.left_out,
            last_failed=plan.last_failed,
            shard=shard,
            aborted=aborted,
            problems=tuple(problems),
            notices=tuple(self.notices),
            quarantine=plan.quarantine,
            coverage=self.coverage,
            selection=selection_of(self.settings, self.out.masker),
        )


@contextmanager
def open_run(
    settings: Settings, progress: Progress, plan: Plan | None = None, out: OutputFolder | None = None
) -> Iterator[Run]:
    """Take charge of signals and the output folder. Give another `out` to leave earlier results as they are."""
    out = out or OutputFolder(settings.out, Masker(os.environ), settings.junit)
    trace.masker = out.masker  # It learns of further secrets as the run goes.
    with Interrupts() as interrupts, out:
        yield Run(settings, out, progress, interrupts, plan)


def _preload(run: Run, shard: int) -> None:
    """Get ready for the rest of the run while another process collects the tests."""
    with suppress(Exception):  # Whoever needs the same thing meets the error again, and reports it.
        # Until that process has started, this thread would only be in the main one's way.
        time.sleep(0.05)
        has_flaked = not shard and any(FLAKY in past.letters for past in run.learning.history.tests.values())
        import_module("jenkins_resilient.reports.writing")
        if has_flaked:
            import_module("scipy.special")


def conduct(
    settings: Settings, progress: Progress, body: Callable[[Run], None], shard: int = 0, plan: Plan | None = None
) -> RunRecord:
    """Run `body` and write the reports, also after an abort or a failure of the machine.

    A shard writes no history. Given its `plan`, its record names that plan and its tests even if `body` never runs.
    """
    with open_run(settings, progress, plan) as run:

        def with_preloading(run: Run) -> None:
            preloading.start()
            body(run)

        preloading = threading.Thread(target=_preload, args=(run, shard), daemon=True)
        try:
            run.perform_for_record(with_preloading, lambda: run.record(shard), InfrastructureError)
        finally:
            if preloading.ident:
                preloading.join()
        return run.publish(run.with_slot_choice(run.record(shard)))
