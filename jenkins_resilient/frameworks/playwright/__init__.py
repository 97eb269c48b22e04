"""Playwright Test: each job is one run of the project's own Playwright, on tests that are chosen by their ids.

A unit is what Playwright keeps in order: a file or a block, which is a container, or a single parallel test.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec.json import encode
from msgspec.structs import replace

from jenkins_resilient.frameworks.adapter import Address, Command, Event, Tools, Work, fingerprint, unloadable
from jenkins_resilient.frameworks.javascript import NodeAdapter, escaped
from jenkins_resilient.model import Case, Discovery, Value, with_distinct_ids
from jenkins_resilient.reports.wording import uncoloured

_NO_TESTS = "No tests found"
_MOST_FILTERS = 50  # Naming a job's files saves loading the others, but a command line has its limit.


class Test(Value, frozen=True):
    key: str
    """Playwright's own id, a digest of the project, the file and the titles."""
    id: str
    file: str
    """With its project."""
    path: str
    """From the root."""
    project: str
    classname: str
    titles: tuple[str, ...]
    tags: frozenset[str]
    ordered: str
    """The name of the file or block whose tests run in order with it; empty for a parallel test."""
    serial: str
    """The name of the serial block that is retried whole with it, if there is one."""
    retries: int


class Project(Value, frozen=True, rename="camel"):
    name: str
    dependencies: tuple[str, ...]
    teardown: str
    traces_retries: bool
    films_retries: bool
    """These two say that its `trace` or its `video` depends on whether an attempt is a retry."""


class LoadError(Value, frozen=True):
    file: str
    message: str
    detail: str


class Listing(Value, frozen=True, rename="camel"):
    """What lister.cjs says of a project."""

    tests: tuple[Test, ...]
    errors: tuple[LoadError, ...]
    projects: tuple[Project, ...] = ()
    config_file: str = ""
    workers: int = 1
    max_failures: int = 0
    fail_on_flaky: bool = False


def _filter(path: Path) -> str:
    """The argument for just this file or folder. Playwright would take a plain one for any part of a path."""
    return f"/^{escaped(path.as_posix())}($|\\/)/"


