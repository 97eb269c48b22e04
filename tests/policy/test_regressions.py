"""The regression gate, through the real planning, scheduler and recording. P is a pass, and F a failure."""

import itertools
from datetime import date
from random import Random

import pytest
from msgspec.structs import replace
from scipy.stats import fisher_exact

from jenkins_resilient.model import (
    Attempt,
    Case,
    Conclusion,
    FindingKind,
    Outcome,
    QuarantineEntry,
    Rule,
    Tally,
    Verdict,
)
from jenkins_resilient.policy.history.flakiness import evidence_of
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.recording import merged
from jenkins_resilient.policy.history.suggestions import findings_about
from jenkins_resilient.policy.regression.statistics import fisher
from jenkins_resilient.policy.scheduling.aborts import without_abort_failures
from jenkins_resilient.policy.shards import merging
from jenkins_resilient.policy.shards.splitting import split
from tests.benchmarks.regressions import catches
from tests.policy.making import history_of
from tests.policy.series import FAIL, PASS, Series

OUTCOMES = {
    "P": PASS,
    "F": FAIL,
    "O": replace(FAIL, position=9, message="the row exists already"),
    "C": replace(FAIL, message="ConnectionRefusedError"),
    "L": Attempt(Outcome.TIMED_OUT, 0.0, learned=True),
    "S": Attempt(Outcome.SKIPPED, 0.0),
    "-": None,
}


def doing(seconds=0.0, **scripts):
    """Each named test follows its letters, and repeats those after a `|` for ever. All else passes."""
    parts = {test: script.partition("|") for test, script in scripts.items()}
    left = {test: itertools.chain(once, itertools.cycle(again or "P")) for test, (once, _, again) in parts.items()}

    def behave(assignment):
        attempt = OUTCOMES[next(left[assignment.case.id])] if assignment.case.id in left else PASS
        return attempt and replace(attempt, seconds=seconds)

    return behave


def case(test, **fields):
    return Case(test, **{"source": f"source of {test}"} | fields)


def steady(*cases, runs=50, **fields):
    series = Series([case(each) if isinstance(each, str) else each for each in cases or "ab"], **fields)
    for _ in range(runs):
        series.build(doing())
    return series


def change(series, *cases):
    changed = {each.id: each for each in (*series.plan.cases, *cases)}
    series.plan = replace(series.plan, cases=tuple(changed.values()))


def of(record, test="a"):
    return next(each for each in record.tests if each.id == test)


def repeat_jobs(series):
    return [[each.case.id for each in job.assignments] for job in series.jobs if job.retry]


def test_the_exact_test_agrees_with_scipy():
    random = Random(1)
    for _ in range(100):
        a, b, c, d = (random.randint(0, most) for most in (30, 40, 8, 150))
        expected = fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
        assert fisher(Tally(a, b), Tally(c, d)) == pytest.approx(expected)


def test_a_steady_test_that_now_fails_half_of_the_time_is_red_with_its_evidence():
    series = steady()
    record = series.build(doing(a="|FP"))
    assert (of(record).verdict, record.exit_status) == (Verdict.REGRESSED, 1)
    assert of(record).examination.evidence == "failed 5 of 9 now, 0 of 50 before"
    assert len(of(record).attempts) == 2
    assert all(job.fresh and len(job.assignments) == 1 for job in series.jobs[-7:])


def test_most_bugs_that_strike_at_all_are_caught_at_once():
    first, within_ten, lucky = catches(0.5, 200, Random(1))
    assert first > 0.4 and within_ten > 0.98 and lucky < 0.02


@pytest.mark.parametrize(
    ("script", "conclusion"),
    [
        ("FP", Conclusion.CLEARED),
        ("FFFFFFP", Conclusion.CLEARED),
        ("FPPFP", Conclusion.CLEARED),
        ("CPCCCCCCC", Conclusion.CLEARED),
        ("FP|O", Conclusion.UNREPEATABLE),
        ("FP|F", Conclusion.UNREPEATABLE),
        ("FP|S", Conclusion.UNREPEATABLE),
        ("FP|OP", Conclusion.UNCLEAR),
        ("FP|L", Conclusion.UNCLEAR),
        ("FP|-", Conclusion.UNCLEAR),
    ],
)
def test_what_proves_no_regression_stays_flaky_and_green(script, conclusion):
    record = steady().build(doing(a=script))
    assert (of(record).verdict, of(record).examination.conclusion, record.green) == (Verdict.FLAKY, conclusion, True)


def test_a_run_without_a_flake_repeats_nothing():
    series = steady()
    assert not any(test.examination for test in series.build(doing()).tests) and not repeat_jobs(series)


@pytest.mark.parametrize("letters", ["", "P" * 19, "PPPPK" * 10])
def test_without_a_good_record_nothing_is_examined(letters):
    series = Series([case("a", source="v1")], history=history_of(a=letters))
    record = series.build(doing(a="|FP"))
    assert record.green and not of(record).repeats


