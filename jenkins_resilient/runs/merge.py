"""The merge: reads the shards' folders, and writes one set of reports and the history."""

import os
import signal
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import JrError
from jenkins_resilient.events import Progress
from jenkins_resilient.model import Attempt, Plan, RunRecord, TestResult
from jenkins_resilient.policy.shards.merging import (
    Delivery,
    admit,
    merge,
    owed_retries,
    with_retries,
)
from jenkins_resilient.policy.slots.choices import most_careful
from jenkins_resilient.reports.evidence import log_name
from jenkins_resilient.runs import coverage
from jenkins_resilient.runs.lifecycle import Run, open_run
from jenkins_resilient.runs.shards import execute_if_current
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.artifacts.offers import delivered, inside
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import RESULTS, OutputFolder, file_chunks, read_results
from jenkins_resilient.store.plan_file import PlanFile

_KEPT = "kept-shard-"


def _read(folder: Path) -> Delivery:
    try:
        return Delivery(str(folder), read_results(folder))
    except JrError as error:
        return Delivery(str(folder), trouble=error.message)


def _set_aside(folder: Path, record: RunRecord, masker: Masker) -> Path:
    """Copy a shard's results out of the way of the merged ones, which are about to replace them."""
    with OutputFolder(folder / f"{_KEPT}{record.shard}", masker) as kept:
        record = _with_evidence(record, {0: folder.resolve()}, {}, kept)
        for name, path in _setup_and_teardown_logs(folder.resolve()):
            kept.save_log(name, 1, file_chunks(path))
        if part := coverage.delivered_part(record, folder.resolve()):
            record = replace(record, coverage=coverage.keep_part(part, kept))
        kept.write_results(record, "")
    return kept.path


def keep_shard(folder: Path) -> None:
    """Save the results of a shard in the output folder of a merge that has failed, for the next merge."""
    if (record := _read(folder).record) and record.shard:
        _set_aside(folder, record, Masker(os.environ))


def _deliveries(folders: Iterable[Path], run_id: str, out: Path, masker: Masker) -> Iterator[Delivery]:
    for folder in {folder.resolve(): folder for folder in folders}.values():
        delivery = _read(folder)
        record = delivery.record
        if record and record.shard and folder.resolve() == out.resolve():
            delivery = _read(_set_aside(folder, record, masker))
        elif not (record and record.shard):
            # A folder that an earlier merge wrote over still holds its shard.
            kept = [_read(path.parent) for path in sorted(folder.glob(f"{_KEPT}*/{RESULTS}"))]
            if ours := [each for each in kept if each.record and each.record.run_id == run_id]:
                yield from ours
                continue
        yield delivery


def _setup_and_teardown_logs(folder: Path) -> Iterator[tuple[str, Path]]:
    for name in ("setup", "teardown"):
        for log in folder.glob(f"logs/{name}.*.log"):
            if path := inside(folder, f"logs/{log.name}"):
                yield name, path


def _with_evidence(
    record: RunRecord, folders: Mapping[int, Path], planned: Mapping[str, str], out: OutputFolder
) -> RunRecord:
    """Copy each attempt's log and files from its shard's folder, or from the plan, under names of our own making."""
    lost = 0

    def copy(test: str, number: int, attempt: Attempt) -> Attempt:
        nonlocal lost
        if attempt.files and attempt.shard in folders:
            attempt = out.artifacts.carry(test, number, attempt, partial(delivered, folders[attempt.shard]))
        if not attempt.log:
            return attempt
        chunks: Iterable[bytes] = ()
        if attempt.shard not in folders:
            chunks = [planned.get(attempt.log, "").encode()]
        elif log_name(attempt) and (path := inside(folders[attempt.shard], attempt.log)):
            chunks = file_chunks(path)
        log, _ = out.save_log(test, number, chunks)
        lost += not log
        return replace(attempt, log=log)

    def copied(test: TestResult) -> TestResult:
        return test.with_executions(partial(copy, test.id))

    record = replace(record, tests=tuple(map(copied, record.tests)), containers=tuple(map(copied, record.containers)))
    notice = f"logs that the shards named but did not deliver: {lost:,}"
    return replace(record, notices=(*record.notices, notice)) if lost else record


def _as_it_ended(record: RunRecord, run: Run) -> RunRecord:
    return replace(record, aborted=record.aborted or run.interrupts.signal)


def _retried(
    file: PlanFile, record: RunRecord, run: Run, covered: coverage.Sum, plan: Plan, earlier: Iterable[TestResult]
) -> RunRecord:
    def located() -> Plan:
        # Only the selector, which was masked on its way here: the identity stays that of the test that failed.
        found = {case.id: case.selector for case in run.discovery.cases}
        return replace(
            plan, cases=tuple(replace(case, selector=found.get(case.id, case.selector)) for case in plan.cases)
        )

    def body(run: Run) -> None:
        coverage.measure_a_part(run)
        if execute_if_current(file, run, located, earlier=earlier):
            covered.add(coverage.measured(run))

    def joined() -> RunRecord:
        return _as_it_ended(with_retries(file.plan, record, run.record()), run)

    run.perform_for_record(body, joined, JrError)
    return joined()


def merge_shards(
    file: PlanFile,
    folders: Iterable[Path],
    settings: Settings,
    progress: Progress,
    *,
    retries: bool = False,
    aborted: bool = False,
) -> RunRecord:
    """Merge and publish. With `retries`, the tests that failed their first attempt are retried here first."""
    plan, masker = file.plan, Masker(os.environ)
    if aborted:
        # The abort may have reached a shard before it had written anything.
        folders = [folder for folder in folders if (folder / RESULTS).exists()]
    deliveries = list(_deliveries(folders, plan.run_id, settings.out, masker))
    admitted, problems = admit(plan, len(file.shards), file.created, deliveries)
    records = [record for _, delivery in sorted(admitted.items()) if (record := delivery.record)]
    record = merge(plan, file.shards, records, time.time(), int(signal.SIGTERM) if aborted else 0)
    record = replace(record, problems=(*problems, *record.problems), selection=file.selection)
    record = replace(record, slot_choice=most_careful(each.slot_choice for each in records))
    record = replace(record, load=max((each.load for each in records), default=0.0))
    sources = {number: Path(delivery.folder).resolve() for number, delivery in admitted.items()}
    owed = owed_retries(plan, record) if retries else None
    with open_run(replace(settings, jobs=1), progress, owed[0] if owed else plan) as run:
        record = _with_evidence(record, sources, file.logs, run.out)
        for number, folder in sources.items():
            for name, path in _setup_and_teardown_logs(folder):
                run.out.save_log(f"shard {number} {name}", 1, file_chunks(path))
        covered, by_number = coverage.Sum(), {each.shard: each for each in records}
        for number, shard in enumerate(file.shards, 1):
            if shard.tests:
                covered.add_shard(number, by_number.get(number), sources.get(number))
        # Asked again, since the earlier attempts' logs have new names now.
        if owed := owed and owed_retries(plan, record):
            record = _retried(file, record, run, covered, *owed)
        else:
            record = _as_it_ended(record, run)
        return run.publish(covered.conclude(run, record))
