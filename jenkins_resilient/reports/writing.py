"""Writes the report files of a run."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import JrError
from jenkins_resilient.model import RunRecord
from jenkins_resilient.reports.html.elements import stylesheet
from jenkins_resilient.reports.html.page import page
from jenkins_resilient.reports.junit import write_junit
from jenkins_resilient.reports.markdown import markdown
from jenkins_resilient.reports.summary import Standing, by_standing, one_line
from jenkins_resilient.store.outputs import HTML, JUNIT, MARKDOWN, STYLESHEET, OutputFolder
from jenkins_resilient.store.ownership import JUNIT_FILE, write_ours

_MOST_NAMED = 500  # A pipeline keeps them in its state, which Jenkins saves at every step.


def _with_owners(record: RunRecord) -> dict[str, list[dict[str, object]]]:
    """The failed, the regressed and the flaky tests, for a pipeline to notify their owners."""
    groups = by_standing(record.tests)
    return {
        kind.value: [{"id": test.id, "owners": test.owners} for test in groups[kind][:_MOST_NAMED]]
        for kind in (Standing.FAILED, Standing.REGRESSED, Standing.FLAKY)
    }


def _write(record: RunRecord, out: OutputFolder, junit: Path | None) -> Iterator[JrError]:
    """Write each report and yield what went wrong, so that one which cannot be written costs no other."""
    text, xml = markdown(record), io.BytesIO()
    write_junit(record, out.path, xml)
    files = {JUNIT: xml.getvalue(), MARKDOWN: text.encode(), STYLESHEET: stylesheet(), HTML: page(record, out.path)}
    writers = [partial(out.write_results, record, one_line(record), summary_markdown=text, tests=_with_owners(record))]
    writers += (partial(out.write_report, name, content) for name, content in files.items())
    if junit:
        writers.append(partial(write_ours, junit, JUNIT_FILE, files[JUNIT]))
    for write in writers:
        try:
            write()
        except JrError as error:
            yield error


def write_reports(record: RunRecord, out: OutputFolder, junit: Path | None) -> None:
    """Write the results and their summaries, junit.xml and the HTML report, and a copy of the XML at `junit`.

    If one of them cannot be written the run fails, so the others must not say that it is green.
    """
    if errors := list(_write(record, out, junit)):
        out.remove_reports()
        list(_write(replace(record, problems=(*record.problems, out.problem(errors[0]))), out, junit))
        raise errors[0]
