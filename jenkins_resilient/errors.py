"""Errors that name their cause and their remedy, and the exit statuses."""

from collections.abc import Collection
from enum import IntEnum
from itertools import islice


class ExitStatus(IntEnum):
    GREEN = 0
    RED = 1
    USAGE = 2
    INFRASTRUCTURE = 3
    NO_TESTS = 5


class JrError(Exception):
    """Something that the user can put right. Only the command line prints it."""

    status = ExitStatus.INFRASTRUCTURE

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}" if self.remedy else self.message


class UsageError(JrError, ValueError):
    """Wrong usage, settings or input file."""

    status = ExitStatus.USAGE


class InfrastructureError(JrError):
    """The machine, the network or jr itself failed; the tests are not to blame."""


class Aborted(BaseException):
    """A signal asked the run to stop."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


def some(names: Collection[str], most: int = 3) -> str:
    """Name a few of many."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(islice(names, most)) + rest
