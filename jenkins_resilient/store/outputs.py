"""The output folder: one run's lock on it, the attempts' logs, and results.json."""

import itertools
import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from jenkins_resilient.errors import JrError, UsageError
from jenkins_resilient.events import Assignment
from jenkins_resilient.model import Attempt, Case, Discovery, Problem, RunRecord, Verdict, with_distinct_ids
from jenkins_resilient.policy.causes import by_cause
from jenkins_resilient.store import ownership
from jenkins_resilient.store.artifacts import Artifacts
from jenkins_resilient.store.artifacts.written import WrittenFiles, attempt_name
from jenkins_resilient.store.clipping import COLOUR, clip
from jenkins_resilient.store.files import (
    MEGABYTE,
    make_ignored_folder,
    read_versioned,
    replacing,
    temporary_folder,
    writing,
)
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.ownership import FileKind

_COLOUR = re.compile(COLOUR.encode())
_CUT_COLOUR = re.compile(rb"\x1b(\[[0-9;]*)?\Z")
_LONGEST_COLOUR = 64  # A code that sets two true colours has under 40 bytes.
RESULTS_VERSION = 1
RESULTS = "results.json"
SUMMARY = "summary.json"
MARKDOWN = "summary.md"
JUNIT = "junit.xml"
HTML = "report.html"
HISTORY_PAGE = "history.html"
STYLESHEET = "report.css"
_REPORTS = {
    JUNIT: ownership.JUNIT_FILE,
    RESULTS: ownership.RESULTS_FILE,
    SUMMARY: ownership.SUMMARY_FILE,
    MARKDOWN: ownership.MARKDOWN_FILE,
    HTML: ownership.HTML_FILE,
    STYLESHEET: ownership.STYLESHEET_FILE,
}
LOGS = "logs"
_OUR_LOG = re.compile(r"[\w-]*\.[0-9a-f]{12}\.\d+\.log")
_MOST_NAMED = 10
_MOST_MESSAGE = 1000  # With the next, this keeps results.json small after a mass failure. The log has the rest.
_MOST_DETAIL = 6000


