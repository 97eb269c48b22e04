"""The rules of a run, one example at a time: evidence, the ladder, shared failures, the breaker and the limits."""

from datetime import date

import pytest
from msgspec.structs import replace

from jenkins_resilient.model import (
    Attempt,
    Case,
    Isolation,
    NoResult,
    Outcome,
    Placement,
    Plan,
    Problem,
    QuarantineEntry,
    Rule,
    Verdict,
)
from jenkins_resilient.policy.scheduling.breaker import Breaker
from jenkins_resilient.policy.scheduling.ledger import Ledger
from tests.policy.oracle import check
from tests.policy.world import FAIL, PASS, SKIP, Faults, World, suite

HANG = replace(PASS, seconds=1e9)
LETTERS = {"P": PASS, "F": FAIL, "S": SKIP, "H": HANG, "!": replace(FAIL, final=True)}


def doing(**scripts):
    """Each test's outcomes in turn, of which the last holds for the rest. Any other test passes."""
    return lambda each: LETTERS[scripts.get(each.id, "P")[: each.number][-1]]


def run(plan, behave, slots=1, **options):
    world = World(plan, behave, slots, **options).run()
    check(world)
    return world


def placements(world, test):
    return [attempt.placement.value for attempt in world.results[test].attempts]


def quarantine(test):
    return (QuarantineEntry(test, "flaky", date.min, 7),)


@pytest.mark.parametrize(
    ("script", "verdict", "attempts"),
    [
        ("P", "passed", 1),
        ("S", "skipped", 1),
        ("FFP", "flaky", 3),
        ("F", "failed", 3),
        ("FS", "failed", 3),
        ("!P", "failed", 1),
    ],
)
def test_verdicts(script, verdict, attempts):
    result = run(suite(1, k=3), doing(t0=script)).results["t0"]
    assert (result.verdict, len(result.attempts), result.unconfirmed) == (verdict, attempts, False)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"k": 4}, ["first", "shared", "alone", "alone"]),
        ({"k": 2}, ["first", "alone"]),
        ({"k": 3, "shared_environment": True}, ["first", "alone", "alone"]),
    ],
)
def test_only_a_second_attempt_that_is_not_the_last_may_have_company(terms, expected):
    assert placements(run(suite(100, **terms), doing(t0="F"), 4), "t0") == expected


def steps(flaky_step):
    """Each test needs the one before it to have passed in its process."""

    def behave(each):
        needed = f"t{int(each.id[1:]) - 1}"
        if each.id != "t0" and not any(other.id == needed and not other.failed for other in each.earlier):
            return replace(FAIL, position=1)
        return FAIL if each.id == flaky_step and each.number == 1 else PASS

    return behave


def test_ordered_steps_of_which_one_flakes_pass_in_one_try_of_their_unit():
    world = run(suite(6, k=3), steps("t2"))
    assert [test.verdict for test in world.record.tests] == ["passed"] * 2 + ["flaky"] * 4
    assert placements(world, "t2") == ["first", "shared", "alone", "unit"]
    assert [len(world.results[test].for_neighbours) for test in ("t0", "t1")] == [1, 1]


def test_a_test_that_fails_alike_in_its_unit_and_alone_takes_no_other_test_with_it():
    world = run(suite(10, k=3), doing(t5="FFFP"))
    assert (world.record.green, len(world.log)) == (False, 12)


def test_a_pass_in_the_last_try_is_flaky_and_never_passed():
    plan = suite(2, k=2, fail_on_flaky=True)
    world = run(plan, doing(t1="FFP"), 2, seconds=lambda _: 5.0)
    assert (world.results["t1"].verdict, world.record.green) == (Verdict.FLAKY, False)


def test_what_a_test_does_for_a_neighbour_is_kept_and_changes_no_verdict():
    world = run(suite(3, k=2), lambda each: steps("t1")(each) if each.id != "t2" else doing(t2="PF")(each))
    assert (world.results["t2"].verdict, world.record.green) == (Verdict.PASSED, True)
    assert [each.outcome for each in world.results["t2"].for_neighbours] == [Outcome.FAILED]


@pytest.mark.parametrize("rule", [Rule("t3", retry=False), Rule("t3", examine=False)])
def test_a_rule_keeps_a_test_from_running_for_a_neighbour(rule):
    world = run(suite(4, k=2, rules=(rule,)), lambda each: PASS if each.id == "t3" else steps("t1")(each))
    assert (world.record.green, len(world.executions("t0")), len(world.executions("t3"))) == (True, 2, 1)


