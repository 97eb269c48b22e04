"""The search for a cause, against simulated suites whose faults are known."""

from dataclasses import dataclass, field
from random import Random

import pytest
from msgspec.structs import replace

from jenkins_resilient.model import Attempt, Case, Outcome, RunRecord, Tally, TestResult, Verdict
from jenkins_resilient.policy.diagnosis.bench import narrow
from jenkins_resilient.policy.diagnosis.clues import Clues, clues_for
from jenkins_resilient.policy.diagnosis.counts import ceiling, interval
from jenkins_resilient.policy.diagnosis.explanations import Cause
from jenkins_resilient.policy.diagnosis.inquiry import Inquiry
from jenkins_resilient.policy.diagnosis.trials import Ability, OutOfTime
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.regression.gate import fisher

SEEDS = range(25)


@dataclass
class Suite:
    """Tests set and clear flags, in their process or on disk. `rate` gives the test's chance of failing."""

    random: Random
    size: int = 60
    rate: object = None
    sets: dict = field(default_factory=dict)
    clears: dict = field(default_factory=dict)
    on_disk: bool = False
    clock: float = 0.0
    executions: int = 0
    trials: int = 0
    abilities: frozenset = frozenset(Ability)

    def __post_init__(self):
        self.files = {f"f{number // 10}.py::t{number}": f"f{number // 10}.py" for number in range(self.size)}
        self.test, *self.others = self.random.sample(list(self.files), self.size)

    def now(self):
        return self.clock

    def seconds(self, test):
        return 0.001

    def fails(self, trial, deadline):
        self.clock += 0.01 + 0.001 * len(trial.before)
        if self.clock > deadline:
            raise OutOfTime
        self.trials += 1
        self.executions += 1 + len(trial.before)
        loaded = [*trial.imports, *map(self.files.get, trial.before)] if trial.plain else self.files.values()
        flags = {self.sets[file] for file in loaded if file in self.sets}
        for test in trial.before if self.on_disk or not trial.apart else ():
            flags = (flags | {self.sets.get(test)}) - {self.clears.get(test), None}
        return self.random.random() < self.rate(flags, trial)

    def inquire(self, budget=1000.0, **clues):
        return Inquiry(self, Clues(self.test, tuple(self.files), self.files, **clues), budget, self.random).conclude()


@pytest.mark.parametrize("rate", [0.03, 0.1, 0.3, 0.5, 0.8, 0.95])
def test_no_culprit_is_named_for_a_test_that_fails_by_chance_alone(rate):
    causes = []
    for seed in range(100):
        suite = Suite(Random(seed), 30, lambda *_: rate)
        found = suite.inquire(before=tuple(suite.others[:9]), beside=tuple(suite.others[9:12]))
        assert found.culprits == ()
        causes.append(found.cause)
    assert not set(causes) - {Cause.CHANCE, Cause.NONE, Cause.BROKEN, Cause.LEFTOVER}
    assert causes.count(Cause.CHANCE) >= 85


@pytest.mark.parametrize("period", [2, 3, 4])
def test_a_test_that_fails_in_turns_has_no_culprit(period):
    for seed in SEEDS:
        suite = Suite(Random(seed))
        suite.rate = lambda *_, suite=suite: suite.trials % period == 0
        assert suite.inquire().cause is Cause.CHANCE


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_polluter_is_found_wherever_it_stands_and_whatever_cleans_up_after_it(on_disk):
    for seed in SEEDS:
        suite = Suite(Random(seed), rate=lambda flags, _: "dirty" in flags, on_disk=on_disk)
        suite.sets, suite.clears = {suite.others[0]: "dirty"}, dict.fromkeys(suite.others[1 : 2 * seed], "dirty")
        found = suite.inquire()
        assert (found.cause, found.culprits, found.outlives) == (Cause.POLLUTED, (suite.others[0],), on_disk)
        assert [(each.failed, each.runs) for each in found.evidence] == [(8, 8), (0, 8)]


@pytest.mark.parametrize("count", [2, 3, 5])
def test_polluters_that_do_harm_only_together_are_all_named(count):
    for seed in SEEDS:
        suite = Suite(Random(seed), rate=lambda flags, _: len(flags) == count)
        suite.sets = {test: test for test in suite.others[:count]}
        assert sorted(suite.inquire().culprits) == sorted(suite.sets)


def test_of_several_polluters_one_is_enough():
    for seed in SEEDS:
        suite = Suite(Random(seed), rate=lambda flags, _: bool(flags))
        suite.sets = dict.fromkeys(suite.others[:7], "dirty")
        (culprit,) = suite.inquire().culprits
        assert culprit in suite.sets


@pytest.mark.parametrize(("polluted", "alone"), [(1.0, 0.15), (0.6, 0.0)])
def test_a_polluter_is_mostly_found_through_noise_and_no_other_is_ever_named(polluted, alone):
    named = 0
    for seed in SEEDS:
        suite = Suite(Random(seed), rate=lambda flags, _: polluted if flags else alone)
        suite.sets = {suite.others[0]: "dirty"}
        culprits = suite.inquire().culprits
        assert culprits in ((), (suite.others[0],))
        named += len(culprits)
    assert named >= 22


@pytest.mark.parametrize(("cause", "harms"), [(Cause.POLLUTED, True), (Cause.NEEDS, False)])
def test_a_file_whose_import_matters_is_named(cause, harms):
    for seed in SEEDS:
        suite = Suite(Random(seed), rate=lambda flags, _: bool(flags) is harms)
        file = next(file for file in map(suite.files.get, suite.others) if file != suite.files[suite.test])
        suite.sets = {file: "imported"}
        found = suite.inquire()
        assert (found.cause, found.culprits) == (cause, (file,))


