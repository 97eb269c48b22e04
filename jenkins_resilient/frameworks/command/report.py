"""What a job's JUnit XML says about the tests inside it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Event
from jenkins_resilient.model import Outcome, Phase
from jenkins_resilient.store.junit_reader import fold, read_report


def _tests(job: str, file: Path) -> Iterator[Event]:
    report = read_report(file)
    outputs: dict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in report.entries:
        outputs[entry.case.classname, entry.case.name].append(entry.output)
    for result in fold(report):
        case = result.case
        name = f"{case.classname}::{case.name}"
        for attempt in result.attempts:
            yield Event(
                "end",
                job,
                # A digest, since a name may hold a secret, which a selector loses on its way to another machine.
                hashlib.sha256(name.encode()).hexdigest()[:20],
                name,
                classname=case.classname,
                title=case.name,
                suite=case.suite,
                outcome=attempt.outcome,
                seconds=attempt.seconds,
                phase=attempt.phase,
                message=attempt.message,
                detail=attempt.detail,
                error=attempt.error,
                expected=attempt.expected,
                properties=attempt.properties,
                output="\n".join(filter(None, outputs[case.classname, case.name])) or None,
            )


def events(job: str, path: Path, status: int, *, died: bool) -> Iterator[Event]:
    """Neither the report nor the exit status passes alone."""
    complaint = " and wrote no report"
    tests: list[Event] = []
    try:
        if path.exists() and (path.is_dir() or path.stat().st_size):
            files = sorted(path.rglob("*.xml")) if path.is_dir() else [path]
            tests = [event for file in files for event in _tests(job, file)]
            complaint = "" if tests else " and wrote a report of no test"
    except UsageError as error:
        complaint = f", and {error.message.replace(str(path), 'its report')}"
    yield from tests
    if status and tests and all(each.outcome in (Outcome.PASSED, Outcome.SKIPPED) for each in tests):
        complaint = ", though its report shows no failure"
    if complaint and not died:
        phase = Phase.TEARDOWN if tests else Phase.COLLECT
        yield Event("fault", job, phase=phase, message=f"the command exited with status {status}{complaint}")
