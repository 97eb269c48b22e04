"""Every promise, in random suites under random faults, as the oracle sees them."""

from random import Random

import pytest
from scipy.stats import binomtest

from jenkins_resilient import success_probability
from jenkins_resilient.model import Case
from tests.policy.oracle import chaotic_run, check, green_count, random_behaviour, random_plan, random_seconds
from tests.policy.series import Series
from tests.policy.world import PASS, World


@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_no_promise_is_broken_under_random_faults(first):
    colours = {chaotic_run(seed).record.green for seed in range(first, first + 500)}
    assert colours == {True, False}


def test_the_green_rate_matches_the_model():
    assert binomtest(green_count(1000, 10, 0.3, 3), 1000, success_probability(10, 0.3, 3)).pvalue > 0.001


def verdicts(seed, slots, files="f{}", message="wrong", factor=1.0):
    seconds = random_seconds(seed)
    plan, behave = random_plan(Random(seed), files), random_behaviour(seed, message)
    world = World(plan, behave, slots, lambda test: factor * seconds(test) / 30).run()
    return world.record.green, [test.verdict for test in world.record.tests]


def test_messages_and_file_names_change_no_verdict():
    for seed in range(200):
        slots = 1 + seed % 3
        assert verdicts(seed, slots) == verdicts(seed, slots, "golden/reference{}", "KeyError: snapshot 7"), seed


def test_the_words_of_an_outage_change_no_colour_where_waiting_changes_nothing():
    for seed in range(200):
        assert verdicts(seed, 1)[0] == verdicts(seed, 1, message="connection refused")[0], seed


def test_durations_change_no_colour():
    for seed in range(200):
        assert verdicts(seed, 1)[0] == verdicts(seed, 1, factor=11)[0], seed


def test_where_every_test_passes_each_runs_exactly_once_also_if_it_is_new_or_edited():
    for seed in range(20):
        random, sources = Random(seed), {f"t{number}": "first" for number in range(30)}
        series = Series([], sessions=True)
        for build in range(25):
            sources |= {f"t{random.randrange(50)}": f"edit {build}" for _ in range(random.randrange(4))}
            cases = tuple(Case(test, f"f{int(test[1:]) % 4}", source=source) for test, source in sources.items())
            assert series.build(lambda _: PASS, random.randint(1, 3), cases=cases).green
            assert sorted(each.id for each in series.world.log) == sorted(sources)
            check(series.world)
