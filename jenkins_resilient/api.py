"""The commands as functions."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jenkins_resilient.events import Progress
from jenkins_resilient.model import RunRecord
from jenkins_resilient.policy.diagnosis.explanations import DEFAULT_BUDGET, Diagnosis
from jenkins_resilient.runs.whole import run_suite
from jenkins_resilient.store.settings_file import load_settings
from jenkins_resilient.store.stale_reports import withdrawing_on_failure

if TYPE_CHECKING:
    from jenkins_resilient.store.history.view import HistoryView

StrPath = str | os.PathLike[str]


def run(
    paths: StrPath | Sequence[StrPath] = (),
    *,
    cwd: StrPath | None = None,
    args: Sequence[str] = (),
    jobs: int | Literal["auto"] | None = None,
    attempts: int | None = None,
    target: float | None = None,
    timeout: float | None = None,
    isolation: str | None = None,
    fail_on_flaky: bool | None = None,
    max_failures: int | None = None,
    last_failed: bool | None = None,
    shared_environment: bool | None = None,
    vet: bool | None = None,
    repeat_time: float | None = None,
    tier: str | None = None,
    out: StrPath | None = None,
    junit: StrPath | None = None,
    history: StrPath | None = None,
    python: StrPath | None = None,
    framework: str | None = None,
    command: str | None = None,
    list_command: str | None = None,
    progress: Progress | None = None,
) -> RunRecord:
    """Run a suite, write its reports and history, and return its record. Nothing is printed.

    What is not given comes from jr.toml. Relative paths start at `cwd`. A red or aborted run is returned like any
    other; wrong settings raise `UsageError`.
    """
    options = {name: value for name, value in locals().items() if name not in ("cwd", "progress")}
    folder = Path(cwd or Path.cwd())
    with withdrawing_on_failure(folder, out, junit):
        return run_suite(load_settings(folder, **options), progress or Progress())


def read_history(history: StrPath | None = None, *, cwd: StrPath | None = None) -> "HistoryView":
    """Read a history file; by default the one that `run` adds to. A missing file is an empty history."""
    from jenkins_resilient.store.history.view import HistoryView

    return HistoryView(load_settings(Path(cwd or Path.cwd()), history=history))


def why(
    test: str,
    paths: StrPath | Sequence[StrPath] = (),
    *,
    cwd: StrPath | None = None,
    args: Sequence[str] = (),
    budget: float = DEFAULT_BUDGET,
    out: StrPath | None = None,
    history: StrPath | None = None,
    timeout: float | None = None,
    python: StrPath | None = None,
    framework: str | None = None,
    command: str | None = None,
    list_command: str | None = None,
    progress: Progress | None = None,
) -> Diagnosis:
    """Find out by experiment why a test flakes. Nothing is printed, and no report or history is written.

    `out` holds the results to start from. `progress` notices each kind of experiment, and hears of each attempt.
    """
    options = {
        name: value for name, value in locals().items() if name not in ("test", "cwd", "budget", "out", "progress")
    }
    from jenkins_resilient.runs.why.investigation import explain

    settings = load_settings(Path(cwd or Path.cwd()), **options)
    return explain(settings, test, budget, settings.cwd / out if out else None, progress or Progress())
