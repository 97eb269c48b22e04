"""summary.md: a run in few enough lines for a pull request's comment. Users' text is only ever in code spans."""

import re
from collections.abc import Iterator, Sequence

from jenkins_resilient.model import RunRecord, TestResult
from jenkins_resilient.reports import summary
from jenkins_resilient.reports.summary import Standing
from jenkins_resilient.reports.wording import first_line, inline
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.ownership import MARKDOWN_MARK

_LISTED = (Standing.FAILED, Standing.REGRESSED, Standing.NOT_RUN, Standing.FLAKY, Standing.EXCUSED)
_MOST_ITEMS = 10  # A list fits on a screen.
_MOST_TEXT = 200  # Two lines of a comment.
_MOST_LIST_BYTES = 10_000  # Six such lists stay under the 65,535 bytes that GitHub allows a check's summary.


def _code(text: str) -> str:
    """A code span, in which nothing is markup, a link or a mention."""
    text = clip(inline(text), _MOST_TEXT)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _test_item(test: TestResult) -> str:
    owners = f" ({_code(' '.join(test.owners))})" if test.owners else ""
    suspects = f"; suspects: {_code(summary.suspects_text(test.suspects))}" if test.suspects else ""
    cause = summary.cause(test.furthest) if test.furthest else first_line(summary.why_not_run(test))
    return f"{_code(test.id)}{owners}: {summary.attempts_text(test)}, {_code(cause)}{suspects}"


def _section(title: str, items: Sequence[str], total: int) -> Iterator[str]:
    if total:
        shown, room = [], _MOST_LIST_BYTES
        for item in items:
            if (room := room - len(item.encode())) >= 0:
                shown.append(f"- {item}")
        rest = [f"- and {total - len(shown):,} more"] if total > len(shown) else []
        yield "\n".join([f"**{title}**", "", *shown, *rest])


def markdown(record: RunRecord) -> str:
    """The verdict, and then the first problems and tests of each kind, with their owners."""
    parts = [MARKDOWN_MARK, f"### {summary.colour(record)}: {summary.headline(record)}"]
    if record.aborted:
        parts.append(f"{summary.abort_text(record)}.")
    if summary.gating_flakes(record):
        parts.append("Flaky tests fail this run.")
    problems = [_code(first_line(problem.message)) for problem in record.problems[:_MOST_ITEMS]]
    parts += _section("Problems", problems, len(record.problems))
    groups = summary.by_standing(record.tests)
    for kind in _LISTED:
        parts += _section(kind.capitalize(), list(map(_test_item, groups[kind][:_MOST_ITEMS])), len(groups[kind]))
    return "\n\n".join(parts) + "\n"
