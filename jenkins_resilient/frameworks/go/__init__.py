"""go test: each package's binary is built once, and its tests share a process as far as the flags and slots allow."""

import random
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Adapter, Address, Command, Ended, Event, Tools, Work
from jenkins_resilient.frameworks.go import flags
from jenkins_resilient.frameworks.go.building import MAIN, build
from jenkins_resilient.frameworks.go.runner import Runner
from jenkins_resilient.frameworks.go.targets import Target, ask_go, targets
from jenkins_resilient.frameworks.go.transcriber import Transcriber
from jenkins_resilient.model import Case, Discovery, Isolation, Outcome, Problem, TestResult
from jenkins_resilient.policy.shards.measured import Measured
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.processes.slots import describe_status
from jenkins_resilient.store.cover_profile import CoverProfile
from jenkins_resilient.store.files import relative, replacing, writing
from jenkins_resilient.worker.removal import remove_tree

_PROFILE = "cover.out"
# The seed is a marker of each case, so that it travels with the plan to every shard and build.
_SEED = "-shuffle="
# Under -race a binary sleeps for 1 s before it exits, to let stray goroutines race. That is too much for every test.
_BRIEF_RACE = "atexit_sleep_ms=50"
# Under go test, t.Deadline() has a value. Other packages get no timeout, whose timer would hide a deadlock from Go.
_FAR_OFF = "24h"


def _seed(case: Case) -> str:
    return next((marker.removeprefix(_SEED) for marker in case.markers if marker.startswith(_SEED)), "")


