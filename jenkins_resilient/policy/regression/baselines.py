"""What history says of each test before a run: its record, and whether anything speaks against it already."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Baseline, Case, Conclusion, Plan, Suspicion, Tally
from jenkins_resilient.policy.history.examined import Examined, unpacked
from jenkins_resilient.policy.history.past import FLAKY, PASSED, REGRESSED, Past, keys_in
from jenkins_resilient.policy.regression.statistics import significance

_LATELY = 10
"""The runs over which evidence adds up."""
_MASS = 10


def _tally(past: Past, index: int, examined: Examined | None) -> Tally:
    if examined and examined.tally.failed:
        return examined.tally
    if past.marks[index : index + 1].upper() not in (PASSED, FLAKY):
        return Tally()
    return Tally(past.false_failures[index], examined.tally.passed if examined else 1)


def _first_open_run(past: Past, examined: Mapping[int, Examined]) -> int:
    """Where the evidence that still counts against the test begins. An edit, or a full examination, closes it."""
    start = end = len(past.marks)
    for index in reversed(range(end - min(_LATELY, past.current), end)):
        if each := examined.get(index):
            if each.suspicion is Suspicion.REGRESSED or each.conclusion in (Conclusion.REGRESSED, Conclusion.UNCLEAR):
                break
            if each.tally.failed or each.conclusion is Conclusion.WAITING:
                start = index
    return start


def _record(past: Past, end: int, examined: Mapping[int, Examined]) -> Tally:
    """Without regressions and the flakes that led up to them, or a mended test would pass for a known flake."""
    letters = past.letters
    failed, passed = 0, letters.count(PASSED, 0, end)
    passed += sum(each.tally.passed - 1 for index, each in examined.items() if index < end and letters[index] in PASSED)
    index = letters.find(FLAKY, 0, end)
    while index >= 0:
        if REGRESSED not in letters[index : index + _LATELY]:
            tally = _tally(past, index, examined.get(index))
            failed, passed = failed + tally.failed, passed + tally.passed
        index = letters.find(FLAKY, index + 1, end)
    return Tally(failed, passed)


def baseline_of(past: Past, source: str) -> Baseline:
    """`source` is the test's present fingerprint; empty if that is unknown."""
    letters, edited = past.letters, past.edited(source)
    suspicion = Suspicion.EDITED if edited else None
    if not past.examined:
        return Baseline(_record(past, len(letters), {}), suspicion=suspicion)
    keys = keys_in(past.runs)
    examined = {keys.index(each.run): each for each in unpacked(past.examined)}
    last = max(examined)
    if examined[last].conclusion is Conclusion.REGRESSED:
        return Baseline(_record(past, last, examined), suspicion=Suspicion.REGRESSED)
    start = len(letters) if edited else _first_open_run(past, examined)
    lately = [_tally(past, index, examined.get(index)) for index in range(start, len(letters))]
    if last >= start and examined[last].conclusion is Conclusion.WAITING:
        suspicion = examined[last].suspicion
    current = last >= len(letters) - past.current and not edited
    return Baseline(
        before=_record(past, start, examined),
        lately=sum(lately, Tally()),
        first_attempts=Tally(
            flakes := sum(each.first_failed for index, each in examined.items() if index >= start),
            sum(tally.total > 0 for tally in lately) - flakes,
        ),
        suspicion=suspicion,
        repeatable=not (current and examined[last].conclusion is Conclusion.UNREPEATABLE),
    )


def _new_cases(cases: Sequence[Case], pasts: Mapping[str, Past], framework: str) -> list[Case]:
    """The tests of a first run are not new, nor are those that were moved, or renamed in a mass."""
    unknown = [case for case in cases if case.id not in pasts]
    if not unknown or len(unknown) == len(cases):
        return []
    present = {case.id for case in cases}
    missing = [
        past
        for test, past in pasts.items()
        if test not in present and past.framework == framework and not (past.parent or past.missed)
    ]
    is_many = len(unknown) >= _MASS or 2 * len(unknown) > len(cases)
    if is_many and 2 * len(missing) >= len(unknown):
        return []
    moved = {past.source for past in missing if past.source}
    return [case for case in unknown if case.source not in moved and not case.drawn]


def with_baselines(plan: Plan, pasts: Mapping[str, Past]) -> Plan:
    """`plan` holds the whole suite. A container has a baseline only if the unknown tests in it are new."""
    sources = {case.id: case.source for case in plan.cases}
    new = Baseline(suspicion=Suspicion.NEW)
    baselines = {case.id: new for case in _new_cases(plan.cases, pasts, plan.framework)}
    expected_flakes = 0.0
    for test, past in pasts.items():
        source = sources.get(past.parent or test)
        if source is None:
            continue
        if not past.container:
            baseline = baselines[test] = baseline_of(past, source)
            expected_flakes += baseline.before.share
        elif past.edited(source):
            baselines[test] = new
    return replace(plan, baselines=baselines, significance=significance(expected_flakes))
