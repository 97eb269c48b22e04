"""What a framework must say: what to run and what came of it, never where or how often."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from jenkins_resilient.frameworks.adapter import Command, Ended, Tools
from jenkins_resilient.frameworks.reading import Reading
from jenkins_resilient.model import Case, Discovery

__all__ = ["Command", "Ended", "Framework", "Reading", "Tools"]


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
