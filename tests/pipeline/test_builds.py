"""Whole builds in which the agents behave."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY, eventually

ALL = ["test[a]", "test[b]", "test[c]", "test[d]"]


def attempts(jenkins):
    return [line.split() for line in (jenkins.home / "attempts").read_text().splitlines()]


def hold_shards_until_each_has_an_agent(jenkins, count):
    """Otherwise one quick agent may run them all."""
    arrived = set()

    def before(build, context, step, arguments):
        if step == "sh" and arguments.get("label") == "jr run":
            arrived.add(context.agent.name)
            eventually(lambda: len(arrived) >= count)

    jenkins.before = before


def test_a_flaky_build_succeeds_and_publishes_once_with_one_commit_on_both_agents_though_the_branch_moves(jenkins):
    hold_shards_until_each_has_an_agent(jenkins, 2)
    hold, first = jenkins.before, jenkins.git("rev-parse", "HEAD")

    def before(build, context, step, arguments):
        if step == "checkout" and context.agent.name == "agent2":
            eventually(lambda: build.ran("plan"))
            jenkins.repository.write("test_suite.py", "def test_later(): assert False")
            jenkins.commit()
        hold(build, context, step, arguments)

    jenkins.before = before
    script = "resilientTests(paths: ['test_suite.py'], agents: 2, label: 'linux', setup: 'touch ready')"
    build = jenkins.build(script, FLAKY="b")
    assert (build.result, build.description) == ("SUCCESS", "3 passed, 1 flaky")
    assert build.reports == [ALL]
    summary = build.value
    assert (summary["green"], summary["passed"], summary["flaky"], summary["maxAttempts"]) == (True, 3, 1, 2)
    assert (build.artifacts / summary["report"]).with_suffix(".css").exists()
    why, reproduce = (build.results()["tests"][1][command] for command in ("why", "reproduce"))
    assert (why.startswith("jr why "), "/" in why, reproduce) == (
        True,
        False,
        "python -m pytest 'test_suite.py::test[b]'",
    )
    failure = build.results()["tests"][1]["attempts"][0]
    assert "output of b" in (build.artifacts / "jr-results" / failure["log"]).read_text()
    assert (build.artifacts / ".jr/history.db").exists()
    assert "there is no history yet" in build.log
    assert [line.split()[0] for line in build.lines if "GREEN" in line or "RED" in line] == ["GREEN:"]
    assert [line[:9] for line in build.lines if "Running 2 tests" in line] in (
        ["[shard 1]", "[shard 2]"],
        ["[shard 2]", "[shard 1]"],
    )
    assert {agent for _, _, agent in attempts(jenkins)} == {"agent1", "agent2"}
    for agent in jenkins.agents:
        assert jenkins.git("rev-parse", "HEAD", cwd=jenkins.workspace(agent)) == first
        assert "?? ready" in (status := jenkins.git("status", "--short", cwd=jenkins.workspace(agent)))
        assert ".jr" not in status


def test_a_failed_test_fails_the_build_and_stops_it_after_publishing(jenkins):
    build = jenkins.build("resilientTests(); echo 'deployed'", BROKEN="c")
    assert (build.result, build.description) == ("FAILURE", "RED: 1 failed, 3 passed")
    assert build.reports == [ALL]
    assert (build.artifacts / ".jr/history.db").exists()
    assert "deployed" not in build.lines


def test_two_calls_keep_their_results_apart_and_each_has_its_own_terms(jenkins):
    script = """
        currentBuild.description = 'Release 7'
        def first = resilientTests(unstableOnFlaky: true, args: ['-k', '[a] or [b]'])
        def second = resilientTests(name: 'c', stopOnFailure: false, paths: 'test_suite.py::test[c]', attempts: 3,
                                    history: false)
        [first, second]
    """
    results = []
    jenkins.before = lambda build, _context, step, _arguments: step == "node" and results.append(build.result)
    build = jenkins.build(script, FLAKY="b", BROKEN="c")
    assert [*results, build.result] == ["SUCCESS", "UNSTABLE", "FAILURE"]
    assert [summary["green"] for summary in build.value] == [True, False]
    assert [summary["flakyTests"] for summary in build.value] == [[{"id": "test_suite.py::test[b]", "owners": []}], []]
    assert [test["id"] for test in build.value[1]["failedTests"]] == ["test_suite.py::test[c]"]
    assert "### RED: 1 failed" in build.value[1]["markdown"]
    assert build.description.splitlines()[::2] == ["Release 7", "c: RED: 1 failed"]
    assert build.verdicts() == {"test[a]": "passed", "test[b]": "flaky"}
    assert len(build.results("jr-results-c")["tests"][0]["attempts"]) == 3
    assert [path.name for path in (build.artifacts / ".jr").iterdir()] == ["history.db"]


def test_with_a_shared_environment_retries_wait_for_every_shard_and_run_on_one_agent(jenkins):
    hold_shards_until_each_has_an_agent(jenkins, 2)
    build = jenkins.build("resilientTests(agents: 2, sharedEnvironment: true)", FLAKY="ab")
    assert (build.result, build.value["flaky"]) == ("SUCCESS", 2)
    assert [number for _, number, _ in attempts(jenkins)] == ["1", "1", "1", "1", "2", "2"]
    failed_on = {agent for name, number, agent in attempts(jenkins) if name in "ab" and number == "1"}
    assert (len(failed_on), len({agent for _, _, agent in attempts(jenkins)[4:]})) == (2, 1)


def test_one_executor_is_enough_even_if_the_caller_holds_it(jenkins):
    """As a Declarative pipeline with `agent any` does. Its checkout is used as it is."""
    del jenkins.agents[1:]
    script = """
        node('linux') {
            checkout scm
            sh 'echo "def test_added(): pass" >> test_suite.py'
            withEnv(['GIT_COMMIT=' + env.HEAD]) { resilientTests(agents: 2, label: 'linux') }
        }
    """
    build = jenkins.build(script, HEAD=jenkins.git("rev-parse", "HEAD"))
    assert (build.result, build.reports) == ("SUCCESS", [[*ALL, "test_added"]])
    assert (build.steps.count("checkout"), "cancelling the agents" in build.log) == (1, True)


def test_a_caller_in_a_subfolder_of_an_earlier_builds_checkout_tests_the_new_commit_there(jenkins):
    jenkins.repository.write("api/test_api.py", "def test_one(): pass\ndef test_two(): pass")
    jenkins.commit()
    jenkins.build("node('linux') { checkout scm }")
    jenkins.repository.write("api/test_api.py", "def test_one(): pass\ndef test_two(): assert False")
    jenkins.commit()
    hold_shards_until_each_has_an_agent(jenkins, 2)
    build = jenkins.build("node('linux') { dir('api') { resilientTests(agents: 2) } }")
    assert (build.result, build.verdicts()) == ("FAILURE", {"test_one": "passed", "test_two": "failed"})
    assert [context.agent.name for context, _ in build.ran("plan")] == ["agent1"]


def test_a_caller_on_another_kind_of_agent_runs_no_test_there_and_what_a_closure_binds_is_secret(jenkins):
    jenkins.agents[0].labels = "small"
    script = """
        node('small') {
            def bound = ['FLAKY=a', 'SHOP_DB=/key+of/the=shop', 'TOOLS=/nowhere:/usr', 'OUT=' + env.HOME]
            resilientTests(label: 'linux', setup: { tests -> withEnv(bound) { stage('Test') { tests() } } })
        }
    """
    build = jenkins.build(script, JR_SECRETS="OWN", HOME=str(jenkins.home))
    assert (build.result, build.verdicts()["test[a]"]) == ("SUCCESS", "flaky")
    assert sorted(build.ran("run")[0][0].env["JR_SECRETS"].split(",")) == ["FLAKY", "OWN", "SHOP_DB"]
    assert {agent for _, _, agent in attempts(jenkins)} == {"agent2"}


def test_text_reaches_jr_unchanged_and_no_shell_on_unix_or_windows(jenkins):
    odd = """-it's "$(touch hit)" `touch hit` %PATH% & ${env.X} é"""
    jenkins.repository.write(f"{odd}/test_odd.py", "def test_odd(): pass")
    jenkins.commit()
    jenkins.agents[1].labels, jenkins.agents[1].unix = "windows", False
    rest = "paths: [env.ODD], args: ['--deselect', env.ODD + '/x'], setup: 'echo'"
    calls = (f"resilientTests(name: '{system}', label: '{system}', {rest})" for system in ("linux", "windows"))
    build = jenkins.build("; ".join(calls), ODD=odd)
    assert (build.result, build.reports) == ("SUCCESS", [["test_odd"], ["test_odd"]])
    assert [args[-4:] for _, args in build.ran("run")] == [[f"./{odd}", "--", "--deselect", f"{odd}/x"]] * 2
    assert "bat" in build.steps
    assert not [script for script in build.scripts if "touch" in script and not script.startswith("#!/bin/sh")]
    assert not list(jenkins.home.rglob("hit"))