def skipping_after_a_failure(**scripts):
    return lambda each: SKIP if any(other.failed for other in each.earlier) else doing(**scripts)(each)


def test_a_skip_after_a_failure_is_no_result_and_costs_no_attempt():
    world = run(suite(100, per_file=1, k=2), skipping_after_a_failure(t0="FP"))
    assert (world.record.counts, len(world.processes)) == ({"flaky": 1, "passed": 99}, 3)


def test_a_skip_after_a_failure_in_its_own_unit_has_its_turn_in_that_unit():
    def needs_t0(each):
        has_it = any(other.id == "t0" and not other.failed for other in each.earlier)
        return doing(t0="FP")(each) if each.id == "t0" else FAIL if has_it else SKIP

    assert run(suite(2, k=2), needs_t0).results["t1"].verdict is Verdict.FAILED


def test_a_skip_that_the_source_declares_costs_nothing():
    world = run(suite(2), lambda each: doing(t0="FP")(each) if each.id == "t0" else replace(SKIP, static=True))
    assert (world.results["t1"].verdict, len(world.log)) == (Verdict.SKIPPED, 3)


@pytest.mark.parametrize(("faults", "status"), [(Faults(lost=1), 3), (Faults(silent=1), 1)])
def test_the_third_job_without_a_result_makes_a_test_not_run(faults, status):
    world = run(suite(1), doing(), faults=faults)
    assert (world.results["t0"].verdict, len(world.processes), world.record.exit_status) == ("not_run", 3, status)


def test_a_lost_job_may_have_run_a_test_that_must_not_run_twice():
    world = run(suite(1, rules=(Rule(retry=False),)), doing(), faults=Faults(lost=1))
    assert (len(world.processes), world.record.exit_status) == (1, 3)


def test_crashes_in_a_row_cost_the_tests_after_them_nothing():
    plan = Plan("run", "pretend", tuple(Case(f"t{number}", batch="all") for number in range(6)), 2)
    crash = Attempt(Outcome.CRASHED, 0.0)
    assert run(plan, lambda each: crash if each.id < "t4" and each.number == 1 else PASS).record.green


@pytest.mark.parametrize(("script", "verdict"), [("P", Verdict.FLAKY), ("FP", Verdict.FAILED)])
def test_a_failed_ending_is_retried_whole_once_and_nothing_excuses_it(script, verdict):
    plan = suite(3, k=7, quarantine=quarantine("end of 1"))
    world = run(plan, doing(**{"end of 1": script}), faults=Faults(failed_ending=1))
    assert [each.id for each in world.processes[-1].ran] == ["t0", "t1", "t2", "end of 1"]
    assert (world.results["end of 1"].verdict, world.record.green) == (verdict, verdict is Verdict.FLAKY)


def test_a_failed_ending_stays_if_one_of_its_tests_may_not_run_again():
    world = run(suite(3, rules=(Rule("t1", examine=False),)), doing(), faults=Faults(failed_ending=1))
    assert (world.record.green, len(world.log)) == (False, 3)


def test_an_ending_that_a_red_build_left_unchecked_keeps_its_id_when_it_fails():
    ledger, ending = Ledger(suite(1, problems=(Problem("red"),)), Breaker()), Case("end", ending=True)
    ledger.add_unchecked(ledger.ending(ending), NoResult("its process crashed"))
    for _ in range(2):
        ledger.add_attempt(ledger.ending(ending), Attempt(Outcome.FAILED, 0.0), 0.0)
    assert [(test.id, test.verdict) for test in ledger.results("")[0]] == [("end", "failed"), ("end #2", "failed")]


def test_an_ending_that_was_never_checked_leaves_no_row_once_it_is():
    world = run(suite(3), doing(), faults=Faults(unchecked_ending=1))
    assert (world.record.counts, len(world.log)) == ({"passed": 3}, 7)


def containers(*names, k=3, **terms):
    return Plan("run", "pretend", tuple(Case(name, container=True) for name in names), k, **terms)


def test_a_container_that_fails_by_itself_is_retried_once():
    world = run(containers("c", k=7, quarantine=quarantine("c")), doing(c="FFP"))
    assert (world.record.green, len(world.log)) == (False, 2)


def test_attempts_grow_with_the_tests_that_containers_turn_out_to_hold():
    assert run(containers("c", k=2), doing(), inside=500).scheduler.ledger.plan.max_attempts == 7


