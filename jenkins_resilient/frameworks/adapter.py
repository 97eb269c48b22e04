"""What an adapter must say: which tests there are and how to run some of them, never where or how often."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

from jenkins_resilient.frameworks.journal import Event
from jenkins_resilient.model import Attempt, Case, Discovery, Outcome, Phase, Problem, TestResult, Value, Verdict
from jenkins_resilient.policy.shards.measured import Measured
from jenkins_resilient.processes.host import Command, Ended, Helper
from jenkins_resilient.settings import Settings

__all__ = ["Adapter", "Address", "Command", "Ended", "Event", "Tools", "Work", "fingerprint", "unloadable"]


class Address(Value, frozen=True):
    """How a job and its journal name a case. It must mean the same on every machine."""

    unit: str
    test: str = ""
    """The key of a test in the unit. Without one, the case is the unit itself: a container, or a single test."""

    @property
    def selector(self) -> str:
        """The value for `Case.selector`."""
        return f"{self.unit}\0{self.test}" if self.test else self.unit

    @classmethod
    def of(cls, case: Case) -> Self:
        unit, _, test = case.selector.partition("\0")
        return cls(unit, test)


class Work(Value, frozen=True):
    """What one job is to run."""

    cases: tuple[Case, ...]
    wanted: dict[str, tuple[str, ...]]
    """The units in their order, each with the keys of the tests to run. No keys stand for the whole unit."""
    folder: Path
    """New and empty, and removed after the job."""
    slot: int
    retry: bool
    gates: bool = True
    """Checks on the run as a whole apply: it makes first attempts, or repeats a failure of such a check."""

    @property
    def journal(self) -> Path:
        """The job finds this path in JR_JOURNAL."""
        return self.folder / "jr-journal.jsonl"

    @property
    def output(self) -> Path:
        """The job's standard output and error so far."""
        return self.folder / "jr-output.log"


class Tools(Protocol):
    """What an adapter may use to find and build its tests."""

    settings: Settings
    workers: int
    """How many of its own a tool is to use in a job, where `Discovery.workers` says that it has any."""
    slot_number: Callable[[int], int]
    """What the tests of a slot see in JR_SLOT. No other run on the machine has that number."""
    environment: dict[str, str]
    """What the tests will see, with the variables that the setup command handed over."""
    scratch: Path
    """A private folder that is removed after the run."""
    coverage_part: Path | None
    """Set if other machines run the rest of the suite. Coverage then goes here, as a `Measured` in JSON, unjudged."""

    def run(self, command: Command, stdout: Path | None = None) -> Ended:
        """Run a command to its end. Standard output goes to `stdout` if that is given.

        A program that cannot be started raises `UsageError`.
        """

    def helper(self, command: Command) -> Helper:
        """Start a process that stays beside the jobs. The end of the run ends it."""

    def notice(self, text: str) -> None: ...


class Adapter(ABC):
    """Made by the `create(tools)` of its package, once for each run."""

    @abstractmethod
    def discover(self) -> Discovery:
        """Build once and list the cases. A missing toolchain raises `UsageError`."""

    @abstractmethod
    def command(self, work: Work) -> Command:
        """The command for one job, which appends its events to `work.journal`."""

    @abstractmethod
    def reproduce(self, case: Case) -> Sequence[str]:
        """The native command that runs this case alone, from the settings' `cwd`."""

    def transcribe(self, work: Work, ended: Ended | None) -> Iterable[Event]:
        """Give the new events of a tool that cannot write the journal itself.

        It is called at each look at a running job, and once with `ended` after its exit.
        """
        return ()

    def name(self, holder: Case, event: Event) -> Case:
        """Describe a test that was found in `holder`. The reader adds its selector and parent."""
        return Case(
            f"{holder.id}::{event.name}",
            holder.file,
            classname=event.classname,
            name=event.title or event.name,
            suite=event.suite,
            source=holder.source,
            markers=holder.markers,
            attempts=holder.attempts,
        )

    def path(self, case: Case) -> str:
        """What `jr run` takes for this case, or for the container that holds it."""
        return case.parent or case.id

    def report_coverage(self, whole: Measured) -> str:
        """Write the tool's reports for the coverage of all machines, and return what it prints."""
        return ""

    def next_stage(self, results: Sequence[TestResult], red: bool) -> Discovery:
        """Let a build go on from a `Discovery` that `is_stage`, or fail there if that is `red`.

        `results` are those of the stage's cases that ran here. The last `Discovery` is no stage, and has no cases.
        """
        return Discovery(())

    def finish(self, failed: int) -> Sequence[Problem]:
        """Have the last word on a run that came to its end with so many failures: to judge coverage, say."""
        return ()

    def close(self) -> None:
        """Remove what is left. It is always called last, also where tests were only listed, and after an abort."""
        return


def fingerprint(path: str) -> str:
    """Give `Case.source` for a case that is a whole file. It is empty for what is no readable file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return ""


def unloadable(case: Case, message: str, detail: str) -> TestResult:
    """Give the result, for `Discovery.settled`, of what could not be built or listed. It is red, and never retried."""
    attempt = Attempt(Outcome.FAILED, 0.0, phase=Phase.COLLECT, message=message, detail=detail.strip())
    return TestResult(case.id, Verdict.FAILED, (attempt,), case)
