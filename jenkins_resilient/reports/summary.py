"""What every report says about a run and its tests, so that they say it alike."""

import re
import signal
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from jenkins_resilient.errors import ExitStatus, some
from jenkins_resilient.model import (
    Attempt,
    Bound,
    Finding,
    FindingKind,
    Phase,
    QuarantineEntry,
    RecentRuns,
    RunEstimate,
    RunRecord,
    SlotChoice,
    Suspects,
    Suspicion,
    TestResult,
    Tier,
    Verdict,
)
from jenkins_resilient.policy.causes import FailureGroup, by_cause
from jenkins_resilient.reports.wording import between, counted, duration, estimated, first_line, inline, percent
from jenkins_resilient.store.clipping import clip

if TYPE_CHECKING:
    from jenkins_resilient.policy.chance.from_history import HistoryEstimate
    from jenkins_resilient.policy.shards.sizing import MoreSlots

COMMANDS = ("Diagnose", "Reproduce")
MOST_COMMAND = 4000  # A command that is cut is useless, so only an absurd one is.
_MOST_NOTE = 1000  # As much as results.json keeps of a message.
_MOST_DESCRIPTION = 100  # Jenkins' list of builds shows no more of one.
SHORT_RECORD = 20
"""With fewer runs than this on record, a chance of green is rough."""
_WIDEST_TELLING_INTERVAL = 0.1
"""The last line has no room for an interval, and a chance of green with a wider one would mislead there."""
_MOST_NAME = 36  # About a third of a description.
_MOST_SUSPECTS = 8  # They fill a line.
_FINDING_TITLES = {
    FindingKind.REGRESSED: "Regressed, and not yet shown to be mended",
    FindingKind.MENDED: "No longer regressed",
    FindingKind.NEWLY_FLAKY: "Newly flaky",
    FindingKind.DRIFTING: "Drifting slower",
    FindingKind.QUARANTINE_CANDIDATE: "Candidates for quarantine",
    FindingKind.RELEASE_CANDIDATE: "Ready to leave quarantine",
    FindingKind.BROKEN_IN_QUARANTINE: "Warning: broken in quarantine",
}
_SUSPICIONS = {
    Suspicion.FLAKED: "after a flake",
    Suspicion.NEW: "new",
    Suspicion.EDITED: "edited",
    Suspicion.REGRESSED: "after a regression",
}
COLLISION_REMEDIES = (
    "use one slot (-j1), give them a lock in jr.toml, or give each slot its own database and ports by JR_SLOT"
)
_BOUNDS = {
    Bound.WORK: "too little work was left to repay more",
    Bound.CPUS: "the CPUs were busy",
    Bound.MEMORY: "memory allowed no more",
    Bound.CAP: "no more are allowed",
    Bound.SLOWER: "tests took longer beside more",
    Bound.COLLISIONS: "tests failed beside more",
}


class Standing(StrEnum):
    """A verdict as it is counted, in the order of the counts. A failure that quarantine excuses stands apart."""

    FAILED = "failed"
    REGRESSED = "regressed"
    NOT_RUN = "not run"
    PASSED = "passed"
    FLAKY = "flaky"
    EXCUSED = "failed in quarantine"
    SKIPPED = "skipped"


class Figure(NamedTuple):
    title: str
    value: str
    remark: str = ""
    unit: str = ""
    """The words that follow the value."""


def standing(test: TestResult) -> Standing:
    return Standing.EXCUSED if test.quarantined and test.verdict is Verdict.FAILED else Standing[test.verdict.name]


def standings_text(counts: Counter[Standing]) -> str:
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in Standing if counts[kind])


def headline(record: RunRecord) -> str:
    return standings_text(Counter(map(standing, record.tests))) or "no tests ran"


def by_standing(tests: Iterable[TestResult]) -> dict[Standing, list[TestResult]]:
    groups: dict[Standing, list[TestResult]] = {kind: [] for kind in Standing}
    for test in tests:
        groups[standing(test)].append(test)
    return groups


def colour(record: RunRecord) -> str:
    """The run's verdict in a word."""
    if record.aborted:
        return "ABORTED"
    words: dict[int, str] = {ExitStatus.GREEN: "GREEN", ExitStatus.RED: "RED", ExitStatus.NO_TESTS: "NO TESTS"}
    return words.get(record.exit_status, "ERROR")


def _named(title: str, ids: Sequence[str]) -> list[str]:
    """The first by its own name, in characters that are text even where Jenkins allows HTML in a description."""
    if not ids:
        return []
    function, bracket, parameters = ids[0].partition("[")
    name = re.sub(r"[^\w./\[\] -]", "_", function.rpartition("::")[2] + bracket + parameters)
    others = f" and {len(ids) - 1:,} more" if len(ids) > 1 else ""
    return [f"{title} ({clip(name, _MOST_NAME)}{others})"]


