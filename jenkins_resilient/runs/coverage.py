"""Coverage of a run that is spread over machines. Each part only measures, and the whole is reported and judged."""

import threading
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jenkins_resilient.errors import JrError, UsageError, some
from jenkins_resilient.frameworks.running import create
from jenkins_resilient.model import Coverage, Problem, RunRecord
from jenkins_resilient.policy.shards.measured import Measured, joined, percentage, unmet
from jenkins_resilient.processes.host import Host
from jenkins_resilient.runs.lifecycle import Run
from jenkins_resilient.store.artifacts.offers import inside
from jenkins_resilient.store.artifacts.written import COVERAGE
from jenkins_resilient.store.cover_profile import CoverProfile
from jenkins_resilient.store.files import read_bytes, writing
from jenkins_resilient.store.outputs import OutputFolder

_MOST_MEGABYTES = 512  # Far above the coverage of a million lines.


def measure_a_part(run: Run) -> None:
    """Have the framework measure coverage and apply no threshold. Call it before the tests are found."""
    run.host.coverage_part = run.host.path("coverage")


def _read(path: Path) -> Measured:
    try:
        return msgspec.json.decode(read_bytes(path, _MOST_MEGABYTES), type=Measured)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}", "run the tests again") from error


def measured(run: Run) -> Measured | None:
    """What this run has covered. It is known from the framework's last word until the end of `perform`."""
    path = run.host.coverage_part
    return _read(path) if path and path.exists() else None


def keep_part(part: Measured | None, out: OutputFolder) -> Coverage | None:
    if part is None:
        return None
    with writing(out.path / COVERAGE):
        path = out.written.add(f"{COVERAGE}/part.json", msgspec.json.encode(part))
    return Coverage(gates=bool(part.thresholds), part=path)


def delivered_part(record: RunRecord, folder: Path) -> Measured | None:
    path = inside(folder, record.coverage.part) if record.coverage else None
    try:
        return _read(path) if path else None
    except JrError:
        return None


def _reports_of_the_tool(whole: Measured, run: Run, record: RunRecord) -> str:
    """Have the tool write its reports, if it is on this machine. The thresholds are judged without it."""
    settings = replace(run.settings, args=record.selection.args) if record.selection else run.settings
    try:
        with Host(settings, 1, run.interrupts, run.notice) as host:
            return create(record.framework, host).report_coverage(whole)
    except UsageError as error:
        return f"no coverage reports are written here: {error.message}"


class Sum:
    """The sum of the parts so far. Several threads may add to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sum: Measured | None = None
        self._profile = CoverProfile()
        self._gates = False
        self._lacking: list[str] = []

    def add(self, part: Measured | None, source: str = "") -> None:
        """Add a part. One that is missing spoils the whole if its `source` is named."""
        with self._lock:
            try:
                self._profile.add_text(part.profile.encode() if part else b"")
            except ValueError:
                part = None
            if part:
                self._sum = joined(self._sum or Measured(), part)
            elif source:
                self._lacking.append(source)

    def add_shard(self, number: int, record: RunRecord | None, folder: Path | None) -> None:
        """Add a shard's part. Its record tells of a threshold even if its coverage has not arrived."""
        self._gates |= bool(record and record.coverage and record.coverage.gates)
        self.add(delivered_part(record, folder) if record and folder else None, f"shard {number}")

    def conclude(self, run: Run, record: RunRecord) -> RunRecord:
        """Write the reports. The figure, the problems and the notices go to the run, and to a copy of its record."""
        problems, notices = len(run.problems), len(run.notices)
        if not record.aborted:
            self._judge(run, record)
        return replace(
            record,
            coverage=run.coverage,
            problems=(*record.problems, *run.problems[problems:]),
            notices=(*record.notices, *run.notices[notices:]),
        )

    def _judge(self, run: Run, record: RunRecord) -> None:
        whole, failed = self._sum, any(map(record.gates, record.tests))
        gates = self._gates or bool(whole and whole.thresholds)
        if whole is None or self._lacking:
            text = f"coverage is not added up, as there is none from {some(self._lacking)}"
            if gates:
                run.problems.append(Problem(text, "run that again with the same coverage options, and give its folder"))
            elif whole:
                run.notice(text)
        elif not (failed and whole.reporting and whole.reporting.unless_failed):
            percent, more = self._report(whole, run, record)
            run.coverage = Coverage(round(percent, 4), gates)
            run.notice(f"coverage over all tests: {percent:.2f}%\n{more}".strip())
            run.problems += [replace(each, message=run.out.masker.text(each.message)) for each in unmet(whole)]

    def _report(self, whole: Measured, run: Run, record: RunRecord) -> tuple[float, str]:
        if not self._profile.empty:
            with writing(run.out.path / COVERAGE):
                run.out.written.add(f"{COVERAGE}/cover.out", self._profile.text())
            return self._profile.percentage, ""
        if not whole.files:
            return 0.0, ""
        if whole.reporting is None:
            return percentage(whole.files.values(), "statements"), _reports_of_the_tool(whole, run, record)
        from jenkins_resilient.reports.pytest_cov import write_coverage

        return percentage(whole.files.values()), write_coverage(whole.files, whole.reporting, run.settings, run.out)
