"""What jr and a keeper say to each other. Keepers import this only to check types, as `typing` is slow to load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

ARTIFACTS_VARIABLE = "JR_ARTIFACTS"


class Program(TypedDict):
    argv: Sequence[str]  # Only a single string goes to the shell.
    cwd: str
    env: dict[str, str]
    output: str
    stdout: str  # Empty if it goes to `output` too.
    spools: list[str]  # Further ones to drain while it runs.


class ToKeeper(TypedDict, total=False):
    start: Program
    linger: bool  # What it leaves running is not ended.
    shelter: bool  # A terminated keeper lets it finish.
    end: list[tuple[str, float]]  # Signals, or "" for none, each with the seconds to wait. SIGKILL follows.
    if_terminated: list[tuple[str, float]]
    if_jr_is_killed: Program
    tracing: bool
    quit: bool


class FromKeeper(TypedDict, total=False):
    exited: int
    foreign: bool  # It died of a SIGTERM that was not ours.
    refused: str  # Why it could not be started.
    unwritten: str  # Why some of its output is lost.
    terminated: bool  # Somebody else has terminated the keeper, or a server that it keeps.
    trace: str
