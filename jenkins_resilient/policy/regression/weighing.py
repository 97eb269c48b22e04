"""From a test's baseline, attempts and repeats to what its examination shows so far."""

from collections.abc import Sequence
from itertools import groupby, takewhile

from jenkins_resilient.model import (
    Attempt,
    Baseline,
    Case,
    Conclusion,
    Examination,
    Outcome,
    Plan,
    Suspicion,
    Tally,
    TestResult,
    Verdict,
)
from jenkins_resilient.policy.causes import cause_of, disturbance_in
from jenkins_resilient.policy.regression.statistics import fisher, is_frequent, is_worse

_LEAST_RECORD = 20
_KNOWN_FLAKE_SHARE = 0.05
_EXPECTED_OF_NEW = 50
"""A new or edited test is held to a record of so many passes."""
_PASSES_FOR_A_FAILURE = 6
_MOST_PASSES_IN_A_ROW = 12
PASSES_TO_RECOVER = 20
_LEAST_FAILED_REPEATS = 3
_LEAST_FIRST_ATTEMPTS = 3
_MOST_REPEATS = 60
_MOST_OTHER_FAILURES = 4
_MOST_EXCUSED = 12
_WITHOUT_A_PASS = 8
_WITHOUT_A_PASS_IF_FAMILIAR = 40
"""A bug that strikes nine times in ten lets one of so many repeats pass, 98.5% of the time."""


def is_evidence(attempt: Attempt) -> bool:
    """Whether it is a failure by the test's own doing."""
    return attempt.own_failure and not (attempt.learned or attempt.spoiled or attempt.shared_with)


def baseline_for(plan: Plan, case: Case) -> Baseline | None:
    return plan.baselines.get(case.id) or plan.baselines.get(case.parent)


def suspicion_of(baseline: Baseline, attempts: Sequence[Attempt]) -> Suspicion | None:
    """Why a test that has passed is to be examined, if it is."""
    if baseline.suspicion is Suspicion.REGRESSED:
        return baseline.suspicion
    if baseline.before.share > _KNOWN_FLAKE_SHARE:
        return None
    if baseline.suspicion:
        return baseline.suspicion
    return Suspicion.FLAKED if baseline.before.total >= _LEAST_RECORD and any(map(is_evidence, attempts)) else None


def _way(attempt: Attempt) -> object:
    """A message may hold random values, so it is compared only where the line is unknown."""
    return attempt.outcome, attempt.reach, "" if attempt.position else cause_of(attempt)


def _passed(attempt: Attempt) -> bool:
    return attempt.outcome is Outcome.PASSED


def _of(tally: Tally) -> str:
    return f"{tally.failed} of {tally.total}"