class Playwright(NodeAdapter):
    title = "Playwright"
    scripts = Path(__file__).parent

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._units: dict[str, list[Test]] = defaultdict(list)
        self._tests: dict[str, Test] = {}
        """By key."""
        self._filming_config: Path | None = None

    def discover(self) -> Discovery:
        self._listed = [*map(_filter, self._paths()), *self._settings.args]
        found = self._list(Listing, args=self._listed)
        # Playwright runs no test if one file does not load.
        if errors := [error for error in found.errors if _NO_TESTS not in error.message]:
            failures = (
                unloadable(Case(each.file or "Playwright"), uncoloured(each.message), uncoloured(each.detail))
                for each in errors
            )
            return Discovery((), tuple(failures))
        self._projects, self._config = found.projects, Path(found.config_file)
        # Titles that differ only in how they are split into blocks would give the same id.
        for test, case in zip(found.tests, with_distinct_ids([Case(test.id) for test in found.tests]), strict=True):
            self._tests[test.key] = replace(test, id=case.id)
            self._units[test.ordered or case.id].append(self._tests[test.key])
        self._tools.notice("Playwright's own reporters see only the first attempts")
        return Discovery(
            tuple(self._cases()),
            fail_on_flaky=found.fail_on_flaky or "--fail-on-flaky-tests" in self._settings.args,
            max_failures=found.max_failures,
            workers=found.workers,
        )

    def _cases(self) -> Iterator[Case]:
        source_of = cache(fingerprint)
        for unit, (first, *_) in self._units.items():
            source = source_of(str(self._root / first.path))
            case = Case(unit, first.file, selector=unit, source=source, batch=self.title, container=True)
            yield case if first.ordered else replace(self._case(first, case), selector=first.key, batch=case.batch)

    def _case(self, test: Test, holder: Case) -> Case:
        """With the names that Playwright's JUnit reporter gives it."""
        return Case(
            test.id,
            test.file,
            classname=test.classname,
            name=" \u203a ".join(test.titles),
            suite=test.classname,
            source=holder.source,
            markers=test.tags,
            attempts=test.retries and test.retries + 1,
        )

    def name(self, holder: Case, event: Event) -> Case:
        return self._case(self._tests[event.test], holder)

    def _tests_at(self, unit: str, keys: Sequence[str]) -> list[Test]:
        """The tests that run for these of a unit: a serial block runs whole."""
        if unit in self._tests:
            return [self._tests[unit]]
        tests = self._units.get(unit, [])
        blocks = {test.serial for test in tests if test.key in keys} - {""}
        return [test for test in tests if not keys or test.key in keys or test.serial in blocks]

    def command(self, work: Work) -> Command:
        asked = {test.key: (unit, test) for unit, keys in work.wanted.items() for test in self._tests_at(unit, keys)}
        tests = [test for _, test in asked.values()]
        names = {test.project for test in tests}
        # A teardown project runs only after the project that it cleans up after.
        setups = {project.name for project in self._projects if project.teardown in names - {""}}
        tests += [test for test in self._tests.values() if test.project in setups - names]
        is_all = work.gates and len(tests) == len(self._tests)
        selecting = self._listed if is_all else self._selecting(tests, loads_all=work.gates)
        retried = [project for project in self._projects if work.retry and project.name in names]
        args = [*selecting, "--retries=0", "--max-failures=0", f"--workers={self._tools.workers}"]
        if any(project.traces_retries for project in retried):
            args.append("--trace=on")
        if any(project.films_retries for project in retried):
            args += self._filming()
        return self._command(
            work.folder,
            step="run",
            args=args,
            gates=work.gates,
            tests={key: {"unit": unit, "test": key if test.ordered else ""} for key, (unit, test) in asked.items()},
            chosen=None if is_all else [test.key for test in tests],
            # A test that only a run can find, as after globalSetup has written its data, is in no part of the plan.
            known=list(self._tests) if work.gates and not is_all else None,
            listed=self._listed,
            loadsListed=selecting == self._listed,
        )

    def _selecting(self, tests: Sequence[Test], *, loads_all: bool) -> list[str]:
        """The arguments with which the tests were listed, changed to leave these in. Their ids then narrow the run."""
        paths = dict.fromkeys(test.path for test in tests)
        served = {name for each in self._projects for name in (*each.dependencies, each.teardown) if name}
        # A setup project runs whatever the filters say, but only for the sake of a test that they leave in.
        widens = self._listed and any(test.project in served for test in tests)
        if not widens and (loads_all or len(paths) > _MOST_FILTERS):
            return self._listed
        widening = ["--project=*", "--grep=.", "--grep-invert=^$"] if widens else []
        return [*(_filter(self._root / path) for path in paths), *self._settings.args, *widening]

    def _filming(self) -> list[str]:
        """Give the arguments that turn `video` on, for which Playwright has no option but another configuration.

        Its paths start from the configuration's folder, so ours must be there too.
        """
        if not self._filming_config:
            text = (self.scripts / "filming.mjs").read_bytes().replace(b"'THEIRS'", encode(f"./{self._config.name}"))
            try:
                file, name = tempfile.mkstemp(self._config.suffix, ".jr-retry-", self._config.parent)
                self._filming_config = Path(name)
                with os.fdopen(file, "wb") as written:
                    written.write(text)
            except OSError as error:
                self.close()
                self._tools.notice(f"retries have no video, as jr cannot write beside {self._config}: {error.strerror}")
                return []
        return [f"--config={self._filming_config}"]

    def close(self) -> None:
        if self._filming_config:
            self._filming_config.unlink(missing_ok=True)
            self._filming_config = None

    def path(self, case: Case) -> str:
        tests = self._tests_at(Address.of(case).unit, ())
        return self._from_cwd(tests[0].path) if tests else case.id

    def reproduce(self, case: Case) -> Sequence[str]:
        address = Address.of(case)
        tests = self._tests_at(address.unit, [address.test] if address.test else [])
        chosen = [escaped(tests[0].path)] if tests else []
        chosen += [*self._settings.args, "--retries=0"]
        if tests and tests[0].project:
            chosen.append(f"--project={tests[0].project}")
        if len(tests) == 1:
            # Playwright matches the project, the file, the titles and the tags, joined by spaces.
            chosen.append(f"--grep= {'( @[^ ]+)* '.join(map(escaped, tests[0].titles))}( @[^ ]+)*$")
        return ["npx", "--no-install", "playwright", "test", *chosen]


create = Playwright