@pytest.mark.parametrize("slots", [1, 2, 40])
@pytest.mark.parametrize("sessions", [True, False])
def test_200_broken_tests_cost_under_220_executions(slots, sessions):
    world = run(suite(500, sessions=sessions), lambda each: FAIL if int(each.id[1:]) >= 300 else PASS, slots)
    assert sum(each.failed for each in world.log) < 220
    assert 190 < sum(test.unconfirmed for test in world.record.tests) < 200


def test_once_the_build_is_red_each_other_failure_gets_one_confirmation():
    world = run(suite(20, k=2), lambda each: FAIL if each.id == "t0" or each.number == 1 else PASS)
    assert (world.record.counts, len(world.log)) == ({"failed": 1, "flaky": 19}, 40)


def test_tests_that_collide_are_all_flaky_and_the_build_is_green():
    def behave(each):
        return FAIL if any(other.end > each.start for other in world.processes if other is not each.process) else PASS

    world = World(suite(60, per_file=10), behave, 4)
    assert world.run().record.green


@pytest.mark.parametrize(("timeout", "attempts"), [(1800, 2), (600, 3), (10, 7)])
def test_retries_end_once_two_timeouts_have_lost_half_an_hour(timeout, attempts):
    assert len(run(suite(1, k=7, timeout=timeout), doing(t0="H")).log) == attempts


def test_a_learned_limit_binds_only_a_first_attempt_and_only_if_a_retry_can_follow():
    world = run(suite(1, k=3, timeout=100, learned={"t0": 10.0}), doing(t0="H"))
    first, *later = (each.attempt.seconds for each in world.log)
    assert 10 < first <= 12.5 and later == [100, 100]
    assert run(suite(1, k=1, learned={"t0": 10.0}), doing(), seconds=lambda _: 50).record.green


@pytest.mark.parametrize(("seconds", "flaked"), [(1.0, True), (20.0, False)])
def test_what_a_learned_limit_ended_is_a_flake_only_if_the_retry_took_the_usual_time(seconds, flaked):
    plan = suite(1, learned={"t0": 10.0}, fail_on_flaky=True)
    world = World(plan, doing(t0="HP"), seconds=lambda _: seconds).run()
    assert (world.results["t0"].verdict, world.results["t0"].flaked, world.record.green) == (
        "flaky",
        flaked,
        not flaked,
    )


def test_a_rule_delays_each_retry():
    world = run(suite(1, k=3, rules=(Rule(retry_delay=3),)), doing(t0="FFP"))
    assert [each.start for each in world.log] == [0, 3.5, 7]


@pytest.mark.parametrize("slots", [1, 8])
def test_the_limit_on_failures_counts_neither_flakes_nor_the_quarantine(slots):
    plan = suite(400, max_failures=1, quarantine=quarantine("t1"))
    world = run(plan, doing(t0="FP", t1="F", t2="F"), slots)
    assert [world.results[test].verdict for test in ("t0", "t2")] == ["flaky", "failed"]
    assert world.record.counts[Verdict.NOT_RUN] > 300


def test_under_file_isolation_a_retry_is_the_whole_file():
    world = run(suite(4, per_file=2, isolation=Isolation.FILE), doing(t2="FP"))
    assert [[each.id for each in process.ran] for process in world.processes] == [["t0", "t1"], *[["t2", "t3"]] * 2]


def test_another_scheduler_goes_on_from_first_attempts():
    plan = suite(3, k=3)
    first = World(plan, skipping_after_a_failure(t0="F"), retries=False).run()
    assert first.record.counts == {"failed": 1, "not_run": 2}
    later = World(plan, doing(), earlier=first.record.tests).run()
    assert later.record.counts == {"flaky": 1, "passed": 2}


def test_a_stage_is_judged_before_the_next_is_added():
    world = World(suite(2, k=3), doing(t1="FP", later="F")).drive()
    assert ([test.verdict for test in world.announced], world.scheduler.red) == (["passed", "flaky"], False)
    world.scheduler.add(replace(world.scheduler.ledger.plan, cases=(Case("later"),)))
    assert (world.run().record.counts[Verdict.FAILED], world.scheduler.red) == (1, True)


def test_second_attempts_come_in_rounds_that_grow_as_they_pass():
    cases = tuple(Case(f"t{number}", batch="all") for number in range(100))
    world = run(Plan("run", "pretend", cases, 5, whole_batches=True), lambda each: FAIL if each.number == 1 else PASS)
    assert [len(process.ran) for process in world.processes] == [100, 5, 30, 65]
    assert {test.attempts[1].placement for test in world.record.tests} == {Placement.SHARED}
