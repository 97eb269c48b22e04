"""Coverage that was measured in parts: adding them up, and holding the whole to its thresholds.

A part says what there is to cover in each file and what it has missed, so this needs neither the sources nor the tool.
"""

import json
from collections.abc import Iterable, Iterator
from operator import add

from msgspec.structs import replace

from jenkins_resilient.errors import some
from jenkins_resilient.model import Problem, Value


class Measure(Value, frozen=True):
    """Of one kind of thing in one file, such as its branches."""

    total: int
    missed: frozenset[str] = frozenset()


class FileCoverage(Value, frozen=True):
    measures: dict[str, Measure]
    ran: bool = False
    scopes: frozenset[str] = frozenset()
    """Those of the thresholds that name it."""
    lines: frozenset[int] = frozenset()
    arcs: frozenset[tuple[int, int]] = frozenset()
    tracer: str = ""
    """With `lines` and `arcs`: the raw data of coverage.py."""
    istanbul: str = ""
    """The raw data of the tools for JavaScript, in JSON."""


class Threshold(Value, frozen=True):
    least: float
    """A percentage or, if negative, how many may be missed."""
    measure: str = ""
    """Empty for all together."""
    scope: str = ""
    """Empty for the files that no other threshold names."""
    each_file: bool = False
    precision: int | None = None
    """The fewest decimals to which coverage.py rounds before it compares. Jest cuts off after two."""


class Reporting(Value, frozen=True):
    """What pytest-cov was asked to write."""

    kinds: frozenset[str]
    config: str
    sources: tuple[str, ...]
    precision: int
    skip_covered: bool = False
    unless_failed: bool = False


class Measured(Value, frozen=True):
    """What a shard, a worker build, or several of them have covered."""

    files: dict[str, FileCoverage] = {}  # noqa: RUF012
    """By their path from the folder in which the tests are run."""
    thresholds: frozenset[Threshold] = frozenset()
    reporting: Reporting | None = None
    profile: str = ""
    """Go's, which names files by their packages. Go has no thresholds."""
    disputed: frozenset[str] = frozenset()
    """Files about whose content the parts disagree."""


def _totals(file: FileCoverage) -> dict[str, int]:
    return {name: measure.total for name, measure in file.measures.items()}


def _added(one: str, other: str) -> str:
    """Istanbul's counters of statements, functions and branches for one file, from two parts."""
    ours, theirs = json.loads(one), json.loads(other or one)
    for kind in "sf":
        ours[kind] = {key: hits + theirs[kind].get(key, 0) for key, hits in ours[kind].items()}
    ours["b"] = {key: [*map(add, hits, theirs["b"].get(key, [0] * len(hits)))] for key, hits in ours["b"].items()}
    return json.dumps(ours)


def joined(one: Measured, other: Measured) -> Measured:
    """All but their `profile`."""
    files, disputed = dict(one.files), {*one.disputed, *other.disputed}
    for name, theirs in other.files.items():
        ours = files.setdefault(name, theirs)
        if not (ours.ran and theirs.ran):
            files[name] = ours if ours.ran else theirs
        elif _totals(ours) != _totals(theirs):
            disputed.add(name)
        elif ours is not theirs:
            both = {
                kind: Measure(each.total, each.missed & theirs.measures[kind].missed)
                for kind, each in ours.measures.items()
            }
            files[name] = replace(ours, measures=both, lines=ours.lines | theirs.lines, arcs=ours.arcs | theirs.arcs)
            files[name] = replace(files[name], istanbul=ours.istanbul and _added(ours.istanbul, theirs.istanbul))
    thresholds, reporting = one.thresholds | other.thresholds, one.reporting or other.reporting
    return Measured(files, thresholds, reporting, one.profile, frozenset(disputed))


def _counts(files: Iterable[FileCoverage], kind: str) -> tuple[int, int]:
    measures = [measure for file in files for name, measure in file.measures.items() if kind in ("", name)]
    return sum(measure.total for measure in measures), sum(len(measure.missed) for measure in measures)


def percentage(files: Iterable[FileCoverage], kind: str = "") -> float:
    total, missed = _counts(files, kind)
    return 100 * (total - missed) / total if total else 100.0


def _shortfall(threshold: Threshold, files: list[FileCoverage]) -> str:
    total, missed = _counts(files, threshold.measure)
    if threshold.least < 0:
        return f"misses {missed:,}, and may miss {-threshold.least:g}" if missed > -threshold.least else ""
    exact = percentage(files, threshold.measure)
    cut = 10_000 * (total - missed) // total / 100 if total else exact
    decimals = len(f"{threshold.least:f}".rstrip("0").partition(".")[2])
    judged = cut if threshold.precision is None else round(exact, max(threshold.precision, decimals))
    if judged < threshold.least or (threshold.least == 100 and missed):
        return f"is {exact if round(exact, 2) < threshold.least else cut:.2f}%, below the required {threshold.least:g}%"
    return ""


def _shortfalls(whole: Measured, threshold: Threshold) -> Iterator[str]:
    if threshold.scope:
        files = {name: file for name, file in whole.files.items() if threshold.scope in file.scopes}
    else:
        files = {name: file for name, file in whole.files.items() if not file.scopes} or whole.files
    groups = {name: [file] for name, file in files.items()} if threshold.each_file else {}
    for name, group in (groups or {threshold.scope: list(files.values())}).items():
        subject = "coverage" + (threshold.measure and f" of {threshold.measure}") + (name and f" in {name}")
        if not group and (threshold.scope or threshold.precision is not None):
            yield f"{subject} has a threshold, but nothing was measured"
        elif shortfall := _shortfall(threshold, group):
            yield f"{subject} {shortfall}"


def unmet(whole: Measured) -> list[Problem]:
    if whole.disputed and whole.thresholds:
        message = f"coverage cannot be added up, since machines count differently in {some(sorted(whole.disputed))}"
        return [Problem(message, "give every machine the same sources, tool versions and coverage options")]
    said = sorted({text for threshold in whole.thresholds for text in _shortfalls(whole, threshold)})
    return [Problem(f"over all tests, {text}", "cover more, or lower the threshold") for text in said]
