"""When retries run, what runs first, and when a run stops."""

from datetime import date
from random import Random

import pytest
from msgspec.structs import replace

from jenkins_resilient.model import Case, QuarantineEntry, Rule, Verdict
from tests.benchmarks.harness import waits
from tests.policy.timing import Timeline, suite

both = pytest.mark.parametrize("sessions", [True, False])


def flaky(*tests, attempts=1):
    return lambda test, number, _: "wrong" if test in tests and number <= attempts else None


def broken(*tests):
    return flaky(*tests, attempts=100)


@both
@pytest.mark.parametrize("per_file", [10, 50, 500])
@pytest.mark.parametrize("seed", range(4))
def test_a_tenth_of_flaky_tests_adds_little_time_and_no_session(sessions, per_file, seed):
    def seconds(test):
        return 0.5 + Random(seed * 500 + test).random() / 100

    plan = suite(500, per_file, sessions=sessions, estimates={f"t{test}": 0.5 for test in range(500 * (seed % 2))})
    clean, run = Timeline(plan, 25, flaky(), seconds), Timeline(plan, 25, flaky(*range(3, 500, 10)), seconds)
    assert run.record.counts == {Verdict.PASSED: 450, Verdict.FLAKY: 50}
    assert run.now < 1.2 * clean.now
    assert not sessions or len(run.sessions) == len(set(run.sessions))


def test_a_session_makes_way_for_a_retry_that_would_otherwise_end_last():
    run = Timeline(suite(400, 10, sessions=True), 4, flaky(0), lambda test: 10 if test == 0 else 0.5)
    assert run.now < (399 * 0.5 + 20) / 4 + 2
    assert sorted(run.sessions) == [1, 2, 3, 4]


def known_waits(seed, fixtures):
    seconds = waits(500, 0.5, 8, seed)
    plan = suite(500, sessions=True, estimates={f"t{test}": each for test, each in enumerate(seconds)})
    return Timeline(plan, 20, flaky(), seconds.__getitem__, fixtures), sum(seconds) / 20


@pytest.mark.parametrize("seed", range(4))
def test_slots_end_together_unless_that_would_set_up_costly_fixtures_again(seed):
    (cheap, share), (costly, _) = known_waits(seed, 0.001), known_waits(seed, 1.0)
    assert cheap.now < 1.03 * share
    assert costly.setups < cheap.setups


def test_the_slot_that_made_way_goes_to_the_longest_retry():
    seconds = [0.5, 0.5, 8.0, *[0.5] * 397]
    run = Timeline(suite(400, 100, sessions=True), 4, flaky(0, 1, 2), seconds.__getitem__)
    assert [test for test, number, *_ in sorted(run.spans, key=lambda span: span[2]) if number == 2] == [2, 0, 1]


def test_one_slot_stays_one_session_with_its_retries_after_it():
    run = Timeline(suite(40, sessions=True), 1, flaky(0, 7), lambda test: 60 if test == 0 else 0.5)
    assert (run.sessions, [span[0] for span in run.spans]) == ([1], [*range(40), 0, 7])


@pytest.mark.parametrize(
    ("terms", "crowded"),
    [({}, True), ({"k": 2}, False), ({"shared_environment": True}, False), ({"rules": (Rule(alone=True),)}, False)],
)
def test_only_a_second_attempt_that_is_not_the_last_has_company(terms, crowded):
    run = Timeline(suite(60, **terms), 4, broken(0))
    assert (run.company(0, 2) > 0) is crowded
    assert not any(run.company(0, number) for number in range(3, len(run.record.tests[0].attempts) + 1))


def test_a_retry_beside_others_is_no_confirmation():
    run = Timeline(suite(60), 4, lambda test, number, _: "wrong" if test == 0 or (test == 1 and number < 3) else None)
    assert [test.verdict for test in run.record.tests[:2]] == ["failed", "flaky"]