@pytest.mark.parametrize("excuse", [{"learned": True}, {"outage": True}, {"spoiled": True}, {"shared_with": ("b",)}])
def test_a_failure_that_is_not_the_tests_own_is_no_evidence(excuse):
    series = steady()
    for _ in range(5):
        record = series.build(lambda each: replace(FAIL, **excuse) if each.number % 2 else PASS)
        assert record.green and not of(record).examination


@pytest.mark.parametrize("rule", [Rule(tests="a", examine=False), Rule(tests="a", retry=False)])
def test_a_rule_exempts_a_test(rule):
    series = steady(rules=(rule,))
    change(series, case("a", source="edited"))
    assert not of(series.build(doing(a="|PF"))).repeats


def test_a_lucky_rebuild_stays_red_and_a_mended_test_is_guarded_again():
    series = steady()
    series.build(doing(a="|FP"))
    assert of(series.build(doing(a="PPPPPPPP|FP"))).verdict is Verdict.REGRESSED
    assert of(series.build(doing(a="FP"))).verdict is Verdict.REGRESSED
    assert of(series.build(doing(a="P|-"))).verdict is Verdict.REGRESSED
    # A build that is red for another reason makes no repeats, and so cannot clear it.
    assert not of(series.build(doing(b="|F"))).repeats
    mended = series.build(doing())
    assert (mended.green, of(mended).verdict, len(of(mended).repeats)) == (True, Verdict.PASSED, 19)
    assert not of(series.build(doing())).repeats
    past = series.history.tests["a"]
    assert past.letters.endswith(b"PRRRRPPP") and not evidence_of(past).failures
    assert of(series.build(doing(a="|FP"))).verdict is Verdict.REGRESSED


def test_a_regressed_test_starts_early_and_counts_as_last_failed():
    series = steady()
    series.build(doing(a="|FP"))
    assert series.planned().urgent == {"a"}
    series.plan = replace(series.plan, last_failed=True)
    assert [each.id for each in series.planned().cases] == ["a"]


def test_quarantine_suspends_the_examination_until_it_expires():
    series = steady()
    series.build(doing(a="|FP"))
    for days_left, verdict in ((1, Verdict.FLAKY), (0, Verdict.REGRESSED)):
        series.plan = replace(series.plan, quarantine=(QuarantineEntry("a", "tracked", date.min, days_left),))
        assert of(series.build(doing(a="|FP"))).verdict is verdict


def test_a_test_that_newly_fails_every_first_attempt_is_caught_and_never_offered_for_quarantine():
    series = steady()
    records = [series.build(doing(a="F")) for _ in range(4)]
    assert [record.green for record in records] == [True, True, False, False]
    assert of(records[2]).examination.evidence == "failed its first attempt in 3 of its last 3 runs, 0 of 50 before"
    assert [each.kind for each in findings_about(series.history.suite, (), 2, False)] == [FindingKind.REGRESSED]


def test_evidence_adds_up_across_builds():
    series = steady()
    assert series.build(doing(a="FPPF")).green
    evidence = of(series.build(doing(a="|FPP"))).examination.evidence
    assert evidence == "failed 10 of 36 in its last 2 runs, 0 of 50 before"


def test_a_quarantined_test_that_fails_every_time_is_warned_of():
    entry = QuarantineEntry("a", "tracked", date.min, 3)
    kinds = [
        [each.kind for each in findings_about(history_of(a=letters).suite, (entry,), 7, False)]
        for letters in ("KPFF", "KPFFF")
    ]
    assert kinds == [[], [FindingKind.BROKEN_IN_QUARANTINE]]


def test_new_and_edited_tests_are_vetted_together_and_are_plain_passes():
    series = steady(case("a", batch="all"), case("b", batch="all"), runs=1)
    change(series, case("a", batch="all", source="edited"), case("c", batch="all"))
    record = series.build(doing())
    assert repeat_jobs(series) == [["a", "c"]] * 5
    assert [(test.verdict, len(test.executions)) for test in record.tests] == [(Verdict.PASSED, 1)] * 3
    assert series.history.tests["a"].letters == b"PP"
    series.build(doing())
    assert not repeat_jobs(series)


def test_a_new_test_that_fails_often_is_red_but_not_for_what_it_does_among_others():
    series = steady(runs=1)
    change(series, case("c", batch="all"), case("d", batch="all"))
    record = series.build(doing(c="PF", d="P|PF"))
    assert (of(record, "c").verdict, of(record, "d").verdict) == (Verdict.PASSED, Verdict.REGRESSED)
    assert of(record, "d").examination.evidence.endswith("and is new")


def test_a_new_test_that_fails_at_first_is_vetted_when_it_passes():
    series = steady(runs=1)
    change(series, case("c"))
    series.build(doing(c="|F"))
    assert of(series.build(doing(c="|PF")), "c").verdict is Verdict.REGRESSED


