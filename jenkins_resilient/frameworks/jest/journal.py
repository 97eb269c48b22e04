"""What a job's journal proves. worker.cjs writes a line as each test starts and ends, and one for the file."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from jenkins_resilient.frameworks.protocol import Ended, Reading
from jenkins_resilient.model import Attempt, Case, Outcome, Phase
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.files import MEGABYTE
from jenkins_resilient.store.outputs import file_chunks

NAME = "journal.jsonl"
_OUTCOMES = {"passed": Outcome.PASSED, "pending": Outcome.SKIPPED, "skipped": Outcome.SKIPPED, "todo": Outcome.SKIPPED}
_RUNNER_FRAME = re.compile(
    r"^ +at .*(node_modules[/\\](@jest|jest-(circus|runner|runtime|resolve|each)|expect)[/\\]"
    r"|node:internal|\(<anonymous>\)|frameworks[/\\]jest[/\\]).*\n?",
    re.M,
)
WITH_FILE = "+file"
"""Ends the key of a test that an uncaught error failed. Any test may be the cause, so all of them run again."""
_UNCOPIED = "Under jr, tests get only plain data from globalSetup's globals, and so not: {}. Use process.env."
_MOST_OUTPUT = 32 * MEGABYTE


def _entries(folder: Path) -> list[dict[str, Any]]:
    entries = []
    with suppress(FileNotFoundError, ValueError), (folder / NAME).open("rb") as file:
        for line in file:  # The last is cut short if the process was killed while writing it.
            entries.append(json.loads(line))
    return [entry for entry in entries if entry]


def _failure(errors: list[str], case: Case, seconds: float, phase: Phase) -> Attempt:
    detail = _RUNNER_FRAME.sub("", uncoloured("\n\n".join(dict.fromkeys(errors)))).strip()
    first = uncoloured(errors[0]) if errors else "it failed"
    message = re.split(r"\n +at ", first)[0].strip().removeprefix("Error: ")
    # The outermost frame in the file is the test's body.
    lines = re.findall(rf"{re.escape(os.path.basename(path_of(case)))}:(\d{{1,9}}):\d", first)
    position = int(lines[-1]) if lines and phase is Phase.CALL else 0
    return Attempt(Outcome.FAILED, seconds, phase=phase, position=position, message=message, detail=detail)


def _attempt(test: dict[str, Any], case: Case) -> Attempt:
    seconds = (test.get("ms") or 0) / 1000
    if outcome := _OUTCOMES.get(test["status"]):
        message = "todo" if test["status"] == "todo" else ""
        return Attempt(outcome, seconds, message=message, static=outcome is Outcome.SKIPPED and test["static"])
    return _failure(test["errors"], case, seconds, Phase(test.get("phase", "call")))


def selector(path: str, project: str, test: str = "") -> str:
    return json.dumps([path, project, test])


def path_of(case: Case) -> str:
    return str(json.loads(case.selector)[0])


def _key(test: dict[str, Any]) -> str:
    return str(test["key"]) + (WITH_FILE if test.get("stray") else "")


def _parts(file: Case, tests: list[dict[str, Any]], ended: Ended) -> tuple[Reading, ...]:
    """With the names that jest-junit gives them by default."""
    path, project, _ = json.loads(file.selector)
    tests = sorted(tests, key=lambda test: test["order"])
    suite = tests[0]["names"][0] if tests and len(tests[0]["names"]) > 1 else "undefined"
    parts = []
    for test in tests:
        if not test["deselected"]:
            *blocks, title = test["names"]
            name, key = f"{' '.join(blocks)} {title}", selector(path, project, _key(test))
            case = Case(f"{file.id}::{' > '.join(test['names'])}", file.file, name, name, suite, key, file.source)
            start, end = test.get("from", 0), test.get("to", 0)
            chunks = file_chunks(ended.output, max(start, end - _MOST_OUTPUT), end) if end > start else ()
            attempt = _attempt(test, case)
            output = b"".join(chunks).decode(errors="replace")
            parts.append(Reading(case, attempt, output, files=test.get("files", "")))
    return tuple(parts)


def _crash(case: Case, entries: list[dict[str, Any]], ended: Ended) -> Reading:
    finished = [entry["ended"] for entry in entries if "ended" in entry]
    keys = {test["key"] for test in finished}
    running = [entry["started"] for entry in entries if "started" in entry and entry["started"]["key"] not in keys]
    detail = "\n".join(f"While running: {' > '.join(test['names'])}" for test in running)
    phase = Phase.CALL if running else Phase.TEARDOWN if finished else Phase.COLLECT
    attempt = Attempt(Outcome.CRASHED, ended.seconds, phase=phase, detail=detail)
    # Only the failures are passed on, as evidence. The file must run again, and then all of its tests are counted.
    failures = [test for test in finished if test["status"] == "failed" and test["key"].endswith("-1-1")]
    return Reading(case, attempt, parts=_parts(case, failures, ended) if case.container else ())


def read(case: Case, folder: Path, ended: Ended) -> list[Reading]:
    entries = _entries(folder)
    if ended.status or not entries or "file" not in entries[-1]:
        return [_crash(case, entries, ended)]
    tests, error = entries[-1]["file"]["tests"], entries[-1]["file"]["error"]
    if uncopied := entries[-1]["file"]["uncopied"]:
        for test in tests:
            test["errors"].append(_UNCOPIED.format(", ".join(uncopied)))
    outside = _failure([error], case, ended.seconds, Phase.TEARDOWN if tests else Phase.COLLECT) if error else None
    if case.container:
        return [Reading(case, outside or Attempt(Outcome.PASSED, ended.seconds), parts=_parts(case, tests, ended))]
    key = json.loads(case.selector)[2].removesuffix(WITH_FILE)
    own = next((_attempt(test, case) for test in tests if test["key"] == key), None)
    # This time the uncaught error may have struck another test.
    outside = outside or next((_attempt(test, case) for test in tests if test.get("stray")), None)
    if outside and not (own and own.failed):
        return [Reading(case, outside)]
    return [Reading(case, own)] if own else []