def test_a_mass_failure_that_passes_alone_is_flaky_beside_one_real_failure():
    run = Timeline(suite(200), 4, lambda test, number, _: "wrong" if test == 0 or number < 3 - (test > 20) else None)
    assert run.record.tests[0].verdict is Verdict.FAILED
    assert [test.verdict for test in run.record.tests[1:4]] == [Verdict.FLAKY] * 3


@both
@pytest.mark.parametrize("slots", [1, 2, 25])
@pytest.mark.parametrize("message", ["wrong", "connection refused"])
def test_200_broken_tests_cost_under_220_attempts(sessions, slots, message):
    run = Timeline(suite(200, sessions=sessions, urgent=frozenset(["t150"])), slots, lambda *_: message)
    assert (run.record.counts, len(run.spans) < 220) == ({Verdict.FAILED: 200}, True)


@both
def test_a_rule_gives_a_test_the_whole_machine(sessions):
    run = Timeline(suite(40, 10, sessions=sessions, rules=(Rule(tests="t?5", alone=True),)), 4, flaky(15))
    assert [run.company(*attempt) for attempt in [(15, 1), (15, 2), (25, 1), (35, 1)]] == [0, 0, 0, 0]
    assert run.company(5, 1)
    assert not sessions or sorted(run.sessions) == [1, 2, 3, 4]


@pytest.mark.parametrize("slots", [1, 4])
def test_a_rule_delays_each_retry(slots):
    run = Timeline(suite(60, rules=(Rule(retry_delay=7),)), slots, flaky(0, attempts=2))
    first, second, third = (span for span in run.spans if span[0] == 0)
    assert min(second[2] - first[3], third[2] - second[3]) >= 7


def test_the_file_of_an_urgent_test_starts_first_unless_one_session_runs_all():
    plan = suite(100, 10, sessions=True, urgent=frozenset(["t75"]))
    assert Timeline(plan, 2, flaky()).spans[0][0] == 70
    assert [span[0] for span in Timeline(plan, 1, flaky()).spans] == list(range(100))


@both
@pytest.mark.parametrize("most", [1, 2])
def test_the_limit_on_failures_counts_neither_flakes_nor_the_quarantine(sessions, most):
    quarantine = (QuarantineEntry("t3", "known", date(2020, 1, 1), 9),)
    plan = suite(100, sessions=sessions, max_failures=most, quarantine=quarantine)
    run = Timeline(plan, 1, lambda test, number, now: flaky(1)(test, number, now) or broken(3, 5, 9)(test, number, now))
    assert run.record.tests[1].verdict is Verdict.FLAKY
    assert max(span[0] for span in run.spans) == [5, 9][most - 1]
    assert run.record.counts[Verdict.NOT_RUN] == 99 - [5, 9][most - 1]


@both
def test_many_slots_stop_soon_too_and_a_flake_stops_nothing(sessions):
    plan = suite(400, sessions=sessions, max_failures=1)
    assert Timeline(plan, 4, broken(2)).record.counts[Verdict.NOT_RUN] > 370
    assert Timeline(plan, 4, flaky(2, 60, attempts=2)).record.green


def test_a_retry_is_charged_the_start_of_its_process():
    (test,) = Timeline(suite(1), 1, flaky(0)).record.tests
    assert [attempt.overhead for attempt in test.attempts] == [0, 0.02]


def test_a_long_test_at_the_end_of_a_large_file_does_not_start_last():
    def seconds(test):
        return 9 if test % 50 == 49 else 0.5

    plan = suite(200, sessions=True, estimates={f"t{test}": seconds(test) for test in range(200)})
    assert Timeline(plan, 12, flaky(), seconds).now < 12.5


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_starts_one_process_a_slot_and_fills_them_evenly(seed):
    random = Random(seed)
    estimates = {f"t{test}": random.uniform(2, 9) for test in range(30)}
    plan = replace(suite(30, estimates=estimates), cases=tuple(Case(test, batch="jvm") for test in estimates))
    run = Timeline(plan, 8, flaky(), lambda test: estimates[f"t{test}"])
    assert (len(run.jobs), run.now < 1.15 * sum(estimates.values()) / 8) == (8, True)
