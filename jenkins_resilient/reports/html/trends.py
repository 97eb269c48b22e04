"""Charts that go from run to run, as SVG. They have no styles of their own, which Jenkins' policy would forbid."""

import math
from collections.abc import Callable, Iterator, Sequence

from jenkins_resilient.policy.history.runs import PastRun
from jenkins_resilient.reports.html.elements import Element, tag
from jenkins_resilient.reports.stories import revision
from jenkins_resilient.reports.wording import counted, duration, moment

ROLLING = 20
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 1040, 56, 1032, 10, 110
_LEAST_PLACES = 30
"""A few runs get narrow bars too."""
_MOST_DATES = 7
_STRIP = 14


def _round_up(number: float) -> float:
    """To a top that has a round half."""
    power = 10.0 ** math.floor(math.log10(number))
    return next(top for factor in (1, 2, 4, 6, 8, 10) if (top := factor * power) >= number)


class Trends:
    """All charts share one horizontal scale, with a place for each run, so that they can be read together."""

    def __init__(self, runs: Sequence[PastRun]) -> None:
        self._runs = runs
        self._step = (_RIGHT - _LEFT) / max(len(runs), _LEAST_PLACES)

    def _middle(self, index: int) -> float:
        return _LEFT + (index + 0.5) * self._step

    def _dates(self, y: int) -> Iterator[Element]:
        one_day = moment(self._runs[0].started)[:10] == moment(self._runs[-1].started)[:10]
        for index in range(0, len(self._runs), math.ceil(max(len(self._runs), _LEAST_PLACES) / _MOST_DATES)):
            day, _, time = moment(self._runs[index].started).partition(" ")
            x = f"{_LEFT + index * self._step:.1f}"
            yield tag("text.faint", time if one_day else day, x=x, y=str(y))

    def _chart(self, label: str, levels: Sequence[str], marks: Iterator[Element], below: int = 0) -> Element:
        """`levels` names the bottom, the middle and the top."""
        svg = tag("svg", viewBox=f"0 0 {_WIDTH} {_BOTTOM + below + 24}", font_size="12", role="img", aria_label=label)
        for y, level in zip((_BOTTOM, (_TOP + _BOTTOM) // 2, _TOP), levels, strict=True):
            svg.append(tag("path.grid", d=f"M{_LEFT} {y}H{_RIGHT}", stroke="#e3e7ed"))
            svg.append(tag("text.faint", level, x=str(_LEFT - 8), y=str(y + 4), text_anchor="end"))
        svg.extend([*marks, *self._dates(_BOTTOM + below + 18)])
        return svg

    def _bar(self, index: int, kind: str, top: float, height: float, words: str) -> Element:
        run, width = self._runs[index], self._step * 0.76
        title = tag("title", ", ".join(filter(None, (f"{moment(run.started)} UTC", revision(run)))) + f": {words}")
        box = {"x": self._middle(index) - width / 2, "y": top, "width": width, "height": height}
        sizes = {name: f"{value:.1f}" for name, value in box.items()}
        return tag(f"rect.{kind}", title, **sizes, rx="1", fill="#c9332a" if kind == "red" else "#aab2bf")

    def _bars(self, kind: str, values: Sequence[float], top: float, words: Callable[[float], str]) -> Iterator[Element]:
        for index, value in enumerate(values):
            if value:
                height = max(1.5, value / top * (_BOTTOM - _TOP))
                yield self._bar(index, kind, _BOTTOM - height, height, words(value))

    def _green_marks(self) -> Iterator[Element]:
        points = []
        for index, run in enumerate(self._runs):
            latest = self._runs[max(0, index + 1 - ROLLING) : index + 1]
            y = _BOTTOM - sum(each.green for each in latest) / len(latest) * (_BOTTOM - _TOP)
            points.append(f"{self._middle(index):.1f},{y:.1f}")
            # Height as well as colour tells the runs apart.
            if run.green:
                yield self._bar(index, "P", _BOTTOM + 6 + _STRIP / 2, _STRIP / 2, "green")
            else:
                yield self._bar(index, "red", _BOTTOM + 6, _STRIP, f"red, by {counted(run.red, 'test')}")
        floor = f"{self._middle(len(points) - 1):.1f},{_BOTTOM} {self._middle(0):.1f},{_BOTTOM}"
        yield tag("polygon.green", points=" ".join([*points, floor]), fill="#17804f", opacity="0.1")
        yield tag("polyline", points=" ".join(points), fill="none", stroke="#17804f", stroke_width="2")
        x, y_text = points[-1].split(",")
        yield tag("circle.green", cx=x, cy=y_text, r="3.5", fill="#17804f")

    def green_rate(self) -> Element:
        return self._chart("The share of green runs", ("0%", "50%", "100%"), self._green_marks(), _STRIP + 6)

    def flakes(self) -> Element:
        counts = [run.flaky for run in self._runs]
        top = _round_up(max(2, *counts))
        bars = self._bars("flaky", counts, top, lambda count: counted(int(count), "flaky test"))
        return self._chart("Flaky tests in each run", ("0", f"{top / 2:,.0f}", f"{top:,.0f}"), bars)

    def time_lost(self) -> Element:
        seconds = [run.retry_seconds or 0.0 for run in self._runs]
        unit, size = ("h", 3600) if max(seconds) > 7200 else ("min", 60) if max(seconds) > 120 else ("s", 1)
        top = _round_up(max(1, max(seconds) / size))
        bars = self._bars("lost", seconds, top * size, lambda value: f"{duration(value)} in retries")
        return self._chart("Time in retries in each run", ("0", f"{top / 2:g} {unit}", f"{top:g} {unit}"), bars)
