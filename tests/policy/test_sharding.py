"""How a plan is split."""

from random import Random

from jenkins_resilient.model import Case, Discovery, Isolation, Plan, Rule
from jenkins_resilient.policy.shards.splitting import differences, durations, longest_first, lower_bound, part, split


def plan_of(cases, **fields):
    return Plan("run", "pytest", tuple(cases), 3, **fields)


def places(shards):
    return {test: number for number, shard in enumerate(shards) for test in shard.tests}


def best(sizes, count):
    """By trying every packing."""
    states = {(0,) * count}
    for size in sizes:
        states = {tuple(sorted((*s[:at], s[at] + size, *s[at + 1 :]))) for s in states for at in range(count)}
    return min(map(max, states))


def longest(sizes, count):
    bins = longest_first(sizes, count)
    assert len(bins) == count
    assert sorted(item for items in bins for item in items) == list(range(len(sizes)))
    return max(sum(sizes[item] for item in items) for items in bins)


def test_a_small_packing_keeps_the_bound_of_longest_first():
    random = Random(1)
    for _ in range(300):
        count, least = random.randint(1, 4), random.choice([1, 20, 40])
        sizes = [random.randint(least, 60) for _ in range(random.randint(1, 9))]
        least = best(sizes, count)
        assert lower_bound(sizes, count) <= least <= longest(sizes, count), (sizes, count)
        assert 3 * count * longest(sizes, count) <= (4 * count - 1) * least, (sizes, count)


def test_many_tests_of_uneven_length_are_split_within_one_percent():
    random = Random(2)
    for _ in range(50):
        count = random.randint(2, 32)
        sizes = [random.lognormvariate(0, 1.5) for _ in range(count * random.randint(10, 100))]
        assert longest(sizes, count) <= 1.01 * lower_bound(sizes, count)


def test_every_test_is_in_one_shard_in_the_plans_order_and_spare_shards_are_empty():
    cases = [Case(f"t{number:02}") for number in range(10)]
    assert [len(shard.tests) for shard in split(plan_of(cases), 3)] == [4, 3, 3]
    assert all(list(shard.tests) == sorted(shard.tests) for shard in split(plan_of(cases), 3))
    assert [shard.tests for shard in split(plan_of(cases[:1]), 3)] == [("t00",), (), ()]
    assert [shard.tests for shard in split(plan_of([]), 2)] == [(), ()]


def test_a_new_test_is_taken_to_be_like_its_file_or_else_like_the_suite():
    cases = [Case("slow", "a"), Case("new", "a"), Case("quick", "b"), Case("alone", "c")]
    assert durations(plan_of(cases, estimates={"slow": 9.0, "quick": 1.0})) == [9, 9, 1, 5]


def test_tests_that_share_a_job_or_a_lock_stay_together_even_through_others():
    cases = [Case(f"{file}::{number}", file) for file in "abcdef" for number in range(3)]
    rules = (Rule("a::0", lock="db"), Rule("b::0", lock=("db", "queue")), Rule("c::0", lock="queue"))
    shard = places(split(plan_of(cases, rules=rules), 18))
    assert shard["a::0"] == shard["b::0"] == shard["c::0"]
    assert len(set(shard.values())) == 16
    shard = places(split(plan_of(cases, rules=rules, isolation=Isolation.FILE), 18))
    assert len({shard[case.id] for case in cases[:9]}) == 1
    assert len(set(shard.values())) == 4
    tied = [
        Case("x", group="g"),
        Case("y", group="g"),
        Case("z", locks=frozenset("l")),
        Case("w", locks=frozenset("l")),
    ]
    assert [shard.tests for shard in split(plan_of(tied), 3)] == [("x", "y"), ("z", "w"), ()]


def test_a_file_is_parted_only_where_balance_needs_it():
    def files_parted(sizes, count):
        cases = [Case(f"{f}::{n}", str(f)) for f, size in enumerate(sizes) for n in range(size)]
        shards = split(plan_of(cases, sessions=True), count)
        assert shards[0].seconds == sum(sizes) / count
        return len({(test.partition("::")[0], number) for test, number in places(shards).items()}) - len(sizes)

    assert files_parted([10] * 8, 4) == 0
    assert files_parted([60, 10, 10], 2) == 1


def test_a_shard_keeps_the_attempts_of_the_whole_run_and_counts_the_others_unknown_tests_in():
    plan = plan_of([Case(name, container=True) for name in "abc"])
    assert (part(plan, split(plan, 5), 1).max_attempts, part(plan, split(plan, 5), 1).shards) == (3, 3)
    known = plan_of(plan.cases, estimates=dict.fromkeys("abc", 1.0))
    assert part(known, split(known, 3), 1).shards == 1


def test_a_checkout_differs_by_a_new_missing_or_edited_test_but_not_by_a_random_id_or_the_tier():
    kept, nightly, drawn = (
        Case("kept", source="1"),
        Case("nightly", source="2"),
        Case("t[7]", address="1/1/t", drawn=True),
    )

    def found(*cases):
        return differences(plan_of([kept, drawn]), [nightly], Discovery(cases))

    assert found(kept, nightly, Case("t[9]", address="1/1/t", drawn=True)) == []
    assert found(kept, nightly, drawn, Case("new")) == ["not in the plan: new"]
    assert found(nightly, drawn) == ["planned but not found: kept"]
    assert found(kept, Case("nightly", source="3"), drawn) == ["changed: nightly"]
