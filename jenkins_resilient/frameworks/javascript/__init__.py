"""What Jest, Vitest and Playwright Test share. Each job is one run of the tool, with the tool's own workers."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Adapter, Address, Command, Tools, Work, fingerprint
from jenkins_resilient.model import Case, Discovery, Problem, Value
from jenkins_resilient.policy.shards.measured import Measured
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.files import excerpt, relative, writing

_Found = TypeVar("_Found")
_MOST_SAID = 20_000  # Enough for a table of coverage or an error with its stack.


def escaped(text: str) -> str:
    """Give the JavaScript regular expression that matches this text."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


class NodeAdapter(Adapter):
    """Starts the main.cjs in the folder `scripts` under the project's Node.js."""

    title: str
    scripts: Path

    def __init__(self, tools: Tools) -> None:
        program = shutil.which("node", path=tools.environment.get("PATH"))
        if not program:
            raise UsageError("cannot find the program 'node'", "install Node.js, or check PATH")
        self._program, self._tools, self._settings = program, tools, tools.settings
        self._root = tools.settings.root.resolve()
        # The tools put whatever is outside of a node_modules through the project's transformers.
        self._home = tools.scratch / "node_modules" / "jenkins-resilient"
        with writing(self._home):
            self._home.mkdir(parents=True, exist_ok=True)
            for script in (*Path(__file__).parent.glob("*.cjs"), *self.scripts.glob("*.[cm]js")):
                shutil.copyfile(script, self._home / script.name)

    def _command(self, folder: Path, **order: Any) -> Command:
        """Compose the command for main.cjs, whose processes all find their `order` through JR_ORDER."""
        file = folder / "order.json"
        with writing(file):
            file.write_text(json.dumps({"root": str(self._root), "args": self._settings.args, **order}))
        return Command((self._program, str(self._home / "main.cjs")), self._settings.cwd, {"JR_ORDER": str(file)})

    def _run(self, **order: Any) -> tuple[bool, str]:
        """Run a step other than a job, and give whether it went well and what it said."""
        ended = self._tools.run(self._command(self._home, **order))
        return not (ended.status or ended.timed_out), uncoloured(excerpt(ended.output, _MOST_SAID)).strip()

    def _list(self, kind: type[_Found], **order: Any) -> _Found:
        """Run the step `list`, and give its answer. A step that fails must say why in the answer's `errors`."""
        well, said = self._run(step="list", **order)
        file = self._home / "order.json.answer"
        found = msgspec.json.decode(file.read_bytes(), type=kind) if file.exists() else None
        if found is None or not (well or getattr(found, "errors", False)):
            raise UsageError(f"{self.title} did not start: {said}", "check its configuration, and what follows --")
        return found

    def _paths(self) -> list[Path]:
        """Give the files and folders that the user has named."""
        cwd, paths = self._settings.cwd, self._settings.paths
        if missing := next((given for given in paths if not (cwd / given).exists()), None):
            raise UsageError(f"{missing} does not exist", "name files or folders; the tool's own filters go after --")
        return [(cwd / path).resolve() for path in paths]

    def _from_cwd(self, file: str) -> str:
        """Turn a path from the root into an argument that no tool takes for an option."""
        return f"./{Path(relative(self._root / file, self._settings.cwd)).as_posix()}"


class File(Value, frozen=True):
    unit: str
    path: str
    """From the root."""
    project: str
    attempts: int = 0
    """What its project's own setting for retries allows."""


class Listing(Value, frozen=True, rename="camel"):
    files: tuple[File, ...]
    workers: int
    """How many the tool would use."""
    most_workers: int = 0
    """The limit that the project has set, if any."""
    bail: int = 0
    reporters: tuple[str, ...] = ()
    """The project's own."""


class FileAdapter(NodeAdapter):
    """For a tool whose units are files, and whose tests are known only by running them."""

    def discover(self) -> Discovery:
        paths, found = self._paths(), self._list(Listing)
        if found.reporters:
            self._tools.notice(f"these reporters see only the first attempts: {', '.join(found.reporters)}")
        self._usual_workers = found.workers
        self._files = {file.unit: file for file in sorted(found.files, key=lambda file: file.unit)}
        cases = tuple(self._cases(paths))
        return Discovery(cases, max_failures=found.bail, most_slots=found.most_workers, workers=found.workers)

    def _cases(self, paths: Sequence[Path]) -> Iterator[Case]:
        matched: set[Path] = set()
        for unit, file in self._files.items():
            path = (self._root / file.path).resolve()
            holders = {path, *path.parents}.intersection(paths)
            matched |= holders
            if holders or not paths:
                source = fingerprint(str(path))
                yield Case(
                    unit, unit, selector=unit, source=source, batch=self.title, container=True, attempts=file.attempts
                )
        if matched and (idle := next((path for path in paths if path not in matched and path.is_file()), None)):
            raise UsageError(f"{self.title} does not take {idle} for a test file", "check its patterns for test files")

    def command(self, work: Work) -> Command:
        return self._command(
            work.folder,
            step="run",
            wanted=work.wanted,
            titles=[escaped(case.name) for case in work.cases if case.parent],
            retry=work.retry,
            gates=work.gates,
            workers=self._tools.workers,
            usualWorkers=self._usual_workers,
            slots=[self._tools.slot_number(slot) for slot in range(1, self._tools.workers + 1)],
        )

    def finish(self, failed: int) -> Sequence[Problem]:
        if not (self._home / "coverage").exists():
            return ()
        well, said = self._run(step="cover", part=str(self._tools.coverage_part or ""))
        if not well:
            message = f"{self.title} fails the coverage of all attempts:\n{said}"
            return [Problem(message, "cover more, or lower the threshold")]
        if said and not self._tools.coverage_part:
            self._tools.notice(said)
        return ()

    def report_coverage(self, whole: Measured) -> str:
        merged = {name: json.loads(file.istanbul) for name, file in whole.files.items() if file.istanbul}
        well, said = self._run(step="cover", merged=merged)
        if not well:
            raise UsageError(f"{self.title} cannot write them: {said}")
        return said

    def _file_of(self, case: Case) -> File | None:
        return self._files.get(Address.of(case).unit)

    def path(self, case: Case) -> str:
        file = self._file_of(case)
        return self._from_cwd(file.path) if file else case.id
