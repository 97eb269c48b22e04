import random
import statistics
from datetime import date

import pytest

from jenkins_resilient.model import (
    Attempt,
    FindingKind,
    Isolation,
    Outcome,
    QuarantineEntry,
    Rule,
    TestResult,
    Tier,
    Verdict,
)
from jenkins_resilient.policy.chance.odds import MOST_RAISED
from jenkins_resilient.policy.history.planning import informed
from jenkins_resilient.policy.history.recording import DAY
from jenkins_resilient.policy.history.suggestions import insights
from jenkins_resilient.policy.history.timeouts import FLOOR, drift, limit_from
from tests.policy.making import case, history_of, latest, plan, recorded, result, run, timed

FILE = case("file", container=True)


def planned(history, *cases, streak=3, target=None, days=0, **fields):
    return informed(plan(*cases, **fields), history, streak, target, latest(history) + days * DAY)


def daily(history, *cases, **fields):
    return [each.id for each in planned(history, *cases, tier=Tier.DAILY, **fields).cases]


def quarantine(*tests):
    return tuple(QuarantineEntry(test, "flaky", date(2030, 1, 1), 3) for test in tests)


def container_runs(*runs):
    """Each string is a run, with a letter for each test in the container."""
    parts = ([result(case(f"t{i}", "", parent="file"), letter) for i, letter in enumerate(each)] for each in runs)
    return recorded(*(run(*tests, containers=(result(FILE, seconds=8.0),)) for tests in parts))


def test_only_an_unbroken_streak_moves_a_test_to_nightly():
    history = history_of(stable="FPPP", short="PP", failed="PPPF", flaked="PPPK", skipped="SSSS", edited="PPP")
    cases = ("stable", "short", "failed", "flaked", "skipped", case("edited", "v2"), "new")
    assert daily(history, *cases) == ["short", "failed", "flaked", "skipped", "edited", "new"]
    assert planned(history, *cases, tier=Tier.DAILY).left_out == 1
    assert len(planned(history, *cases).cases) == len(cases)


def test_an_edited_test_earns_its_streak_again():
    edited = case("t", "v2")
    assert daily(timed([1, 1], timed([1] * 9), "v2"), edited) == ["t"]
    assert daily(timed([1, 1, 1], timed([1] * 9), "v2"), edited) == []


def test_duration_plays_no_part_in_tiers():
    assert daily(timed([0.001] * 3), "t") == daily(timed([900] * 3), "t") == []


def test_a_quarantined_test_stays_daily():
    assert daily(history_of(t="PPP"), "t", quarantine=quarantine("t")) == ["t"]


def test_tests_that_build_on_each_other_are_left_out_only_together():
    history = recorded(*(run(*map(result, ["a::1", "a::2", "b::1"])) for _ in range(3)))
    assert daily(history, "a::1", case("a::2", "v2"), "b::1", isolation=Isolation.FILE) == ["a::1", "a::2"]


def test_a_daily_run_warns_when_nightly_tests_have_not_run_for_days():
    history = history_of(t="PPP")
    assert not planned(history, "t", "new", tier=Tier.DAILY, days=2).notices
    assert "1 nightly test has not run for 4 days" in planned(history, "t", "new", tier=Tier.DAILY, days=4).notices[0]


@pytest.mark.parametrize(("last", "runs"), [("PP", False), ("PS", False), ("PK", True), ("FP", True), ("PPP", True)])
def test_a_failure_flake_or_new_test_inside_brings_its_container_back(last, runs):
    assert daily(container_runs("PP", "PP", "PP", last), FILE) == ["file"] * runs


def test_a_container_is_timed_as_a_whole_but_counted_by_its_tests():
    history = container_runs(*["P" * 30] * 10)
    informed_plan = planned(history, FILE)
    assert (informed_plan.estimates, informed_plan.learned) == ({"file": 8.0}, {"file": 24.0})
    assert (informed_plan.max_attempts, len(history.suite)) == (4, 30)
    assert planned(history, FILE, attempts_fixed=True).max_attempts == 2
    assert planned(history, FILE, tier=Tier.DAILY).left_out == 30


def test_a_limit_needs_ten_passes_of_the_present_source():
    assert planned(timed([20] * 9), "t").learned == {}
    assert planned(timed([20] * 10), "t").learned == {"t": 60}
    edited = planned(timed([20] * 10), case("t", "v2"))
    assert (edited.learned, edited.estimates) == ({}, {"t": 20})
    assert planned(timed([30] * 10, timed([900] * 10), "v2"), case("t", "v2")).learned == {"t": 90}


