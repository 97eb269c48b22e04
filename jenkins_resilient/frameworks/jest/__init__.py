"""Jest: files are first-attempt jobs, and a failed test is retried alone.

One real Jest process stays beside the jobs (main.cjs), so that globalSetup runs once and coverage adds up. A job is
what Jest's own worker would be (worker.cjs).
"""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.frameworks.fingerprint import fingerprint
from jenkins_resilient.frameworks.jest import journal, options
from jenkins_resilient.frameworks.protocol import Command, Ended, Framework, Reading, Tools
from jenkins_resilient.model import Case, Discovery, Problem
from jenkins_resilient.store.files import excerpt, relative

_HERE = Path(__file__).parent
_MOST_SAID = 20_000


class Jest:
    stack_signal = ""

    def __init__(self, tools: Tools) -> None:
        node = shutil.which("node", path=tools.environment.get("PATH"))
        if not node:
            raise UsageError("cannot find the program 'node'", "install Node.js, or check PATH")
        options.check_arguments(tools.settings.args)
        self._node = node
        self._tools = tools
        self._settings = tools.settings
        self._root = self._settings.root.resolve()
        self._store = tools.scratch / "jest"
        self._wanted: list[int] = []
        self._files: dict[tuple[str, str], tuple[str, int]] = {}
        """By relative path and project: the full path, and the project's place in Jest's list."""
        self._named: set[str] = set()

    def _said(self) -> str:
        return excerpt(self._main.output, _MOST_SAID).strip()

    def _paths(self) -> list[Path]:
        paths = [self._settings.cwd / path for path in self._settings.paths]
        if missing := next(
            (given for given in self._settings.paths if not (self._settings.cwd / given).exists()), None
        ):
            raise UsageError(f"{missing} does not exist", "name files or folders; Jest's patterns and -t go after --")
        return [path.resolve() for path in paths]

    def discover(self) -> Discovery:
        paths = self._paths()
        self._store.mkdir()
        ours = (_HERE / "main.cjs", self._store, self._tools.slots, self._tools.coverage_part or "")
        argv = (self._node, *map(str, ours), *self._settings.args)
        self._main = self._tools.helper(Command(argv, self._settings.cwd))
        found = self._main.hear()
        if found is None:
            raise UsageError(
                f"Jest did not start: {self._said()}", "check its configuration, and the arguments after --"
            )
        if "unusable" in found:
            raise UsageError(found["unusable"], "install Jest 29 or newer in the project; jr never downloads it")
        for notice in options.check_settings(found["facts"]):
            self._tools.notice(notice)
        cases, asked, matched = [], set(paths), set()
        seen: Counter[tuple[str, str]] = Counter()
        for index, (path, place) in sorted(enumerate(found["files"]), key=lambda each: each[1]):
            holders = asked.intersection((Path(path), *Path(path).parents)) if asked else set()
            if asked and not holders:
                continue
            matched |= holders
            name, runner = found["projects"][place]["name"], found["projects"][place]["runner"]
            if runner:
                remedy = "leave that project out with -- --ignoreProjects NAME, or use --framework command"
                raise UsageError(f"jr cannot drive the custom Jest runner {runner}", remedy)
            from_root = Path(relative(path, self._root)).as_posix()
            seen[from_root, name] += 1
            project = name if seen[from_root, name] == 1 else f"{name} {seen[from_root, name]}".strip()
            self._files[from_root, project] = (path, place)
            self._named.add(name)
            self._wanted.append(index)
            file, selector = f"{from_root}[{project}]" if project else from_root, journal.selector(from_root, project)
            cases.append(Case(file, file, selector=selector, source=fingerprint(path), container=True))
        if cases and (idle := next((path for path in paths if path not in matched and path.is_file()), None)):
            raise UsageError(f"Jest does not take {idle} for a test file", "check testMatch and the ignore patterns")
        return Discovery(tuple(cases), max_failures=int(found["facts"]["bail"]), most_slots=found["facts"]["limit"])

    @cached_property
    def _environment(self) -> dict[str, str]:
        """Known once globalSetup has run, which waits for the first job: making a plan must start no database."""
        if not self._wanted:
            return {}
        self._main.tell({"wanted": self._wanted})
        ready = self._main.hear()
        if ready is None:
            raise InfrastructureError(f"Jest failed before any test: {self._said()}", "check its globalSetup")
        return dict(ready["env"])

    def further(self, case: Case, folder: Path) -> dict[str, Any]:
        from_root, project, test = json.loads(case.selector)
        # A file that was planned on another machine may be missing here, and then fails to load.
        path, place = self._files.get((from_root, project), (str(self._store / "missing" / from_root), 0))
        alone = bool(test) and not test.endswith(journal.WITH_FILE)
        return {"path": path, "project": place, "test": test, "alone": alone, "journal": str(folder / journal.NAME)}

    def command(self, cases: Sequence[Case], folder: Path) -> Command:
        order = json.dumps(self.further(cases[0], folder))
        argv = (self._node, str(_HERE / "worker.cjs"), str(self._store / "setup.json"), order)
        return Command(argv, self._settings.cwd, self._environment)

    def progress(self, folder: Path) -> int:
        return (folder / journal.NAME).stat().st_size if (folder / journal.NAME).exists() else 0

    def has_started(self, folder: Path) -> bool:
        return bool(self.progress(folder))

    def read(self, cases: Sequence[Case], folder: Path, ended: Ended) -> list[Reading]:
        return journal.read(cases[0], folder, ended)

    def finish(self) -> Sequence[Problem]:
        if not (self._store / "setup.json").exists():
            return ()
        self._main.tell({"finish": True})
        status, said = self._main.wait(), self._said()
        problems = [
            Problem(excerpt(late, _MOST_SAID).strip(), "await what the tests start, or stop it before they end")
            for late in sorted(self._store.glob("leftovers/*.late"))
        ]
        if status:
            message = f"after the tests, Jest exited with status {status}" + (f":\n{said}" if said else "")
            remedy = "check coverageThreshold, globalTeardown and obsolete snapshots, which 'jest -u' removes"
            problems.append(Problem(message, remedy))
        elif said:
            self._tools.notice(said)
        return problems

    def reproduce(self, case: Case) -> Sequence[str]:
        from_root, project, test = json.loads(case.selector)
        path = os.path.join(os.curdir, relative(self._root / from_root, self._settings.cwd))
        title = re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", case.name.removeprefix(" "))
        chosen = ["-t", f"^{title}$"] if test and not test.endswith(journal.WITH_FILE) else []
        chosen += ["--selectProjects", project] if project and project in self._named else []
        return ["npx", "--no-install", "jest", "--runTestsByPath", path, *self._settings.args, *chosen]


def create(tools: Tools) -> Framework:
    return Jest(tools)
