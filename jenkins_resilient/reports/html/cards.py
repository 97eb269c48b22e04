"""Failed and flaky tests, each with its attempts, its evidence and its recent history."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient.model import Attempt, RunRecord, TestResult, Verdict
from jenkins_resilient.policy.history.past import VERDICTS
from jenkins_resilient.reports import evidence, summary
from jenkins_resilient.reports.html import artifacts
from jenkins_resilient.reports.html.elements import Child, Element, fitting, table, tag, test_name
from jenkins_resilient.reports.wording import counted, duration, inline
from jenkins_resilient.store.clipping import clip

_MOST_RUNS = 30
_MOST_OPEN = 3
_MOST_CARDS = 50
_MOST_QUOTED = 4
_OUTPUT_BYTES = 4000
_MASS_FAILURE = 10


def history(record: RunRecord, test: str) -> Element | None:
    return marks(record.insights.recent.get(test, ""))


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
        if len(tests) > _MASS_FAILURE:
            causes = Counter(summary.cause(furthest) for test in tests if (furthest := test.furthest)).most_common(5)
            rows = ((tag("code", cause), f"{count:,}") for cause, count in causes if count > 1)
            if causes and causes[0][1] > 1:
                yield table(("Most common causes", "Tests"), rows, 0)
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
            history(self._record, test.id),
            " ",
            tag("span.story", summary.attempts_text(test), *cause),
        )
        reproduce = tag("code.command", clip(inline(test.reproduce), 4000))
        card = tag(
            f"details.card.{summary.standing(test).name.lower()}",
            head,
            tag("p", tag("b.label", "Owners "), clip(inline(" ".join(test.owners)), 1000)) if test.owners else None,
            tag("p", tag("b.label", "Suspects "), summary.suspects_text(test.suspects)) if test.suspects else None,
            tag("p", tag("b.label", "Note "), clip(test.note, 1000)) if test.note else None,
            tag("p", tag("b.label", "Diagnose "), tag("code.command", inline(test.why))) if test.why else None,
            tag("p", tag("b.label", "Reproduce "), reproduce) if test.reproduce else None,
            *self._attempts(test),
        )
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
            yield tag("div.attempt", line, *quotes, artifacts.files(attempt))

    def _quotes(self, attempt: Attempt, unfolded: bool) -> Iterator[Element]:
        if stack := evidence.full_stack(attempt):
            quote = tag("pre", stack)
            yield quote if unfolded else tag("details", tag("summary", summary.cause(attempt)), quote)
        if output := evidence.output(self._out, attempt, _OUTPUT_BYTES).strip("\n"):
            yield tag("details", tag("summary", "Output"), tag("pre", output))
