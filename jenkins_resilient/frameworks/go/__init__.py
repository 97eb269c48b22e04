"""go test: each package's binary is built once, and each top-level test runs as a process of its own."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.extras import OUTPUT
from jenkins_resilient.frameworks.go import flags, transcript
from jenkins_resilient.frameworks.go.building import Package, build
from jenkins_resilient.frameworks.go.coverage import Profile
from jenkins_resilient.frameworks.go.targets import Target, targets
from jenkins_resilient.frameworks.protocol import Command, Ended, Framework, Reading, Tools
from jenkins_resilient.model import Attempt, Case, Discovery, Isolation, Outcome, Problem, TestResult

_MAIN = "TestMain"
_PROFILE = "cover.out"
_REPLACED = ("-test.run=", "-test.v=", "-test.gocoverdir=", "-test.coverprofile=")
# Their names go into one argument, which Linux limits to 128 KB.
_LARGEST_BATCH = 500
# Under -race a binary sleeps for 1 s before it exits, to let stray goroutines race. Here every test would pay that.
_RACE_OPTIONS = "atexit_sleep_ms=50"


class GoTest:
    stack_signal = "SIGQUIT"

    def __init__(self, tools: Tools) -> None:
        if not shutil.which("go", path=tools.environment.get("PATH")):
            raise UsageError("cannot find the program 'go'", "install Go 1.20 or newer, or check PATH")
        self._tools = tools
        self._arguments, self._profile_name = flags.for_building(tools.settings.args)
        self._profile = Profile()
        self._ran = False
        self._packages: dict[str, tuple[Package, flags.Selection, Path]] = {}
        self._failed_subtests: dict[str, set[str]] = {}
        self._progress: dict[Path, tuple[int, int]] = {}

    def discover(self) -> Discovery:
        builds: dict[tuple[Path, str], list[Target]] = {}
        for target in targets(self._tools):
            narrowed = target.pattern if target.file or target.name else ""
            builds.setdefault((target.cwd, narrowed), []).append(target)
        cases: dict[str, Case] = {}
        broken: dict[str, TestResult] = {}
        for number, ((cwd, _), group) in enumerate(builds.items()):
            store = self._tools.scratch / f"go-{number}"
            # Go lists in it the packages that have no tests.
            profile = [f"-coverprofile={store}.out"] if self._profile_name else []
            patterns = list(dict.fromkeys(target.pattern for target in group))
            packages, failures = build(cwd, patterns, [*profile, *self._arguments], store, self._tools)
            self._profile.add(store.with_suffix(".out"))
            broken |= {failure.id: failure for failure in failures}
            for package in packages:
                self._packages.setdefault(package.path, (package, flags.Selection(package.arguments), cwd))
                cases |= {case.id: case for case in self._cases(package, group)}
            for target in group if not failures else ():
                if target.name and not any(target.name in package.tests for package in packages):
                    raise UsageError(f"{target.pattern} has no test {target.name}", "name a top-level test")
        return Discovery(tuple(cases.values()), tuple(broken.values()))

    def _cases(self, package: Package, wanted: Sequence[Target]) -> Iterator[Case]:
        path, selection = package.path, self._packages[package.path][1]
        narrowings = {(target.file, target.name) for target in wanted}
        shared = self._tools.settings.isolation is Isolation.WORKER
        # With no test to run, a TestMain may still be a whole suite of its own, and fail.
        for index, name in enumerate(package.tests or [_MAIN] * package.has_main):
            source = package.sources.get(name)
            file, digest = (source.file, source.digest) if source else ("", "")
            if selection.wants(name) and narrowings & {("", ""), (file, ""), ("", name), (file, name)}:
                batch = f"{path} {index // _LARGEST_BATCH}" if shared else ""
                yield Case(f"{path}::{name}", path, path, name, path, name, digest, batch=batch)

    def command(self, cases: Sequence[Case], folder: Path) -> Command:
        if cases[0].file not in self._packages:
            # It was planned on another machine, and is not built here. This proves nothing, as it should.
            return Command(("go", "list", "--", cases[0].file), self._tools.settings.cwd)
        package, selection, _ = self._packages[cases[0].file]
        names = [case.selector for case in cases]
        ours = ["-test.v=test2json"]
        if len(names) > 1 and set(names) == set(filter(selection.wants, package.tests)):
            ours += [word for word in package.arguments if word.startswith("-test.run=")]
        else:
            ours.append(f"-test.run={selection.pattern(names) or '^$'}")
        race = f"{_RACE_OPTIONS} {self._tools.environment.get('GORACE', '')}".strip()
        env = {"PWD": str(package.folder), "PATH": package.search_path, "GORACE": race}
        if package.covered:
            env["GOCOVERDIR"] = str(folder)
            ours += [f"-test.gocoverdir={folder}", f"-test.coverprofile={folder / _PROFILE}"]
        theirs = [word for word in package.arguments if not word.startswith(_REPLACED)]
        if len(cases) > 1 and cases[0].batch and self._tools.settings.isolation is Isolation.WORKER:
            theirs = ["-test.failfast", *(word for word in theirs if not word.startswith("-test.failfast"))]
        return Command((str(package.binary), *ours, *theirs), package.folder, env)

    def progress(self, folder: Path) -> int:
        seen, results = self._progress.get(folder, (0, 0))
        if (folder / OUTPUT).exists():
            with (folder / OUTPUT).open("rb") as file:
                file.seek(seen)
                news = file.read(1 << 24)
            # Only a top-level result counts, or a test that made subtests without end would never be stopped.
            lines = (piece.partition(b"\n")[0] for piece in news.split(transcript.RESULT)[1:])
            self._progress[folder] = seen, results = seen + len(news), results + sum(b"/" not in line for line in lines)
        return results

    def read(self, cases: Sequence[Case], folder: Path, ended: Ended) -> list[Reading]:
        self._progress.pop(folder, None)
        self._ran = True
        if cases[0].file not in self._packages:
            return []
        package, names = self._packages[cases[0].file][0], [case.selector for case in cases]
        if package.covered:
            self._profile.add(folder / _PROFILE)
        if names == [_MAIN] and not package.tests and not ended.status:
            return [Reading(cases[0], Attempt(Outcome.SKIPPED, ended.seconds, message="the package has no tests"))]
        return transcript.read(cases, names, ended, package.sources, self._failed_subtests)

    def finish(self) -> Sequence[Problem]:
        if not self._ran:
            return ()
        if self._profile_name:
            self._profile.write(self._tools.settings.cwd / self._profile_name)
        if percentage := self._profile.percentage:
            self._tools.notice(f"coverage: {percentage:.1f}% of statements")
        return ()

    def reproduce(self, case: Case) -> Sequence[str]:
        here = self._tools.settings.cwd.resolve()
        _, selection, cwd = self._packages.get(case.file, (None, flags.Selection(()), here))
        alone = case.selector and self._tools.settings.isolation is not Isolation.FILE
        run = ["-run", selection.pattern([case.selector])] if alone else []
        split = next((at for at, word in enumerate(self._arguments) if word == "-args"), len(self._arguments))
        move = ["-C", os.path.relpath(cwd, here)] if cwd != here else []
        before, after = self._arguments[:split], self._arguments[split:]
        return ["go", "test", *move, case.file or "./...", "-count=1", *before, *run, *after]


def create(tools: Tools) -> Framework:
    return GoTest(tools)
