"""The agents of one call share a queue, and Jenkins may switch between them almost anywhere."""

from collections import Counter

import pytest

SEEDS = range(8)


def tasks(build):
    """How often each task was begun."""
    shards = [args[2].removeprefix("--") for _, args in build.ran("run")]
    return Counter(["plan"] * len(build.ran("plan")) + shards + ["merge"] * len(build.ran("merge")))


def once_each(agents):
    return Counter(["plan", *(f"shard={number}" for number in range(1, agents + 1)), "merge"])


@pytest.mark.parametrize(
    ("pause", "switches"),
    [("nothing()", True), ("({ -> })()", True), ("for (int i = 0; i < 1; i++) { }", True), ("[].size()", False)],
)
def test_the_harness_switches_branches_where_jenkins_does_and_in_the_order_of_its_seed(instant, pause, switches):
    script = f"""
        def nothing() {{ }}
        def count = 0
        def add = {{ def seen = count; {pause}; count = seen + 1 }}
        parallel(a: add, b: add, c: add)
        count
    """
    counts = []
    for instant.seed in [*range(5), *range(5)]:
        counts.append(instant.build(script).value)
    assert counts[:5] == counts[5:]
    assert (min(counts) < 3) == switches


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("call", ["resilientTests(agents: 4)", "node('linux') { resilientTests(agents: 4) }"])
def test_in_any_order_each_task_is_done_once(instant, call, seed):
    instant.seed = seed
    build = instant.build(call)
    assert (build.result, tasks(build), len(build.reports)) == ("SUCCESS", once_each(4), 1)
    assert sum("shard-" in each for each in build.ran("merge")[0][1]) == 4
    assert build.lines.count("checkout with changelog=True") == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_in_any_order_only_the_task_of_a_lost_or_rebooted_agent_is_done_again(instant, seed):
    def before(build, context, step, _arguments):
        if step == "jr" and not struck and len(build.commands) > seed % 5:
            struck.append(context.agent)
            context.agent.lost = seed % 2 == 0
            return -1
        return None

    struck = []
    instant.seed, instant.before = seed, before
    build = instant.build("resilientTests(agents: 3)")
    assert (build.result, len(build.reports)) == ("SUCCESS", 1)
    assert (once_each(3) - tasks(build), (tasks(build) - once_each(3)).total()) == (Counter(), 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_in_any_order_an_abort_among_the_shards_publishes_once(instant, seed):
    def before(build, _context, step, arguments):
        if step == "jr" and "--shard=2" in arguments:
            build.trunk.interrupt("Aborted by a user")

    instant.seed, instant.before = seed, before
    build = instant.build("resilientTests(agents: 3)")
    assert (build.result, len(build.reports)) == ("ABORTED", 1)


@pytest.mark.parametrize("seed", range(4))
def test_a_branch_that_the_abort_missed_does_not_go_on_with_the_other_shards(instant, seed):
    def before(_build, context, step, arguments):
        if step == "jr" and "--shard=1" in arguments:
            context.branch.interrupt("Aborted by a user")

    instant.seed, instant.before = seed, before
    build = instant.build("resilientTests(agents: 2)", SHARDS="12")
    assert (build.result, len(build.reports)) == ("ABORTED", 1)
    assert len(build.ran("run")) < 12
