"""What a job's JUnit XML says about the tests inside it."""

import hashlib
import re
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.protocol import Ended, Reading
from jenkins_resilient.model import Attempt, Case, Outcome, Phase
from jenkins_resilient.store.junit_reader import fold, read_report

# Each failure's log gets all of the job's output, which a mass failure would multiply.
_MOST_COPIES = 20


def argument(case: Case) -> str:
    """What stands for {} in the job that runs this case."""
    return case.selector.partition(" ")[2] if case.parent else case.selector


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).lower()


def _as_one(attempts: list[Attempt]) -> Attempt:
    """Entries of one name cannot be told apart in a later run, whose order may differ, so they pass only together."""
    worst = min(attempts, key=lambda attempt: (not attempt.failed, attempt.outcome is Outcome.SKIPPED))
    return replace(worst, seconds=round(sum(attempt.seconds for attempt in attempts), 6))


def _tests(job: Case, path: Path) -> list[Reading]:
    found: dict[str, tuple[Case, list[Attempt]]] = {}
    outputs: dict[tuple[str, str], list[str]] = {}
    holder = job.parent or job.id
    spelling = _letters(holder)
    for file in sorted(path.rglob("*.xml")) if path.is_dir() else [path]:
        report = read_report(file)
        for entry in report.entries:
            outputs.setdefault((entry.case.classname, entry.case.name), []).append(entry.output)
        for result in fold(report):
            classname, name = result.case.classname, result.case.name
            # Many tools name the class after the file, which the id has already.
            plain = name and (classname == name or _letters(classname) in spelling)
            test = f"{holder}::{name}" if plain else f"{holder}::{classname}::{name}"
            # A digest, since a name may hold a secret, which a selector loses on its way to another machine.
            digest = hashlib.sha256(test[len(holder) :].encode()).hexdigest()[:20]
            case = Case(test, job.file, classname, name, result.case.suite, f"{digest} {argument(job)}", job.source)
            found.setdefault(test, (case, []))[1].extend(result.attempts)
    tests = [(case, _as_one(attempts)) for case, attempts in found.values()]
    few = sum(attempt.failed for _, attempt in tests) <= _MOST_COPIES
    readings = []
    for case, attempt in tests:
        own = "\n".join(filter(None, outputs.get((case.classname, case.name), ())))
        readings.append(Reading(case, attempt, None if attempt.failed and few and not own else own))
    return readings


def read(case: Case, path: Path, ended: Ended) -> Reading:
    """`case` is the job, or a test found in it. The other tests that ran come back as its parts."""
    outcome = Outcome.CRASHED if ended.status < 0 or ended.timed_out else Outcome.FAILED

    def failure(message: str, phase: Phase = Phase.COLLECT) -> Attempt:
        return Attempt(outcome, ended.seconds, phase=phase, message=message if outcome is Outcome.FAILED else "")

    exited = f"the command exited with status {ended.status}"
    try:
        tests = _tests(case, path) if path.exists() and (path.is_dir() or path.stat().st_size) else None
    except UsageError as error:
        return Reading(case, failure(f"{exited}, and {error.message.replace(str(path), 'its report')}"))
    if not tests:
        return Reading(case, failure(f"{exited} and wrote {'no report' if tests is None else 'a report of no test'}"))
    if outcome is Outcome.CRASHED or (ended.status and not any(test.attempt.failed for test in tests)):
        # Only the job's own retry could clear it of such an ending, so here a test's retry proves nothing.
        attempt = failure(f"{exited}, though its report shows no failure", Phase.TEARDOWN)
        return Reading(case, attempt, parts=tuple(tests) if case.container else ())
    if case.container:
        return Reading(case, Attempt(Outcome.PASSED, ended.seconds), parts=tuple(tests))
    others = tuple(test for test in tests if test.case.selector != case.selector)
    own = next((test for test in tests if test.case.selector == case.selector), None)
    own = own or Reading(case, failure("it was not in the report when its job ran again"))
    return Reading(case, own.attempt, own.output, others)
