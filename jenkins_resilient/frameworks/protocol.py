"""What a framework must say: what to run and what came of it, never where or how often."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from jenkins_resilient.model import Attempt, Case, Discovery, Value
from jenkins_resilient.processes.commands import Command, Ended
from jenkins_resilient.processes.host import Helper
from jenkins_resilient.settings import Settings

__all__ = ["Command", "Ended", "Framework", "Reading", "Tools"]


class Reading(Value, frozen=True):
    """What a job showed about one case. The executor adds the slot and the log, and masks it."""

    case: Case
    attempt: Attempt
    output: str | None = None
    """The case's own output, if the framework can tell it apart. None stands for all of the job's."""
    parts: tuple["Reading", ...] = ()
    """The tests found in a container, whose own attempt passes if it ran to its end, whatever its tests did."""
    files: str = ""
    """The name of the folder, beside JR_ARTIFACTS, to which the runner moved what this test left there."""


class Tools(Protocol):
    """What a framework may use to find and build its tests."""

    settings: Settings
    slots: int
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


class Framework(Protocol):
    """Built from `Tools`, once for each run."""

    stack_signal: str
    """The name of the signal that makes its processes print their stacks, sent before a hang is ended; or ""."""

    def discover(self) -> Discovery:
        """Build once and list the cases. A missing toolchain raises `UsageError`."""

    def command(self, cases: Sequence[Case], folder: Path) -> Command:
        """The command for one job. `folder` is new and empty, for its reports.

        There are several cases for a batch, a group, a file, or a retry with companions. A case found in a container
        may come from another machine, so its selector must hold all that is needed.
        """

    def progress(self, folder: Path) -> int:
        """A number that changes whenever a running job finishes one of its several cases, which restarts its limit."""

    def read(self, cases: Sequence[Case], folder: Path, ended: Ended) -> list[Reading]:
        """What the job proved. Leave out a case that did not run: it is never a pass.

        Where a job crashed or timed out, give the case in hand a `CRASHED` attempt if it is known; the executor turns
        that into `TIMED_OUT` where it applies. The executor itself charges a job that had one case.
        """

    def reproduce(self, case: Case) -> Sequence[str]:
        """The native command that runs this case alone, from the settings' `cwd`."""