class GoTest(Adapter):
    def __init__(self, tools: Tools) -> None:
        if not shutil.which("go", path=tools.environment.get("PATH")):
            raise UsageError("cannot find the program 'go'", "install Go 1.20 or newer, or check PATH")
        self._tools = tools
        self._isolation = tools.settings.isolation
        # `go env -w` keeps settings outside of the environment.
        goflags, self._gotmpdir = ask_go(tools, tools.settings.cwd, "env", "GOFLAGS", "GOTMPDIR")
        self._flags = flags.for_building(tools.settings.args, goflags)
        shuffle = self._flags.values.get("shuffle", "off")
        seed = random.randrange(1 << 62) if shuffle == "on" else shuffle
        self._markers = frozenset([f"{_SEED}{seed}"] if shuffle != "off" else [])
        # These flags are about how a package's tests meet each other, which takes one process for all of them.
        as_one = bool(self._markers or self._flags.values.keys() & {"race", "parallel"})
        self._grouped = as_one and self._isolation is not Isolation.TEST
        processors = tools.environment.get("GOMAXPROCS", "")
        self._processors = (processors.isdecimal() and int(processors)) or available_cpus()
        self._home: Path | None = None
        self._profile = CoverProfile()
        self._ran = False
        self._runners: dict[str, Runner] = {}
        self._jobs: dict[Path, Transcriber] = {}

    def discover(self) -> Discovery:
        builds: dict[tuple[Path, str], list[Target]] = {}
        for target in targets(self._tools):
            narrowed = target.pattern if target.file or target.name else ""
            builds.setdefault((target.cwd, narrowed), []).append(target)
        # People set GOTMPDIR where the temporary folder is too small, or forbids running programs.
        parent = (self._tools.settings.cwd / self._gotmpdir).resolve() if self._gotmpdir else self._tools.scratch
        if not parent.is_dir():
            raise UsageError(f"GOTMPDIR names {parent}, which is no folder", "create it, or unset GOTMPDIR")
        with writing(parent):
            self._home = Path(tempfile.mkdtemp(prefix="jr-go-", dir=parent))
        cases: dict[str, Case] = {}
        broken: dict[str, TestResult] = {}
        for number, ((cwd, _), group) in enumerate(builds.items()):
            store = self._home / str(number)
            patterns = list(dict.fromkeys(target.pattern for target in group))
            packages, failures = build(cwd, patterns, self._flags, store, self._tools)
            self._profile.add(store.with_suffix(".out"))
            broken |= {failure.id: failure for failure in failures}
            for package in packages:
                runner = self._runners.setdefault(package.path, Runner(package, self._flags, cwd))
                cases |= {case.id: case for case in self._cases(runner, group)}
            for target in group if not failures else ():
                if target.name and not any(target.name in package.tests for package in packages):
                    raise UsageError(f"{target.pattern} has no test {target.name}", "name a top-level test")
        return Discovery(
            tuple(cases.values()),
            tuple(broken.values()),
            max_failures=int("failfast" in self._flags.values),
            # The default of -p is GOMAXPROCS.
            usual_slots=self._flags.number("p", self._processors),
            most_slots=self._flags.number("p", int(self._tools.environment.get("GOMAXPROCS") == "1")),
            # A package's tests count on taking turns, and what one leaves running may only fail during another.
            whole_batches=self._tools.settings.jobs is None,
        )

    def _cases(self, runner: Runner, wanted: Sequence[Target]) -> Iterator[Case]:
        package, path = runner.package, runner.package.path
        narrowings = {(target.file, target.name) for target in wanted}
        group = path if self._grouped else ""
        # Where each test has a process, -parallel would otherwise limit nothing.
        locks = frozenset([f"go test -parallel {path}"] if "parallel" in self._flags.values else [])
        names = runner.wanted
        if not package.tests:
            # With no test to run, a TestMain may still be a whole suite of its own.
            names = [MAIN] if package.has_main and runner.selection.wants(MAIN) else []
        if not names and ("", "") in narrowings:
            # go test starts it all the same, and init or TestMain may fail. A container that passes is no test.
            yield Case(path, path, path, MAIN, path, f"{path}::{MAIN}", container=True)
        for name in names:
            source = package.sources.get(name)
            file, digest = (source.file, source.digest) if source else ("", "")
            if narrowings & {("", ""), (file, ""), ("", name), (file, name)}:
                naming = (f"{path}::{name}", path, path, name, path, f"{path}::{name}")
                yield Case(*naming, digest, self._markers, batch=path, group=group, locks=locks)

    def command(self, work: Work) -> Command:
        cases = work.cases
        runner = self._runners.get(cases[0].file)
        if not runner:
            # It was planned on another machine, and is not built here. This proves nothing, as it should.
            return Command(("go", "list", "--", cases[0].file), self._tools.settings.cwd)
        package = runner.package
        wanted = {unit.rpartition("::")[2]: keys for unit, keys in work.wanted.items()}
        self._jobs[work.folder] = Transcriber(package, wanted, work.output, self._flags.rounds)
        ours = {"v": "test2json", **runner.selecting(wanted)}
        env = {"PWD": str(package.folder), "PATH": package.search_path}
        if seed := _seed(cases[0]):
            ours["shuffle"] = seed
        if package.reads_deadline and "timeout" not in self._flags.values:
            ours["timeout"] = _FAR_OFF
        if self._isolation is Isolation.TEST:
            env["GORACE"] = f"{_BRIEF_RACE} {self._tools.environment.get('GORACE', '')}".strip()
        if package.covered:
            env["GOCOVERDIR"] = str(work.folder)
            ours |= {"gocoverdir": str(work.folder), "coverprofile": str(work.folder / _PROFILE)}
        words = [f"-test.{name}={value}" for name, value in ours.items()]
        # Under -failfast, a parallel test passes without its subtests once any other test has failed.
        words += flags.without({*ours, "failfast"}, package.arguments, for_binary=True)
        return Command((str(package.binary), *words), package.folder, env)

    def transcribe(self, work: Work, ended: Ended | None) -> Iterator[Event]:
        if not (transcriber := self._jobs.get(work.folder)):
            return
        events = list(transcriber.events(ended))
        if ended:
            del self._jobs[work.folder]
            runner = self._runners[work.cases[0].file]
            runner.learn(transcriber.transcript)
            self._ran = True
            self._profile.add(work.folder / _PROFILE)
            if theirs := self._flags.values.get("gocoverdir"):
                _copy_counters(work.folder, runner.package.folder / theirs)
            if work.cases[0].name == MAIN and MAIN not in runner.package.tests:
                events = _without_tests(work.cases[0], ended, events)
        yield from events

    def name(self, holder: Case, event: Event) -> Case:
        case = super().name(holder, event)
        return replace(case, id=f"{holder.id}/{event.test}", classname=holder.file, suite=holder.file)

    def close(self) -> None:
        if self._home:
            remove_tree(self._home)

    def finish(self, failed: int) -> Sequence[Problem]:
        if not self._ran:
            return ()
        values = self._flags.values
        if "coverprofile" in values:
            self._profile.write(self._tools.settings.cwd / values.get("outputdir", "") / values["coverprofile"])
        if self._tools.coverage_part and ("coverprofile" in values or not self._profile.empty):
            with replacing(self._tools.coverage_part) as file:
                file.write(msgspec.json.encode(Measured(profile=self._profile.text().decode())))
        elif percentage := self._profile.percentage:
            self._tools.notice(f"coverage: {percentage:.1f}% of statements")
        parallelism = self._flags.number("parallel") or self._processors
        return [problem for runner in self._runners.values() for problem in runner.problems(parallelism)]

    def reproduce(self, case: Case) -> Sequence[str]:
        here, runner = self._tools.settings.cwd.resolve(), self._runners.get(case.file)
        ours = {} if "count" in self._flags.values else {"count": "1"}
        if seed := _seed(case):
            ours["shuffle"] = seed
        if case.selector and not (self._grouped or case.container or case.ending or self._isolation is Isolation.FILE):
            selection = runner.selection if runner else flags.NameFilter(())
            ours["run"] = flags.exactly(case.name) if case.parent else selection.pattern([case.name])
        words = [f"-{name}={value}" for name, value in ours.items() if value]
        words += flags.without(ours, self._flags.words)
        move = ["-C", relative(runner.cwd, here)] if runner and runner.cwd != here else []
        return ["go", "test", *move, case.file or "./...", *words, *self._flags.rest]


def _copy_counters(job: Path, wanted: Path) -> None:
    """For -test.gocoverdir. A job has a folder of its own, or its profile would count the earlier jobs again."""
    with writing(wanted):
        for file in [*job.glob("covmeta.*"), *job.glob("covcounters.*")]:
            shutil.copyfile(file, wanted / file.name)


def _without_tests(case: Case, ended: Ended, events: Sequence[Event]) -> list[Event]:
    """The case stands for the process itself, so whatever fails there is its own failure."""
    unit = Address.of(case).unit
    failure = next((event for event in events if event.kind == "fault"), None)
    if not failure and (ended.status or ended.timed_out):
        failure = Event("fault", message=f"the process {describe_status(ended.status)}")
    if case.container:
        results = [replace(failure, unit=unit)] if failure else []
    else:
        skip = Event("end", outcome=Outcome.SKIPPED, message="the package has no tests")
        results = [replace(failure or skip, kind="end", unit=unit, seconds=ended.seconds)]
    return [*results, Event("close", unit), Event("done")]


create = GoTest
