"""The gate, over a project's builds."""

from datetime import date
from itertools import product
from random import Random

import pytest
from msgspec.structs import replace
from scipy.stats import fisher_exact

from jenkins_resilient.model import Attempt, Case, Conclusion, Outcome, QuarantineEntry, Rule, Tally, Tier, Verdict
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.recording import merged
from jenkins_resilient.policy.regression.gate import fisher
from jenkins_resilient.policy.shards.merging import merge
from jenkins_resilient.policy.shards.splitting import split
from tests.benchmarks.regressions import catches
from tests.policy.series import Series
from tests.policy.world import FAIL, PASS, Faults, World

REFUSED = Attempt(Outcome.FAILED, 0.0, message="connection refused")


def case(test, source="first", file=""):
    return Case(test, file or test, source=f"{source} of {test}")


def doing(**scripts):
    """Each test's outcomes in turn. What follows a bar, or else the last letter, is repeated. Other tests pass."""

    def behave(each):
        start, bar, cycle = scripts.get(each.id, "P").partition("|")
        letter = (start + (cycle if bar else start[-1]) * 100)[each.number - 1]
        return replace(FAIL, position=each.number) if letter == "F" else PASS

    return behave


def steady(tests="ab", builds=50, file="", **fields):
    series = Series([case(test, file=file) for test in tests], sessions=True, **fields)
    for _ in range(builds):
        series.build(doing())
    return series


def regressed(**fields):
    series = steady(**fields)
    assert series.build(doing(a="|FP")).tests[0].verdict is Verdict.REGRESSED
    return series


def test_the_exact_test_agrees_with_scipy():
    for table in product([0, 1, 5], [1, 9], [0, 2], [20, 150]):
        expected = fisher_exact([table[:2], table[2:]], alternative="greater").pvalue
        assert fisher(Tally(*table[:2]), Tally(*table[2:])) == pytest.approx(expected)


@pytest.mark.parametrize("seconds", [0.01, 30])
def test_a_steady_test_that_now_fails_half_of_the_time_on_any_line_is_red_with_its_evidence(seconds):
    record = steady(seconds=seconds).build(doing(a="|FP"))
    assert (record.green, record.tests[0].examination.evidence) == (False, "failed 5 of 10 now, 0 of 50 before")


@pytest.mark.parametrize(("rate", "least"), [(0.9, 0.83), (0.5, 0.4), (0.3, 0.14)])
def test_most_bugs_that_strike_at_all_are_caught_at_once(rate, least):
    first, within_ten, _ = catches(rate, 200, Random(1))
    assert first > least and within_ten > 0.8


@pytest.mark.parametrize(
    "script", ["FP", "FFFFFFP", "FPFP", "FPF"], ids=["once", "a bad moment", "twice", "never again"]
)
def test_what_proves_no_regression_stays_flaky_and_green(script):
    record = steady().build(doing(a=script))
    assert (record.green, record.tests[0].verdict, bool(record.tests[0].repeats)) == (True, Verdict.FLAKY, True)


def test_without_a_good_record_nothing_is_examined():
    assert steady(builds=19).build(doing(a="|FP")).tests[0].examination is None
    known = Series([case("a")])
    for number in range(50):
        known.build(doing(a="P" if number % 5 else "FP"))
    assert known.build(doing(a="|FP")).tests[0].examination is None


@pytest.mark.parametrize(
    "fields",
    [
        {"rules": (Rule("a", examine=False),)},
        {"cases": (replace(case("a"), known_flaky=True),)},
        {"quarantine": (QuarantineEntry("a", "flaky", date.min, 7),)},
        {"slots": 2},
    ],
    ids=["rule", "marker", "quarantine", "another kind of run"],
)
def test_what_exempts_a_test(fields):
    record = steady().build(doing(a="|FP"), **fields)
    assert (record.green, record.tests[0].repeats) == (True, ())


def test_a_regression_stands_until_20_passes_in_a_row_and_the_test_is_then_guarded_again():
    series = regressed()
    for script in ["PF", "P" * 19 + "F", "FP"]:
        assert series.build(doing(a=script)).tests[0].verdict is Verdict.REGRESSED
    assert [case.id for case in series.planned(last_failed=True).cases] == ["a"]
    assert series.build(doing()).green and len(series.world.executions("a")) == 20
    assert series.build(doing()).green and len(series.world.executions("a")) == 1
    assert series.build(doing(a="|FP")).tests[0].verdict is Verdict.REGRESSED


def test_the_passes_that_clear_a_regression_add_up_from_build_to_build():
    series = regressed(seconds=10)
    assert [series.build(doing(), repeat_time=70).green for _ in range(3)] == [False, False, True]