def test_the_jenkinsfile_builds_the_project_and_runs_the_example_through_the_step(jenkins):
    """Its CI script is the one that runs this test, and its environment is this one, so those two are stood in for."""
    repository = jenkins.repository
    shutil.copytree(REPOSITORY / "docs/example", repository.path / "docs/example", ignore=lambda *_: [".jr"])
    repository.write(".ci/run", "#!/bin/sh\necho checked").chmod(0o755)
    repository.write("Makefile", f".venv/.demo:\n\tln -sfn {json.dumps(str(Path(sys.executable).parent.parent))} .venv")
    assert "$(VENV)/.demo:" in (REPOSITORY / "Makefile").read_text()
    jenkins.commit()
    build = jenkins.build((REPOSITORY / "Jenkinsfile").read_text())
    assert "checked" in build.lines
    assert build.result == "SUCCESS"
    assert build.verdicts()["test_the_total_is_price_times_count[mug-700-2]"] == "passed"
    assert len(build.ran("run")) == 2


def test_agents_that_never_come_are_cancelled_and_the_build_stays_green(jenkins):
    def before(build, _context, step, _arguments):
        if step == "junit":
            # Its executor does not come free again, as when another job takes it.
            jenkins.agents[0].labels = "taken"

    del jenkins.agents[1:]
    jenkins.before = before
    build = jenkins.build("resilientTests(agents: 2, label: 'linux', paths: 'test_suite.py::test[a]')")
    assert (build.result, build.reports) == ("SUCCESS", [["test[a]"]])
    assert [args[2] for _, args in build.ran("run")] == ["--shard=1"]
    assert "cancelling the agents that are still queued" in build.log


@pytest.mark.parametrize(("arguments", "refused"), [("agents: 2", True), ("label: 'large'", True), ("", False)])
def test_inside_a_container_the_step_refuses_to_use_other_agents(instant, arguments, refused):
    instant.agents[1].labels = "large"
    build = instant.build(f"node('linux') {{ withDockerContainer(image: 'shop') {{ resilientTests({arguments}) }} }}")
    assert (build.result == "FAILURE", "Call the step outside the container" in build.error) == (refused, refused)


def test_why_publishes_a_diagnosis_and_no_test_results(jenkins):
    jenkins.repository.write(
        "test_cart.py", "cart = []\ndef test_fill(): cart.append(1)\ndef test_empty(): assert not cart"
    )
    jenkins.commit()
    build = jenkins.build("resilientTests(why: 'test_empty', paths: 'test_cart.py', agents: 2)")
    assert (build.result, build.reports, build.steps.count("node")) == ("SUCCESS", [], 1)
    assert build.description.startswith("Why test_empty: ")
    assert "test_cart.py::test_fill" in build.value["text"]
    assert (build.artifacts / build.value["report"]).read_text("utf-8-sig") == build.value["text"]
