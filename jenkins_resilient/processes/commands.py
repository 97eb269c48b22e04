"""A command to run, and how it ended."""

from pathlib import Path

from jenkins_resilient.model import Value


class Command(Value, frozen=True):
    """A program and its arguments. No shell reads them."""

    argv: tuple[str, ...]
    cwd: Path
    env: dict[str, str] = {}  # noqa: RUF012
    """Added to the run's environment."""


class Ended(Value, frozen=True):
    """A command that has ended, along with all that it started."""

    status: int
    """Negative if a signal ended it."""
    output: Path
    """Its standard output and error, of any size."""
    seconds: float
    timed_out: bool = False
    overdue: str = ""
    """The unit whose limit it was, if it was a job's."""
