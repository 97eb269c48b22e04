"""What each slot did when, as SVG of a bounded size."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from jenkins_resilient.model import Attempt, Outcome, RunRecord, TestResult, Value
from jenkins_resilient.reports.html.elements import Element, fitting, section, tag
from jenkins_resilient.reports.summary import outcome_text
from jenkins_resilient.reports.wording import counted, duration, inline
from jenkins_resilient.store.clipping import clip

_WIDTH, _LEFT, _RIGHT = 1040, 110, 1020
_MOST_LANES = 96  # They fill a tall screen.
_MOST_NAMED = 400  # With the pieces below, that keeps the chart near 150 kB.
_MOST_PIECES = 1500
_LEAST_NAMED_PIXELS = 3  # A pointer cannot rest on less.
_FILLS = {"passed": "#8fcdb0", "retried": "#e6a417", "failed": "#d1392f"}
_LEGEND = {"passed": "first attempt", "retried": "passed on a retry", "failed": "failed attempt"}
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 86400)


class _Bar(Value, frozen=True):
    test: str
    number: int
    attempt: Attempt
    kind: str
    top: int
    left: float
    right: float


def _kind(test: TestResult, number: int) -> str:
    *earlier, attempt = test.attempts[:number]
    is_retry = any(each.outcome is not Outcome.PASSED for each in earlier)
    return "failed" if attempt.failed else "retried" if is_retry else "passed"


def _axes(tops: Mapping[tuple[int, int], int], pitch: int, span: float) -> Iterator[Element]:
    height = len(tops) * pitch
    step = next((step for step in _STEPS if span / step <= 10), span / 10)
    unit, size = ("h", 3600) if step >= 3600 else ("min", 60) if step >= 60 else ("s", 1)
    for tick in (step * count for count in range(int(span / step) + 1)):
        x = f"{_LEFT + tick / span * (_RIGHT - _LEFT):.1f}"
        yield tag("path.grid", d=f"M{x} 0V{height}", stroke="#e3e7ed")
        yield tag("text.faint", f"{tick / size:g} {unit}", x=x, y=str(height + 16), text_anchor="middle")
    for (shard, slot), top in tops.items():
        name = f"shard {shard}, slot {slot}" if shard else f"slot {slot}"
        yield tag("text.faint", name, x=str(_LEFT - 8), y=str(top + pitch * 3 // 8 + 4), text_anchor="end")


def _named(bar: _Bar, thickness: int) -> Element:
    words = f"attempt {bar.number} {outcome_text(bar.attempt)}, {duration(bar.attempt.seconds)}"
    box = {"x": f"{bar.left:.1f}", "y": str(bar.top), "width": f"{bar.right - bar.left:.1f}", "height": str(thickness)}
    return tag(
        f"rect.{bar.kind}", tag("title", f"{clip(inline(bar.test), 120)}: {words}"), **box, fill=_FILLS[bar.kind]
    )


def _outline(bars: Iterable[_Bar], thickness: int, gap: float) -> str:
    """One path for many bars, in which those that are at most `gap` apart run together."""
    lanes: dict[int, list[list[float]]] = defaultdict(list)
    for bar in sorted(bars, key=lambda bar: bar.left):
        if (pieces := lanes[bar.top]) and bar.left - pieces[-1][1] <= gap:
            pieces[-1][1] = max(pieces[-1][1], bar.right)
        else:
            pieces.append([bar.left, bar.right])
    return "".join(f"M{a:.1f} {top}H{b:.1f}v{thickness}H{a:.1f}z" for top, lane in lanes.items() for a, b in lane)


def _marks(bars: list[_Bar], thickness: int, gap: float) -> Iterator[Element]:
    """The failed, retried and longest attempts are drawn singly, with their names. The rest run together."""
    pointable = [bar for bar in bars if bar.kind != "passed" or bar.right - bar.left >= _LEAST_NAMED_PIXELS]
    notable = heapq.nlargest(_MOST_NAMED, pointable, key=lambda bar: (bar.kind != "passed", bar.attempt.seconds))
    named = dict(zip(map(id, notable), fitting((_named(bar, thickness) for bar in notable), 100_000), strict=False))
    for kind, fill in _FILLS.items():
        own = [bar for bar in bars if bar.kind == kind]
        yield tag(f"path.{kind}", d=_outline((bar for bar in own if id(bar) not in named), thickness, gap), fill=fill)
        yield from (named[id(bar)] for bar in own if id(bar) in named)


def _key(kind: str) -> Element:
    swatch = tag(f"rect.{kind}", width="10", height="10", rx="2", fill=_FILLS[kind])
    return tag("span.key", tag("svg", swatch, width="10", height="10"), f" {_LEGEND[kind]} ")


def timeline(record: RunRecord) -> Element | None:
    timed = [(test, n, each) for test in record.tests for n, each in enumerate(test.attempts, 1) if each.started]
    if not timed:
        return None
    lanes = sorted({(each.shard, each.slot) for *_, each in timed})
    pitch = 26 if len(lanes) <= 16 else 14
    tops = {lane: index * pitch for index, lane in enumerate(lanes[:_MOST_LANES])}
    origin = min(each.started for *_, each in timed)
    span = max(0.001, max(each.started + each.seconds for *_, each in timed) - origin)
    bars, scale = [], (_RIGHT - _LEFT) / span
    for test, number, each in timed:
        if (top := tops.get((each.shard, each.slot))) is not None:
            kind, left = _kind(test, number), _LEFT + (each.started - origin) * scale
            width = max(each.seconds * scale - 0.5, 1 if kind == "passed" else _LEAST_NAMED_PIXELS)
            bars.append(_Bar(test.id, number, each, kind, top, left, left + width))
    marks = _marks(bars, pitch * 3 // 4, (_RIGHT - _LEFT) * len(tops) / _MOST_PIECES)
    box, label = f"0 0 {_WIDTH} {len(tops) * pitch + 22}", "The attempts that each slot ran, over time"
    svg = tag("svg", *_axes(tops, pitch, span), *marks, viewBox=box, font_size="12", role="img", aria_label=label)
    hidden = f"{counted(len(lanes) - len(tops), 'further slot')} not shown" if len(lanes) > len(tops) else None
    caption = tag("figcaption", *map(_key, _LEGEND), hidden)
    return section("timeline", "Timeline", None, tag("figure.panel.timeline", svg, caption))