class Weighing:
    """A repeat that fails otherwise than the test first did may fail only for being a repeat, and is left out."""

    def __init__(
        self,
        baseline: Baseline,
        suspicion: Suspicion,
        level: float,
        attempts: Sequence[Attempt],
        repeats: Sequence[Attempt],
    ) -> None:
        self._baseline, self._suspicion, self._level, self._repeats = baseline, suspicion, level, repeats
        # On a first attempt, a late error may be what an earlier test left behind.
        self._first_failed = is_evidence(attempts[0]) and not attempts[0].late
        failures = list(filter(is_evidence, attempts if self._first_failed else attempts[1:]))
        later = list(filter(is_evidence, repeats))
        ways = set(map(_way, failures or later[:1]))
        alike = sum(_way(attempt) in ways for attempt in later)
        self._failed_before_passing = bool(failures)
        self._others = len(later) - alike + sum(each.outcome is Outcome.SKIPPED for each in repeats)
        self._streak = sum(1 for _ in takewhile(_passed, reversed([*attempts, *repeats])))
        self.repeated = Tally(alike, sum(map(_passed, repeats)))
        self.now = self.repeated + Tally(len(failures), sum(map(_passed, attempts)))
        self.pooled = baseline.lately + self.now
        self._first_attempts = baseline.first_attempts + (Tally(1, 0) if self._first_failed else Tally(0, 1))

    @property
    def _record(self) -> Tally:
        before = self._baseline.before
        if self._suspicion is Suspicion.FLAKED:
            return before
        return Tally(before.failed, max(before.passed, _EXPECTED_OF_NEW))

    def _fails_first_attempts(self) -> bool:
        """Repeats run alone, so only first attempts show a bug that needs company or a cold start."""
        firsts = self._first_attempts
        if not self._first_failed:
            return False
        if firsts.failed >= _LEAST_FIRST_ATTEMPTS and not firsts.passed:
            return fisher(firsts, self._record) <= self._level
        return is_worse(firsts, self._record, self._level)

    def _keeps_failing(self) -> bool:
        """Failures before the first pass may be one disturbance, and without a second pass it may not be repeatable."""
        repeated = self.repeated
        if not (repeated.passed and repeated.failed >= _LEAST_FAILED_REPEATS and is_frequent(repeated)):
            return False
        # One stretch of refused connections may be an outage that nothing else was running to show.
        stretches = [list(stretch) for failed, stretch in groupby(self._repeats, is_evidence) if failed]
        return len(stretches) > 1 or not all(map(disturbance_in, stretches[0]))

    def _is_worse_now(self) -> bool:
        return self._keeps_failing() and is_worse(self.now, self._record + self._baseline.lately, self._level)

    def _is_worse_lately(self) -> bool:
        return self._keeps_failing() and is_worse(self.pooled, self._record, self._level)

    def _is_regressed(self) -> bool:
        if self._suspicion is not Suspicion.REGRESSED:
            return self._is_worse_now() or self._is_worse_lately() or self._fails_first_attempts()
        hangs = sum(is_evidence(each) and each.outcome is Outcome.TIMED_OUT for each in self._repeats)
        # One failure among so many repeats may be the rare flake that it always had.
        failed_twice = self.repeated.failed + self._others >= 2 and self.repeated.passed > 0
        return self._failed_before_passing or failed_twice or hangs >= 2

    def _is_unrepeatable(self) -> bool:
        if not self._baseline.repeatable:
            return True
        if self.repeated.passed:
            return False
        familiar = self._failed_before_passing or self._suspicion is Suspicion.REGRESSED
        if not self.repeated.failed:
            return self._others >= _MOST_OTHER_FAILURES
        return self.repeated.failed + self._others >= (_WITHOUT_A_PASS_IF_FAMILIAR if familiar else _WITHOUT_A_PASS)

    def _is_cleared(self) -> bool:
        if self._suspicion is Suspicion.REGRESSED:
            return self._streak >= PASSES_TO_RECOVER
        # The passes of the builds in which it has waited count, so that a test too slow to repeat is cleared in time.
        tally = self.now if self.now.failed else self.pooled
        enough = tally.passed >= _PASSES_FOR_A_FAILURE * max(1, self.pooled.failed)
        return enough or self._streak >= _MOST_PASSES_IN_A_ROW

    @property
    def _without_an_answer(self) -> Conclusion:
        """A regression stands until the test has shown that it is mended."""
        return Conclusion.REGRESSED if self._suspicion is Suspicion.REGRESSED else Conclusion.UNCLEAR

    def conclusion(self) -> Conclusion:
        """`WAITING` while it is owed another repeat."""
        if self._is_regressed():
            return Conclusion.REGRESSED
        if self._is_unrepeatable():
            return Conclusion.UNREPEATABLE
        if self._is_cleared():
            return Conclusion.CLEARED
        strays = self._others >= _MOST_OTHER_FAILURES + 2 * self.repeated.failed
        clouded = sum(each.failed and not is_evidence(each) for each in self._repeats) >= _MOST_EXCUSED
        if strays or clouded or len(self._repeats) >= _MOST_REPEATS or any(each.learned for each in self._repeats[-1:]):
            return self._without_an_answer
        return Conclusion.WAITING

    def _evidence(self, conclusion: Conclusion) -> str:
        before, runs = self._baseline.before, self._first_attempts.total
        seen = f"failed {_of(self.now)} now"
        if self._suspicion is Suspicion.REGRESSED:
            return f"{seen}, having regressed in an earlier run"
        if conclusion is not Conclusion.REGRESSED or self._is_worse_now():
            before += self._baseline.lately
        elif self._is_worse_lately():
            seen = f"failed {_of(self.pooled)} in its last {runs} runs"
        else:
            seen = f"failed its first attempt in {self._first_attempts.failed} of its last {runs} runs"
        if self._suspicion is Suspicion.NEW:
            return f"{seen}, and is new"
        return f"{seen}, {_of(before)} before" + (" it was edited" if self._suspicion is Suspicion.EDITED else "")

    def examination(self, *, given_up: bool) -> Examination:
        """`given_up` says that no further repeat can be had."""
        conclusion = self.conclusion()
        if conclusion is Conclusion.WAITING and given_up:
            conclusion = self._without_an_answer
        return Examination(self._suspicion, conclusion, self._evidence(conclusion), self.now, self._first_failed)


def verdict_after(verdict: Verdict, conclusion: Conclusion, repeats: Sequence[Attempt]) -> Verdict:
    """`verdict` is that of the attempts alone."""
    if conclusion is Conclusion.REGRESSED:
        return Verdict.REGRESSED
    if conclusion is not Conclusion.UNREPEATABLE and any(map(is_evidence, repeats)):
        return Verdict.FLAKY
    return verdict


def examined_verdict(plan: Plan, test: TestResult, verdict: Verdict) -> Verdict:
    """What the repeats of a result make of `verdict`, which is that of its attempts. It takes no word for it."""
    baseline = baseline_for(plan, test.case) if test.examination or test.repeats else None
    suspicion = baseline and suspicion_of(baseline, test.attempts)
    if not (baseline and suspicion) or verdict not in (Verdict.PASSED, Verdict.FLAKY):
        return verdict
    conclusion = Weighing(baseline, suspicion, plan.significance, test.attempts, test.repeats).conclusion()
    return verdict_after(verdict, conclusion, test.repeats)
