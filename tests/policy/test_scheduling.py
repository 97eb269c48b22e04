from random import Random

import pytest
from scipy.stats import binomtest

from jenkins_resilient import success_probability
from jenkins_resilient.model import Attempt, Case, Isolation, Outcome, Plan, Rule, Verdict
from jenkins_resilient.policy.scheduling.terms import Rulebook
from jenkins_resilient.policy.shards.matching import match
from tests.policy.simulation import World, chaotic_run, green_count

LETTERS = {"p": Outcome.PASSED, "f": Outcome.FAILED, "s": Outcome.SKIPPED, "t": Outcome.TIMED_OUT}


def scripted(scripts, k=7, slots=1, cases=None, options=None, **terms):
    """Each test acts out its letters, repeating the last."""
    cases = cases or tuple(map(Case, scripts))
    plan = Plan("run", "pretend", cases, k, **{"isolation": Isolation.TEST, **terms})

    def behave(case, assignment):
        script = scripts[case.id]
        outcome = LETTERS[script[min(assignment.number, len(script)) - 1]]
        return Attempt(outcome, 1.0, learned=outcome is Outcome.TIMED_OUT and assignment.learned is not None)

    world = World(plan, slots, Random(0), behave, **options or {})
    world.result = world.run()
    world.attempts = {test.id: len(test.attempts) for test in world.result.tests}
    return world


def test_no_promise_is_broken_under_random_faults():
    colours = [chaotic_run(seed).green for seed in range(3000)]
    assert 500 < sum(colours) < 2500


def test_the_green_rate_matches_the_model():
    interval = binomtest(green_count(2000, n=10, pf=0.3, k=3), 2000).proportion_ci(0.99)
    assert interval.low < success_probability(10, 0.3, 3) < interval.high


@pytest.mark.parametrize(
    ("script", "verdict", "attempts"),
    [("p", "passed", 1), ("s", "skipped", 1), ("ftp", "flaky", 3), ("fs", "failed", 3), ("fsp", "flaky", 3)],
)
def test_verdicts(script, verdict, attempts):
    (test,) = scripted({"a": script}, k=3).result.tests
    assert (test.verdict, len(test.attempts)) == (verdict, attempts)


def test_once_red_others_get_one_retry_and_none_after_five_in_a_row_have_failed():
    world = scripted(dict.fromkeys("abcdefgh", "f"))
    assert list(world.attempts.values()) == [7, 2, 2, 2, 2, 2, 1, 1]


def test_a_confirmation_that_passes_starts_the_count_again():
    world = scripted(dict.fromkeys("abcdefgh", "f") | {"d": "fp"})
    assert list(world.attempts.values()) == [7, *[2] * 7]


def test_retries_pause_and_start_fresh_from_the_third_attempt_and_on_the_last():
    world = scripted({"a": "f"}, k=5)
    assert [job.fresh for job in world.jobs] == [False, False, True, True, True]
    assert [job.fresh for job in scripted({"a": "f"}, k=2).jobs] == [False, True]
    assert world.starts[4] - world.starts[3] >= 0.4


def test_only_the_default_limit_ends_retries_after_two_hangs():
    assert scripted({"a": "t"}).attempts == {"a": 2}
    assert scripted({"a": "t"}, timeout=60).attempts == {"a": 7}


def test_a_learned_limit_has_a_grace_period_grows_and_never_binds_the_last_attempt():
    world = scripted({"a": "t"}, k=3, learned={"a": 10})
    first, second, last = (job.assignments[0].learned for job in world.jobs)
    assert (10 < first < 13, 30 < second < 39, last) == (True, True, None)


def test_a_learned_limit_alone_fails_no_test_even_when_retries_have_stopped():
    world = scripted(dict.fromkeys("abcdefg", "f") | {"z": "tp"}, learned={"z": 10})
    assert world.result.tests[-1].verdict is Verdict.FLAKY


@pytest.mark.parametrize(("limit", "flaked"), [(10, True), (2, False)])
def test_what_a_learned_limit_ended_is_a_flake_only_if_the_retry_took_the_usual_time(limit, flaked):
    (test,) = scripted({"a": "tp"}, learned={"a": limit}).result.tests
    assert (test.verdict, test.flaked) == (Verdict.FLAKY, flaked)


def test_the_longest_tests_start_first():
    world = scripted(dict.fromkeys("abc", "p"), estimates={"a": 1, "b": 9, "c": 5})
    assert [job.assignments[0].case.id for job in world.jobs] == ["b", "c", "a"]


def test_batches_fill_the_slots_evenly():
    cases = tuple(Case(name, batch="jvm") for name in "abcd")
    estimates = {"a": 4, "b": 3, "c": 2, "d": 1}
    world = scripted(dict.fromkeys("abcd", "p"), slots=2, cases=cases, estimates=estimates, isolation=Isolation.AUTO)
    assert sorted([order.case.id for order in job.assignments] for job in world.jobs) == [["a", "d"], ["b", "c"]]


def test_retries_can_be_left_to_another_scheduler():
    scripts = {"a": "fp", "b": "p"}
    first = scripted(scripts, options={"retries": False})
    assert not first.result.green
    second = scripted(scripts, options={"earlier": first.result.tests})
    assert ([test.verdict for test in second.result.tests], len(second.jobs)) == (["flaky", "passed"], 1)


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("tests/db", True),
        ("./tests/db/", True),
        ("tests/d", False),
        ("db/a.py", True),
        ("tests/db/a.py::test_x", True),
        ("*::test_x[a-b]", True),
        ("*::test_x[a]", False),
        ("*test_?[*", True),
    ],
)
def test_a_pattern_covers_what_is_inside_and_takes_brackets_literally(pattern, matches):
    terms = Rulebook([Rule(tests=pattern, timeout=5)], 60).terms(Case("tests/db/a.py::test_x[a-b]"))
    assert (terms.timeout == 5) is matches


def test_only_a_drawn_parameter_is_matched_by_its_function_and_never_twice():
    def parameters(*names, drawn=True):
        return [Case(f"t[{name}]", address=f"{at}/{len(names)}/t", drawn=drawn) for at, name in enumerate(names)]

    found = match(parameters("a", "x1", "x2"), parameters("y1", "y2", "a"))
    assert {planned: case.id for planned, case in found.items()} == {"t[a]": "t[a]", "t[x1]": "t[y1]", "t[x2]": "t[y2]"}
    assert match(parameters("x1", "x2"), parameters("y1")) == {}
    assert match(parameters("x1", drawn=False), parameters("y1", drawn=False)) == {}
