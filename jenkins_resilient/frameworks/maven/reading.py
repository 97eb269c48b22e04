"""From a job's journal to its attempts."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.maven.holders import Holder, Selector, selector_of
from jenkins_resilient.frameworks.maven.journal import CaseEvents, Event, Journal, TestEvents
from jenkins_resilient.frameworks.maven.naming import Register, xml_names
from jenkins_resilient.frameworks.protocol import Ended, Reading
from jenkins_resilient.model import Attempt, Case, Outcome, Phase
from jenkins_resilient.store.files import MEGABYTE, excerpt

MOST_OUTPUT_BYTES = 8 * MEGABYTE
_FRAME = re.compile(r"\.([\w$ ]+)\([^():\n]+:(\d{1,9})\)")
_PLATFORM_SKIP = re.compile(r"Disabled on (operating system|JRE version): ")
"""What JUnit says for @EnabledOnOs, @EnabledOnJre and their kin."""
_MACHINERY = re.compile(
    r"\n\tat (?:\S*/)?(?:jenkinsresilient|org\.apache\.maven\.surefire|(?:sun|jdk\.internal|java\.lang)\.reflect"
    r"|org\.junit\.(?:runners?|internal|platform|vintage|jupiter\.engine)|org\.testng\.internal"
    r"|java\.util\.ArrayList(?=\.forEach))\.[^\n]*"
)


def _failure(attempt: Attempt, trace: str, method: str = "") -> Attempt:
    lines = [line for function, line in _FRAME.findall(trace) if function == method]
    return replace(
        attempt,
        outcome=Outcome.FAILED,
        message=trace.partition("\n\tat ")[0].strip(),
        detail=_MACHINERY.sub("", trace).strip(),
        position=int(lines[0]) if lines else 0,
    )


def _gravity(reading: Reading) -> tuple[bool, bool]:
    return reading.attempt.failed, reading.attempt.outcome is Outcome.SKIPPED


def _in_order(run: TestEvents) -> list[str | int]:
    """Tests that run side by side start in any order, and twins must be numbered alike each time."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d{1,9})", run.start.key))]