@pytest.mark.parametrize("seed", range(20))
def test_a_limit_is_three_times_the_larger_bound_and_has_a_floor(seed):
    chance = random.Random(seed)
    samples = [chance.lognormvariate(seed / 4 - 3, 1) for _ in range(chance.randint(10, 150))]
    percentile = min(each for each in samples if sum(other <= each for other in samples) >= 0.99 * len(samples))
    bound = max(percentile, statistics.mean(samples) + 4 * statistics.stdev(samples))
    assert limit_from(samples) == pytest.approx(max(FLOOR, 3 * bound), abs=0.001)


def test_each_wait_learns_its_own_deadline_until_the_test_is_edited():
    history = recorded(*(run(result("t", waits=(("up", 1.0), ("up", 5.0), (f"rare{i}", 9.0)))) for i in range(40)))
    assert planned(history, "t").waits == {"t": {"up": 15.0}}
    assert planned(history, case("t", "v2")).waits == planned(timed([1], history, "v2"), case("t", "v2")).waits == {}


@pytest.mark.parametrize(
    ("durations", "drifts"),
    [
        ([1.0] * 20 + [2.0] * 5, True),
        ([1 + step / 100 for step in range(100)], True),
        ([1.0] * 20 + [9.0] * 2, False),
        ([0.01] * 20 + [0.05] * 5, False),
        ([1.0, 1.0, 3.0] * 7 + [2.0] * 5, False),
    ],
)
def test_drift_is_a_steady_slowdown_and_not_noise(durations, drifts):
    assert (drift(timed(durations).tests["t"]) is not None) == drifts


def test_a_target_raises_only_the_known_flaky_tests_that_gate():
    flaky = "PK2PKP" * 10
    history = history_of(flaky=flaky, excused=flaky, ruled=flaky, clean="P" * 60, broken="F" * 60)
    fields = {"quarantine": quarantine("excused"), "rules": (Rule(tests="ruled", attempts=20),), "k": 3}
    raised = planned(history, *history.tests, target=0.999, **fields).raised
    assert list(raised) == ["flaky"]
    assert 3 < planned(history, *history.tests, target=0.9, **fields).raised["flaky"] < raised["flaky"] < MOST_RAISED
    assert planned(history, *history.tests, **fields).raised == {}


def test_a_target_that_the_cap_puts_out_of_reach_is_said_to_be():
    informed_plan = planned(history_of(t="9" * 20), "t", target=0.999)
    assert informed_plan.raised == {"t": MOST_RAISED}
    assert "short of the target" in informed_plan.notices[-1]


def test_a_flaky_test_gets_no_more_attempts_to_make_up_for_one_that_a_rule_holds_back():
    history = history_of(flaky="PPPK" * 15, ruled="PK" * 30)
    informed_plan = planned(history, "flaky", "ruled", target=0.999, rules=(Rule(tests="ruled", attempts=2),))
    assert informed_plan.raised["flaky"] <= planned(history, "flaky", "ruled", target=0.999).raised["flaky"]


def test_a_target_raises_the_tests_in_a_container():
    assert list(planned(container_runs(*["PK", "PP"] * 10), FILE, target=0.999).raised) == ["t1"]


def findings_after(letters, **fields):
    record = run(result("t", letters[-1]), k=3, at=2e9, **fields)
    return {each.kind for each in insights(recorded(record, history=history_of(t=letters[:-1])), record, 50).findings}


def test_the_first_flake_after_a_long_clean_record_is_called_out():
    assert findings_after("P" * 30 + "K") == {FindingKind.NEWLY_FLAKY}
    assert findings_after("PPPK") == findings_after("K" + "P" * 30 + "K") == findings_after("P" * 30 + "KP") == set()


def test_quarantine_and_release_are_suggested():
    assert findings_after("KPKPK") == {FindingKind.QUARANTINE_CANDIDATE}
    assert findings_after("KPKPK", quarantine=quarantine("t")) == findings_after("F" * 9) == set()
    assert findings_after("KFK" + "P" * 10, quarantine=quarantine("t")) == {FindingKind.RELEASE_CANDIDATE}


def test_last_failed_keeps_the_tests_that_build_on_each_other_together():
    history = history_of(a="PP", b="PF", c="FP", d="PK")
    suite = plan(case("a", group="g"), case("b", group="g"), "c", "d", last_failed=True)
    chosen = informed(suite, history, 50, None, latest(history))
    assert ([each.id for each in chosen.cases], chosen.left_out) == (["a", "b"], 2)


def test_a_test_that_failed_after_a_learned_limit_has_its_full_limit_once():
    attempts = (Attempt(Outcome.TIMED_OUT, 11.0, learned=True), Attempt(Outcome.FAILED, 0.1))
    before = timed([1.0] * 12)
    struck = recorded(run(TestResult("t", Verdict.FAILED, attempts, case("t"))), history=before)
    limits = [informed(plan("t"), each, 50, None, latest(each)).learned for each in (struck, timed([1.0], struck))]
    assert limits == [{}, {"t": 10.0}]
