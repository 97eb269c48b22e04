import math
import random

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import integrate, stats

from jenkins_resilient.model import RedTest
from jenkins_resilient.policy.chance.from_history import estimate_from_history
from jenkins_resilient.policy.chance.odds import Budgets, Odds
from jenkins_resilient.policy.chance.rates import rate_of, retry_statistics
from jenkins_resilient.policy.history.flakiness import Evidence, evidence_of
from jenkins_resilient.policy.history.past import History, Past
from tests.benchmarks.chance import trial
from tests.policy.making import history_of, past_of, recorded, result, run


def observed(chance, first, again, runs, k):
    """The evidence from a test whose first attempt fails at one rate and whose retries fail at another."""
    counts = []
    for _ in range(runs):
        failures = 0
        while chance.random() < (again if failures else first):
            failures += 1
        counts.append(failures)
    marks = "".join("F" if count >= k else "K" if count else "P" for count in counts).encode()
    false_failures = bytes(count if count < k else 0 for count in counts)
    return evidence_of(Past(marks=marks, false_failures=false_failures, allowed=bytes([k] * runs)))


def suite(history, k, excused=()):
    return estimate_from_history(history, k, 0.999, Budgets(), excused)


@pytest.mark.parametrize(("failures", "passes"), [(1, 1), (3, 40), (200, 150)])
def test_without_a_limit_on_attempts_the_interval_is_jeffreys(failures, passes):
    rate, exact = rate_of(Evidence(passes, 1, failures)), stats.beta(failures + 0.5, passes + 0.5)
    assert (rate.low, rate.mean, rate.high) == pytest.approx((exact.ppf(0.025), exact.mean(), exact.ppf(0.975)), 1e-3)


@pytest.mark.parametrize(("rate", "k"), [(0.05, 7), (0.3, 2), (0.5, 2), (0.85, 7)])
def test_the_interval_covers_the_true_rate_although_failed_runs_are_ignored(rate, k):
    chance = random.Random(k)
    rates = [rate_of(observed(chance, rate, rate, 150, k)) for _ in range(200)]
    assert sum(each.low <= rate <= each.high for each in rates) >= 180


def test_no_number_of_failed_runs_lifts_a_rate_above_what_the_passing_runs_imply():
    def rate(letters):
        return rate_of(evidence_of(past_of(letters))).mean

    assert rate("PPPPK" * 15) == pytest.approx(rate("PFPFPFPFKF" * 15), rel=0.001)


def test_a_fixed_test_stops_counting_and_a_newly_flaky_one_counts_in_full():
    assert evidence_of(past_of("KKPKK" + "P" * 30)) == Evidence(30)
    assert evidence_of(past_of("P" * 100 + "KKPK")).passes == 4
    assert evidence_of(past_of("PPKPPPPKPPPP")).passes == 12


def test_a_large_suite_with_a_short_clean_record_is_not_predicted_to_fail():
    clean = past_of("PPP")
    assert Odds({str(index): clean for index in range(5000)}, Budgets(), ()).chance(9).mean > 0.999


def test_a_few_single_flakes_in_a_first_run_of_many_tests_leave_a_high_chance():
    pasts = {str(index): past_of("K" if index < 5 else "P") for index in range(500)}
    odds = Odds(pasts, Budgets(), ())
    assert odds.chance(7).mean > 0.99 and odds.green_without_retries() < 0.1


def test_a_test_that_fails_every_first_attempt_and_passes_every_retry_is_no_coin_toss():
    pasts = {"cold": past_of("K" * 9), **dict.fromkeys("abcdefgh", past_of("P" * 9))}
    assert Odds(pasts, Budgets(), ()).chance(3).mean > 0.98


@pytest.mark.parametrize("runs", [1, 20])
def test_the_interval_holds_the_true_chance_of_green(runs):
    generator = np.random.default_rng(runs)
    suites = ([0.0] * 200 + generator.beta(0.5, 4, 12).tolist() for _ in range(40))
    assert sum(trial(rates, runs, generator)[1] for rates in suites) >= 36


def test_only_runs_of_the_latest_kind_count():
    colliding = [run(*(result(test, "K") for test in "abcd"), parallel=True) for _ in range(5)]
    serial = run(*map(result, "abcd"))
    assert suite(recorded(*colliding), 1).success_probability < 0.1
    assert suite(recorded(*colliding, serial), 1).success_probability > 0.8


def test_the_posterior_that_allows_for_lost_runs_matches_its_integral():
    cut_off = ((2, 12, 6), (3, 8, 3))

    def density(p, k):
        sums = (sum(math.comb(n + i - 1, i) * p ** (limit * i) for i in range(most + 1)) for limit, n, most in cut_off)
        return p ** (8.5 + k) * (1 - p) ** 19.5 * math.prod(sums)

    exact = [integrate.quad(density, 0, 1, args=(k,), epsabs=0)[0] for k in (0, 1)]
    assert rate_of(Evidence(20, 7, 9, cut_off)).mean == pytest.approx(exact[1] / exact[0], rel=1e-6)


def test_a_test_that_is_being_skipped_cannot_turn_the_build_red():
    assert suite(history_of(off="KKKS", never="SSSS", on="P" * 100), 5).success_probability > 0.9999


def test_the_tests_behind_red_runs_are_named_and_a_sole_culprit_comes_first():
    history = history_of(clock="PFPPPFPP", **{f"mass{index:02}": "PPFFFPPP" for index in range(20)})
    for known in (history, History(history.tests, history.times)):
        recent = suite(known, 3).recent
        assert (recent.runs, recent.green, recent.more_red_tests) == (8, 3, 6)
        assert recent.red_tests[:2] == (RedTest("clock", 2), RedTest("mass00", 3))


def test_recent_runs_have_the_colour_that_they_ended_with():
    excused = replace(result("t", "F"), quarantined=True)
    runs = run(excused), run(result("t", "K"), fail_on_flaky=True), run(result("t", "F"), aborted=15)
    recent = suite(recorded(*runs), 3).recent
    assert (recent.runs, recent.green, recent.red_tests) == (2, 1, (RedTest("t", 1),))


def test_tests_are_ranked_by_what_removing_them_gains():
    history = history_of(mild="PPPPK" * 20, bad="PK2P" * 25, clean="P" * 100)
    before, after = suite(history, 3), suite(history, 3, {"bad"})
    assert [test.id for test in before.tests] == ["bad", "mild"]
    assert before.tests[0].gain == pytest.approx(after.success_probability - before.success_probability)
    assert before.low < before.success_probability < before.high < after.high
    assert before.success_probability < 0.999 <= suite(history, before.needed_k).success_probability


def test_a_suite_that_is_all_in_quarantine_is_sure_to_be_green():
    answer = suite(history_of(t="KK"), 2, {"t"})
    assert (answer.low, answer.success_probability, answer.tests[0].gain) == (1, 1, 0)


def test_uneven_but_independent_rates_are_not_called_dependent():
    chance = random.Random(1)
    suites = ({rate: observed(chance, rate, rate, 100, 7) for rate in (0.01, 0.05, 0.3, 0.6)} for _ in range(100))
    assert sum(retry_statistics(evidences).dependent for evidences in suites) <= 2


def test_retries_that_fail_more_often_than_first_attempts_are_called_dependent():
    chance = random.Random(1)
    retries = retry_statistics(
        {"sticky": observed(chance, 0.1, 0.7, 150, 7), "fair": observed(chance, 0.4, 0.4, 150, 7)}
    )
    assert (retries.dependent, retries.tests) == (True, ("sticky",))
