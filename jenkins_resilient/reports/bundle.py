"""Packs a finished run's logs and other files, since the page of a build with more than 20 artifacts links none."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from jenkins_resilient.reports.html.elements import document, tag
from jenkins_resilient.store.artifacts.written import ARTIFACTS
from jenkins_resilient.store.files import MEGABYTE, excerpt, replacing, writing
from jenkins_resilient.store.outputs import HTML, LOGS, STYLESHEET

ARCHIVE = "logs.zip"
PAGE = "logs.html"
FILES_ARCHIVE = "artifacts.zip"
_FILES_FOR_LOGS = 2  # The archive and the page.
_MOST_PAGE_BYTES = 16 * MEGABYTE  # A browser still opens it.
# In the report, text can hold no raw "<", so only a real link matches.
_IMAGE = re.compile(rb'<img [^<>]*?src="([^"]+)"')
_FILE_LINK = re.compile(rf'(<a [^<>]*href=")({ARTIFACTS}/[^"]+)"'.encode())
_LOG_LINK = re.compile(rf'(<a [^<>]*href="){LOGS}/([\w.-]+)"'.encode())


def _page(logs: list[Path]) -> bytes:
    share = min(MEGABYTE, _MOST_PAGE_BYTES // max(1, len(logs)))
    report, archive = tag("a", "the report", href=HTML), tag("a", ARCHIVE, href=ARCHIVE)
    intro = tag("p", "These are the logs that ", report, " links to. ", archive, " has every log in full.")
    sections = (tag("section", tag("h2", log.name), tag("pre", excerpt(log, share)), id=log.name) for log in logs)
    return document("Logs", STYLESHEET, tag("main", intro, *sections))


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def _pack(out: Path, name: str, files: Iterable[Path]) -> None:
    with replacing(out / name) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in files:
            archive.write(path, path.relative_to(out).as_posix())


def bundle(out: Path, room: int) -> None:
    """Leave at most `room` files beside the reports, if that can be done without taking images from the report.

    What was packed is removed last, so the report's links lead somewhere whenever this is cut short.
    """
    logs, files = _files(out / LOGS), _files(out / ARTIFACTS)
    # After an abort the step asks again, when some of what was packed may be gone.
    if len(logs) + len(files) <= room or (out / ARCHIVE).exists() or (out / FILES_ARCHIVE).exists():
        return
    report = (out / HTML).read_bytes()
    packed = []
    if len(logs) > _FILES_FOR_LOGS:
        packed += logs
        _pack(out, ARCHIVE, logs)
        linked = dict.fromkeys(match[2].decode() for match in _LOG_LINK.finditer(report))
        with replacing(out / PAGE) as page:
            page.write(_page([out / LOGS / name for name in linked]))
        report = _LOG_LINK.sub(rb'\1%s#\2"' % PAGE.encode(), report)
    room -= min(len(logs), _FILES_FOR_LOGS)
    shown = {out / source.decode() for source in _IMAGE.findall(report)}
    if len(files) > room and len(shown) <= max(0, room - 1):
        hidden = {path for path in files if path not in shown}
        packed += hidden
        _pack(out, FILES_ARCHIVE, files)
        report = _FILE_LINK.sub(
            lambda link: link[1] + FILES_ARCHIVE.encode() + b'"' if out / link[2].decode() in hidden else link[0],
            report,
        )
    with replacing(out / HTML) as file:
        file.write(report)
    for path in packed:
        with writing(path):
            path.unlink()