def one_line(record: RunRecord) -> str:
    """Plain text that fits a Jenkins build description. Unless the run is green, it starts with what it is."""
    parts = [headline(record)]
    parts += _named("regressed", [test.id for test in record.tests if test.verdict is Verdict.REGRESSED])
    parts += _named("newly flaky", record.newly_flaky)
    green = record.green
    if not green and gating_flakes(record):
        parts.append("flaky tests gate")
    if record.last_failed:
        parts.append(f"{record.left_out:,} left out by --last-failed")
    if record.problems:
        parts.append(counted(len(record.problems), "problem"))
    if green and record.outlook and record.outlook.high - record.outlook.low <= _WIDEST_TELLING_INTERVAL:
        parts.append(f"P(green) {chance_of_green(record.outlook)}")
    if record.left_out and not record.last_failed:
        parts.append(f"{record.left_out:,} left to nightly")
    line = ", ".join(parts) if green else f"{colour(record)}: {', '.join(parts)}"
    while len(line) > _MOST_DESCRIPTION:
        line = line.rpartition(", ")[0]
    return line


def gating_flakes(record: RunRecord) -> int:
    return sum(test.verdict is Verdict.FLAKY and record.gates(test) for test in record.tests)


def abort_text(record: RunRecord) -> str:
    names = {int(known): known.name for known in signal.Signals}
    return f"The run was aborted by {names.get(record.aborted, f'signal {record.aborted}')}; its results are partial"


def interval(low: float, high: float) -> str:
    return f"95% interval {between(low, high)}"


def chance_of_green(estimate: "RunEstimate | HistoryEstimate") -> str:
    return estimated(estimate.success_probability, estimate.low, estimate.high)


def suspects_text(suspects: Suspects) -> str:
    commits = [inline(commit[:10]) for commit in suspects.commits]
    if not commits:
        return "no commit, as it has passed on this same one"
    changes = f" (git log {inline(suspects.since[:10])}..{commits[-1]})" if suspects.since else " or any earlier commit"
    return some(commits, _MOST_SUSPECTS) + changes


def facts(test: TestResult) -> Iterator[tuple[str, str]]:
    """What leads from a troubled test to its fix, each with its title. `COMMANDS` are the titles of shell commands."""
    suspects = suspects_text(test.suspects) if test.suspects else ""
    texts = {"Note": first_line(test.note, _MOST_NOTE), "Owners": " ".join(test.owners), "Suspects": suspects}
    for title, text in (texts | dict(zip(COMMANDS, (test.why, test.reproduce), strict=True))).items():
        if text:
            yield title, clip(inline(text), MOST_COMMAND)


def costs(record: RunRecord) -> Iterator[Figure]:
    """What was run again, and how often an attempt failed falsely."""
    if ran := [test.attempts for test in record.tests if test.attempts]:
        again = sum(len(attempts) > 1 for attempts in ran)
        extra = [attempt.cost for attempts in ran for attempt in attempts[1:]]
        cost = f", {counted(len(extra), 'extra attempt')} in {duration(sum(extra))}" if extra else ""
        yield Figure("Re-executed", percent(again / len(ran)), f"{again:,} of {counted(len(ran), 'test')}{cost}")
    if repeated := [test for test in record.tests if test.repeats]:
        reasons = Counter(test.examination.suspicion for test in repeated if test.examination)
        why = ", ".join(f"{count:,} {_SUSPICIONS[reason]}" for reason, count in reasons.items())
        made = counted(sum(len(test.repeats) for test in repeated), "repeat")
        yield Figure("Examined", counted(len(repeated), "test"), f"{why}; {made}")
    if outlook := record.outlook:
        low, high = outlook.pf_low, outlook.pf_high
        rate = estimated(outlook.pf, low, high) if outlook.pf else "0%"
        yield Figure("Flake rate", rate, interval(low, high), "of this run's attempts")


def chances(record: RunRecord, title: str) -> Iterator[Figure]:
    """The chance of green under this title, what it would be without retries, and how the latest runs really ended."""
    if not (outlook := record.outlook):
        return
    caveats = [interval(outlook.low, outlook.high)]
    if 0 < outlook.runs < SHORT_RECORD:
        caveats.append(f"from only {counted(outlook.runs, 'run')}")
    # The chance counts false failures only, which must be said where something else decides.
    if record.fail_on_flaky:
        caveats.append("if flaky tests did not gate")
    elif not record.green:
        caveats.append("if nothing were broken")
    yield Figure(title, chance_of_green(outlook), "; ".join(caveats), f"with {counted(record.max_attempts, 'attempt')}")
    if outlook.without_retries is not None and outlook.without_retries < outlook.low:
        plain = estimated(outlook.without_retries, 0, 1)
        yield Figure("No retries", plain, unit="green with one attempt, as without jr")
    if recent := recent_runs(record):
        yield really_green(recent)


