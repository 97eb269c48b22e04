"""The history file, and the ways to add to it other than running tests. `database` is the one home of SQL."""

import hashlib
import os
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import TestResult, Value
from jenkins_resilient.policy.history.past import History, keys_in
from jenkins_resilient.policy.history.recording import ImportedRun, history_of_imports, merged, with_imports
from jenkins_resilient.store.files import read_bytes
from jenkins_resilient.store.history.database import load, update
from jenkins_resilient.store.junit_reader import MOST_MEGABYTES, fold, parse_report
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.ownership import OUR_SUITE

__all__ = ["Added", "ImportedRun", "import_reports", "import_runs", "load", "merge_files", "update"]


class Added(Value, frozen=True):
    results: int
    """The results of single tests that are new to the history."""
    tests: int
    """The tests that it now knows."""


@lru_cache(maxsize=256)
def _new_in(runs: bytes, old: bytes) -> int:
    return len(set(keys_in(runs)).difference(keys_in(old)))


def _added(before: History, after: History) -> Added:
    # An adopted past has changed its id, but not its alias.
    known = {past.alias: past for past in before.tests.values() if past.alias}
    results = 0
    for test, past in after.tests.items():
        old = before.tests.get(test) or known.get(past.alias)
        if not past.container:
            results += _new_in(past.runs, old.runs if old else b"")
    return Added(results, len(after.suite))


def _load_each(files: Iterable[Path]) -> Iterator[History]:
    for file in files:
        if not file.exists():
            raise UsageError(f"cannot read {file}: there is no such file", "check the path")
        yield load(file)


def merge_files(path: Path, files: Iterable[Path]) -> Added:
    """Add other histories to the one at `path`. If any cannot be read, nothing changes."""
    theirs = merged(History(), _load_each(files))
    return _added(*update(path, lambda ours: merged(ours, [theirs])))


def _masked(tests: Sequence[TestResult], masker: Masker) -> Sequence[TestResult]:
    ids = "\n".join(test.id for test in tests)
    if masker.text(ids) == ids:
        return tests
    return [
        replace(test, id=masker.text(test.id), case=replace(test.case, name=masker.text(test.case.name)))
        for test in tests
    ]


def import_runs(path: Path, runs: Iterable[ImportedRun], now: float) -> Added:
    """Record other tools' results, each test once for each key. Tests are matched by `case.classname` and `name`."""
    masker = Masker(os.environ)
    theirs = history_of_imports((replace(run, tests=_masked(run.tests, masker)) for run in runs), now)
    return _added(*update(path, lambda ours: with_imports(ours, theirs, now)))


def _reported_runs(files: Iterable[Path], recorded: Collection[int]) -> Iterator[ImportedRun]:
    for file in files:
        data = read_bytes(file, MOST_MEGABYTES)
        report = parse_report(data, str(file))
        tests = fold(report)
        if report.name == OUR_SUITE:
            # jr's own report of a run that is on record already must not count it again.
            if report.started in recorded:
                continue
            tests = [test for test in tests if test.case.suite != OUR_SUITE]
        # A copy is the same run, also with other line ends. Surefire writes no time stamp to tell runs apart by.
        key = hashlib.sha256(data.removeprefix(BOM_UTF8).translate(None, b" \t\r\n")).hexdigest()
        yield ImportedRun(key, report.started or file.stat().st_mtime, tests)


def import_reports(path: Path, files: Iterable[Path], now: float) -> Added:
    """Record each JUnit XML file as a run. If any cannot be read, nothing changes."""
    recorded = {int(started) for started in load(path).times.values()}
    return import_runs(path, _reported_runs(files, recorded), now)
