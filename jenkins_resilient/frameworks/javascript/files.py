"""The adapter for a tool whose units are files, and whose tests are known only by running them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Adapter, Address, Command, Tools, Work, fingerprint
from jenkins_resilient.frameworks.javascript.node import MOST_SAID, Node
from jenkins_resilient.model import Case, Discovery, Problem, Value
from jenkins_resilient.policy.shards.measured import Measured
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.files import excerpt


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


def exact_pattern(name: str) -> str:
    """A JavaScript regular expression for just this text."""
    return "^" + re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", name) + "$"


class FileAdapter(Adapter):
    title: str

    def __init__(self, tools: Tools, scripts: Path) -> None:
        self._tools = tools
        self._node = Node(tools, scripts)
        self._coverage = self._node.home / "coverage"
        """Each job leaves what it has measured here."""
        self._files: dict[str, File] = {}
        self._usual_workers = 0

    def _run(self, order: dict[str, Any]) -> tuple[bool, str]:
        """Whether a step other than a job went well, and what it said."""
        ended = self._tools.run(self._node.command(self._node.home, {"coverage": str(self._coverage), **order}))
        return not (ended.status or ended.timed_out), uncoloured(excerpt(ended.output, MOST_SAID)).strip()

    def discover(self) -> Discovery:
        paths = self._node.paths()
        well, said = self._run({"step": "list"})
        found = self._node.answer(Listing)
        if not (well and found):
            raise UsageError(f"{self.title} did not start: {said}", "check its configuration, and what follows --")
        if found.reporters:
            self._tools.notice(f"these reporters see only the first attempts: {', '.join(found.reporters)}")
        self._usual_workers = found.workers
        self._files = {file.unit: file for file in sorted(found.files, key=lambda file: file.unit)}
        cases = tuple(self._cases(paths))
        return Discovery(cases, max_failures=found.bail, most_slots=found.most_workers, workers=found.workers)

    def _cases(self, paths: Sequence[Path]) -> Iterator[Case]:
        matched: set[Path] = set()
        for unit, file in self._files.items():
            path = (self._node.root / file.path).resolve()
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
        order = {
            "step": "run",
            "wanted": work.wanted,
            "titles": [case.name for case in work.cases if case.parent],
            "retry": work.retry,
            "gates": work.gates,
            "workers": self._tools.workers,
            "usualWorkers": self._usual_workers,
            "slots": [self._tools.slot_number(slot) for slot in range(1, self._tools.workers + 1)],
            "coverage": str(self._coverage),
        }
        return self._node.command(work.folder, order)

    def finish(self, failed: int) -> Sequence[Problem]:
        if not self._coverage.exists():
            return ()
        well, said = self._run({"step": "cover", "part": str(self._tools.coverage_part or "")})
        if not well:
            return [
                Problem(
                    f"{self.title} fails the coverage of all attempts:\n{said}", "cover more, or lower the threshold"
                )
            ]
        if said and not self._tools.coverage_part:
            self._tools.notice(said)
        return ()

    def report_coverage(self, whole: Measured) -> str:
        merged = {name: json.loads(file.istanbul) for name, file in whole.files.items() if file.istanbul}
        well, said = self._run({"step": "cover", "merged": merged})
        if not well:
            raise UsageError(f"{self.title} cannot write them: {said}")
        return said

    def _file_of(self, case: Case) -> File | None:
        return self._files.get(Address.of(case).unit)

    def path(self, case: Case) -> str:
        file = self._file_of(case)
        return self._node.from_cwd(file.path) if file else case.id
