"""How many agents and slots a suite needs."""

from random import Random

import pytest

from jenkins_resilient.model import Case, Isolation, Placement, Plan, Rule
from jenkins_resilient.policy.history.planning import remembered_plan
from jenkins_resilient.policy.shards.sizing import MoreSlots, expected_times, fewest_shards, longest_shard, more_slots
from tests.policy.making import recorded, result, run

ONE_AT_A_TIME = (Rule(lock="database"),)


def timed(seconds, **fields):
    estimates = {f"t{number}": each for number, each in enumerate(seconds)}
    return Plan("run", "pytest", tuple(map(Case, estimates)), 3, **{"estimates": estimates} | fields)


@pytest.mark.parametrize(
    ("plan", "slots", "expected"),
    [
        (timed([60] * 20), 1, 4),
        (timed([60] * 20), 2, 2),
        (timed([60] * 20), 4, 1),
        (timed([60] * 100), 1, 8),
        (timed([600, *[60] * 20]), 1, 3),
        (timed([60] * 20, rules=ONE_AT_A_TIME), 4, 1),
        (timed([60] * 20, estimates={"t0": 1.0}), 1, 8),
        (timed([]), 1, 8),
    ],
)
def test_five_minutes_take_the_fewest_of_eight_agents_that_help_or_all_without_timings(plan, slots, expected):
    assert fewest_shards(plan, 8, slots, 300) == expected


@pytest.mark.parametrize("seed", range(20))
def test_the_chosen_shards_meet_the_time_if_the_most_do_and_one_fewer_would_not(seed):
    random = Random(seed)
    plan = timed([random.lognormvariate(2, 1) for _ in range(random.randint(1, 80))])
    slots, within = random.randint(1, 4), random.uniform(20, 300)
    count, goal = fewest_shards(plan, 8, slots, within), max(within, longest_shard(plan, 8, slots))
    assert longest_shard(plan, count, slots) <= goal
    assert count == 1 or longest_shard(plan, count - 1, slots) > goal


@pytest.mark.parametrize(
    ("plan", "most", "cpu_seconds", "expected"),
    [
        (timed([1] * 64), 100, 1, MoreSlots(16, 32, 4)),
        (timed([1] * 64), 100, 16, MoreSlots(8, 32, 8)),
        (timed([1] * 64), 4, 1, MoreSlots(4, 32, 16)),
        (timed([1] * 64), 100, 40, None),
        (timed([1] * 64, rules=ONE_AT_A_TIME), 100, 1, None),
        (timed([60, 1, 1]), 100, 1, None),
        (timed([0.1] * 40), 100, 0.1, None),
    ],
)
def test_more_slots_are_advised_only_as_far_as_they_would_save_time(plan, most, cpu_seconds, expected):
    assert more_slots(plan, 2, most, 2, cpu_seconds) == expected


def test_a_file_whose_test_needs_the_earlier_ones_is_expected_to_take_their_time_on_any_number_of_slots():
    history = recorded(
        run(result("a.py::first"), result("a.py::second", "K", placement=Placement.UNIT), result("b.py::other"))
    )
    times = expected_times(remembered_plan(history, (), Isolation.AUTO))
    assert (times[0].seconds, times[-1].seconds) == (3, 2)
