"""The framework: one build, then a JVM for each job."""

import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.files import writing
from jenkins_resilient.frameworks.maven.building import Build
from jenkins_resilient.frameworks.maven.choosing import choose
from jenkins_resilient.frameworks.maven.forks import Fork
from jenkins_resilient.frameworks.maven.holders import Holder, Namer, selector_of
from jenkins_resilient.frameworks.maven.journal import EVENTS, Event, read_events
from jenkins_resilient.frameworks.maven.naming import Register
from jenkins_resilient.frameworks.maven.reading import Reader
from jenkins_resilient.frameworks.protocol import Command, Ended, Reading, Tools
from jenkins_resilient.model import Attempt, Case, Discovery, Isolation, Problem, TestResult, Verdict

_TERMS = ("owner", "method", "label", "key", "name")
_BUILD = Case("pom.xml", file="pom.xml", classname="maven", name="build")


class Maven:
    stack_signal = "SIGQUIT"

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._build = Build(tools)
        self._holders: dict[str, Holder] = {}
        self._methods: dict[str, dict[tuple[str, str], None]] = {}
        """Under `--isolation test`, the class and name of each method of a holder that can be split."""
        self._register = Register()
        self._fork_numbers: dict[Path, int] = {}

    def discover(self) -> Discovery:
        settings = self._tools.settings
        forks = self._build.run()
        if isinstance(forks, Attempt):
            return Discovery((), (TestResult(_BUILD.id, Verdict.FAILED, (forks,), _BUILD),))
        namer = Namer(settings.root)
        self._holders = {holder.id: holder for fork in forks for holder in self._holders_of(fork, namer)}
        cases = []
        for identity, owner, method in choose(list(self._holders.values()), settings):
            holder = self._holders[identity]
            if owner or identity not in self._methods:
                cases.append(holder.case(owner, method))
            else:
                optional = holder.fork.selects_groups and not holder.fork.on_platform
                cases += [holder.case(*each, optional=optional) for each in self._methods[identity]]
        return Discovery(tuple(cases))

    def _holders_of(self, fork: Fork, namer: Namer) -> list[Holder]:
        if fork.numbered("testSuiteXmlFiles"):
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

    def read(self, cases: Sequence[Case], folder: Path, ended: Ended) -> list[Reading]:
        self._fork_numbers.pop(folder, None)
        holders = self._holders_for(cases)
        return Reader(folder, ended, len(cases), self._register).read(cases, holders) if holders else []

    def finish(self) -> Sequence[Problem]:
        return self._build.finish()

    def reproduce(self, case: Case) -> Sequence[str]:
        settings, build = self._tools.settings, self._build
        program = os.path.relpath(build.maven[-1], settings.cwd)
        argv = [*build.maven[:-1], os.path.join(".", program)] if "mvnw" in Path(program).name else ["mvn"]
        if build.pom and build.pom.parent != settings.cwd:
            argv += ["-f", os.path.relpath(build.pom, settings.cwd)]
        holders = self._holders_for([case]) if case.selector else []
        if not holders:
            return [*argv, "test-compile", *settings.args]
        holder, wanted = holders[0], selector_of(case)
        execution = holder.fork.execution
        argv += ["verify" if execution.failsafe or execution.id != "default-test" else "test", *settings.args]
        if len({each.fork.execution.module for each in self._holders.values()}) > 1 or "/" in holder.id:
            argv += ["-pl", execution.coordinates, "-am", "-Dsurefire.failIfNoSpecifiedTests=false"]
            argv += ["-Dfailsafe.failIfNoSpecifiedTests=false"] * execution.failsafe
        test = holder.classname
        if wanted.owner.startswith(test) and wanted.method.isidentifier() and not holder.tied:
            # JUnit 4 counts a parameter as part of the method's name.
            test = f"{wanted.owner}#{wanted.method}{'[*]' * ('[' in wanted.name)}"
        return [*argv, f"-D{'it.' * execution.failsafe}test={test}"] if holder.classname else argv