def test_the_tests_that_a_test_needs_are_named():
    for seed in SEEDS:
        suite = Suite(Random(seed), rate=lambda flags, _: len(flags) < 2)
        suite.sets = {test: test for test in suite.others[:2]}
        found = suite.inquire()
        assert (found.cause, sorted(found.culprits)) == (Cause.NEEDS, sorted(suite.sets))


def test_a_collision_is_found_among_the_tests_that_ran_meanwhile():
    for seed in SEEDS:
        suite = Suite(Random(seed), 200)
        suite.rate = lambda _, trial, suite=suite: 0.7 * (trial.beside == suite.others[3])
        found = suite.inquire(beside=tuple(suite.others[:5]))
        assert (found.cause, found.culprits) == (Cause.COLLISION, (suite.others[3],))


@pytest.mark.parametrize(
    ("cause", "rate"),
    [
        (Cause.LOAD, lambda _, trial: 0.9 * (trial.busy or bool(trial.beside))),
        (Cause.SEED, lambda _, trial: trial.seed % 5 == 4),
        (Cause.SEED, lambda _, trial: trial.seed % 5 != 4),
        (Cause.BROKEN, lambda *_: 1),
        (Cause.NONE, lambda *_: 0),
    ],
)
def test_causes_without_a_culprit(cause, rate):
    for seed in SEEDS:
        found = Suite(Random(seed), rate=rate).inquire()
        assert (found.cause, found.culprits) == (cause, ())
        assert bool(rate((), found.failing)) is (cause is not Cause.NONE)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_test_that_trips_over_what_it_left(on_disk):
    suite = Suite(Random(1), rate=lambda flags, _: bool(flags), on_disk=on_disk)
    suite.sets = {suite.test: "left"}
    found = suite.inquire()
    assert (found.cause, found.failing.before, found.outlives) == (Cause.LEFTOVER, (suite.test,), on_disk)


@pytest.mark.parametrize("at_first", [False, True])
def test_a_change_that_cannot_be_set_back_is_blamed_on_no_other_test(at_first):
    for switch in (1, 7, 9):
        suite = Suite(Random(switch))
        suite.rate = lambda *_, suite=suite, switch=switch: (suite.trials <= switch) is at_first
        found = suite.inquire()
        assert (found.cause, found.culprits, found.out_of_reach) == (Cause.LEFTOVER, (), True)


def test_a_polluter_among_2000_tests_costs_a_few_runs_of_the_suite():
    for seed in range(5):
        suite = Suite(Random(seed), 2000, lambda flags, _: bool(flags))
        suite.sets = {suite.others[0]: "dirty"}
        assert suite.inquire().culprits == (suite.others[0],)
        assert (suite.executions < 5 * 2000, suite.trials < 60) == (True, True)


def test_a_lead_that_the_deadline_leaves_unproved_is_not_named():
    suite = Suite(Random(1), rate=lambda flags, _: bool(flags))
    suite.sets = {suite.others[0]: "dirty"}
    found = suite.inquire(budget=0.3)
    assert (found.culprits, "after other tests" in found.unfinished) == ((), True)


def test_narrowing_keeps_the_order_and_leaves_nothing_spare():
    for seed in range(200):
        random = Random(seed)
        items = tuple(map(str, range(random.randint(1, 40))))
        needed = set(random.sample(items, random.randint(1, min(4, len(items)))))
        assert narrow(items, needed.issubset) == tuple(item for item in items if item in needed)


def test_the_figures_agree_with_the_textbook():
    assert fisher(Tally(8, 0), Tally(0, 8)) == pytest.approx(1 / 12870)
    assert fisher(Tally(3, 1), Tally(1, 3)) == pytest.approx(17 / 70)
    assert ceiling(Tally(0, 100)) == pytest.approx(1 - 0.05**0.01)
    assert interval(Tally(27, 73)) == pytest.approx((0.1861, 0.3680), abs=1e-4)
    assert (interval(Tally(0, 9))[0], interval(Tally(9, 0))[1]) == (0, 1)


def test_clues_come_from_the_failures_own_machine_and_slot():
    def result(name, started, slot, shard=1, outcome=Outcome.PASSED):
        return TestResult(name, Verdict.PASSED, (Attempt(outcome, 1.0, started, slot, shard),), Case(name))

    victim = replace(result("victim", 10, 1, outcome=Outcome.FAILED), verdict=Verdict.FLAKY)
    tests = [result("second", 9, 1), result("first", 8, 1), result("deleted", 7, 1), victim, result("later", 11, 1)]
    tests += [result("meanwhile", 9.5, 2), result("over", 2, 2), result("elsewhere", 9.5, 2, shard=2)]
    suite = [test.case for test in tests if test.id != "deleted"]
    clues = clues_for(victim.case, suite, RunRecord("run", "pytest", 0, 20, 2, tuple(tests)), History())
    assert (clues.before, clues.beside) == (("first", "second"), ("meanwhile",))


def test_a_flake_of_a_parallel_run_is_tried_beside_others_first_and_a_lead_outlives_the_deadline():
    suite = Suite(Random(1), rate=lambda _, trial: float(trial.beside == suite.others[0]))
    found = suite.inquire(beside=tuple(suite.others[:2]), concurrent=True, colliding=40)
    assert (found.cause, found.culprits, found.sharers, found.notes) == (Cause.COLLISION, (suite.others[0],), 40, ())
    assert suite.trials < 25
    suite.clock = 0.0
    hurried = suite.inquire(0.155, beside=tuple(suite.others[:2]), concurrent=True)
    assert (hurried.cause, "before this was proved" in hurried.notes[0]) == (Cause.COLLISION, True)
