"""The one reader: what a job's journal proves about the cases that the job was given."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.adapter import Adapter, Address, Ended, Work
from jenkins_resilient.frameworks.journal import Event, Execution, Journal, UnitRecord
from jenkins_resilient.model import Attempt, Case, Outcome, Phase, Value, numbered
from jenkins_resilient.processes.slots import describe_status
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.files import MEGABYTE, excerpt
from jenkins_resilient.store.outputs import file_chunks

_MOST_OUTPUT = 32 * MEGABYTE  # A test's own output is held in memory. Beyond this, it gets the job's from disk.
_MOST_COPIES = 20  # A failure with no output of its own gets all of the job's, which a mass failure would multiply.
_LAST_WORDS = 4000  # Enough for a stack, and within what a report shows.


class Reading(Value, frozen=True):
    """What a job showed about one case. The executor adds the slot and the log, and masks it."""

    case: Case
    attempt: Attempt
    output: str | None = None
    """The case's own output. None stands for all of the job's."""
    parts: tuple["Reading", ...] = ()
    """The tests found in it, or the siblings that ran along with it."""
    files: str = ""
    attachments: tuple[str, ...] = ()
    """See `Event` for these two."""


class Ending(Value, frozen=True):
    """A failure of no single test, and the cases that it belongs to."""

    unit: str
    """Empty for the whole job."""
    attempt: Attempt
    cases: tuple[Case, ...]


class Names:
    """Gives each found test one id for the whole run, and numbers those that share a name."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._cases: dict[str, Case] = {}
        self._taken: set[str] = set()
        self.failed: set[str] = set()
        """The ids of those that have failed."""

    def know(self, case: Case) -> None:
        self._cases.setdefault(case.selector, case)
        self._taken.add(case.id)

    def case(self, holder: Case, event: Event) -> Case:
        selector = Address(event.unit, event.test).selector
        if selector not in self._cases:
            case = self._adapter.name(holder, event)
            ids = (numbered(case.id, count) for count in itertools.count(1))
            free = next(each for each in ids if each not in self._taken)
            case = replace(case, id=free, selector=selector, parent=holder.id, batch=holder.batch)
            self.know(replace(case, attempts=event.attempts, known_flaky=True) if event.attempts > 1 else case)
        return self._cases[selector]


def _attempt(event: Event, seconds: float, started: float, phase: Phase = Phase.CALL) -> Attempt:
    return Attempt(
        event.outcome,
        round(max(0.0, seconds if event.seconds is None else event.seconds), 6),
        started=round(started, 3),
        phase=event.phase or phase,
        position=event.position,
        message=uncoloured(event.message),
        detail=uncoloured(event.detail),
        error=event.error,
        final=event.final,
        static=event.static,
        expected=event.expected,
        properties=event.properties,
    )


def _worst(readings: Sequence[Reading]) -> Reading:
    """Runs of one key cannot be told apart later, so they pass only together."""
    worst = min(readings, key=lambda each: (not each.attempt.failed, each.attempt.outcome is Outcome.SKIPPED))
    seconds = round(sum(each.attempt.seconds for each in readings), 6)
    final = any(each.attempt.final for each in readings)
    return replace(worst, attempt=replace(worst.attempt, seconds=seconds, final=final))


def _as_one(faults: Sequence[Attempt]) -> Attempt:
    """The first, with the text of the others."""
    others = (each.detail or each.message for each in faults[1:])
    detail = "\n\n".join(dict.fromkeys(filter(None, [faults[0].detail, *others])))
    return replace(faults[0], detail=detail, final=any(each.final for each in faults))


def _failed_by(fault: Attempt, reading: Reading, retried: Container[str]) -> Reading:
    """A container that runs for the sake of a failed test has its own verdict already, so that test fails too."""
    if reading.case.container:
        parts = (_failed_by(fault, part, ()) if part.case.id in retried else part for part in reading.parts)
        reading = replace(reading, parts=tuple(parts))
    if reading.attempt.failed:
        return replace(reading, attempt=replace(reading.attempt, final=reading.attempt.final or fault.final))
    return replace(reading, attempt=replace(fault, seconds=reading.attempt.seconds), output=None)


def _any_failed(readings: Sequence[Reading]) -> bool:
    return any(each.attempt.failed for reading in readings for each in (reading, *reading.parts))


def last_words(output: Path) -> str:
    return uncoloured(excerpt(output, MEGABYTE)).strip()[-_LAST_WORDS:]


