"""Failed and flaky tests, each with its attempts, its evidence, its files and its recent history."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient.model import Artifact, Attempt, RunRecord, TestResult, Verdict
from jenkins_resilient.policy.history.past import VERDICTS
from jenkins_resilient.reports import evidence, summary
from jenkins_resilient.reports.html.elements import Child, Element, fitting, more, section, table, tag, test_name
from jenkins_resilient.reports.wording import counted, duration, inline
from jenkins_resilient.store.artifacts.written import is_artifact
from jenkins_resilient.store.clipping import clip

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_MOST_IMAGES = 6  # With the links below, these keep an attempt to one screen.
_MOST_LINKS = 20
_MOST_RUNS = 30
_MOST_OPEN = 3  # More open cards would hide the list.
_MOST_CARDS = 50  # Nobody reads more; the rest get a row each.
_MOST_QUOTED = 4  # Different stacks of one test. With the next, this bounds a card.
_OUTPUT_BYTES = 4000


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


def _files(attempt: Attempt) -> Child:
    if not attempt.files:
        return None
    images = [file for file in attempt.files if is_artifact(file.path) and file.path.lower().endswith(_IMAGES)]
    pictures = tag("p.pictures", *map(_picture, images[:_MOST_IMAGES])) if images else None
    links = tag("ul", *map(_item, attempt.files[:_MOST_LINKS]))
    return tag("div.files", pictures, links, more(len(attempt.files) - _MOST_LINKS))


def file_sections(record: RunRecord) -> Iterator[Element]:
    """Every attempt that has files, since only the first failures have a card."""
    tests = sorted(record.tests, key=lambda test: test.verdict in (Verdict.PASSED, Verdict.SKIPPED))
    having = [(test, n, each) for test in tests for n, each in enumerate(test.executions, 1) if each.files]
    absent = [(test, n, file) for test, n, attempt in having for file in attempt.files if not file.path]
    if having:
        rows = (
            (test_name(test.id), f"{n}, {each.outcome.replace('_', ' ')}", _files(each)) for test, n, each in having
        )
        tables = [table(("Test", "Attempt", "Files"), rows, len(having), 150_000)]
        if absent:
            notes = ((test_name(test.id), str(n), tag("div.files", tag("ul", _item(file)))) for test, n, file in absent)
            tables.insert(0, table(("Not kept", "Attempt", "File"), notes, len(absent), 25_000))
        yield section("files", "Files", sum(len(each.files) for _, _, each in having) - len(absent), *tables)


def marks(recent: str) -> Element | None:
    """A mark for each recent run, oldest first. Without the stylesheet, the letters remain."""
    letters = [letter for letter in recent[-_MOST_RUNS:] if letter in VERDICTS]
    if not letters:
        return None
    counts = ", ".join(f"{letters.count(letter)} {word}" for letter, word in VERDICTS.items() if letter in letters)
    words = f"Last {counted(len(letters), 'run')}, oldest first: {counts}"
    bars = (tag(f"i.{letter}", letter) for letter in letters)
    return tag("span.history", *bars, role="img", title=words, aria_label=words)


def _links(attempt: Attempt, log_label: str = "log") -> Iterator[Child]:
    for label, address in ((log_label, evidence.log_name(attempt)), ("build", evidence.build_url(attempt))):
        if address:
            yield from (tag("a", label, href=address), " ")


class Cards:
    def __init__(self, record: RunRecord, out: Path) -> None:
        self._record = record
        self._out = out
        self._new = set(record.newly_flaky)

    def listing(self, tests: Sequence[TestResult], most_bytes: int) -> Iterator[Child]:
        """The first get a card each, in at most half of the space, and the others a row."""
        tests = sorted(tests, key=lambda test: (not self._record.gates(test), test.id not in self._new))
        first = tests[:_MOST_CARDS]
        cards = fitting((self._card(test, index < _MOST_OPEN) for index, test in enumerate(first)), most_bytes // 2)
        yield from cards
        if rest := tests[len(cards) :]:
            yield table(("Test", "Cause", "Logs"), map(self._row, rest), len(rest), most_bytes // 2)

    def _row(self, test: TestResult) -> tuple[Child, ...]:
        links = (link for number, attempt in summary.furthest_first(test) for link in _links(attempt, str(number)))
        furthest = test.furthest
        return test_name(test.id), summary.cause(furthest, 100) if furthest else "", tag("span", *links)

    def _badges(self, test: TestResult) -> Iterator[Child]:
        badges = {
            "newly flaky": test.id in self._new,
            "fails this run": test.verdict is Verdict.FLAKY and self._record.gates(test),
            "in quarantine": test.quarantined,
        }
        for text in filter(badges.get, badges):
            yield from (" ", tag("span.badge", text))

    def _card(self, test: TestResult, early: bool) -> Element:
        furthest = test.furthest
        cause: list[Child] = [" · ", tag("code", summary.cause(furthest))] if furthest else []
        head = tag(
            "summary",
            tag("span.title", test_name(test.id), *self._badges(test)),
            " ",
            marks(self._record.insights.recent.get(test.id, "")),
            " ",
            tag("span.story", summary.attempts_text(test), *cause),
        )
        facts = (
            tag("p", tag("b.label", f"{title} "), tag("code.command", text) if title in summary.COMMANDS else text)
            for title, text in summary.facts(test)
        )
        card = tag(f"details.card.{summary.standing(test).name.lower()}", head, *facts, *self._attempts(test))
        if early and (self._record.gates(test) or test.id in self._new):
            card.set("open", "")
        return card

    def _attempts(self, test: TestResult) -> Iterator[Element]:
        stacks: set[str] = set()
        for index, (number, attempt) in enumerate(summary.furthest_first(test)):
            place = [f"{name} {at}" for name, at in (("shard", attempt.shard), ("slot", attempt.slot)) if at]
            line = tag(
                "p",
                tag("b", f"Attempt {number} "),
                tag(f"span.outcome.{'failed' if attempt.failed else attempt.outcome}", summary.outcome_text(attempt)),
                " ",
                tag("span.badge", "got furthest") if test.varied and not index else None,
                tag("span.faint", f" {', '.join([duration(attempt.seconds), *place])} "),
                *_links(attempt),
            )
            stack = evidence.stack(attempt)
            quotes = []
            if attempt.failed and stack not in stacks and len(stacks) < _MOST_QUOTED:
                stacks.add(stack)
                quotes = list(self._quotes(attempt, unfolded=not index))
            yield tag("div.attempt", line, *quotes, _files(attempt))

    def _quotes(self, attempt: Attempt, unfolded: bool) -> Iterator[Element]:
        if stack := evidence.full_stack(attempt):
            quote = tag("pre", stack)
            yield quote if unfolded else tag("details", tag("summary", summary.cause(attempt)), quote)
        if output := evidence.output(self._out, attempt, _OUTPUT_BYTES).strip("\n"):
            yield tag("details", tag("summary", "Output"), tag("pre", output))