def _plain(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Without colours, and without the mark of a log that was saved before. Mask afterwards: this may join a secret."""
    held = b""
    for number, chunk in enumerate(chunks):
        data = held + (chunk if number else chunk.removeprefix(BOM_UTF8))
        cut = _CUT_COLOUR.search(data, max(0, len(data) - _LONGEST_COLOUR))
        end = cut.start() if cut else len(data)
        yield _COLOUR.sub(b"", data[:end])
        held = data[end:]
    yield held


def file_chunks(path: Path, start: int = 0, end: int = sys.maxsize) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(max(0, min(MEGABYTE, end - file.tell()))):
            yield chunk


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    import filelock

    try:
        held = filelock.FileLock(folder / ".jr-lock", thread_local=False).acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"another run is writing to {folder}", "give each run its own --out") from None
    with held:
        yield


def _shorten(text: str, most: int) -> str:
    return clip(text, most, gap="\n[...]\n", head_share=1 / 3)


def report_files(folder: Path, junit: Path | None) -> dict[Path, FileKind]:
    return ({junit: ownership.JUNIT_FILE} if junit else {}) | {folder / name: kind for name, kind in _REPORTS.items()}


def remove_ours(files: Mapping[Path, FileKind]) -> None:
    for file, kind in files.items():
        with writing(file):
            if ownership.is_ours(file, kind):
                # A link is the user's, and the next report is written through it.
                file.resolve().unlink(missing_ok=True)


class OutputFolder:
    """Entering it takes the lock and removes an earlier run's files, so that a stale green is never published."""

    def __init__(self, path: Path, masker: Masker, junit: Path | None = None) -> None:
        self.path = path
        self._reports = report_files(path, junit)
        self.masker = masker
        self.written = WrittenFiles(path)
        self.artifacts = Artifacts(self.written, masker)

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            with writing(self.path):
                for file, kind in self._reports.items():
                    ownership.check_replaceable(file, kind)
                make_ignored_folder(self.path)
                undo.enter_context(folder_lock(self.path))
            self.remove_reports()
            self.written.remove()
            for log in (self.path / LOGS).glob("*.log"):
                if _OUR_LOG.fullmatch(log.name):
                    with writing(log):
                        log.unlink()
            self._held = undo.pop_all()
        return self

    def remove_reports(self) -> None:
        remove_ours(self._reports)

    def write_report(self, name: str, content: bytes) -> None:
        ownership.write_ours(self.path / name, _REPORTS[name], content)

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def save_log(
        self, name: str, number: int, chunks: Iterable[bytes], patterns: Iterable[str] = ()
    ) -> tuple[str, set[str]]:
        """Write a masked log. Return its relative path ("" if it is empty), and the patterns that matched in it."""
        pieces = filter(None, self.masker.stream(_plain(chunks)))
        first = next(pieces, None)
        if first is None:
            return "", set()
        relative = f"{LOGS}/{attempt_name(name, number)}.log"
        searches = {pattern: re.compile(pattern, re.MULTILINE).search for pattern in patterns}
        matched: set[str] = set()
        is_ascii = True
        with replacing(self.path / relative) as file:
            for piece in itertools.chain([first], pieces):
                file.write(piece)
                is_ascii = is_ascii and piece.isascii()
                matched |= {pattern for pattern, search in searches.items() if search(piece.decode(errors="replace"))}
        if not is_ascii:
            # Jenkins serves a log with no charset, and this mark tells a browser that it is UTF-8.
            with replacing(self.path / relative) as marked:
                marked.writelines(itertools.chain([BOM_UTF8], file_chunks(self.path / relative)))
        return relative, matched

    def keep(self, assignment: Assignment, attempt: Attempt, output: Iterable[bytes] = ()) -> Attempt:
        """Make a raw attempt fit to be recorded: masked, bounded, and with its output and stack in a log."""
        if not (output or attempt.failed or attempt.message or attempt.detail or attempt.properties or attempt.waits):
            return attempt
        mask = self.masker.text
        message, detail = mask(attempt.message), mask(attempt.detail)
        ending = [f"\n{detail}\n{'' if message in detail else message}\n".encode()] if attempt.failed else []
        never, only = (assignment.no_retry_output, assignment.retry_only_output) if attempt.failed else ((), ())
        chunks = itertools.chain(output, ending) if output or message or detail else ()
        log, matched = self.save_log(assignment.case.id, assignment.number, chunks, never + only)
        # A learned limit is ours, so no test fails by it for good.
        unwanted = bool(only) and matched.isdisjoint(only) and not attempt.learned
        return replace(
            attempt,
            message=_shorten(message, _MOST_MESSAGE),
            detail=_shorten(detail, _MOST_DETAIL),
            log=log,
            final=attempt.final or unwanted or not matched.isdisjoint(never),
            waits=tuple((mask(name), seconds) for name, seconds in attempt.waits),
            properties=tuple((mask(name), _shorten(mask(value), _MOST_DETAIL)) for name, value in attempt.properties),
        )

    def problem(self, error: JrError) -> Problem:
        return Problem(self.masker.text(error.message), self.masker.text(error.remedy), error.status)

    def keep_discovery(self, found: Discovery) -> Discovery:
        """Make what a framework found fit to be recorded."""
        cases = self.masked([*found.cases, *(result.case for result in found.settled)])
        settled = []
        for case, result in zip(cases[len(found.cases) :], found.settled, strict=True):
            attempts = tuple(self.keep(Assignment(case, 1, 0), attempt) for attempt in result.attempts)
            settled.append(replace(result, id=case.id, case=case, attempts=attempts))
        return replace(found, cases=tuple(cases[: len(found.cases)]), settled=tuple(settled))

    def masked(self, cases: Iterable[Case]) -> list[Case]:
        """Mask the names of cases, keeping their ids distinct. File names come from the repository, and stay."""
        result = list(cases)
        mask = self.masker.text
        everything = "\n".join(f"{case.id}\n{case.name}\n{case.suite}" for case in result)
        if mask(everything) != everything:
            for index, case in enumerate(result):
                kept = case.file if case.id.startswith(case.file) else ""
                hidden = replace(
                    case, id=kept + mask(case.id[len(kept) :]), name=mask(case.name), suite=mask(case.suite)
                )
                if hidden != case:
                    result[index] = replace(hidden, classname=mask(case.classname))
        return list(with_distinct_ids(result))

    def write_results(self, record: RunRecord, summary: str, **more: object) -> None:
        """The whole record, and a summary that is small enough for a pipeline to read, with `more` in it."""
        head = {"version": RESULTS_VERSION, "exit_status": record.exit_status, "summary": summary}
        counts = record.counts
        brief = {
            "max_attempts": record.max_attempts,
            "counts": {verdict.value: counts[verdict] for verdict in Verdict},
            "quarantined_failures": sum(test.quarantined and test.verdict is Verdict.FAILED for test in record.tests),
            "flaked": sum(test.flaked and not test.quarantined for test in record.tests),
            "regressed": [test.id for test in record.tests if test.verdict is Verdict.REGRESSED][:_MOST_NAMED],
            "newly_flaky": record.newly_flaky,
            "left_out": record.left_out,
            "success_probability": record.outlook.success_probability if record.outlook else None,
        }
        whole = msgspec.structs.asdict(record) | {"failure_causes": by_cause(record.tests)}
        self.write_report(RESULTS, self.encode(head | whole))
        self.write_report(SUMMARY, self.encode(head | brief | more))

    def encode(self, value: object) -> bytes:
        """JSON of a value whose cases may hold secrets in their selectors, the one field that stays raw in memory."""

        def hide(match: re.Match[bytes]) -> bytes:
            return b'"selector":' + msgspec.json.encode(self.masker.text(msgspec.json.decode(match[1], type=str)))

        data = msgspec.json.encode(value, order="deterministic")
        return data if self.masker.data(data) == data else re.sub(rb'"selector":("(?:[^"\\]|\\.)*")', hide, data)


@contextmanager
def scratch_folder() -> Iterator[OutputFolder]:
    """For a run that must leave earlier results as they are."""
    with temporary_folder() as path:
        yield OutputFolder(path, Masker(os.environ))


def read_results(folder: Path, name: str = RESULTS) -> RunRecord:
    """The record of the run that wrote `folder`."""
    return read_versioned(folder / name, RunRecord, RESULTS_VERSION, "was not written by jr", "run the tests again")