class Reader:
    def __init__(self, work: Work, journal: Journal, names: Names) -> None:
        self._work, self._journal, self._names = work, journal, names
        # A check that needs other tests fails a test's retry. Its last try in the whole unit then settles the matter.
        self._charges_faults = not work.gates
        self._repeats_an_ending = work.retry and work.gates
        self.cases: dict[str, dict[str, Case]] = defaultdict(dict)
        """By unit and key."""
        for case in work.cases:
            address = Address.of(case)
            self.cases[address.unit][address.test] = case
            names.know(case)
        self._unread = dict.fromkeys(self.cases)
        self._copies = 0
        self._failed = False
        self._blamed = False
        """The process has died, and a test or a unit was in hand."""

    def closed_units(self, now: float) -> list[Reading]:
        """What is settled while the job still runs. One unit waits for its end, to get the files that it leaves."""
        if self._charges_faults:
            return []
        units = self._journal.units
        closed = [unit for unit in units if unit in self._unread and units[unit].close and not units[unit].faults]
        return [reading for unit in closed[: len(self._unread) - 1] for reading in self._read(unit, now, None)]

    def conclude(self, ended: Ended, overdue: Address | None, now: float) -> tuple[list[Reading], list[Ending]]:
        """The rest, once the job has exited. `overdue` is what has reached its limit; the others are then innocent."""
        journal, readings, endings = self._journal, [], []
        for unit in [unit for unit in journal.units if unit in self._unread]:
            readings += self._read(unit, now, overdue)
        faults = [_attempt(fault, 0.0, 0.0, self._phase()) for fault in journal.faults]
        for unit, record in journal.units.items():
            if unit not in self.cases:
                faults += self._unclaimed(record)
            elif record.faults:
                fault = self._fault(record)
                cases = tuple(self.cases[unit].values())
                if self._charges_faults:
                    readings = self._charge(fault, cases, readings)
                else:
                    endings.append(Ending(unit, fault, cases))
        if not (faults or self._blamed) and (exit_fault := self._exit_fault(ended, bool(endings))):
            faults.append(exit_fault)
        if faults and self._charges_faults:
            readings = self._charge(_as_one(faults), self._work.cases, readings)
        elif faults:
            endings.append(self._job_ending(_as_one(faults)))
        return readings, endings

    def _phase(self) -> Phase:
        return Phase.TEARDOWN if self._journal.units else Phase.SETUP

    def _job_ending(self, fault: Attempt) -> Ending:
        """A check at the end of a job is retried only if a test's failure may have caused it."""
        ran = tuple(
            case for unit, cases in self.cases.items() if unit in self._journal.units for case in cases.values()
        )
        final = fault.final or (bool(ran) and not self._failed)
        return Ending("", replace(fault, final=final), ran or self._work.cases)

    def _exit_fault(self, ended: Ended, unit_failed: bool) -> Attempt | None:
        """How the process left, if its journal does not account for that."""
        journal = self._journal
        cut_short = ended.timed_out or ended.status < 0 or (bool(journal.units) and not journal.done)
        if not cut_short and (not ended.status or (journal.done and (self._failed or unit_failed))):
            return None
        said = last_words(self._work.output)
        when = "after its tests" if journal.units else "before its tests"
        message = f"the process {describe_status(ended.status)} {when}"
        outcome = Outcome.CRASHED if cut_short else Outcome.FAILED
        return Attempt(outcome, 0.0, phase=self._phase(), message=message, detail=said)

    def _charge(self, fault: Attempt, cases: Sequence[Case], readings: Sequence[Reading]) -> list[Reading]:
        self._failed = True
        ids, answered = {case.id for case in cases}, {reading.case.id for reading in readings}
        retried = self._names.failed if self._work.retry else ()
        charged = [_failed_by(fault, reading, retried) if reading.case.id in ids else reading for reading in readings]
        return charged + [Reading(case, fault) for case in cases if case.id not in answered]

    def _fault(self, record: UnitRecord) -> Attempt:
        phase = Phase.TEARDOWN if record.executions else Phase.COLLECT
        return _as_one([_attempt(fault, 0.0, record.stamp, phase) for fault in record.faults])

    def _unclaimed(self, record: UnitRecord) -> Iterator[Attempt]:
        """The failures in a unit that the tool ran of its own accord, such as a setup that others depend on."""
        for event in (*record.faults, *(each.end for each in record.executions if each.end and not each.end.retried)):
            if (attempt := _attempt(event, 0.0, record.stamp, Phase.SETUP)).failed:
                yield replace(attempt, message=f"{event.name or event.unit}: {attempt.message}")

    def _read(self, unit: str, now: float, overdue: Address | None) -> list[Reading]:
        del self._unread[unit]
        record, cases = self._journal.units[unit], self.cases[unit]
        executions, stuck = self._executions(unit, record, overdue)
        own, found = self._sort(cases, executions, now)
        whole = cases.get("")
        if whole and whole.container and not _any_failed(own):
            own = self._container(whole, record, stuck, found, now)
        elif stuck and not _any_failed([*own, *found]):
            record.faults.append(Event("fault", outcome=Outcome.CRASHED))
        if own and found:
            own[0] = replace(own[0], parts=tuple(found))
        elif _any_failed(found):
            failure = next(each for each in found if each.attempt.failed)
            record.faults.append(Event("fault", message=f"{failure.case.id}: {failure.attempt.message}"))
        self._failed = self._failed or _any_failed(own)
        self._names.failed.update(each.case.id for each in found if each.attempt.failed)
        return own

    def _executions(self, unit: str, record: UnitRecord, overdue: Address | None) -> tuple[list[Execution], bool]:
        """Those that count, and whether the unit was in hand when its process died."""
        stuck = record.close is None and (overdue is None or overdue.unit == unit)
        running = record.running
        if not stuck or (record.unfinished and not running):
            return record.executions, False
        self._blamed = True
        culprits = [running[overdue.test]] if overdue and overdue.test and overdue.test in running else running.values()
        return [*record.executions, *culprits], True

    def _sort(
        self, cases: dict[str, Case], executions: Sequence[Execution], now: float
    ) -> tuple[list[Reading], list[Reading]]:
        """The readings of the cases that were asked for, and those of the other tests of their unit."""
        first = next(iter(cases.values()))
        holder = replace(first, id=first.parent) if first.parent else first
        runs: dict[str, list[Reading]] = defaultdict(list)
        earlier: dict[str, list[Reading]] = defaultdict(list)
        for execution in executions:
            key = execution.first.test
            named = execution.first if execution.first.name or not execution.end else execution.end
            reading = self._reading(cases.get(key) or self._names.case(holder, named), execution, now)
            (earlier if execution.end and execution.end.retried else runs)[key].append(reading)
        own, found = [], []
        for key in dict.fromkeys(each.first.test for each in executions):
            last = [_worst(runs[key])] if runs[key] else []
            if key not in cases:
                found += [*earlier[key], *last]
            elif self._work.retry and last:
                own += last  # Its failure is on record already.
            else:
                own.append(_worst([*earlier[key], *last]))
        return own, found

    def _container(
        self, case: Case, record: UnitRecord, stuck: bool, found: Sequence[Reading], now: float
    ) -> list[Reading]:
        """It passes if it ran to its end without a fault, whatever its tests did."""
        seconds = round((record.heard if record.close else now) - record.opened, 6)
        if record.close:
            attempt = _attempt(replace(record.close, outcome=Outcome.PASSED), seconds, record.stamp)
        elif stuck or _any_failed(found) or record.faults:
            phase = Phase.CALL if record.unfinished else Phase.TEARDOWN if found else Phase.COLLECT
            attempt = Attempt(Outcome.CRASHED, seconds, round(record.stamp, 3), phase=phase)
        else:
            return []
        if record.faults and not self._repeats_an_ending:
            fault = self._fault(record)
            has_crashed = any(each.attempt.outcome is Outcome.CRASHED for each in found)
            attempt = replace(fault, seconds=attempt.seconds, outcome=Outcome.CRASHED if has_crashed else fault.outcome)
            if not self._charges_faults:
                record.faults.clear()
        output = record.close.output if record.close else None
        return [Reading(case, attempt, self._or_all(output, case, attempt))]

    def _reading(self, case: Case, execution: Execution, now: float) -> Reading:
        first, end = execution.first, execution.end
        if end is None:
            attempt = Attempt(Outcome.CRASHED, round(execution.seconds(now), 6), round(execution.stamp, 3))
            return Reading(case, attempt, self._between(first.at, None))
        self._blamed = self._blamed or end.outcome is Outcome.CRASHED
        started = execution.stamp - (end.seconds or 0.0) * (first is end)
        attempt = _attempt(end, execution.spent, started)
        output = end.output if end.output is not None or first is end else self._between(first.at, end.at)
        return Reading(case, attempt, self._or_all(output, case, attempt), files=end.files, attachments=end.attachments)

    def _between(self, start: int | None, end: int | None) -> str | None:
        if start is None or not self._work.output.exists():
            return None
        end = self._work.output.stat().st_size if end is None else end
        if end - start > _MOST_OUTPUT:
            return None
        return b"".join(file_chunks(self._work.output, start, end)).decode(errors="replace")

    def _or_all(self, output: str | None, case: Case, attempt: Attempt) -> str | None:
        """Without output of its own, a failure gets all of the job's, and so does the only case of a job."""
        if output is not None:
            return output
        self._copies += attempt.failed
        alone = self._work.cases == (case,)
        return None if alone or (attempt.failed and self._copies <= _MOST_COPIES) else ""
