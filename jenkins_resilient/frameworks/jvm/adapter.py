"""The adapter for a build that comes in stages. Each job is a JVM like the one that the build tool would start."""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus, JrError, some
from jenkins_resilient.frameworks.adapter import Adapter, Address, Command, Event, Tools, Work, unloadable
from jenkins_resilient.frameworks.jvm.build import Build, Check
from jenkins_resilient.frameworks.jvm.stages import Stage, job_command, runner_jar
from jenkins_resilient.frameworks.jvm.units import Catalogue, Unit
from jenkins_resilient.model import Case, Discovery, Isolation, Problem, RunRecord, TestResult, Verdict
from jenkins_resilient.reports.junit import write_junit
from jenkins_resilient.store.files import replacing


class JvmAdapter(Adapter):
    build_case: Case
    """Stands for the build itself in the reports, if that fails."""

    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.units: dict[str, Unit] = {}
        """Those that were chosen in all stages so far."""
        self._catalogue = Catalogue(tools.settings)
        self._build: Build | None = None
        self._stage: Stage | None = None
        self._left_out = 0
        """How many of this stage's units the paths leave out, in whole or in part."""
        self._incomplete: dict[str, bool] = {}
        """For each module that has had a stage, whether some of its tests did not run here."""
        self._has_run: set[str] = set()
        self._checks: dict[Check, None] = {}
        self._was_red = self._succeeded = False
        self._addresses: dict[tuple[str, str], list[str]] = defaultdict(list)
        """By unit and label: how the test framework selects each test that was found here."""

    @abstractmethod
    def build_command(self) -> Command: ...

    @abstractmethod
    def stage(self, description: bytes) -> Stage:
        """Translate what the build has said of the stage at which it waits."""

    @abstractmethod
    def failure(self, build: Build) -> tuple[str, str] | None:
        """The message and the details, if the build has ended by failing. Wrong usage raises `UsageError`."""

    def discover(self) -> Discovery:
        if self.tools.settings.isolation is Isolation.TEST:
            self.tools.notice("each class has a JVM of its own, since its tests are known only once they run")
        self._build = Build(self.tools, self.build_command())
        return self._go_on(self._build)

    def next_stage(self, results: Sequence[TestResult], red: bool) -> Discovery:
        build, stage = self._build, self._stage
        assert build
        assert stage
        tests = [test for test in results if not test.case.container or test.verdict is not Verdict.PASSED]
        tried = {test.case.selector for test in results if test.attempts}
        missing = self._left_out + sum(unit.stage is stage and name not in tried for name, unit in self.units.items())
        self._incomplete[stage.module] = self._incomplete.get(stage.module, False) or bool(missing)
        self._has_run |= {stage.module} if tried else set()
        self._was_red |= red
        self._write_reports(stage, tests)
        # What runs elsewhere counts as skipped, so that the build does not fail for want of tests.
        counts = {
            "tests": len(tests) + missing,
            "failed": max(1, sum(test.broken for test in tests)) if red else 0,
            "skipped": sum(test.verdict is Verdict.SKIPPED for test in tests) + missing,
            "flaky": sum(test.verdict is Verdict.FLAKY for test in tests),
            # A listener's check on the whole task would misjudge a part of it.
            "complete": 0 if missing else build.offer_verdicts(tests, self.tools.settings.out),
        }
        build.answer({"stop": 0} | counts | stage.answer)
        return self._go_on(build)

    def _go_on(self, build: Build) -> Discovery:
        """Let the build run to its next stage, or to its end."""
        while isinstance(question := build.question(), Check):
            build.answer({"skip": self._skips(question)})
        if question is None:
            return self._ending(build)
        stage = self._stage = self.stage(question)
        self._checks |= dict.fromkeys(stage.checks)
        found = list(self._catalogue.units(stage))
        units = list(filter(None, map(self._catalogue.chosen, found)))
        self._left_out = len(found) - sum(not unit.methods for unit in units)
        self.units |= {unit.id: unit for unit in units}
        for fork in dict.fromkeys(unit.fork for unit in units):
            runner_jar(self.tools, fork)
        return Discovery(
            tuple(unit.case for unit in units),
            fail_on_flaky=stage.fail_on_flaky,
            max_failures=stage.max_failures,
            usual_slots=stage.slots,
            most_slots=int(stage.serial),
            is_stage=True,
        )

    def _modules_of(self, check: Check) -> list[str]:
        return [check.module] if check.module in self._incomplete else list(self._incomplete)

    def _skips(self, check: Check) -> bool:
        self._checks[check] = None
        modules = self._modules_of(check)
        skips = check.skippable and any(self._incomplete[module] for module in modules)
        runs_elsewhere = self.tools.coverage_part and self._has_run.isdisjoint(modules)
        if skips and not runs_elsewhere:
            self.tools.notice(f"{check.name} did not run, as only some of the tests that it checks have run")
        return skips

    def _ending(self, build: Build) -> Discovery:
        failure = self.failure(build)
        self._succeeded = not failure
        settled = []
        if failure and self._was_red:
            self.tools.notice(f"the build has failed, so any tests that come later in it did not run: {failure[0]}")
        elif failure:
            settled.append(unloadable(self.build_case, *failure))
        bundles: dict[str, list[str]] = defaultdict(list)
        for check in self._checks:
            modules = self._modules_of(check)
            bundles[f"{check.name} in {Path(check.module).name}"] += [
                unit.case.id for unit in self.units.values() if unit.stage.module in modules
            ]
        needed = {name: tuple(ids) for name, ids in bundles.items() if ids}
        return Discovery((), tuple(settled), bundles=needed, is_cut_short=bool(failure))

    def _write_reports(self, stage: Stage, tests: Sequence[TestResult]) -> None:
        """One file for each class, where the build tool would have put it."""
        suites: dict[str, list[TestResult]] = defaultdict(list)
        for test in tests if stage.reports else ():
            suites[test.case.suite or stage.kind].append(test)
        for suite, members in suites.items():
            seconds = sum(attempt.seconds for test in members for attempt in test.attempts)
            record = RunRecord("", suite, time.time(), seconds, 1, tuple(members))
            with replacing(Path(stage.reports, f"TEST-{suite}{stage.report_suffix}.xml")) as file:
                write_junit(record, self.tools.settings.out, file)

    def command(self, work: Work) -> Command:
        units = [self.units[name] for name in work.wanted]
        return job_command(self.tools, units[0].fork, work, list(self._lines(units, work)))

    def _lines(self, units: Sequence[Unit], work: Work) -> Iterator[tuple[str, ...]]:
        for unit in units:
            yield "unit", unit.id, *unit.classes
            yield from (("method", unit.id, method) for method in unit.methods)
            for key in work.wanted[unit.id]:
                addresses = self._addresses[unit.id, key.partition(" ")[0]]
                yield "test", unit.id, key, addresses[0] if len(addresses) == 1 else ""

    def name(self, holder: Case, event: Event) -> Case:
        self._addresses[event.unit, event.test.partition(" ")[0]].append(event.data["address"])
        case = super().name(replace(holder, id=event.unit), event)
        return replace(case, suite=self.units[event.unit].classname)

    def path(self, case: Case) -> str:
        return Address.of(case).unit

    def unit_of(self, case: Case) -> Unit | None:
        return self.units.get(Address.of(case).unit)

    def method_of(self, case: Case, unit: Unit) -> tuple[str, str]:
        """The class and method that select a test on the tool's command line. The method is empty if none does."""
        *inner, name = case.id.removeprefix(unit.id).split("::")
        method = name.partition("(")[0].partition("[")[0]
        is_own = case.parent and case.classname == "$".join([unit.classname, *inner[1:]]) and method.isidentifier()
        return (case.classname, method) if is_own else (unit.classname, "")

    def finish(self, failed: int) -> Sequence[Problem]:
        if self._succeeded and (paths := self._catalogue.unmatched()):
            remedy = "give a folder, a test's source file or its class name"
            return [Problem(f"no test class matches {some(paths)}", remedy, ExitStatus.USAGE)]
        return []

    def close(self) -> None:
        if self._build:
            with suppress(JrError):
                self._build.stop()
