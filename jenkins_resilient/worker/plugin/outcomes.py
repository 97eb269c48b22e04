"""What an attempt comes to: its outcome, and its output, files and stacks, which must also outlive a crash."""

from __future__ import annotations

import faulthandler
import inspect
import io
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from faulthandler import cancel_dump_traceback_later, dump_traceback_later
from functools import partial
from os import listdir, mkdir, rename
from os.path import islink, join
from time import perf_counter
from types import CodeType, TracebackType
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import checks, internals
from jenkins_resilient.worker.plugin.messages import RUNNER_FILE, Failure, JobOrder, Source, spools
from jenkins_resilient.worker.spool import Spool

_MOST_CHARACTERS = 200_000  # More than anyone reads of one failure.
# Of one phase's output, pytest's report holds only so much, from its end. The attempt's log has all of it.
_MOST_BYTES = 8 << 20


def plain(value: object) -> str:
    """As text that can be written as UTF-8: with no lone surrogate."""
    return str(value).encode(errors="backslashreplace").decode()


def relative(path: str, start: str) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return path  # It is on another drive.


def code_of(item: pytest.Item) -> CodeType | None:
    function = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    return code if isinstance(code, CodeType) else None


def position(item: pytest.Item, trace: TracebackType | None) -> int:
    """The line at which the test's own body was when this was raised."""
    code = code_of(item)
    return next((line for frame, line in traceback.walk_tb(trace) if frame.f_code is code), 0) or 0


def exit_status(error: BaseException) -> int:
    """That of a process which this ends."""
    code = getattr(error, "code", 1)
    return code if isinstance(code, int) else int(code is not None)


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


def stack(error: BaseException) -> str:
    found = traceback.TracebackException.from_exception(error)
    found.stack[:] = [frame for frame in found.stack if not re.search(RUNNER_FILE, frame.filename)]
    return _bounded("".join(found.format()))


def failure(check: str, since: int, error: BaseException, *, unsure: bool) -> Failure:
    message = plain(f"{type(error).__name__}: {error}")[:1000]
    return Failure(check=check, since=since, unsure=unsure, message=message, detail=stack(error))


def _is_declared(item: pytest.Item, report: Any) -> bool:
    """Whether a marker or a decorator skipped it, which no earlier failure can have caused."""
    marked = report.when == "setup" and any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())
    holders = (getattr(item, name, None) for name in ("function", "cls"))
    return marked or any(getattr(holder, "__unittest_skip__", False) for holder in holders)


def summarise(item: pytest.Item, reports: Sequence[Any]) -> dict[str, Any]:
    """The fields of its attempt."""
    # Any other outcome, such as a plugin's "rerun", is a failure that someone meant to hide.
    failures = [report for report in reports if report.outcome != "passed" and report.outcome != "skipped"]
    if failures:
        explained = [explain(report) for report in failures]
        details = [part.get("detail", "") for part in explained]
        if len(failures) > 1:
            details = [f"{report.head_line} ({report.when})\n{text}" for report, text in zip(failures, details)]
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


class Capture:
    """pytest's own files would be lost in a crash, and emptied by a write to /dev/stderr, so it is given ours."""

    def __init__(self, config: pytest.Config, output: str) -> None:
        paths = spools(output)
        self._spools = [Spool(path) for path in paths]
        self._readers = [io.FileIO(os.open(path, os.O_RDONLY), closefd=False) for path in paths[:2]]
        self._read = [0, 0]
        self.redirected = False
        # Unless a plugin may want to tell the two streams apart, they stay in the order in which they were written.
        apart = checks.wants_reports(config) or checks.implementing(config, "pytest_runtest_makereport")
        for index, capture in enumerate(internals.descriptor_captures(config)):
            with self._spools[index if apart else 0].writer() as writer:
                internals.redirect_capture(capture, writer, partial(self._news, index) if apart or index == 0 else str)
            self.redirected = True

    def restart(self) -> list[int]:
        """Pass over what has been written so far."""
        self._read = [spool.drain() for spool in self._spools[:2]]
        return self.sizes()

    def sizes(self) -> list[int]:
        """Where each file ends for the test that has just run."""
        return [*self._read, self._spools[2].drain()]

    def _news(self, index: int) -> str:
        start, end = self._read[index], self._spools[index].drain()
        if end <= start:
            return ""
        self._read[index], reader = end, self._readers[index]
        start = reader.seek(max(start, end - _MOST_BYTES))
        return reader.read(end - start).decode(errors="replace")


def hand_over_files(job: JobOrder, number: int) -> str:
    """Move what a test has left in JR_ARTIFACTS to a new folder, and name that. Nothing is named if it is empty.

    A process keeps its one JR_ARTIFACTS, so that a path that a module or a wide fixture has remembered stays good.
    """
    folder = job["artifacts"]
    try:
        if not (names := listdir(folder)):
            return ""
    except OSError:
        names = []
    handed = f"{folder}-{os.path.basename(job['basetemp'])}-{number}"
    with suppress(OSError):
        if names and not islink(folder):
            mkdir(handed)
            for name in names:
                with suppress(OSError):  # Windows does not move a file that is open.
                    rename(join(folder, name), join(handed, name))
            return handed
        # The test has removed the folder, or put something else in its place.
        with suppress(FileNotFoundError):
            rename(folder, handed)
        mkdir(folder)
    return handed


def source_in(fixture: Any, request: pytest.FixtureRequest, outcome: Any) -> Source | None:
    """The folder that a fixture has just given to the test, if it is `tmp_path` or Playwright's output folder."""
    if fixture.argname not in ("tmp_path", "output_path") or outcome.excinfo:
        return None
    folder, module = outcome.get_result(), str(getattr(fixture.func, "__module__", ""))
    if internals.is_kept_tmp_path(module, request.config):
        return Source(folder=str(folder), name="tmp_path", since=-1, if_failed=True)
    is_playwrights = module.startswith("pytest_playwright") or "_artifacts_recorder" in request.fixturenames
    if fixture.argname == "output_path" and is_playwrights:
        return Source(folder=os.path.abspath(folder), name="", since=_last_change(folder), if_failed=False)
    return None


def _last_change(folder: str) -> int:
    """Playwright's folder is named after the test, so it may hold files of a namesake or of an earlier attempt."""
    try:
        return max((entry.stat().st_mtime_ns for entry in os.scandir(folder)), default=-1)
    except OSError:
        return -1


class Watchdog:
    """Writes every thread's stack when a test crashes, is terminated or reaches its limit.

    A timer also gets those of a test that blocks all signals, but costs a thread, so only retries have one.
    """

    # In a tuple, where libraries that freeze time do not find it.
    clock = (perf_counter,)

    def __init__(self, log: int) -> None:
        self._log, self._due = log, 0.0
        faulthandler.enable(log)
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, log, chain=True)
            # Python warns a test that forks of the timer's thread, and its child would wait for that thread at exit.
            os.register_at_fork(before=self.stop)

    def set(self, seconds: float, *, retry: bool) -> None:
        if retry or sys.platform == "win32":
            self._due = self.clock[0]() + seconds
            self.resume()

    def stop(self) -> None:
        if self._due:
            cancel_dump_traceback_later()
        self._due = 0.0

    def resume(self) -> None:
        if self._due:
            left = min(max(self._due - self.clock[0](), 0.001), threading.TIMEOUT_MAX / 2)
            dump_traceback_later(left, file=self._log)
