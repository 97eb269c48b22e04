"""Tells the files that jr wrote, in any version, from those of other tools. It replaces and deletes only its own."""

import re
from pathlib import Path
from typing import NamedTuple

from jenkins_resilient.errors import UsageError
from jenkins_resilient.store.files import excerpt, replacing

OUR_SUITE = "jenkins-resilient"
"""What jr's JUnit XML calls itself."""
MARKDOWN_MARK = f"<!-- {OUR_SUITE} -->"
"""The first line of summary.md, by which a bot can also find its earlier comment."""
_GLANCE = 16_000  # Bytes. Each mark is in the head or the foot of its file.


class FileKind(NamedTuple):
    mark: str
    """A pattern that the start or the end of such a file has, if jr wrote it."""
    remedy: str


_OTHER_FOLDER = "move it away, or choose another --out"
JUNIT_FILE = FileKind(
    rf'<testsuites [^>]*\bname="{OUR_SUITE}"',
    "if it is an old report, such as one from 'pytest --junitxml', delete it once, and jr will replace its own from"
    " then on; if another tool still writes it, choose another --junit or --out",
)
RESULTS_FILE = FileKind(r'\A\W*aborted":\s*\d+,\s*"containers":', _OTHER_FOLDER)
SUMMARY_FILE = FileKind(r'\A\W*counts":\s*\{[^}]*"not_run":[^}]*\},\s*"exit_status":', _OTHER_FOLDER)
MARKDOWN_FILE = FileKind(rf"\A{MARKDOWN_MARK}", _OTHER_FOLDER)
HTML_FILE = FileKind(r">jenkins-resilient \S+ · run ", _OTHER_FOLDER)
HISTORY_PAGE_FILE = FileKind(r">jenkins-resilient \S+ · test history<", _OTHER_FOLDER)
STYLESHEET_FILE = FileKind(r"--paper: [^;]+;\s+--well: ", _OTHER_FOLDER)
PLAN_FILE = FileKind(
    r'\A\W*version":\s*\d+,\s*"created":\s*[\d.]+,\s*"shards":', "move it away, or give another --output"
)
COUNT_FILE = FileKind(r"\A\d{1,4}\n\Z", "move it away, or give another --output")
PLOT_FILE = FileKind(r"<title>Chance of a green run when ", "move it away, or give another --plot")


def is_ours(path: Path, kind: FileKind) -> bool:
    return path.is_file() and bool(re.search(kind.mark, excerpt(path, _GLANCE)))


def check_replaceable(path: Path, kind: FileKind) -> None:
    """Nothing is lost by writing to an empty file, a device or a pipe."""
    if path.is_file() and path.stat().st_size and not is_ours(path, kind):
        raise UsageError(f"{path} exists, and jr did not write it", kind.remedy)


def write_ours(path: Path, kind: FileKind, content: bytes) -> None:
    """Write the file, unless another tool's stands in its place."""
    check_replaceable(path, kind)
    with replacing(path) as file:
        file.write(content)
