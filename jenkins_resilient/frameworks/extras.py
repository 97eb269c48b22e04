"""What a framework may offer or use beyond `Framework`. Most need none of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from jenkins_resilient.model import Case, Problem

OUTPUT = "jr-output.log"
"""In a job's folder: its standard output and error so far, for `progress` to look at."""


@runtime_checkable
class Finishing(Protocol):
    def finish(self) -> Sequence[Problem]:
        """Called once, at the end: to merge coverage, say.

        That is also so where no job has run, as under `jr plan`, and after an abort. The result is then ignored.
        """


@runtime_checkable
class Following(Protocol):
    def follow_tests(self) -> Sequence[Problem]:
        """Called before `finish`, and only if no test that gates has failed: to run the rest of a build."""


@runtime_checkable
class SlowToStart(Protocol):
    """Its processes keep a processor busy before their first test, so they are started in turn."""

    def has_started(self, folder: Path) -> bool: ...


@runtime_checkable
class Timing(Protocol):
    """It knows which cases a job is running, so each has its own limit even where several run at once.

    It is asked this instead of `progress`, and its `read` answers for a job that was ended between or after its cases.
    """

    def in_hand(self, folder: Path) -> Mapping[str, float]:
        """The seconds that each running case has had, by id. With none, the id "" has the time since the last."""


@runtime_checkable
class Reusable(Protocol):
    """Under `auto` and `worker`, its process goes on from one case to the next.

    The process connects as a `Helper` does, and sends a message when it has finished its case: {"more": false} if it
    will take no other. The answer is what `further` returned, or {} to make it exit. Its cases have no `batch`.
    """

    def further(self, case: Case, folder: Path) -> dict[str, Any]:
        """What `command` would have said, for a process that is running already."""
