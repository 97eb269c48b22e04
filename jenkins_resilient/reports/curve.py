"""The chance of green against the size of a suite, as SVG.

It has presentation attributes only, since Jenkins' content security policy forbids styles. It holds no user's text.
"""

import math
from collections.abc import Iterator
from html import escape

from jenkins_resilient.policy.chance.probability import MOST_TESTS, max_attempts, success_probability
from jenkins_resilient.reports.wording import chance, counted, percent

_WIDTH, _HEIGHT = 720, 404
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 690, 100, 350
_SAMPLES = 160  # One for every four pixels.
_INK, _FAINT, _GRID = "#1f2733", "#5d6878", "#e3e7ed"
# Okabe and Ito's colours, and a dash for each, so that lines that lie on one another can still be told apart.
_FIXED = {1: ("#d55e00", "none"), 2: ("#e69f00", "9 5"), 3: ("#2b8fd6", "3 4")}
_RULE, _CHOSEN = "#009e73", "#cc79a7"


def _y(probability: float) -> float:
    return _BOTTOM - probability * (_BOTTOM - _TOP)


def _x(n: float, decades: int) -> float:
    return _LEFT + math.log10(n) / decades * (_RIGHT - _LEFT)


def _text(x: float, y: float, text: str, anchor: str = "start", strong: bool = False) -> str:
    look = f'class="ink" fill="{_INK}" font-weight="600"' if strong else f'class="faint" fill="{_FAINT}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {look}>{escape(text)}</text>'


def _axes(decades: int) -> Iterator[str]:
    rows = [quarter / 4 for quarter in range(5)]
    grid = [f"M{_LEFT} {_y(row):.1f}H{_RIGHT}" for row in rows]
    grid += [f"M{_x(10**power, decades):.1f} {_TOP}V{_BOTTOM}" for power in range(decades + 1)]
    yield f'<path class="grid" d="{"".join(grid)}" stroke="{_GRID}"/>'
    for row in rows:
        yield _text(_LEFT - 10, _y(row) + 4, percent(row), "end")
    for power in range(decades + 1):
        raised = str(power).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
        size = f"{10**power:,}" if decades <= 5 or power < 2 else f"10{raised}"
        yield _text(_x(10**power, decades), _BOTTOM + 20, size, "middle")
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 42, "tests in the suite", "middle")


def _sizes(n: int, decades: int) -> list[int]:
    """Evenly spaced on the axis, with both sides of each step of the rule."""
    even = {round(10 ** (decades * step / _SAMPLES)) for step in range(_SAMPLES + 1)}
    steps = {int(math.exp(k)) + side for k in range(2, max_attempts(10**decades)) for side in (0, 1)}
    return sorted(even | steps | {n})


def _lines(pf: float, n: int, k: int, decades: int) -> Iterator[str]:
    series: list[tuple[int | None, str, str, str]] = [(None, "the rule, k = ⌈ln n⌉", _RULE, "none")]
    series += [(fixed, f"k = {fixed}", *look) for fixed, look in _FIXED.items()]
    if k not in _FIXED and k != max_attempts(n):
        series.append((k, f"k = {k:,}", _CHOSEN, "12 4 2 4"))
    sizes = _sizes(n, decades)
    left = float(_LEFT)
    for attempts, name, colour, dashes in series:
        pen = f'fill="none" stroke="{colour}" stroke-width="{2 if attempts else 4}" stroke-dasharray="{dashes}"'
        points = " ".join(f"{_x(m, decades):.1f},{_y(success_probability(m, pf, attempts)):.1f}" for m in sizes)
        yield f'<polyline id="k-{attempts or "rule"}" points="{points}" {pen}/>'
        yield f'<path d="M{left} 48h26" {pen}/>{_text(left + 33, 52, name)}'
        left += 56 + 6.5 * len(name)


def _mark(n: int, k: int, probability: float, figure: str, decades: int) -> Iterator[str]:
    x, y = _x(n, decades), _y(probability)
    yield f'<path class="guide" d="M{x:.1f} {_TOP - 14}V{_BOTTOM}" stroke="{_FAINT}" stroke-dasharray="2 3"/>'
    yield f'<circle id="suite" class="ink" cx="{x:.1f}" cy="{y:.1f}" r="6" fill="{_INK}"/>'
    # Above the plot, where it can hide no curve.
    words = f"this suite: {counted(n, 'test')}, k = {k:,}, {figure}"
    half = 3.9 * len(words)
    yield _text(min(max(x, half + 8), _WIDTH - half - 8), _TOP - 20, words, "middle", strong=True)


def success_svg(pf: float, n: int, k: int, probability: float, figure: str = "") -> bytes:
    """The curves for k = 1, 2, 3 and the rule, with a mark for n tests that get k attempts each.

    Their `probability` of green lies on a curve only if they all flake alike. `figure` is how that is written, if it is
    only an estimate.
    """
    decades = min(max(3, math.ceil(math.log10(n)) + 2), round(math.log10(MOST_TESTS)))
    rate = percent(pf) if pf >= 1e-9 or not pf else f"{pf:.2g}"
    title = f"Chance of a green run when {rate} of attempts fail falsely"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
        ' role="img" font-family="system-ui, sans-serif" font-size="13" stroke-linejoin="round">',
        f"<title>{escape(title)}</title>",
        f'<rect class="paper" width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
        _text(_LEFT, 24, title, strong=True),
        *_axes(decades),
        *_lines(pf, n, k, decades),
        *_mark(n, k, probability, figure or chance(probability), decades),
        "</svg>\n",
    ]
    return "\n".join(parts).encode()
