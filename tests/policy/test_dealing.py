"""Which slot has which first attempt, and when the last of them ends, in simulated time."""

from random import Random

import pytest
from msgspec.structs import replace

from jenkins_resilient.model import Case, Plan, Rule
from tests.policy.oracle import check
from tests.policy.world import FAIL, PASS, World, suite


def run(plan, slots, seconds, behave=lambda _: PASS, start=0.0):
    world = World(plan, behave, slots, seconds.__getitem__, start).run()
    check(world)
    return world


def waits(plan, seed=0):
    random = Random(seed)
    return {case.id: random.lognormvariate(-1.4, 1.0) for case in plan.cases}


def least(seconds, slots):
    return max(sum(seconds.values()) / slots, *seconds.values())


@pytest.mark.parametrize("sessions", [True, False])
def test_one_slot_runs_the_native_order_whatever_history_says_and_retries_afterwards(sessions):
    cases = tuple(Case(f"t{number}", f"f{number % 3}", markers=frozenset("a" * (number % 2))) for number in range(30))
    plan = Plan("run", "pretend", cases, 3, sessions=sessions, rules=(Rule(marker="a", lock="A"),))
    seconds = waits(plan)
    world = run(
        replace(plan, estimates=seconds), 1, seconds, lambda each: FAIL if len(each.id) + each.number == 3 else PASS
    )
    assert [each.id for each in world.log[:30]] == [case.id for case in cases]
    assert len({each.process for each in world.log[:30]}) == (1 if sessions else 30)


@pytest.mark.parametrize("slots", [2, 8, 40])
@pytest.mark.parametrize("per_file", [1, 20, 500])
@pytest.mark.parametrize("sessions", [True, False])
def test_with_history_the_slots_end_together(slots, per_file, sessions):
    for seed in range(5):
        plan = suite(500, per_file, sessions=sessions)
        seconds = waits(plan, seed)
        world = run(replace(plan, estimates=seconds), slots, seconds, start=0.3 * sessions)
        assert world.now < 1.1 * least(seconds, slots) + 1
        assert not sessions or len(world.processes) <= 1.25 * slots + 1


def test_without_history_a_slow_file_among_quick_ones_is_shared():
    plan = suite(1000, 10)
    seconds = {case.id: 10.0 if case.file == "f0" else 0.001 for case in plan.cases}
    assert run(plan, 4, seconds).now < 45


def test_files_stay_whole_where_that_costs_little():
    plan = suite(400, 20)
    world = run(plan, 2, dict.fromkeys(waits(plan), 0.01))
    assert len({(each.case.file, each.process) for each in world.log}) == 20


def test_a_lock_that_holds_most_of_the_work_is_not_given_more():
    cases = tuple(Case(f"t{number}", f"f{number}", markers=frozenset("a" * (number % 2))) for number in range(200))
    plan = Plan("run", "pretend", cases, 3, sessions=True, rules=(Rule(marker="a", lock="A"),))
    assert run(plan, 4, dict.fromkeys(waits(plan), 1.0)).now < 103


def test_a_rule_gives_a_test_the_whole_machine_before_the_others():
    plan = suite(20, 5, rules=(Rule("t17", alone=True),))
    world = run(plan, 4, dict.fromkeys(waits(plan), 1.0))
    assert (world.log[0].id, world.log[1].start) == ("t17", 1.0)


@pytest.mark.parametrize("batches", [1, 3, 20])
def test_batches_fill_the_slots_evenly_with_few_processes(batches):
    cases = tuple(Case(f"t{number}", batch=f"b{number * batches // 500}") for number in range(500))
    seconds = waits(plan := Plan("run", "pretend", cases, 3))
    world = run(replace(plan, estimates=seconds), 8, seconds)
    assert world.now < 1.1 * least(seconds, 8)
    assert len(world.processes) < batches + 8


def test_a_tenth_of_flaky_tests_adds_little_time():
    plan = suite(500, 20)
    seconds = dict.fromkeys(waits(plan), 0.5)
    flaky = run(plan, 25, seconds, lambda each: FAIL if each.id.endswith("7") and each.number == 1 else PASS, 0.5)
    assert flaky.now < 1.4 * run(plan, 25, seconds, start=0.5).now


def test_a_long_second_attempt_does_not_wait_for_the_last_first_attempt():
    plan = suite(500, 20)
    slow = plan.cases[0].id
    seconds = dict.fromkeys(waits(plan), 0.5) | {slow: 5.0}
    flaky = run(plan, 20, seconds, lambda each: FAIL if each.id == slow and each.number == 1 else PASS, 0.5)
    assert flaky.now < run(plan, 20, seconds, start=0.5).now + 2


def test_the_number_of_slots_may_change_during_a_run():
    def behave(each):
        world.scheduler.dispatcher.slots = 8 if 10 <= each.start < 20 else 1
        return PASS

    world = World(suite(400, 400), behave, 1)
    world.run()
    assert {each.process.job.slot for each in world.log if 10 < each.start < 20} == set(range(1, 9))
    assert {each.process.job.slot for each in world.log if each.start > 22} == {1}
    assert sorted(each.id for each in world.log) == sorted(world.results)
