"""The one run of the build tool, which waits for jr wherever it would run tests.

They talk through the folder in JR_BUILD, since a daemon's threads and class loaders can all reach that. The build
writes NAME.question in JSON, and waits for NAME.answer, whose lines are WORD=NUMBER. It explains in `refusal` what jr
cannot honour.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Command, Tools
from jenkins_resilient.model import TestResult, Value, Verdict
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.files import MEGABYTE, excerpt, relative, replacing, upwards, writing


class Check(Value, frozen=True):
    """A goal or task that needs all the tests of its module. In a module without tests, it needs all others."""

    name: str
    module: str
    skippable: bool


class _Heading(Value, frozen=True):
    kind: str


_RESULT_TYPES = {Verdict.PASSED: "SUCCESS", Verdict.FLAKY: "SUCCESS"}
"""As in JUnit XML, a failure that quarantine excuses counts as skipped."""


def nearest(folder: Path, *names: str) -> Path | None:
    """A file in this folder or above it, within the repository."""
    return next(filter(Path.is_file, (each / name for each in upwards(folder) for name in names)), None)


def find_program(tools: Tools, name: str, wrapper_name: str) -> tuple[str, ...]:
    """The command that starts the project's wrapper if it has one, and otherwise the tool on PATH."""
    if wrapper := nearest(tools.settings.cwd, wrapper_name):
        return (str(wrapper),) if os.access(wrapper, os.X_OK) else ("sh", str(wrapper))
    if program := shutil.which(name, path=tools.environment.get("PATH")):
        return (program,)
    raise UsageError(f"cannot find {name}", f"install it and put it on PATH, or add {wrapper_name} to the project")


def as_typed(program: Sequence[str], cwd: Path) -> list[str]:
    """What `find_program` has found, as a user would write it in `cwd`."""
    *shell, path = program
    is_wrapper = Path(path).stem.endswith("w")
    return [*shell, os.path.join(".", relative(path, cwd))] if is_wrapper else [Path(path).stem]


class Build:
    def __init__(self, tools: Tools, command: Command) -> None:
        self.folder = tools.scratch / "build"
        with writing(self.folder):
            self.folder.mkdir()
        self._process = tools.helper(replace(command, env=command.env | {"JR_BUILD": str(self.folder)}))
        self._open: Path | None = None

    @property
    def is_waiting(self) -> bool:
        return self._open is not None

    def _questions(self) -> list[Path]:
        return sorted(self.folder.glob("*.question"), key=lambda file: file.stat().st_mtime_ns)

    def question(self) -> Check | bytes | None:
        """Wait for the next check, or the description of the next stage. None means that the build has ended."""
        if not self._process.runs_until(lambda: bool(self._questions())):
            return None
        self._open = self._questions()[0]
        text = self._open.read_bytes()
        is_check = msgspec.json.decode(text, type=_Heading).kind == "check"
        return msgspec.json.decode(text, type=Check) if is_check else text

    def offer_verdicts(self, tests: Sequence[TestResult], out: Path) -> int:
        """Write them to NUMBER.verdicts in JSON, for the build's own listeners, and return that number."""
        rows = [
            {
                "className": test.case.classname or test.id,
                "name": test.case.name or test.id,
                "type": "FAILURE" if test.makes_red else _RESULT_TYPES.get(test.verdict, "SKIPPED"),
                "message": test.furthest.message if test.furthest else "",
                "log": next((str(out / attempt.log) for attempt in test.attempts[-1:] if attempt.log), ""),
                "milliseconds": round(1000 * sum(attempt.seconds for attempt in test.attempts[-1:])),
            }
            for test in tests
        ]
        number = 1 + len(list(self.folder.glob("*.verdicts")))
        with replacing(self.folder / f"{number}.verdicts") as file:
            file.write(msgspec.json.encode(rows))
        return number

    def answer(self, words: Mapping[str, int]) -> None:
        assert self._open
        with replacing(self._open.with_suffix(".answer")) as file:
            file.write("".join(f"{word}={number:d}\n" for word, number in words.items()).encode())
        self._open.unlink()
        self._open = None

    def end(self) -> tuple[int, str]:
        """The exit status and the output of a build that has ended. What it has refused raises `UsageError`."""
        status = self._process.wait()
        if (refusal := self.folder / "refusal").exists():
            raise UsageError(**msgspec.json.decode(refusal.read_bytes(), type=dict[str, str]))
        return status, uncoloured(excerpt(self._process.output, MEGABYTE))

    def stop(self) -> None:
        """Fail the stage at which it waits and any that follow, so that it stops the tests' services by itself."""
        with self._process.patient():
            while self.is_waiting:
                self.answer({"stop": 1, "skip": 1, "tests": 1, "failed": 1})
                self.question()
