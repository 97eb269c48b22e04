"""Runs each job as the command that an adapter composes, and reports what its journal proves."""

import itertools
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

from msgspec.structs import replace

from jenkins_resilient.events import Assignment, AttemptFinished, EndingFailed, EndingUnchecked, Event, Job
from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.frameworks.adapter import Adapter, Address, Ended, Work
from jenkins_resilient.frameworks.artifacts import JobFiles
from jenkins_resilient.frameworks.journal import Journal
from jenkins_resilient.frameworks.reading import Ending, Names, Reader, Reading, last_words
from jenkins_resilient.frameworks.suite import Suite
from jenkins_resilient.frameworks.traits import Traits
from jenkins_resilient.model import Attempt, Case, Discovery, Outcome, Phase, Problem, TestResult, Value, numbered
from jenkins_resilient.policy.terms import Rulebook
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.links import Link
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.processes.slots import Running, describe_status
from jenkins_resilient.store.files import writing
from jenkins_resilient.store.outputs import OutputFolder, file_chunks
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE, ToKeeper
from jenkins_resilient.worker.removal import remove_tree
from jenkins_resilient.worker.spool import drained_size

_MOST_STARTING_SECONDS = 1.0  # A process that takes longer to start is waiting for something else than a processor.


class _Clock(Value, frozen=True):
    address: Address
    """What is to blame if it runs out. The unit is empty for the job as a whole."""
    spent: float
    timeout: float
    learned: float | None = None


@dataclass(slots=True)
class _Progress:
    """Of one running job."""

    work: Work
    journal: Journal
    reader: Reader
    files: JobFiles
    asked: dict[str, dict[str, Assignment]]
    """By unit and key."""
    ending: Assignment | None
    """The ending that the job repeats."""
    nearest: Address
    """What is nearest to its limit."""

    def clocks(self, outside: float, now: float) -> Iterator[_Clock]:
        """Give the limits of what the journal has in hand. `outside` is that for what is no assignment."""
        for unit, record in self.journal.open.items():
            asked = self.asked.get(unit, {})
            whole, full = asked.get(""), max((each.timeout for each in asked.values()), default=outside)
            if whole and whole.case.container and whole.learned:
                # It was learned from the whole container, whereas the full limit is each test's.
                yield _Clock(Address(unit), now - record.opened, full, whole.learned)
            for key, execution in record.running.items():
                timeout, learned = (asked[key].timeout, asked[key].learned) if key in asked else (full, None)
                yield _Clock(Address(unit, key), execution.seconds(now), timeout, learned)
            if not record.unfinished:
                yield _Clock(Address(unit), now - record.heard, full)


