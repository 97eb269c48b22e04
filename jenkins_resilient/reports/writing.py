"""Writes the report files of a run."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import JrError
from jenkins_resilient.model import RunRecord
from jenkins_resilient.reports.html.page import page, stylesheet
from jenkins_resilient.reports.junit import write_junit
from jenkins_resilient.reports.summary import one_line
from jenkins_resilient.store.outputs import HTML, JUNIT, STYLESHEET, OutputFolder
from jenkins_resilient.store.ownership import JUNIT_FILE, replacing_ours


def _write(record: RunRecord, out: OutputFolder, junit: Path | None) -> list[JrError]:
    """A report that cannot be written costs no other."""
    errors: list[JrError] = []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except JrError as error:
            errors.append(error)

    with noting():
        out.write_results(record, one_line(record))
    xml = io.BytesIO()
    write_junit(record, out.path, xml)
    for name, content in ((JUNIT, xml.getvalue()), (STYLESHEET, stylesheet()), (HTML, page(record, out.path))):
        with noting(), out.report(name) as file:
            file.write(content)
    if junit:
        with noting(), replacing_ours(junit, JUNIT_FILE) as copy:
            copy.write(xml.getvalue())
    return errors


def write_reports(record: RunRecord, out: OutputFolder, junit: Path | None) -> None:
    """Write results.json, junit.xml, report.html and report.css, and a copy of the XML at `junit`.

    If one of them cannot be written the run fails, so the others must not say that it is green.
    """
    if errors := _write(record, out, junit):
        out.remove_reports()
        _write(replace(record, problems=(*record.problems, out.problem(errors[0]))), out, junit)
        raise errors[0]
