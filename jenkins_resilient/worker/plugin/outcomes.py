"""From pytest's reports on one test to the attempt that the controller records."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from types import TracebackType
from typing import Any

import pytest

from jenkins_resilient.worker.plugin.describing import code_of, plain
from jenkins_resilient.worker.plugin.messages import Failure
from jenkins_resilient.worker.plugin.watchdog import RUNNER_FILE

_MOST_CHARACTERS = 200_000


def position(item: pytest.Item, trace: TracebackType | None) -> int:
    """The line at which the test's own body was when this was raised."""
    code = code_of(item)
    return next((line for frame, line in traceback.walk_tb(trace) if frame.f_code is code), 0) or 0


def _bounded(text: str) -> str:
    half = _MOST_CHARACTERS // 2
    return plain(text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}")


def explain(report: Any) -> dict[str, Any]:
    """The message and the detail of a test or collection report that did not pass."""
    if hasattr(report, "wasxfail") and report.skipped:
        return {"message": plain(report.wasxfail).removeprefix("reason: "), "expected": True}
    if isinstance(report.longrepr, tuple):
        return {"message": plain(report.longrepr[2]).removeprefix("Skipped: ")}
    detail = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:].strip() for line in detail.splitlines() if line.startswith("E ")]
    message = crash.message if crash else errors[-1] if errors else detail.strip().partition("\n")[0]
    return {"message": _bounded(message), "detail": _bounded(detail)}


def headline(error: BaseException) -> str:
    return plain(f"{type(error).__name__}: {error}")[:1000]


def stack(error: BaseException) -> str:
    found = traceback.TracebackException.from_exception(error)
    found.stack[:] = [frame for frame in found.stack if not re.search(RUNNER_FILE, frame.filename)]
    return _bounded("".join(found.format()))


def failure(check: str, since: int, error: BaseException, *, unsure: bool) -> Failure:
    return Failure(check=check, since=since, unsure=unsure, message=headline(error), detail=stack(error))


def _is_declared(item: pytest.Item, report: Any) -> bool:
    """Whether a marker or a decorator skipped it, which no earlier failure can have caused."""
    marked = report.when == "setup" and any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())
    holders = (getattr(item, name, None) for name in ("function", "cls"))
    return marked or any(getattr(holder, "__unittest_skip__", False) for holder in holders)


def summarise(item: pytest.Item, reports: Sequence[Any], left_out: Sequence[Any]) -> dict[str, Any]:
    reports = [report for report in reports if report not in left_out] if left_out else reports
    # Any other outcome, such as a plugin's "rerun", is a failure that someone meant to hide.
    failures = [report for report in reports if report.outcome != "passed" and report.outcome != "skipped"]
    if failures:
        explained = [explain(report) for report in failures]
        details = (
            f"{report.head_line} ({report.when})\n{part.get('detail', '')}"
            if len(failures) > 1
            else part.get("detail", "")
            for report, part in zip(failures, explained)
        )
        phase = failures[0].when if failures[0].when in ("setup", "teardown") else "call"
        detail = _bounded("\n\n".join(details))
        return {"outcome": "failed", "phase": phase, "message": explained[0]["message"], "detail": detail}
    for report in reports:
        if hasattr(report, "context") or report.when == "teardown":
            continue  # A subtest that was skipped does not make its test a skipped one.
        if report.skipped:
            return {"outcome": "skipped", "phase": report.when, "static": _is_declared(item, report), **explain(report)}
        if report.when == "call":
            return {"outcome": "passed"}
    return {"outcome": "failed", "message": "pytest reported no result for the test's body"}


def interruption(item: pytest.Item, error: BaseException) -> dict[str, Any]:
    """pytest.exit, KeyboardInterrupt or an error in a hook, any of which would have ended a plain pytest run."""
    cause = "pytest.exit() was called" if isinstance(error, pytest.exit.Exception) else type(error).__name__
    return {
        "outcome": "crashed",
        "position": position(item, error.__traceback__),
        "error": type(error).__qualname__,
        "message": _bounded(f"{cause} before the test ended: {error}"),
        "detail": stack(error),
    }
