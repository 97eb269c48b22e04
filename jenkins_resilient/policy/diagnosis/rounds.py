"""Joins the rounds of `--repeat` into one result for each test."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Tally, TestResult, Verdict


def _joined(results: Sequence[TestResult], rounds: int) -> TestResult:
    attempts = tuple(attempt for result in results for attempt in result.attempts)
    test = replace(
        results[0], attempts=attempts, note="", unconfirmed=False, reproduce=max(result.reproduce for result in results)
    )
    count, missed = Tally.of(attempts), [result for result in results if result.verdict is Verdict.NOT_RUN]
    if count.failed:
        return replace(test, verdict=Verdict.FLAKY if count.passed else Verdict.FAILED)
    if missed or len(results) < rounds:
        note = missed[0].note if missed else f"it ran in only {len(results):,} of the {rounds:,} rounds"
        return replace(test, verdict=Verdict.NOT_RUN, note=note)
    return replace(test, verdict=Verdict.PASSED if count.total else Verdict.SKIPPED)


def join_rounds(results: Iterable[TestResult], rounds: int) -> list[TestResult]:
    """One result for each test. A test that missed one of the `rounds` has not passed."""
    by_id: dict[str, list[TestResult]] = {}
    for result in results:
        by_id.setdefault(result.id, []).append(result)
    return [_joined(results, rounds) for results in by_id.values()]