def recent_runs(record: RunRecord) -> RecentRuns | None:
    """How the latest runs ended; None until history has another run than this."""
    recent = record.outlook.recent if record.outlook else None
    return recent if recent and recent.runs > 1 else None


def really_green(recent: RecentRuns) -> Figure:
    return Figure("Really green", percent(recent.green / recent.runs), green_runs(recent))


def green_runs(recent: RecentRuns) -> str:
    return f"{recent.green} of the last {counted(recent.runs, 'run')}"


def tier_text(record: RunRecord) -> str:
    """How many tests each tier has; empty while tiers make no difference."""
    daily, nightly = record.insights.daily, record.insights.nightly
    parts = [f"{daily:,} daily, {nightly:,} nightly"] if nightly else []
    if record.tier is Tier.DAILY:
        parts.append(f"this daily run left out {counted(record.left_out, 'long-stable test')}")
    return "; ".join(parts)


def why_not_run(test: TestResult) -> str:
    return test.note or "no result was reported"


def days_text(entry: QuarantineEntry) -> str:
    return "expired, so it gates again" if entry.expired else f"{counted(entry.days_left, 'day')} left"


def outcome_text(attempt: Attempt) -> str:
    """How an attempt ended, such as "failed in setup" or "timed out at its learned limit"."""
    text = attempt.outcome.replace("_", " ")
    if attempt.learned:
        return f"{text} at its learned limit"
    if attempt.failed and attempt.phase is not Phase.CALL:
        return f"{text} in {'collection' if attempt.phase is Phase.COLLECT else attempt.phase}"
    return f"{text} at line {attempt.position}" if attempt.failed and attempt.position else text


def cause(attempt: Attempt, most: int = 200) -> str:
    return first_line(attempt.message, most) or outcome_text(attempt)


def by_title(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    groups = {title: [each for each in findings if each.kind is kind] for kind, title in _FINDING_TITLES.items()}
    return {title: found for title, found in groups.items() if found}


def shared_causes(record: RunRecord) -> list[FailureGroup]:
    """All the causes of failures, unless each test has its own and so the list would say nothing new."""
    causes = by_cause(record.tests)
    return causes if any(len(each.tests) > 1 for each in causes) else []


def cause_title(cause: FailureGroup) -> str:
    return f"an outage ({cause.text})" if cause.outage else cause.text


def furthest_first(test: TestResult) -> list[tuple[int, Attempt]]:
    """Its executions with their numbers."""
    furthest = test.furthest
    return sorted(enumerate(test.executions, 1), key=lambda pair: pair[1] is not furthest)


def attempts_text(test: TestResult) -> str:
    """What the attempts came to, in a phrase."""
    made, failures = len(test.attempts), len(test.failures)
    if test.examination and (test.verdict is Verdict.REGRESSED or test.executions != test.attempts):
        return test.examination.evidence
    if test.verdict is Verdict.FLAKY:
        excuse = ", after an outage" if test.met_outage else ", after a learned limit ended it"
        return f"passed on attempt {made}" + ("" if test.flaked else excuse)
    if test.verdict is Verdict.NOT_RUN:
        return f"no verdict after {counted(made, 'attempt')}" if made else "did not run"
    if made == 1 and test.attempts[0].phase is Phase.COLLECT:
        return "could not be loaded"
    text = f"{counted(made, 'attempt')} failed" if failures == made else f"{failures} of {made} attempts failed"
    text += "; unconfirmed, as it never ran alone" if test.unconfirmed else ""
    return f"{text}; it failed at different points" if test.varied else text


def collision(tests: int, *, advise_auto: bool) -> str:
    text = f"{counted(tests, 'test')} failed beside others and passed alone, so they collide: {COLLISION_REMEDIES}"
    return f"{text}; -j auto steps down by itself" if advise_auto else text


def advice(more: "MoreSlots") -> str:
    return (
        f"with -j auto or -j {more.slots} these tests would take about {duration(more.seconds_then)} instead of"
        f" {duration(more.seconds_now)}, unless they share a database, a port or whatever they wait for"
    )


def chosen(choice: SlotChoice, first: int, peak: int) -> str:
    """The one line of `-j auto`."""
    course = [f"began with {first}"] * (first != choice.slots) + [f"tried {peak}"] * (peak > max(first, choice.slots))
    text = f"-j auto chose {counted(choice.slots, 'slot')} on {counted(choice.cpus, 'CPU')}"
    text += f" (it {' and '.join(course)})" if course else ""
    text += f", as {_BOUNDS[choice.bound]}"
    return text + (f"; that holds for {counted(choice.binding_runs, 'more run')}" if choice.binding_runs else "")