def test_a_test_that_passes_once_and_never_again_is_named_once_and_stays_a_pass():
    series = steady()
    change(series, case("c"))
    record = series.build(doing(c="P|F"))
    assert (of(record, "c").verdict, of(record, "c").failures) == (Verdict.PASSED, [])
    assert [notice for notice in record.notices if notice.startswith("c: it is not repeatable")]
    assert not of(series.build(doing(c="P|F")), "c").repeats


@pytest.mark.parametrize(
    "renamed",
    [
        [case(f"new {n}") for n in range(30)],
        [*(case(f"new {n}") for n in range(15)), *(case(f"t{n}") for n in range(15))],
        [case("moved", source="source of t0"), *(case(f"t{n}") for n in range(1, 30))],
    ],
)
def test_renamed_and_moved_tests_are_not_new(renamed):
    series = steady(*(f"t{n}" for n in range(30)), runs=1)
    series.plan = replace(series.plan, cases=tuple(renamed))
    series.build(doing())
    assert not repeat_jobs(series)


def test_an_edit_does_not_put_a_known_flake_on_trial():
    series = Series([case("a", source="v2")], history=history_of(a="PPK" * 10))
    assert not of(series.build(doing(a="|FP"))).repeats


def test_repeats_keep_to_their_time_until_a_second_failure_and_the_rest_waits():
    series = steady(start=1.0)
    record = series.build(doing(3.0, a="FP"))
    assert (len(of(record).repeats), of(record).examination.conclusion) == (2, Conclusion.WAITING)
    assert "wait for the next run" in record.notices[0]
    assert of(series.build(doing(3.0, a="P|FP"))).verdict is Verdict.REGRESSED
    assert series.now > 30


def test_a_long_run_may_spend_a_tenth_of_its_time():
    series = steady(*(f"t{n}" for n in range(100)), runs=1)
    change(series, *(case(f"t{n}", source="edited") for n in range(100)))
    series.build(doing(4.0))
    assert 430 < series.now <= 440


def test_a_new_test_is_repeated_after_the_tests_that_it_needs():
    series = steady(case("a", file="f"), case("x", group="g"), runs=1)
    change(series, case("b", file="f"), case("y", group="g"))
    ran = []

    def behave(assignment):
        ran.append((len(series.jobs), assignment.case.id))
        needed = (len(series.jobs), {"b": "a", "y": "x"}.get(assignment.case.id, assignment.case.id))
        return PASS if needed in ran or not assignment.retry else FAIL

    record = series.build(behave)
    assert [of(record, test).examination.conclusion for test in "by"] == [Conclusion.CLEARED] * 2
    assert record.counts == {Verdict.PASSED: 4}


def test_the_tests_of_an_edited_container_are_vetted_by_running_it_whole():
    series, names = Series([case("box", container=True)]), ["box::old"]
    letters = doing(**{"box::new": "P|PF"})

    def behave(assignment):
        if not assignment.case.container:
            return letters(assignment)
        parts = (Case(name, parent="box") for name in names)
        return PASS, tuple((part, letters(replace(assignment, case=part))) for part in parts)

    series.build(behave)
    names.append("box::new")
    change(series, case("box", container=True, source="edited"))
    record = series.build(behave)
    assert [test.verdict for test in record.tests] == [Verdict.PASSED, Verdict.REGRESSED]
    assert len(of(record, "box::old").repeats) == 5 and ["box::old"] not in repeat_jobs(series)


def test_failures_that_an_abort_may_have_caused_are_no_regression():
    series = steady(runs=1)
    change(series, case("c"))
    result = without_abort_failures(of(series.build(doing(c="|PF")), "c"), since=0.0)
    assert (result.verdict, result.examination) == (Verdict.PASSED, None)


def test_the_merge_believes_no_green_verdict_that_the_repeats_contradict():
    series = steady()
    plan = series.planned()
    honest = replace(series.run(plan, doing(a="|FP")), shard=1)
    forged = replace(honest, tests=(replace(of(honest), verdict=Verdict.FLAKY), of(honest, "b")))
    joined = [merging.merge(plan, split(plan, 1), [record], 0.0) for record in (honest, forged)]
    assert [(of(each).verdict, len(each.problems)) for each in joined] == [(Verdict.REGRESSED, 0), (Verdict.NOT_RUN, 1)]


def test_a_merge_without_retries_does_not_let_a_regression_through():
    series = steady()
    series.build(doing(a="|FP"))
    first_wave = series.run(series.planned(), doing(), retries=False)
    assert first_wave.green and not merging.with_unexamined_regressions(first_wave).green


def test_examinations_merge_in_any_order():
    series, copies = steady(), []
    for script in ["FP", "|FP", "FP", "P", "|FP", "P", "FPF"] * 2:
        series.build(doing(a=script))
        copies.append(series.history)
    random = Random(1)
    for _ in range(10):
        assert merged(History(), random.sample(copies, len(copies))).tests == series.history.tests
