"""What history says of each test before a run: its record, and whether anything speaks against it already."""

import math
from collections.abc import Mapping
from statistics import median_low

from msgspec.structs import replace

from jenkins_resilient.model import Baseline, Conclusion, Plan, Suspicion, Tally
from jenkins_resilient.policy.history.details import key_of
from jenkins_resilient.policy.history.flakiness import evidence_of
from jenkins_resilient.policy.history.past import (
    FLAKY,
    MOST_EXAMINED,
    PASSED,
    REGRESSED,
    Examined,
    History,
    Past,
    keys_in,
    unpacked,
)
from jenkins_resilient.policy.history.runs import of_kind
from jenkins_resilient.policy.regression.gate import GOOD_RECORD, significance

_LATELY = MOST_EXAMINED
"""The runs over which evidence adds up."""


def _examinations(past: Past) -> dict[int, Examined]:
    """Its examinations, by the index of their run."""
    indices = {key: index for index, key in enumerate(keys_in(past.runs))} if past.examined else {}
    return {indices[each.run]: each for each in unpacked(past.examined) if each.run in indices}


def _first_open_run(past: Past, examinations: Mapping[int, Examined]) -> int:
    """Where the failures begin that still count against the test. An edit or a regression closes the matter."""
    start = end = len(past.marks)
    for index in sorted((index for index in examinations if index >= end - min(_LATELY, past.current)), reverse=True):
        each = examinations[index]
        if each.suspicion is Suspicion.REGRESSED or each.conclusion is Conclusion.REGRESSED:
            break
        start = index
    return start


def _record(past: Past, end: int) -> Tally:
    """Its attempts before run `end`, less the flakes that led up to a regression, which are no known flake's."""
    letters = past.letters
    if FLAKY not in letters:
        return Tally(0, letters.count(PASSED, 0, end))
    counted = [index < end for index in range(len(letters))]
    for index in range(end) if REGRESSED in letters else ():
        counted[index] = letters[index] not in FLAKY or REGRESSED not in letters[index : index + _LATELY]
    evidence = evidence_of(past.only(counted))
    return Tally(evidence.failures, evidence.passes)


def baseline_of(past: Past, alike: Past, source: str, *, is_new: bool) -> Baseline:
    """What the gate weighs a test against. `alike` is its past in runs of this kind, `source` its fingerprint now."""
    changed = past.edited(source)
    is_edited = changed or past.current < min(GOOD_RECORD, len(past.marks))
    common = Baseline(changed=changed, failed_last=past.failed_last, needs_unit=past.together)
    if past.regressed:
        last = _examinations(past).get(len(past.marks) - 1)
        streak = last.tally if last and not last.tally.failed else Tally()
        return replace(common, carried=streak, suspicion=Suspicion.REGRESSED)
    examinations = _examinations(alike)
    start = len(alike.marks) if changed else _first_open_run(alike, examinations)
    latest = max(examinations, default=-1)
    is_unfinished = latest >= start and examinations[latest].conclusion is Conclusion.WAITING
    lately = alike.letters[start:]
    # What it has done in runs of the other kind says nothing of how it should fare in this one.
    suspicion = (Suspicion.NEW if is_new else Suspicion.EDITED if is_edited else None) if alike.marks else None
    return replace(
        common,
        before=_record(alike, start),
        carried=examinations[latest].tally if is_unfinished else Tally(),
        first_attempts=Tally(lately.count(FLAKY), lately.count(PASSED)),
        suspicion=suspicion,
    )


def _new_tests(sources: Mapping[str, str], history: History) -> set[str]:
    """Of the planned cases and the tests in them, those with a short record that came later than half of the suite.

    So the tests of a first run are not new, nor those of a mass rename, nor one with the source of a vanished test.
    """
    pasts = history.tests
    arrivals = {test: history.times[past.first_run] for test, past in pasts.items()}
    usual = median_low(arrivals.get(test, math.inf) for test in sources)
    moved = {past.source for test, past in pasts.items() if (past.parent or test) not in sources} - {""}
    # A test whose failure was unconfirmed has been there, although that is not on its record.
    unrecorded = {key for details in history.details.values() for key in details.unproven_keys()}
    short = {test: past.source for test, past in pasts.items() if len(past.marks) < GOOD_RECORD}
    short |= {test: source for test, source in sources.items() if test not in pasts}
    late = (test for test, source in short.items() if arrivals.get(test, math.inf) > usual and source not in moved)
    return {test for test in late if key_of(test) not in unrecorded}


def with_baselines(plan: Plan, history: History) -> Plan:
    """Add baselines to a plan of the whole suite. A container's is for its tests that history does not know."""
    pasts, alike = history.tests, of_kind(history, parallel=plan.parallel).tests
    if not (pasts and plan.cases):
        return plan
    sources = {case.id: case.source for case in plan.cases}
    new, unknown = _new_tests(sources, history), Baseline(suspicion=Suspicion.NEW, changed=True)
    baselines = dict.fromkeys(new - pasts.keys(), unknown)
    for test, past in pasts.items():
        if (source := sources.get(past.parent or test)) is None:
            continue
        if not past.container:
            baselines[test] = baseline_of(past, alike[test], source, is_new=test in new)
        elif past.edited(source):
            baselines[test] = unknown
    expected_flakes = sum(baseline.before.share for baseline in baselines.values())
    return replace(plan, baselines=baselines, significance=significance(expected_flakes))
