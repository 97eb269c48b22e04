"""The page of `jr history report`: how the runs went, and which tests to fix first."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jenkins_resilient import __version__
from jenkins_resilient.policy.history.runs import PastRun
from jenkins_resilient.policy.history.stories import Story
from jenkins_resilient.reports import summary
from jenkins_resilient.reports.history import revision, since
from jenkins_resilient.reports.html import elements as html
from jenkins_resilient.reports.html.cards import marks
from jenkins_resilient.reports.html.elements import Child, Element, section, table, tag, test_name
from jenkins_resilient.reports.summary import Figure
from jenkins_resilient.reports.wording import counted, duration, inline, moment
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.files import make_ignored_folder
from jenkins_resilient.store.history.view import HistoryView
from jenkins_resilient.store.outputs import HISTORY_PAGE
from jenkins_resilient.store.ownership import HISTORY_PAGE_FILE, STYLESHEET_FILE, check_replaceable, write_ours

_ROLLING = 20  # One red run then moves the line by five points.
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 1040, 56, 1032, 10, 110
_LEAST_PLACES = 30
"""A few runs get narrow bars too."""
_MOST_DATES = 7  # More would overlap.
_STRIP = 14
_STYLESHEET = "history.css"
_MOST_TESTS = 50  # With the two below, this keeps the page under 600 kB.
_MOST_OWNERS = 8
_MOST_NAMED = 3
_UNBOUNDED = 10**9
"""Rows are cut to size and limited in number here, so a table need not drop any."""


def _round_up(number: float) -> float:
    """To a top that has a round half."""
    power = 10.0 ** math.floor(math.log10(number))
    return next(top for factor in (1, 2, 4, 6, 8, 10) if (top := factor * power) >= number)


class _Trends:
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

    def _chart(
        self, title: str, remark: str, levels: Sequence[str], bars: Iterator[Element], below: int = 0
    ) -> Element:
        """`levels` names the bottom, the middle and the top."""
        svg = tag("svg", viewBox=f"0 0 {_WIDTH} {_BOTTOM + below + 24}", font_size="12", role="img", aria_label=title)
        for y, level in zip((_BOTTOM, (_TOP + _BOTTOM) // 2, _TOP), levels, strict=True):
            svg.append(tag("path.grid", d=f"M{_LEFT} {y}H{_RIGHT}", stroke="#e3e7ed"))
            svg.append(tag("text.faint", level, x=str(_LEFT - 8), y=str(y + 4), text_anchor="end"))
        svg.extend([*bars, *self._dates(_BOTTOM + below + 18)])
        return tag("figure", tag("figcaption", tag("b", title), f" {remark}"), svg)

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
            latest = self._runs[max(0, index + 1 - _ROLLING) : index + 1]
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

    def charts(self) -> Iterator[Element]:
        """The green rate, the flakes and the time lost."""
        remark = f"over the {_ROLLING} runs up to each; below it, the colour of each run"
        yield self._chart("Green rate", remark, ("0%", "50%", "100%"), self._green_marks(), _STRIP + 6)

        counts = [run.flaky for run in self._runs]
        top = _round_up(max(2, *counts))
        bars = self._bars("flaky", counts, top, lambda count: counted(int(count), "flaky test"))
        yield self._chart("Flakes", "tests that passed only on a retry", ("0", f"{top / 2:,.0f}", f"{top:,.0f}"), bars)

        seconds = [run.retry_seconds or 0.0 for run in self._runs]
        unit, size = ("h", 3600) if max(seconds) > 7200 else ("min", 60) if max(seconds) > 120 else ("s", 1)
        top = _round_up(max(1, max(seconds) / size))
        bars = self._bars("lost", seconds, top * size, lambda value: f"{duration(value)} in retries")
        untimed = sum(run.retry_seconds is None for run in self._runs)
        remark = "in retries" + (f"; not on record for {counted(untimed, 'run')}" if untimed else "")
        yield self._chart("Time lost", remark, ("0", f"{top / 2:g} {unit}", f"{top:g} {unit}"), bars)


def _figures(view: HistoryView) -> Iterator[Figure]:
    runs, estimate = view.runs, view.estimate()
    if estimate.recent.runs:
        yield summary.really_green(estimate.recent)
    within = summary.interval(estimate.low, estimate.high)
    yield Figure("Chance of green", summary.chance_of_green(estimate), f"{within}; if nothing is broken")
    shaken = f"in {sum(run.flaky > 0 for run in runs)} of {counted(len(runs), 'run')}"
    known = f"{counted(len(estimate.tests), 'test')} known to flake"
    yield Figure("Flakes", f"{sum(run.flaky for run in runs):,}", known, shaken)
    if timed := [run.retry_seconds for run in runs if run.retry_seconds is not None]:
        yield Figure("Time lost", duration(sum(timed)), f"{duration(sum(timed) / len(timed))} a run", "in retries")


def _owners(story: Story) -> list[str]:
    return [clip(inline(owner), 80) for owner in story.owners[:_MOST_OWNERS]]


def _about(story: Story) -> Element:
    badge = tag("span.badge.excused", "in quarantine") if story.quarantined else None
    about = tag("div", test_name(story.id), " ", badge)
    if story.causes:
        others = f" and {counted(len(story.causes) - 1, 'other cause')}" if story.causes[1:] else ""
        about.append(tag("p.cause", tag("code", clip(inline(story.causes[0].message), 160)), tag("span.faint", others)))
    for word, onset in (("Failing", story.failing_since), ("Flaky", story.flaky_since)):
        if onset:
            about.append(tag("p.faint", f"{word} since {since(onset)}"))
    return about


def _fix_first(stories: Sequence[Story], total: int) -> Element:
    if not stories:
        calm = tag("div.panel.prose", "No test flakes, fails, or keeps breaking.")
        return section("fix", "Fix first", None, calm)
    owned = any(story.owners for story in stories)

    def row(rank: int, story: Story) -> list[Child]:
        owners = tag("div", *(tag("p", owner) for owner in _owners(story))) if story.owners else "-"
        lost = duration(story.retry_seconds) if story.causes else "-"
        counts = (str(story.red_runs or "-"), f"{story.flakes} of {story.runs}" if story.flakes else "-", lost)
        return [str(rank), _about(story), *[owners] * owned, *counts, marks(story.recent)]

    headings = ["", "Test", *["Owners"] * owned, "Red runs", "Flaky runs", "Time lost", "Recent runs"]
    rows = (row(rank, story) for rank, story in enumerate(stories, 1))
    order = "Ranked by the red runs that each test answers for, then by its recent flakes. "
    first = f"These are the first {len(stories)}. " if total > len(stories) else ""
    note = tag("p.faint", order, first, tag("code", "jr history show ID"), " tells one test's whole story.")
    return section("fix", "Fix first", total, note, table(headings, rows, len(stories), _UNBOUNDED))


def _by_owner(stories: Sequence[Story]) -> Iterator[Element]:
    if any(story.owners for story in stories):
        groups: dict[str, list[tuple[int, Story]]] = {}
        for rank, story in enumerate(stories, 1):
            for owner in _owners(story) or ["no owner"]:
                groups.setdefault(owner, []).append((rank, story))
        rows = (
            (
                owner,
                ", ".join(str(rank) for rank, _ in own),
                str(sum(story.flakes for _, story in own)),
                duration(sum(story.retry_seconds for _, story in own)),
            )
            for owner, own in groups.items()
        )
        headings = ("Owner", "Tests, by their rank above", "Flakes", "Time lost")
        yield section("owners", "By owner", None, table(headings, rows, len(groups), _UNBOUNDED))


def _red_runs(runs: Sequence[PastRun]) -> Iterator[Element]:
    def culprits(run: PastRun) -> Child:
        named = [tag("p", test_name(test)) for test in run.red_tests[:_MOST_NAMED]]
        if not named:
            return counted(run.red, "test") if run.red else "no test, but a problem of the run itself"
        others = run.red - len(named)
        return tag("div", *named, tag("p.faint", f"and {others:,} more") if others else None)

    if red := [run for run in reversed(runs) if not run.green]:
        rows = ((moment(run.started), revision(run) or "-", culprits(run)) for run in red)
        headings = ("Started (UTC)", "Commit", "Made red by")
        yield section("red", "Red runs", len(red), table(headings, rows, len(red), _UNBOUNDED))


def history_page(view: HistoryView) -> bytes:
    runs, tests = view.runs, view.tests
    stories = view.stories(view.to_fix[:_MOST_TESTS])
    facts = [f"{moment(runs[0].started)} to {moment(runs[-1].started)} UTC"] if runs else []
    if runs and revision(runs[-1]):
        facts.append(f"latest {revision(runs[-1])}")
    title = f"Test history: {counted(len(tests), 'test')}, {counted(len(runs), 'run')}"
    header = tag("header", tag("h1", title), tag("p.faint", " · ".join(facts)))
    charts = tag("div.panel.trends", *_Trends(runs).charts()) if runs else None
    sections = [section("trends", "From run to run", None, charts)] if runs else []
    sections += [_fix_first(stories, len(view.to_fix)), *_by_owner(stories), *_red_runs(runs)]
    warnings = [tag("li", warning) for warning in (*view.warnings, *view.listing.warnings)]
    aside = tag("aside", tag("ul", *warnings)) if warnings else None
    main = tag("main", html.figure_panels(_figures(view)), aside, *sections)
    footer = tag("footer.faint", f"jenkins-resilient {__version__} · test history")
    return html.document(title, _STYLESHEET, header, html.navigation(sections), main, footer)


def write_history_page(view: HistoryView, folder: Path) -> Path:
    """Its stylesheet has a name of its own, since a run deletes that of its report."""
    page, styles = folder / HISTORY_PAGE, html.stylesheet() + Path(__file__).with_name(_STYLESHEET).read_bytes()
    check_replaceable(page, HISTORY_PAGE_FILE)
    make_ignored_folder(folder)
    write_ours(folder / _STYLESHEET, STYLESHEET_FILE, styles)
    write_ours(page, HISTORY_PAGE_FILE, history_page(view))
    return page
