"""The page of `jr history report`: how the runs went, and which tests to fix first."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient import __version__
from jenkins_resilient.policy.history.runs import PastRun
from jenkins_resilient.policy.history.stories import Story
from jenkins_resilient.reports import summary
from jenkins_resilient.reports.html.cards import marks
from jenkins_resilient.reports.html.elements import (
    Child,
    Element,
    document,
    figure_panels,
    section,
    table,
    tag,
    test_name,
)
from jenkins_resilient.reports.html.page import stylesheet
from jenkins_resilient.reports.html.trends import ROLLING, Trends
from jenkins_resilient.reports.stories import revision, since
from jenkins_resilient.reports.wording import counted, duration, inline, moment, percent
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.files import make_ignored_folder
from jenkins_resilient.store.history.view import HistoryView
from jenkins_resilient.store.outputs import HISTORY_PAGE
from jenkins_resilient.store.ownership import HISTORY_PAGE_FILE, STYLESHEET_FILE, check_replaceable, replacing_ours

_STYLESHEET = "history.css"
_MOST_TESTS = 50
_MOST_OWNERS = 8
_MOST_NAMED = 3
_UNBOUNDED = 10**9
"""Rows are cut to size and limited in number here, so a table need not drop any."""


def _figures(view: HistoryView) -> Iterator[tuple[str, str, str]]:
    runs, estimate = view.runs, view.estimate()
    if (recent := estimate.recent).runs:
        yield "Really green", percent(recent.green / recent.runs), summary.green_runs(recent)
    yield (
        "Chance of green",
        summary.chance_of_green(estimate),
        f"{summary.chance_interval(estimate)}; if nothing is broken",
    )
    shaken = f"in {sum(run.flaky > 0 for run in runs)} of {counted(len(runs), 'run')}"
    yield (
        "Flakes",
        f"{sum(run.flaky for run in runs):,}",
        f"{shaken}; {counted(len(estimate.tests), 'test')} known to flake",
    )
    if timed := [run.retry_seconds for run in runs if run.retry_seconds is not None]:
        yield "Time lost", duration(sum(timed)), f"in retries; {duration(sum(timed) / len(timed))} a run"


def _trends(runs: Sequence[PastRun]) -> Element:
    def chart(title: str, remark: str, svg: Element) -> Element:
        return tag("figure", tag("figcaption", tag("b", title), f" {remark}"), svg)

    trends = Trends(runs)
    untimed = sum(run.retry_seconds is None for run in runs)
    unknown = f"; not on record for {counted(untimed, 'run')}" if untimed else ""
    charts = (
        chart(
            "Green rate", f"over the {ROLLING} runs up to each; below it, the colour of each run", trends.green_rate()
        ),
        chart("Flakes", "tests that passed only on a retry", trends.flakes()),
        chart("Time lost", f"in retries{unknown}", trends.time_lost()),
    )
    return section("trends", "From run to run", None, tag("div.panel.trends", *charts))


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
    sections = [_trends(runs)] if runs else []
    sections += [_fix_first(stories, len(view.to_fix)), *_by_owner(stories), *_red_runs(runs)]
    warnings = [tag("li", warning) for warning in (*view.warnings, *view.listing.warnings)]
    lead = [figure_panels(_figures(view)), tag("aside", tag("ul", *warnings)) if warnings else None]
    footer = tag("footer.faint", f"jenkins-resilient {__version__} · test history")
    return document(title, _STYLESHEET, header, lead, sections, footer)


def write_history_page(view: HistoryView, folder: Path) -> Path:
    """Its stylesheet has a name of its own, since a run deletes that of its report."""
    page, styles = folder / HISTORY_PAGE, stylesheet() + Path(__file__).with_name(_STYLESHEET).read_bytes()
    check_replaceable(page, HISTORY_PAGE_FILE)
    content = history_page(view)
    make_ignored_folder(folder)
    with replacing_ours(folder / _STYLESHEET, STYLESHEET_FILE) as file:
        file.write(styles)
    with replacing_ours(page, HISTORY_PAGE_FILE) as file:
        file.write(content)
    return page