class AdapterExecutor(Suite):
    def __init__(self, host: Host, out: OutputFolder, adapter: Adapter, traits: Traits) -> None:
        super().__init__(host, out)
        self.stack_signal = traits.stack_signal
        self._adapter, self._traits = adapter, traits
        self._names = Names(adapter)
        self._rulebook = Rulebook(host.settings.rule, host.settings.timeout)
        self._keepers: dict[int, Link] = {}
        self._progress: dict[int, _Progress] = {}
        self._queued: deque[Job] = deque()
        self._endings: Counter[str] = Counter()
        self._failed_starts: set[str] = set()
        self._cpus = available_cpus()

    def discover(self) -> Discovery:
        return self.out.keep_discovery(self._adapter.discover())

    def next_stage(self, results: Sequence[TestResult], red: bool) -> Discovery:
        return self.out.keep_discovery(self._adapter.next_stage(results, red))

    def reproduce(self, case: Case) -> Sequence[str]:
        return self._adapter.reproduce(case)

    def path(self, case: Case) -> str:
        return self._adapter.path(case)

    def finish(self, failed: int) -> list[Problem]:
        try:
            return [replace(each, message=self.out.masker.text(each.message)) for each in self._adapter.finish(failed)]
        finally:
            self._adapter.close()

    def release(self) -> None:
        self._adapter.close()

    def start(self, job: Job) -> None:
        self._queued.append(job)
        self._start_queued()

    def wait(self, seconds: float) -> list[Event]:
        self._start_queued()
        return super().wait(seconds)

    def _start_queued(self) -> None:
        """Processes that start all at once share the processors, and are all late. In turn, only the last one is."""
        while self._queued and not (self._traits.starts_in_turn and self._starting() >= self._cpus):
            self._launch(self._queued.popleft())

    def _starting(self) -> int:
        new = (slot for slot, each in self.running.items() if each.seconds < _MOST_STARTING_SECONDS)
        return sum(not self._progress[slot].journal.units for slot in new)

    def _launch(self, job: Job) -> None:
        tests = [each for each in job.assignments if not each.case.ending]
        ending = next((each for each in job.assignments if each.case.ending), None)
        asked: dict[str, dict[str, Assignment]] = {}
        for assignment in tests:
            address = Address.of(assignment.case)
            asked.setdefault(address.unit, {})[address.test] = assignment
        wanted = {unit: () if "" in keys else tuple(keys) for unit, keys in asked.items()}
        cases, gates = tuple(each.case for each in tests), not job.retry or ending is not None
        work = Work(cases, wanted, self.host.path("job"), job.slot, job.retry, gates)
        with writing(work.folder):
            work.folder.mkdir()
            command = self._adapter.command(work)
        if job.slot not in self._keepers or self._keepers[job.slot].closed:
            self._keepers[job.slot] = self.host.keeper(self.listener(job.slot))
        running = self.track(job, self._keepers[job.slot], work.output)
        journal = Journal(work.journal, time.monotonic())
        reader = Reader(work, journal, self._names)
        files = JobFiles(self.host.path("files"))
        self._progress[job.slot] = _Progress(work, journal, reader, files, asked, ending, Address(""))
        ours = {"JR_JOURNAL": str(work.journal), ARTIFACTS_VARIABLE: str(files.folder)}
        env = command.env | ours | self.variables(job)
        running.keeper.send(ToKeeper(start=self.host.program(command.argv, command.cwd, env, work.output)))

    def _catch_up(self, progress: _Progress, ended: Ended | None) -> float:
        now = time.monotonic()
        progress.journal.catch_up(now)
        for event in self._adapter.transcribe(progress.work, ended):
            progress.journal.add(event, now)
        return now

    def inspect(self, running: Running) -> None:
        """Report the units that have closed, and give the job the limit that will strike first."""
        if not running.keeper.connected_at:
            return
        progress = self._progress[running.job.slot]
        now = self._catch_up(progress, None)
        if progress.journal.heard == now:
            self._report(running, 0, progress.reader.closed_units(now))
        full = max(self._traits.least_outside_seconds, *(each.timeout for each in running.job.assignments))
        idle = _Clock(Address(""), now - progress.journal.heard, full)
        clock = min(progress.clocks(full, now), key=lambda one: (one.learned or one.timeout) - one.spent, default=idle)
        progress.nearest = clock.address
        running.set_limit(clock.timeout, clock.learned)
        running.since -= clock.spent

    def conclude(self, running: Running, status: int) -> str:
        progress = self._progress[running.job.slot]
        drained_size(running.output)
        overdue = progress.nearest if running.timed_out else None
        # A job that we have ended has not passed, even if it then exits with 0.
        ended = Ended(status, running.output, running.seconds, bool(running.stopped), overdue.unit if overdue else "")
        now = self._catch_up(progress, ended)
        readings, endings = progress.reader.conclude(ended, overdue, now)
        self._report(running, status, readings, at_end=True)
        if progress.ending:
            self._answer_ending(running, status, progress.ending, endings)
        else:
            self._report_endings(running, status, endings)
        said = last_words(running.output)[-500:] if running.owed else ""
        remove_tree(progress.work.folder)
        remove_tree(self._progress.pop(running.job.slot).files.home)
        if not running.owed:
            return ""
        return f"its job {describe_status(status)} without running it" + (said and f": {said}")

    def _answer_ending(self, running: Running, status: int, ending: Assignment, failures: Sequence[Ending]) -> None:
        """It has passed only if the job ran all of its tests, and its checks saw them."""
        journal = self._progress[running.job.slot].journal
        if failures:
            reading = Reading(ending.case, failures[0].attempt)
        elif journal.done and not journal.unchecked and len(running.owed) == 1:
            reading = Reading(ending.case, Attempt(Outcome.PASSED, 0.0), "")
        else:
            return
        running.owed.remove(ending)
        self.emit(AttemptFinished(running.job.id, ending.case.id, self._keep(running, status, ending, reading)))

    def _report_endings(self, running: Running, status: int, endings: Sequence[Ending]) -> None:
        progress = self._progress[running.job.slot]
        for ending in endings:
            owner = self._owner(ending.cases)
            if ending.attempt.phase is not Phase.TEARDOWN:
                # Its tests have no result, and are tried again. One row tells why.
                if owner in self._failed_starts:
                    continue
                self._failed_starts.add(owner)
            case = self._ending_case(ending.unit, ending.cases)
            attempt = replace(ending.attempt, shared_with=tuple(each.id for each in ending.cases))
            kept = self._keep(running, status, Assignment(case, 1, 0), Reading(case, attempt))
            self.emit(EndingFailed(running.job.id, case, kept))
        if progress.journal.unchecked and not (endings or running.job.retry):
            owed = {each.case.id for each in running.owed}
            if ran := [case for case in progress.work.cases if case.id not in owed]:
                case, tests = self._ending_case("", ran), tuple(case.id for case in ran)
                self.emit(EndingUnchecked(running.job.id, case, tests, progress.journal.unchecked))

    def _owner(self, cases: Sequence[Case]) -> str:
        """The file or package that the cases share, or else the tool."""
        owners = {case.file or case.parent or case.id for case in cases}
        return owners.pop() if len(owners) == 1 else self._traits.title

    def _ending_case(self, unit: str, cases: Sequence[Case]) -> Case:
        owner = self._owner(cases)
        self._endings[owner] += 1
        name = numbered("(outside its tests)", self._endings[owner])
        file = owner if owner == cases[0].file else ""
        return Case(f"{owner} {name}", file, owner, name, cases[0].suite, Address(unit).selector, ending=True)

    def _report(self, running: Running, status: int, readings: Sequence[Reading], *, at_end: bool = False) -> None:
        """Pass on what the job has proved, and leave the rest owed."""
        if not readings:
            return
        owed = {assignment.case.id: assignment for assignment in running.owed}
        files = self._progress[running.job.slot].files
        files.deal(readings, at_end=at_end)
        for reading in readings:
            assignment = owed.pop(reading.case.id)
            attempt = self._keep(running, status, assignment, reading)
            parts = tuple(self._parts(running, status, assignment, reading))
            self.emit(AttemptFinished(running.job.id, reading.case.id, attempt, parts))
        running.owed = deque(owed.values())

    def _parts(
        self, running: Running, status: int, holder: Assignment, reading: Reading
    ) -> Iterator[tuple[Case, Attempt]]:
        found = {part.case.id: part.case for part in reading.parts}
        # The holder is masked along with them, so that none of them can end up with its id.
        masked = dict(zip(found, self.out.masked([holder.case, *found.values()])[1:], strict=True)) if found else {}
        runs: Counter[str] = Counter()
        for part in reading.parts:
            case, terms = masked[part.case.id], self._rulebook.terms(part.case)
            runs[case.id] += 1
            # The holder's attempts are numbered apart from the test's own, so their logs need a name of their own.
            named = replace(case, id=numbered(f"{holder.case.id} {case.id}", runs[case.id]))
            assignment = replace(
                holder, case=named, no_retry_output=terms.no_retry_output, retry_only_output=terms.retry_only_output
            )
            yield case, self._keep(running, status, assignment, part)

    def _keep(self, running: Running, status: int, assignment: Assignment, reading: Reading) -> Attempt:
        attempt = reading.attempt
        if attempt.outcome is Outcome.CRASHED:
            attempt = self.casualty(running, status, attempt)
        output: Iterable[bytes] = ()
        if reading.output:
            output = [reading.output.encode(errors="backslashreplace")]
        elif reading.output is None and (size := drained_size(running.output)):
            output = file_chunks(running.output, 0, size)
        attempt = replace(attempt, started=attempt.started or round(running.stamp, 3), slot=running.job.slot)
        if offers := self._progress[running.job.slot].files.offers(reading):
            attempt = self.out.artifacts.keep(assignment.case.id, assignment.number, attempt, itertools.chain(*offers))
        return self.out.keep(assignment, attempt, output)


def create(name: str, host: Host) -> Adapter:
    """Make the adapter of the framework with this name."""
    adapter: Adapter = import_module(traits_of(name).package).create(host)
    return adapter


def load(name: str, host: Host, out: OutputFolder) -> Suite:
    """Make the executor for the framework with this name, unless an argument is refused."""
    traits = traits_of(name)
    traits.check_arguments(host.settings.args)
    package = import_module(traits.package)
    if hasattr(package, "create_executor"):
        executor: Suite = package.create_executor(host, out)
        return executor
    return AdapterExecutor(host, out, create(name, host), traits)
