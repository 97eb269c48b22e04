"""What history has to say about the tests of a run."""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import (
    Conclusion,
    Finding,
    FindingKind,
    Insights,
    QuarantineEntry,
    RunRecord,
    Suspects,
    Suspicion,
    TestResult,
    Verdict,
)
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history import tiers
from jenkins_resilient.policy.history.flakiness import evidence_of, newly_flaky
from jenkins_resilient.policy.history.past import (
    FAILED,
    FLAKY,
    MOST_EXAMINED,
    PASSED,
    REGRESSED,
    History,
    Past,
    keys_in,
    trailing,
    unpacked,
)
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.history.timeouts import drift
from jenkins_resilient.policy.regression.gate import LEAST_SHARE, PASSES_TO_RECOVER

_LUCK = 0.05
"""A bug is taken to have been there for as many clean runs as it would survive one time in twenty."""
RECENT = 30  # Runs. Their marks fit on a line beside an id.
_RELEASE_STREAK = 10  # A test that still fails a quarter of the time passes so often in a row once in 18 times.
_BROKEN_STREAK = 3  # Runs without a pass. One or two can be bad luck.
_CANDIDATE_FLAKES = 3  # Fewer say too little of its rate.
_CANDIDATE_RISK = 0.001  # By itself it then misses the default target.
_MOST_OF_A_KIND = 10  # A slower machine makes every test drift.


def _first_failure(letters: bytes) -> int:
    """The run in which the latest failures began. A longer pause than evidence adds up over parts them from others."""
    first = len(letters) - 1
    for index in reversed(range(first)):
        if first - index <= MOST_EXAMINED and letters[index] in FLAKY + REGRESSED + FAILED:
            first = index
    return first


def suspects_of(past: Past, history: History) -> Suspects | None:
    """The commits that may have brought the regression in its latest run. None if history knows no commits."""
    examinations = (each.tally for each in unpacked(past.examined) if each.conclusion is Conclusion.REGRESSED)
    rate = min(1 - _LUCK, max([LEAST_SHARE, *(tally.share for tally in examinations)]))
    letters = past.letters
    start = first = _first_failure(letters)
    lucky = int(math.log(_LUCK) / math.log1p(-rate))
    while start and letters.count(PASSED, start - 1, first) <= lucky:
        start -= 1
    details = (history.details.get(key) for key in keys_in(past.runs)[: first + 1])
    commits = [each.revision.commit if each else "" for each in details]
    cleared = [commit for commit in commits[:start] if commit]
    suspects = [commit for commit in dict.fromkeys(commits[start:]) if commit and commit not in cleared]
    return Suspects(tuple(suspects), cleared[-1] if cleared else "") if commits[-1] else None


def _about(test: str, past: Past, k: int, quarantined: bool) -> Iterator[tuple[float, Finding]]:
    """The findings about a test, each with its weight among those of its kind."""
    letters = past.letters
    if quarantined and (passes := trailing(letters, PASSED)) >= _RELEASE_STREAK:
        yield passes, Finding(FindingKind.RELEASE_CANDIDATE, test, f"passed its last {passes} runs at once")
    if quarantined and (failures := trailing(letters, FAILED)) >= _BROKEN_STREAK:
        text = f"failed every attempt in its last {failures} runs, so it is broken and not flaky"
        yield failures, Finding(FindingKind.BROKEN_IN_QUARANTINE, test, text)
    if past.regressed and not quarantined:
        text = f"is examined in each run until it passes {PASSES_TO_RECOVER} times in a row"
        yield letters.count(REGRESSED), Finding(FindingKind.REGRESSED, test, text)
    # The flakes of a regression, or of what may turn out to be one, are no noise to be put in quarantine.
    if FLAKY in letters and not past.regressed and REGRESSED not in letters[-RECENT:]:
        if passes := newly_flaky(past):
            yield passes, Finding(FindingKind.NEWLY_FLAKY, test, f"began to flake after {passes} clean runs")
        recent = letters[-RECENT:]
        if not (quarantined or passes) and recent.count(FLAKY) >= _CANDIDATE_FLAKES:
            risk = evidence_of(past).share ** k
            if risk >= _CANDIDATE_RISK:
                text = f"flaked in {recent.count(FLAKY)} of its last {len(recent)} runs"
                yield risk, Finding(FindingKind.QUARANTINE_CANDIDATE, test, text)
    if slowdown := drift(past):
        before, now = slowdown
        yield now - before, Finding(FindingKind.DRIFTING, test, f"slowed from {before:.2f} s to {now:.2f} s")


def findings_about(
    pasts: Mapping[str, Past], quarantine: Sequence[QuarantineEntry], attempts: int | None, fail_on_flaky: bool
) -> list[Finding]:
    """The findings about these tests by kind, the weightiest first."""
    k = 1 if fail_on_flaky else attempts or max_attempts(max(1, len(pasts)))
    quarantined = in_quarantine(quarantine)
    found = [each for test, past in pasts.items() for each in _about(test, past, k, test in quarantined)]
    found.sort(key=lambda each: (-each[0], each[1].id))
    result = []
    for kind in FindingKind:
        same = [finding for _, finding in found if finding.kind is kind]
        if len(same) > _MOST_OF_A_KIND:
            last = same[_MOST_OF_A_KIND - 1]
            text = f"{last.text} (and {len(same) - _MOST_OF_A_KIND:,} more tests likewise)"
            same[_MOST_OF_A_KIND - 1 :] = [Finding(kind, last.id, text)]
        result += same
    return result


def _is_mended(test: TestResult) -> bool:
    found = test.examination
    return found is not None and found.suspicion is Suspicion.REGRESSED and found.conclusion is Conclusion.CLEARED


def with_suspects(record: RunRecord, history: History) -> RunRecord:
    """The record with the suspect commits of each regressed test. `history` includes the run."""
    tests = (
        replace(test, suspects=suspects_of(history.tests[test.id], history))
        if test.verdict is Verdict.REGRESSED and test.id in history.tests
        else test
        for test in record.tests
    )
    return replace(record, tests=tuple(tests))


def insights(history: History, record: RunRecord, streak: int) -> Insights:
    """What history, which includes the run, shows about the run's tests."""
    tests = [test for test in record.tests if test.id in history.tests]
    # A new flake is news in the run in which it strikes, not in each of the next ten.
    calm = {test.id for test in tests if test.verdict not in (Verdict.FLAKY, Verdict.REGRESSED, Verdict.FAILED)}
    pasts = {test.id: history.tests[test.id] for test in tests if not test.case.container}
    found = findings_about(pasts, record.quarantine, record.max_attempts, record.fail_on_flaky)
    mended = f"passed {PASSES_TO_RECOVER} times in a row, which clears its regression"
    found += (Finding(FindingKind.MENDED, test.id, mended) for test in tests if _is_mended(test))
    suite = history.suite
    nightly = len(tiers.nightly(history, streak, record.quarantine) & suite.keys())
    return Insights(
        findings=tuple(each for each in found if each.kind is not FindingKind.NEWLY_FLAKY or each.id not in calm),
        recent={
            test.id: history.tests[test.id].letters[-RECENT:].decode()
            for test in tests
            if test.quarantined or test.id not in calm
        },
        daily=len(suite) - nightly,
        nightly=nightly,
    )
