"""What history has to say about the tests of a run."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import (
    Conclusion,
    Finding,
    FindingKind,
    Insights,
    QuarantineEntry,
    RunRecord,
    Suspicion,
    TestResult,
    Verdict,
)
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history import tiers
from jenkins_resilient.policy.history.flakiness import evidence_of, newly_flaky
from jenkins_resilient.policy.history.past import FAILED, FLAKY, PASSED, REGRESSED, History, Past, trailing
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.history.suspects import suspects_of
from jenkins_resilient.policy.history.timeouts import drift
from jenkins_resilient.policy.regression.gate import PASSES_TO_RECOVER

RECENT = 30
_RELEASE_STREAK = 10
_BROKEN_STREAK = 3
_CANDIDATE_FLAKES = 3
_CANDIDATE_RISK = 0.001
_MOST_OF_A_KIND = 10


def _about(test: str, past: Past, k: int, quarantined: bool) -> Iterator[tuple[float, Finding]]:
    """Each finding comes with its weight among those of its kind."""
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
    """By kind, the weightiest first. A slower machine makes every test drift, so each kind has a bound."""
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
    """`history` includes the run."""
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
