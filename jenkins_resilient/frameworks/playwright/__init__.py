"""Playwright Test: each job is one run of the project's own Playwright, on tests that are chosen by their ids.

A unit is what Playwright keeps in order: a file or a block, which is a container, or a single parallel test.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Adapter, Address, Command, Event, Tools, Work, fingerprint, unloadable
from jenkins_resilient.frameworks.javascript.node import MOST_SAID, Node
from jenkins_resilient.frameworks.playwright.listing import Listing, Project, Test
from jenkins_resilient.model import Case, Discovery, with_distinct_ids
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.files import excerpt, writing

_ON_RETRY = (
    "on-first-retry",
    "on-all-retries",
    "retry-with-trace",
    "retry-with-video",
    "retain-on-failure-and-retries",
)
_NO_TESTS = "No tests found"
_MOST_FILTERS = 50  # Naming a job's files saves loading the others, but a command line has its limit.


def _escaped(text: str) -> str:
    return re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", text)


def _filter(path: Path) -> str:
    """The argument for just this file or folder. Playwright would take a plain one for any part of a path."""
    return f"/^{_escaped(path.as_posix())}($|\\/)/"


class Playwright(Adapter):
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._node = Node(tools, Path(__file__).parent)
        self._units: dict[str, list[Test]] = defaultdict(list)
        self._tests: dict[str, Test] = {}
        """By key."""
        self._projects: dict[str, Project] = {}
        self._filters: list[str] = []

    def discover(self) -> Discovery:
        self._filters = list(map(_filter, self._node.paths()))
        args = [*self._filters, *self._tools.settings.args, "--list", f"--reporter={self._node.home / 'lister.cjs'}"]
        ended = self._tools.run(self._node.command(self._node.home, {"step": "list", "args": args}))
        found = self._node.answer(Listing)
        if found is None or (ended.status and not found.errors):
            said = uncoloured(excerpt(ended.output, MOST_SAID)).strip()
            raise UsageError(f"Playwright did not start: {said}", "check its configuration, and what follows --")
        # Playwright runs no test if one file does not load.
        if errors := [error for error in found.errors if _NO_TESTS not in error.message]:
            failures = (
                unloadable(Case(each.file or "Playwright"), uncoloured(each.message), uncoloured(each.detail))
                for each in errors
            )
            return Discovery((), tuple(failures))
        self._projects = {project.name: project for project in found.projects}
        self._note_tests(found.tests)
        if any(project.video in _ON_RETRY for project in found.projects):
            self._tools.notice("Playwright records no video on jr's retries; set video to 'retain-on-failure'")
        self._tools.notice("Playwright's own reporters see only the first attempts")
        return Discovery(
            tuple(self._cases()),
            fail_on_flaky=found.fail_on_flaky or "--fail-on-flaky-tests" in self._tools.settings.args,
            max_failures=found.max_failures,
            workers=found.workers,
        )

    def _note_tests(self, tests: Sequence[Test]) -> None:
        """Titles that differ only in how they are split into blocks would give the same id."""
        for test, case in zip(tests, with_distinct_ids([Case(test.id) for test in tests]), strict=True):
            self._tests[test.key] = replace(test, id=case.id)
            self._units[self._tests[test.key].unit].append(self._tests[test.key])

    def _cases(self) -> Iterator[Case]:
        sources: dict[str, str] = {}
        for unit, (first, *_) in self._units.items():
            if first.path not in sources:
                sources[first.path] = fingerprint(str(self._node.root / first.path))
            case = Case(unit, first.file, selector=unit, source=sources[first.path], batch="Playwright", container=True)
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
        projects = {test.project for test in tests}
        # A teardown project runs only after the project that it cleans up after.
        setups = {project.name for project in self._projects.values() if project.teardown in projects - {""}}
        tests += [test for test in self._tests.values() if test.project in setups - projects]
        output, is_all = work.folder / "output", work.gates and len(tests) == len(self._tests)
        with writing(output):
            output.mkdir()
            (output / ".last-run.json").write_text(json.dumps({"failedTests": [test.key for test in tests]}))
        listed = [*self._filters, *self._tools.settings.args]
        selecting = listed if is_all else self._selecting(tests, listed, loads_all=work.gates)
        args = [*selecting, *["--last-failed"] * (not is_all), f"--output={output}", "--retries=0", "--max-failures=0"]
        args.append(f"--workers={self._tools.workers}")
        if work.retry and any(self._projects[name].trace in _ON_RETRY for name in projects):
            args.append("--trace=on")
        reporter = str(self._node.home / "reporter.cjs")
        env = {"PLAYWRIGHT_HTML_OPEN": "never", "PLAYWRIGHT_LAST_RUN_OUTPUT_FILE": str(output / ".last-run.json")}
        if work.gates:
            env["PW_TEST_REPORTER"] = reporter
        else:
            args.append(f"--reporter={reporter}")
        names = {key: {"unit": unit, "test": key if test.ordered else ""} for key, (unit, test) in asked.items()}
        # A test that only a run can find, as after globalSetup has written its data, is in no shard.
        known = list(self._tests) if selecting == listed and not is_all else None
        command = self._node.command(work.folder, {"step": "run", "args": args, "tests": names, "known": known})
        return replace(command, env=command.env | env)

    def _selecting(self, tests: Sequence[Test], listed: Sequence[str], *, loads_all: bool) -> list[str]:
        """The arguments with which the tests were listed, changed to leave these in. Their ids then narrow the run."""
        paths = dict.fromkeys(test.path for test in tests)
        served = {name for each in self._projects.values() for name in (*each.dependencies, each.teardown) if name}
        setups = dict.fromkeys(test.path for test in tests if test.project in served)
        # A setup project runs whatever the filters say, but only for the sake of a test that they leave in.
        widening = ["--project=*", "--grep=.", "--grep-invert=^$"] if setups and listed else []
        if widening or not (loads_all or len(paths) > _MOST_FILTERS):
            return [*(_filter(self._node.root / path) for path in paths), *self._tools.settings.args, *widening]
        return list(listed)

    def path(self, case: Case) -> str:
        tests = self._tests_at(Address.of(case).unit, ())
        return self._node.from_cwd(tests[0].path) if tests else case.id

    def reproduce(self, case: Case) -> Sequence[str]:
        address = Address.of(case)
        tests = self._tests_at(address.unit, [address.test] if address.test else [])
        chosen = [_escaped(tests[0].path).replace("\\/", "/")] if tests else []
        chosen += [*self._tools.settings.args, "--retries=0"]
        if tests and tests[0].project:
            chosen.append(f"--project={tests[0].project}")
        if len(tests) == 1:
            # Playwright matches the project, the file, the titles and the tags, joined by spaces.
            chosen.append(f"--grep= {'( @[^ ]+)* '.join(map(_escaped, tests[0].titles))}( @[^ ]+)*$")
        return ["npx", "--no-install", "playwright", "test", *chosen]


def create(tools: Tools) -> Adapter:
    return Playwright(tools)