def test_repeats_keep_to_their_time_and_their_evidence_is_carried_over():
    series = steady(seconds=10)
    record = series.build(doing(a="|FP"), repeat_time=45)
    assert (record.green, len(record.tests[0].repeats)) == (True, 4)
    assert "carried over" in record.notices[0]
    assert series.build(doing()).green and len(series.world.log) == 2
    assert series.build(doing(a="|FP"), repeat_time=45).tests[0].verdict is Verdict.REGRESSED


def test_tests_that_a_new_one_pollutes_are_repeated_in_their_unit_and_are_red_at_once():
    series = steady("abcdef", builds=25, file="shop")
    cases = (case("new", file="shop"), *series.plan.cases)
    record = series.build(lambda each: FAIL if each.follows("new") else PASS, cases=cases)
    assert record.counts[Verdict.REGRESSED] and not record.counts[Verdict.FAILED]


def test_the_unit_is_repeated_only_for_as_long_as_the_test_fails_there():
    series = steady(file="shop")
    series.build(doing(b="FP"))
    assert len(series.world.executions("a")) == 2


@pytest.mark.parametrize("is_new", [False, True])
def test_first_attempts_add_up_from_build_to_build(is_new):
    series = steady("b" if is_new else "ab", builds=1 if is_new else 50)
    colours = [series.build(doing(a="FP"), cases=(case("a"), case("b"))).green for _ in range(5)]
    assert colours == [True] * 4 + [False]


def test_no_outage_covers_a_test_in_two_builds_running():
    series = steady("abcdef")
    records = [series.build(lambda each: REFUSED if each.start < 20 else PASS) for _ in range(6)]
    assert [record.tests[0].met_outage for record in records] == [True] + [False] * 5
    assert [record.green for record in records] == [True] * 5 + [False]


def test_vetting_repeats_only_new_and_edited_tests_and_only_when_asked():
    series = steady("abc", builds=1, file="shop")
    cases = (case("a", "second", "shop"), *series.plan.cases[1:], case("new", file="shop"))
    record = series.build(doing(), cases=cases, vet=True)
    assert [(test.verdict, len(test.repeats)) for test in record.tests] == [("passed", n) for n in (5, 0, 0, 5)]
    assert len(series.world.processes) == 6


def test_a_vetted_test_that_cannot_run_twice_proves_nothing_but_is_not_called_passed():
    series = steady(builds=1)
    record = series.build(doing(new="PF"), cases=(*series.plan.cases, case("new")), vet=True)
    new = record.tests[-1]
    assert (record.green, new.verdict, new.flaked) == (True, Verdict.FLAKY, False)
    assert new.examination.conclusion is Conclusion.UNREPEATABLE


def test_the_tests_of_a_mass_rename_and_moved_tests_are_not_new():
    series = steady("abcd", builds=3)
    assert series.build(doing(x="|FP"), cases=tuple(map(case, "axyz"))).green
    series = steady("abcd", builds=3)
    assert series.build(doing(x="|FP"), cases=(*map(case, "abc"), replace(case("d"), id="x"))).green
    series = steady("abcd", builds=3)
    assert not series.build(doing(x="|FP"), cases=tuple(map(case, "abcx"))).green


def test_unconfirmed_failures_stay_out_of_the_record_but_run_again_when_failures_do():
    tests = [f"t{number}" for number in range(30)]
    series = steady([*tests, "sound"])
    record = series.build(doing(**dict.fromkeys(tests, "F")))
    assert record.tests[-2].unconfirmed and series.history.tests["t29"].letters == b"P" * 50
    for fields in ({"last_failed": True}, {"tier": Tier.DAILY}):
        assert [case.id for case in series.planned(**fields).cases] == tests
    series.build(doing())
    assert not series.planned(last_failed=True).last_failed


def test_the_merge_believes_no_green_verdict_that_the_repeats_contradict():
    series = steady()
    plan = series.planned(run_id="run")
    record = replace(World(plan, doing(a="|FP")).run().record, shard=1)
    forged = replace(record, tests=(replace(record.tests[0], verdict=Verdict.FLAKY), record.tests[1]))
    assert "do not bear out" in merge(plan, split(plan, 1), [forged], 0.0).problems[0].message


def test_a_regression_that_gets_no_repeats_stays():
    plan = regressed().planned()
    assert World(plan, doing(), retries=False).run().record.tests[0].verdict is Verdict.REGRESSED
    assert not World(plan, doing(), faults=Faults(silent=0.5)).run().record.green


def test_examinations_merge_in_any_order():
    series, copies = steady(), []
    for script in ["FP", "|FP", "FP", "P", "|FP", "P", "FPF"] * 2:
        series.build(doing(a=script))
        copies.append(series.history)
    random = Random(1)
    for _ in range(10):
        assert merged(History(), random.sample(copies, len(copies))).tests == series.history.tests
