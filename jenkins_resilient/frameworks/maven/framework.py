"""The framework: one build, then a JVM for each job."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.maven.building import MavenBuild
from jenkins_resilient.frameworks.maven.choosing import choose
from jenkins_resilient.frameworks.maven.demands import Tally, is_serial, max_failures, replaced
from jenkins_resilient.frameworks.maven.forks import Execution, Fork
from jenkins_resilient.frameworks.maven.holders import Holder, Namer, selector_of
from jenkins_resilient.frameworks.maven.journal import EVENTS, Event, read_events
from jenkins_resilient.frameworks.maven.naming import Register
from jenkins_resilient.frameworks.maven.reading import Reader
from jenkins_resilient.frameworks.protocol import Command, Ended, Reading, Tools
from jenkins_resilient.model import Attempt, Case, Discovery, Isolation, Problem, TestResult, Tier, Verdict
from jenkins_resilient.store.files import relative, writing

_TERMS = ("owner", "method", "label", "key", "name")
_BUILD = Case("pom.xml", file="pom.xml", classname="maven", name="build")


class Maven:
    stack_signal = "SIGQUIT"

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._build = MavenBuild(tools)
        self._holders: dict[str, Holder] = {}
        self._methods: dict[str, dict[tuple[str, str], None]] = {}
        """Under `--isolation test`, the class and name of each method of a holder that can be split."""
        self._register = Register()
        self._fork_numbers: dict[Path, int] = {}
        self._tally = Tally()
        self._unrun: dict[str, Holder] = {}
        """The cases that were found and have not run here, with their holders."""
        self._left_out: set[str] = set()
        """The modules of which the paths leave out some tests."""

    def discover(self) -> Discovery:
        settings = self._tools.settings
        forks = self._build.run()
        if isinstance(forks, Attempt):
            return Discovery((), (TestResult(_BUILD.id, Verdict.FAILED, (forks,), _BUILD),))
        self._name_replaced(fork.execution for fork in forks)
        namer = Namer(settings.root)
        self._holders = {holder.id: holder for fork in forks for holder in self._holders_of(fork, namer)}
        choices = choose(list(self._holders.values()), settings)
        left_out = self._holders.keys() - {identity for identity, owner, _ in choices if not owner}
        self._left_out = {self._holders[identity].fork.execution.module for identity in left_out}
        cases = []
        for identity, owner, method in choices:
            holder = self._holders[identity]
            if owner or identity not in self._methods:
                cases.append(holder.case(owner, method))
            else:
                optional = holder.fork.selects_groups and not holder.fork.on_platform
                cases += [holder.case(*each, optional=optional) for each in self._methods[identity]]
        self._unrun = {case.id: self._holders[selector_of(case).holder] for case in cases}
        serial = any(
            is_serial(holder.fork.execution, self._tools.slots if settings.jobs else None)
            for holder in self._unrun.values()
        )
        most = max_failures(holder.fork.execution for holder in self._unrun.values())
        return Discovery(tuple(cases), max_failures=most, most_slots=int(serial), whole_batches=serial)

    def _name_replaced(self, executions: Iterable[Execution]) -> None:
        for execution in executions:
            for text in replaced(execution, self._tools.slots if self._tools.settings.jobs else None):
                self._tools.notice(text)

    def _holders_of(self, fork: Fork, namer: Namer) -> list[Holder]:
        if fork.has_suites:
            return [namer.whole(fork)]
        holders = list(namer.classes(fork))
        for event in self._survey(fork, holders):
            holder = holders[event.unit]
            if event.shared:
                return [namer.whole(fork)]
            if event.kind == "method":
                self._methods.setdefault(holder.id, {})[event.owner or holder.classname, event.method] = None
            else:
                # Each class is a TestNG run of its own, and a suite's hooks expect to run once in a JVM.
                batch = "" if event.hooks else holder.batch
                holders[event.unit] = replace(holder, tied=holder.tied or event.ordered, batch=batch)
        for holder in holders:
            if holder.tied:
                self._methods.pop(holder.id, None)
        return holders

    def _survey(self, fork: Fork, holders: Sequence[Holder]) -> Iterator[Event]:
        splitting = self._tools.settings.isolation is Isolation.TEST
        if not (splitting or fork.has_testng):
            return
        folder = fork.folder / "survey"
        with writing(folder):
            folder.mkdir()
            terms = {"survey": "methods" if splitting else "ties"}
            command = fork.command(self._build.jar, folder, 1, (holder.classes for holder in holders), terms)
        self._tools.run(command)
        events = list(read_events(folder))
        # Half a list would leave tests out. Whole classes lose none, and their jobs will report what went wrong.
        whole = events and events[-1].kind == "done" and not any(event.kind == "fault" for event in events)
        if splitting and not whole:
            self._tools.notice(f"the tests of {fork.execution.coordinates} cannot be listed, so each class has one JVM")
        yield from (event for event in events if event.kind == "ties" or (event.kind == "method" and whole))

    def _holders_for(self, cases: Sequence[Case]) -> list[Holder]:
        """Empty if a case that was planned on another machine is not here."""
        holders = [self._holders.get(selector_of(case).holder) for case in cases]
        return [holder for holder in holders if holder] if all(holders) else []

    def services_for(self, case: Case) -> int:
        return next((holder.fork.execution.services for holder in self._holders_for([case])), 0)

    def switch_services(self, services: int) -> None:
        if any(holder.fork.execution.services for holder in self._holders.values()):
            forks = {fork.key: fork for fork in self._build.switch_services(services)}
            self._holders = {name: replace(each, fork=forks[each.fork.key]) for name, each in self._holders.items()}

    def command(self, cases: Sequence[Case], folder: Path) -> Command:
        holders = self._holders_for(cases)
        if not holders:
            return Command((sys.executable, "-c", "print('the build has no such test class')"), folder)
        number = next(each for each in itertools.count(1) if each not in self._fork_numbers.values())
        self._fork_numbers[folder] = number
        wanted = selector_of(cases[0])
        terms = {} if holders[0].tied else {name: getattr(wanted, name) for name in _TERMS}
        if terms and wanted.nameless:
            terms |= {"label": "none", "key": "", "name": ""}
        return holders[0].fork.command(self._build.jar, folder, number, (holder.classes for holder in holders), terms)

    def progress(self, folder: Path) -> int:
        try:
            return (folder / EVENTS).stat().st_size
        except FileNotFoundError:
            return 0

    def has_started(self, folder: Path) -> bool:
        return any(event.kind != "begin" for event in read_events(folder))

    def read(self, cases: Sequence[Case], folder: Path, ended: Ended) -> list[Reading]:
        self._fork_numbers.pop(folder, None)
        holders = self._holders_for(cases)
        if not holders:
            return []
        readings = Reader(folder, ended, len(cases), self._register).read(cases, holders)
        self._tally.add(holders[0].fork.execution, readings, ended.seconds)
        for reading in readings:
            self._unrun.pop(reading.case.id, None)
        return readings

    def follow_tests(self) -> Sequence[Problem]:
        partial = self._left_out | {holder.fork.execution.module for holder in self._unrun.values()}
        executions = dict.fromkeys(holder.fork.execution for holder in self._holders.values())
        if problems := self._unmet(executions, partial):
            return problems
        problems = self._build.follow_tests(partial)
        verifications = self._build.recorded("verification")
        self._name_replaced(verifications)
        problems += self._unmet(verifications, partial)
        for check in self._build.recorded("unchecked"):
            message = f"{check.goal} in {check.coordinates} did not run, as only some of the tests ran here"
            if self._is_split:
                remedy = "run all the tests on one machine, or switch the check off, as with '-- -Djacoco.skip'"
                problems.append(Problem(message, remedy))
            else:
                self._tools.notice(message)
        return problems

    @property
    def _is_split(self) -> bool:
        """Whether tests that the user asked for run elsewhere: on other shards, or in other Jenkins builds."""
        settings = self._tools.settings
        return bool(self._unrun) and settings.tier is not Tier.DAILY and not settings.last_failed

    def _unmet(self, executions: Iterable[Execution], partial: set[str]) -> list[Problem]:
        problems: list[Problem] = []
        for execution in executions:
            problems += self._tally.problems(execution, whole=execution.module not in partial)
            if execution.fail_on_flake_count and self._is_split and not self._tools.settings.fail_on_flaky:
                message = f"failOnFlakeCount in {execution.coordinates} cannot be counted across machines"
                problems.append(Problem(message, "use --fail-on-flaky, or set it to 0"))
        return problems

    def finish(self) -> Sequence[Problem]:
        return self._build.finish()

    def reproduce(self, case: Case) -> Sequence[str]:
        settings, build = self._tools.settings, self._build
        program = relative(build.maven[-1], settings.cwd)
        argv = [*build.maven[:-1], os.path.join(".", program)] if "mvnw" in Path(program).name else ["mvn"]
        if build.pom and build.pom.parent != settings.cwd:
            argv += ["-f", relative(build.pom, settings.cwd)]
        holders = self._holders_for([case]) if case.selector else []
        if not holders:
            return [*argv, "test-compile", *settings.args]
        holder, wanted = holders[0], selector_of(case)
        execution = holder.fork.execution
        argv += ["verify" if execution.failsafe or execution.id != "default-test" else "test", *settings.args]
        if len({each.fork.execution.module for each in self._holders.values()}) > 1 or "/" in holder.id:
            argv += ["-pl", execution.coordinates, "-am", "-Dsurefire.failIfNoSpecifiedTests=false"]
            if execution.failsafe:
                argv.append("-Dfailsafe.failIfNoSpecifiedTests=false")
        test = holder.classname
        if wanted.owner.startswith(test) and wanted.method.isidentifier() and not holder.tied:
            test = f"{wanted.owner}#{wanted.method}"
            if "[" in wanted.name:
                test += "[*]"  # JUnit 4 counts a parameter as part of the method's name.
        if holder.classname:
            argv.append(f"-Dit.test={test}" if execution.failsafe else f"-Dtest={test}")
        return argv
