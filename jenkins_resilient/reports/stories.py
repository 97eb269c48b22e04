"""The text of `jr history show ID`, and the phrases that it shares with the history page."""

from collections import Counter
from collections.abc import Iterator, Sequence

from jenkins_resilient.model import Verdict
from jenkins_resilient.policy.history.runs import PastRun
from jenkins_resilient.policy.history.stories import Onset, PastResult, Story
from jenkins_resilient.reports.history import LEGEND
from jenkins_resilient.reports.wording import columns, counted, duration, inline, moment, percent
from jenkins_resilient.store.clipping import clip

MOST_STORIES = 5
_MOST_CAUSES = 8
_MOST_RESULTS = 10


def revision(run: PastResult | PastRun) -> str:
    return inline(" on ".join(filter(None, (run.commit[:10], clip(run.branch, 60)))))


def _place(result: PastResult) -> str:
    when = moment(result.started)
    return f"{revision(result)} ({when[:10]})" if result.commit else f"{when} UTC"


def since(onset: Onset) -> str:
    if onset.certain and onset.clean_runs:
        return f"{_place(onset.first)}, after {counted(onset.clean_runs, 'clean run')}"
    return _place(onset.first) + ("" if onset.certain else " or earlier")


def _onset_rows(title: str, onset: Onset | None) -> Iterator[tuple[str, str]]:
    if onset is None:
        return
    yield title, since(onset)
    first, before = onset.first, onset.before
    if not onset.certain and onset.clean_runs:
        yield "", f"the {counted(onset.clean_runs, 'clean run')} before it may have been luck"
    elif onset.certain and before and before.commit and first.commit:
        changes = f"git log {before.commit[:10]}..{first.commit[:10]}"
        yield "", inline(changes) if before.commit != first.commit else "it had passed on that same commit"


def _facts(story: Story) -> Iterator[tuple[str, str]]:
    counts = Counter(result.verdict for result in story.results)
    verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])
    yield "Runs", f"{story.runs}: {verdicts}" + (f"; it made {story.red_runs} red" if story.red_runs else "")
    yield "Latest", f"{story.recent.replace('P', '.')}  ({LEGEND})"
    if rate := story.flake_rate:
        yield "Flake rate", f"{percent(rate.low)} to {percent(rate.high)} of attempts (95% interval)"
    yield from _onset_rows("Flaky since", story.flaky_since)
    yield from _onset_rows("Failing since", story.failing_since)
    if story.retry_seconds:
        yield "Time lost", f"{duration(story.retry_seconds)} in retries"
    if story.seconds is not None:
        limit = f"; learned limit {duration(story.learned_limit)}" if story.learned_limit else ""
        yield "Usual time", duration(story.seconds) + limit
    yield "Tier", story.tier + (", in quarantine" if story.quarantined else "")
    if story.owners:
        yield "Owners", inline(" ".join(story.owners))


def _table(title: str, rows: Sequence[Sequence[str]], most: int, alignments: str) -> Iterator[str]:
    """`rows` starts with the headings."""
    if len(rows) > 1:
        yield from ("", title)
        yield from (f"  {line}" for line in columns(rows[: most + 1], alignments))
        if len(rows) > most + 1:
            yield f"  and {len(rows) - most - 1} more, which --json lists"


def story_lines(story: Story) -> Iterator[str]:
    yield inline(story.id) + (" (no longer in the suite)" if story.gone else "")
    yield ""
    yield from columns(list(_facts(story)), "<")
    causes = [(str(each.runs), moment(each.latest.started), inline(each.message)) for each in story.causes]
    yield from _table("Causes", [("runs", "last seen (UTC)", "latest message"), *causes], _MOST_CAUSES, "><")
    results = [
        (moment(each.started), revision(each) or "-", each.verdict, clip(inline("; ".join(each.messages)), 80))
        for each in reversed(story.results)
        if each.verdict not in (Verdict.PASSED, Verdict.SKIPPED)
    ]
    headings = ("started (UTC)", "commit", "verdict", "message")
    yield from _table("Flaky and failed runs, newest first", [headings, *results], _MOST_RESULTS, "<<<")


def stories_lines(stories: Sequence[Story], found: int) -> Iterator[str]:
    for index, story in enumerate(stories):
        yield from ("", "") if index else ()
        yield from story_lines(story)
    if found > len(stories):
        yield from ("", f"and {counted(found - len(stories), 'more test')} with such an id, which --all lists")
