"""A `jr` that ends with status 2 or 3 may write no report, and one that is lying about must not stand in for it."""

import pytest


@pytest.mark.parametrize("status", [2, 3])
@pytest.mark.parametrize(
    ("script", "failing"),
    [
        ("resilientTests()", "run"),
        ("resilientTests(workerJob: 'worker')", "jenkins"),
        ("resilientTests(agents: 2, dir: 'api')", "plan"),
        ("node('linux') { resilientTests(agents: 2, name: 'api', checkout: false) }", "merge"),
    ],
)
def test_the_green_of_an_earlier_build_in_the_same_workspace_is_not_published(instant, script, failing, status):
    del instant.agents[1:]
    assert instant.build(script).reports
    instant.before = lambda _build, _context, step, args: status if step == "jr" and args[0] == failing else None
    build = instant.build(script)
    assert (build.result, build.reports, list(build.artifacts.glob("jr-results*"))) == ("FAILURE", [], [])
    assert f"jr ended with status {status}" in build.error


def test_a_shard_that_writes_nothing_delivers_nothing_of_an_earlier_build(instant):
    del instant.agents[1:]
    instant.build("resilientTests(agents: 2)")
    instant.before = lambda _build, _context, step, args: 3 if step == "jr" and "--shard=2" in args else None
    instant.build("resilientTests(agents: 2)")
    merged = instant.workspace(instant.agents[0]).glob(".jr/step/shard-*/results.json")
    assert [path.parent.name for path in merged] == ["shard-1"]


def test_the_green_of_a_killed_try_is_not_published_for_the_next_one(instant):
    def before(build, context, step, arguments):
        if step == "jr" and len(build.commands) == 1:
            instant.steps(build, context).leave_files(arguments)
            return 137
        return 2 if step == "jr" else None

    instant.before = before
    build = instant.build("resilientTests()")
    assert (build.result, build.reports, build.description) == ("FAILURE", [], "ERROR: no test results")
