"""What each slot did when, as SVG of a bounded size."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jenkins_resilient.model import Attempt, Outcome, RunRecord
from jenkins_resilient.reports.html.elements import Element, fitting, tag
from jenkins_resilient.reports.summary import outcome_text
from jenkins_resilient.reports.wording import counted, duration, inline
from jenkins_resilient.store.clipping import clip

_WIDTH, _LEFT, _RIGHT = 1040, 110, 1020
_MOST_LANES = 96
_MOST_NAMED = 400
_LEAST_NAMED_PIXELS = 3
_MOST_PIECES = 1500
_FILLS = {"passed": "#8fcdb0", "retried": "#e6a417", "failed": "#d1392f"}
_LEGEND = {"passed": "first attempt", "retried": "passed on a retry", "failed": "failed attempt"}
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 86400)


class _Bar(NamedTuple):
    test: str
    number: int
    attempt: Attempt
    kind: str
    lane: tuple[int, int]


def _bars(record: RunRecord) -> Iterator[_Bar]:
    for test in record.tests:
        for number, attempt in enumerate(test.attempts, 1):
            if attempt.started:
                retry = any(earlier.outcome is not Outcome.PASSED for earlier in test.attempts[: number - 1])
                kind = "failed" if attempt.failed else "retried" if retry else "passed"
                yield _Bar(test.id, number, attempt, kind, (attempt.shard, attempt.slot))


def _joined(spans: Iterable[tuple[float, float]], gap: float) -> list[list[float]]:
    pieces: list[list[float]] = []
    for left, right in sorted(spans):
        if pieces and left - pieces[-1][1] <= gap:
            pieces[-1][1] = max(pieces[-1][1], right)
        else:
            pieces.append([left, right])
    return pieces


class _Chart:
    def __init__(self, bars: list[_Bar], lanes: list[tuple[int, int]]) -> None:
        self._pitch = 26 if len(lanes) <= 16 else 14
        self._thickness = self._pitch * 3 // 4
        self._tops = {lane: index * self._pitch for index, lane in enumerate(lanes)}
        self._bars = [bar for bar in bars if bar.lane in self._tops]
        self._origin = min(bar.attempt.started for bar in self._bars)
        self._span = max(0.001, max(bar.attempt.started + bar.attempt.seconds for bar in self._bars) - self._origin)
        self._height = len(lanes) * self._pitch

    def _x(self, seconds: float) -> float:
        return _LEFT + seconds / self._span * (_RIGHT - _LEFT)

    def _ends(self, bar: _Bar) -> tuple[float, float]:
        left = self._x(bar.attempt.started - self._origin)
        right = self._x(bar.attempt.started - self._origin + bar.attempt.seconds)
        return left, max(right - 0.5, left + (1 if bar.kind == "passed" else 3))

    def _axes(self) -> Iterator[Element]:
        step = next((step for step in _STEPS if self._span / step <= 10), self._span / 10)
        for tick in (step * count for count in range(int(self._span / step) + 1)):
            x = f"{self._x(tick):.1f}"
            unit, size = ("h", 3600) if step >= 3600 else ("min", 60) if step >= 60 else ("s", 1)
            yield tag("path.grid", d=f"M{x} 0V{self._height}", stroke="#e3e7ed")
            yield tag("text.faint", f"{tick / size:g} {unit}", x=x, y=str(self._height + 16), text_anchor="middle")
        for (shard, slot), top in self._tops.items():
            name = f"shard {shard}, slot {slot}" if shard else f"slot {slot}"
            yield tag("text.faint", name, x=str(_LEFT - 8), y=str(top + self._thickness // 2 + 4), text_anchor="end")

    def _named(self, bar: _Bar) -> Element:
        left, right = self._ends(bar)
        words = f"attempt {bar.number} {outcome_text(bar.attempt)}, {duration(bar.attempt.seconds)}"
        box = {"x": f"{left:.1f}", "y": str(self._tops[bar.lane]), "width": f"{right - left:.1f}"}
        title = tag("title", f"{clip(inline(bar.test), 120)}: {words}")
        return tag(f"rect.{bar.kind}", title, **box, height=str(self._thickness), fill=_FILLS[bar.kind])

    def _crowd(self, kind: str, bars: Iterable[_Bar]) -> Iterator[Element]:
        spans = defaultdict(list)
        for bar in bars:
            spans[self._tops[bar.lane]].append(self._ends(bar))
        gap = (_RIGHT - _LEFT) * len(self._tops) / _MOST_PIECES
        pieces = [(top, *piece) for top, lane in spans.items() for piece in _joined(lane, gap)]
        if pieces:
            path = "".join(
                f"M{left:.1f} {top}H{right:.1f}v{self._thickness}H{left:.1f}z" for top, left, right in pieces
            )
            yield tag(f"path.{kind}", d=path, fill=_FILLS[kind])

    def draw(self) -> Element:
        """The failed, retried and longest attempts are drawn singly, with their names. The rest run together."""
        visible = _LEAST_NAMED_PIXELS * self._span / (_RIGHT - _LEFT)
        pointable = [bar for bar in self._bars if bar.kind != "passed" or bar.attempt.seconds >= visible]
        notable = heapq.nlargest(_MOST_NAMED, pointable, key=lambda bar: (bar.kind != "passed", bar.attempt.seconds))
        named = list(zip(notable, fitting(map(self._named, notable), 100_000), strict=False))
        single = {id(bar) for bar, _ in named}
        height = self._height + 22
        svg = tag("svg", *self._axes(), viewBox=f"0 0 {_WIDTH} {height}", font_size="12", role="img")
        svg.set("aria-label", "The attempts that each slot ran, over time")
        for kind in _FILLS:
            svg.extend(self._crowd(kind, (bar for bar in self._bars if id(bar) not in single and bar.kind == kind)))
            svg.extend([element for bar, element in named if bar.kind == kind])
        return svg


def _key(kind: str) -> Element:
    swatch = tag(
        "svg", tag(f"rect.{kind}", width="10", height="10", rx="2", fill=_FILLS[kind]), width="10", height="10"
    )
    return tag("span.key", swatch, f" {_LEGEND[kind]} ")


def timeline(record: RunRecord) -> Element | None:
    bars = list(_bars(record))
    if not bars:
        return None
    lanes = sorted({bar.lane for bar in bars})
    hidden = len(lanes) - _MOST_LANES
    caption = tag(
        "figcaption", *map(_key, _LEGEND), f"{counted(hidden, 'further slot')} not shown" if hidden > 0 else None
    )
    return tag("figure.panel.timeline", _Chart(bars, lanes[:_MOST_LANES]).draw(), caption)