class Reader:
    """Reads one job."""

    def __init__(self, folder: Path, ended: Ended, count: int, register: Register) -> None:
        self._journal = Journal(folder, count)
        self._ended = ended
        self._register = register
        self._size = ended.output.stat().st_size if ended.output.exists() else 0
        self._died = bool(ended.status) or not self._journal.done
        now = round(time.time() * 1000)
        if times := self._journal.times:
            # A JVM that died noted no end. Whatever the wall clock says, that came within the job's own duration.
            now = max(times[-1], min(now, times[0] + round(ended.seconds * 1000)))
        self._last = Event("", -1, now, self._size)

    def read(self, cases: Sequence[Case], holders: Sequence[Holder]) -> list[Reading]:
        journal = self._journal
        begun = [unit for unit in journal.units if unit.opened]
        if not begun and (len(cases) > 1 if journal.faults else self._died):
            return []  # The batch will be split, to find the class that is to blame.
        if self._died and begun and all(unit.closed for unit in begun):
            # It died between classes or on its way out, most likely of something that the last one left behind.
            max(reversed(begun), key=lambda unit: (unit.closed or self._last).time).closed = None
        # An error outside any class falls on those that it cut short, or else on all.
        for unit in [unit for unit in begun if not unit.closed] or begun or journal.units:
            unit.faults += journal.faults
        readings = (
            self._container(case, holder, unit) if case.container else self._retry(case, holder, unit)
            for case, holder, unit in zip(cases, holders, journal.units, strict=True)
            if unit.opened or len(cases) == 1 or not (self._died or journal.faults)
        )
        return [reading for reading in readings if reading]

    def _output(self, start: int, end: int) -> str:
        return excerpt(self._ended.output, MOST_OUTPUT_BYTES, start, end, whole_lines=True) if start < end else ""

    def _own(self, unit: CaseEvents) -> Attempt:
        """How a case fared apart from its tests."""
        first, last = unit.opened or self._last, unit.closed or self._last
        attempt = Attempt(Outcome.PASSED, max(0, last.time - first.time) / 1000, started=first.time / 1000)
        phase = Phase.TEARDOWN if any(run.last.outcome in ("passed", "failed") for run in unit.runs) else Phase.SETUP
        if self._died and not unit.closed:
            in_hand = ", ".join(run.start.name for run in unit.runs if not run.end)
            detail = f"It was running {in_hand}" if in_hand else "\n".join(fault.detail for fault in unit.faults)
            detail = f"{detail}\n{self._journal.expired}".strip()
            return replace(attempt, outcome=Outcome.CRASHED, phase=Phase.CALL if in_hand else phase, detail=detail)
        if unit.faults:
            return replace(_failure(attempt, "\n".join(fault.detail for fault in unit.faults)), phase=phase)
        if unit.skip and not unit.runs:
            return replace(attempt, outcome=Outcome.SKIPPED, message=unit.skip.detail, static=unit.skip.static)
        return attempt

    def _attempt(self, run: TestEvents) -> Attempt:
        end = run.end or self._last
        milliseconds = end.elapsed or end.time - run.start.time
        attempt = Attempt(Outcome(end.outcome or Outcome.CRASHED), max(0, milliseconds) / 1000, run.start.time / 1000)
        if end.outcome == "failed":
            return _failure(attempt, end.detail, end.method)
        if not run.end:
            return replace(attempt, detail=self._journal.expired)
        return replace(attempt, message=end.detail, static=end.static or bool(_PLATFORM_SKIP.match(end.detail)))

    def _parts(self, holder: Holder, unit: CaseEvents) -> list[tuple[TestEvents, Reading]]:
        # JUnit 4's provider lets a group of tests start and never end. Only a dead JVM leaves a test so.
        runs = [run for run in unit.runs if run.end or (self._died and not unit.closed)]
        runs.sort(key=_in_order)
        parts = []
        by_name = holder.fork.provider in ("JUnit4", "JUnitCore")
        shapes = Counter(run.last.shape for run in runs)
        for run, identity in zip(runs, self._register.ids(holder, [run.start for run in runs]), strict=True):
            event = run.last
            classname, name = xml_names(holder.fork.execution, event)
            selector = Selector(
                holder.id,
                event.owner,
                event.method,
                event.label,
                key=event.key if event.generated else "",
                name=event.name.removesuffix(f"({event.owner})") if by_name else "",
                nameless=bool(event.shape) and shapes[event.shape] > 1,
            )
            case = Case(identity, holder.file, classname, name, holder.classname, selector.encode(), holder.source)
            output = self._output(run.output_from, (run.end or self._last).at)
            parts.append((run, Reading(case, self._attempt(run), output, files=run.last.files)))
        parts = self._without_doubtful_passes(holder, parts)
        if self._journal.again and not holder.fork.on_platform:
            # Nothing tells twins apart from one JVM to the next, so one's pass must not answer for another.
            failures = {run.last.label: part.attempt for run, part in parts if part.attempt.failed}
            parts = [(run, replace(part, attempt=failures.get(run.last.label, part.attempt))) for run, part in parts]
        return sorted(parts, key=lambda part: part[0].start.time)

    def _without_doubtful_passes(
        self, holder: Holder, parts: list[tuple[TestEvents, Reading]]
    ) -> list[tuple[TestEvents, Reading]]:
        alike: dict[str, dict[str, Attempt]] = {}
        for run, part in parts:
            alike.setdefault(run.last.shape, {})[run.last.name] = part.attempt
        instead = {}
        for shape, rows in alike.items():
            if shape and len(rows) > 1:
                failed = {name: attempt.failed for name, attempt in rows.items()}
                for name in self._register.doubtful(holder, shape, failed, self._journal.again):
                    if not failed.get(name, True):
                        instead[shape, name] = next(attempt for attempt in rows.values() if attempt.failed)
        return [
            (run, replace(part, attempt=instead.get((run.last.shape, run.last.name), part.attempt)))
            for run, part in parts
        ]

    def _container(self, case: Case, holder: Holder, unit: CaseEvents) -> Reading | None:
        attempt, parts = self._own(unit), tuple(part for _, part in self._parts(holder, unit))
        if attempt.outcome is Outcome.PASSED and all(part.attempt.outcome is Outcome.SKIPPED for part in parts):
            if not parts and (wanted := selector_of(case)).owner and not wanted.optional:
                return None
            if self._journal.again:
                attempt = replace(attempt, outcome=Outcome.SKIPPED, message="none of its tests ran")
        if attempt.failed:
            start = unit.opened.at if unit.opened and len(self._journal.units) > 1 else 0
        else:
            start = unit.output_from if unit.opened else self._size
        return Reading(case, attempt, self._output(start, (unit.closed or self._last).at), parts)

    def _retry(self, case: Case, holder: Holder, unit: CaseEvents) -> Reading | None:
        """The test is known by its label. Where that has changed, every test of its method must pass in its place."""
        wanted, own, parts = selector_of(case), self._own(unit), self._parts(holder, unit)
        kin = [
            (run.last, part)
            for run, part in parts
            if (run.last.owner, run.last.method) == (wanted.owner, wanted.method)
        ]
        same = [part for event, part in kin if event.label == wanted.label] or [part for _, part in kin]
        found = max(same, key=_gravity, default=None)
        if found and not (own.failed and not found.attempt.failed):
            attempt = found.attempt
        elif own.outcome is not Outcome.PASSED:
            attempt = own
        else:
            return None
        # Tests that were skipped because this one failed must have their turn once it passes.
        others = [part for _, part in parts if part.case.id != case.id and not own.failed] if holder.tied else []
        return Reading(case, attempt, None, tuple(others))
