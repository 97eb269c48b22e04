"""Everything that is drawn from the record of a run. Importing this package costs nothing: `jr estimate` does."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from jenkins_resilient.model import RunRecord
    from jenkins_resilient.outputs import OutputFolder


def preload() -> None:
    """Import what `write_reports` needs, at a time when jr would only be waiting."""
    from jenkins_resilient.reports import junit  # noqa: F401
    from jenkins_resilient.reports.html import page  # noqa: F401


def write_reports(record: RunRecord, out: OutputFolder, junit: Path | None) -> None:
    """Write results.json, junit.xml, report.html and report.css, and a copy of the XML at `junit`."""
    import shutil

    from jenkins_resilient.files import replacing
    from jenkins_resilient.outputs import HTML, JUNIT, STYLESHEET
    from jenkins_resilient.reports.html.page import page, stylesheet
    from jenkins_resilient.reports.junit import write_junit
    from jenkins_resilient.reports.summary import one_line

    out.write_results(record, one_line(record))
    with replacing(out.path / JUNIT) as file:
        write_junit(record, out.path, file)
    for name, content in ((STYLESHEET, stylesheet()), (HTML, page(record, out.path))):
        with replacing(out.path / name) as file:
            file.write(content)
    # Last, so that a path that cannot be written costs no other report.
    if junit and junit.resolve() != (out.path / JUNIT).resolve():
        with replacing(junit) as copy, (out.path / JUNIT).open("rb") as original:
            shutil.copyfileobj(original, copy)
