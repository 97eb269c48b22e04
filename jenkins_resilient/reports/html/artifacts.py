"""Attempts' files: links to them, the images among them, and what was left out."""

from collections.abc import Iterator

from jenkins_resilient.model import Artifact, Attempt, RunRecord, Verdict
from jenkins_resilient.reports.html.elements import Child, Element, section, table, tag, test_name
from jenkins_resilient.reports.wording import inline
from jenkins_resilient.store.artifacts.written import is_artifact
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.outputs import RESULTS

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_MOST_IMAGES = 6
_MOST_LINKS = 20


def _size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1e3:.0f} kB" if count < 999_500 else f"{count / 1e6:,.1f} MB"


def _name(file: Artifact) -> str:
    return clip(inline(file.name), 120)


def _item(file: Artifact) -> Element:
    if is_artifact(file.path):
        return tag("li", tag("a", _name(file), href=file.path), tag("span.faint", f" {_size(file.size)}"))
    return tag("li.absent", tag("code", _name(file)), tag("span.faint", f" {clip(file.note, 300)}"))


def _picture(file: Artifact) -> Element:
    return tag("a", tag("img", src=file.path, alt=_name(file), title=_name(file), loading="lazy"), href=file.path)


def files(attempt: Attempt) -> Child:
    if not attempt.files:
        return None
    images = [file for file in attempt.files if is_artifact(file.path) and file.path.lower().endswith(_IMAGES)]
    rest = len(attempt.files) - _MOST_LINKS
    more = tag("li.faint", f"and {rest:,} more in ", tag("a", RESULTS, href=RESULTS)) if rest > 0 else None
    pictures = tag("p.pictures", *map(_picture, images[:_MOST_IMAGES])) if images else None
    return tag("div.files", pictures, tag("ul", *map(_item, attempt.files[:_MOST_LINKS]), more))


def sections(record: RunRecord) -> Iterator[Element]:
    """Every attempt that has files, since only the first failures have a card."""
    tests = sorted(record.tests, key=lambda test: test.verdict in (Verdict.PASSED, Verdict.SKIPPED))
    having = [(test, n, each) for test in tests for n, each in enumerate(test.executions, 1) if each.files]
    absent = [(test, n, file) for test, n, attempt in having for file in attempt.files if not file.path]
    if having:
        rows = ((test_name(test.id), f"{n}, {each.outcome.replace('_', ' ')}", files(each)) for test, n, each in having)
        tables = [table(("Test", "Attempt", "Files"), rows, len(having), 150_000)]
        if absent:
            notes = ((test_name(test.id), str(n), tag("div.files", tag("ul", _item(file)))) for test, n, file in absent)
            tables.insert(0, table(("Not kept", "Attempt", "File"), notes, len(absent), 25_000))
        yield section("files", "Files", sum(len(each.files) for _, _, each in having) - len(absent), *tables)
