"""Whole builds in which agents vanish, set-up fails or somebody presses the stop button."""

import threading
from contextlib import suppress

import psutil
import pytest
from lxml import etree

from tests.jenkins.support import path_without_jr, pointer_wheel
from tests.pipeline.steps import RESTARTED, Thrown, failure

GREEN = dict.fromkeys(["test[a]", "test[b]", "test[c]", "test[d]"], "passed")


def when_stuck(jenkins, name, action):
    """Act once, on the command in which this test hangs."""
    marker, acted = jenkins.home / f"stuck-{name}", []

    def before(build, context, step, process):
        if step == "running" and not acted and marker.exists() and marker.read_text() == context.agent.name:
            acted.append(True)
            action(context.agent, process)

    jenkins.before = before


def lose(agent, _process):
    agent.lost = True


def kill(_agent, process):
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def abort(build):
    build.trunk.interrupt("Aborted by a user")


@pytest.mark.parametrize("mishap", [lose, kill])
def test_a_lost_shard_runs_again_and_no_test_is_blamed(jenkins, mishap):
    when_stuck(jenkins, "b", mishap)
    build = jenkins.build("resilientTests(agents: 2)", STUCK="b")
    assert (build.result, build.verdicts(), len(build.reports)) == ("SUCCESS", GREEN, 1)
    assert all(len(test["attempts"]) == 1 for test in build.results()["tests"])
    assert sorted(args[2] for _, args in build.ran("run")) == ["--shard=1", "--shard=2", "--shard=2"]


def test_a_shard_that_loses_three_agents_is_named_and_the_rest_is_published(jenkins):
    jenkins.agents += [type(jenkins.agents[0])(f"spare{number}") for number in (1, 2)]

    def before(_build, context, step, arguments):
        if step == "sh" and "--shard=2" in arguments["script"]:
            context.agent.lost = True

    jenkins.before = before
    build = jenkins.build("resilientTests(agents: 2)")
    assert (build.result, build.description) == ("FAILURE", "RED: 2 not run, 2 passed, 1 problem")
    assert "shard 2 of 2 is missing" in build.log
    assert sum(agent.lost for agent in jenkins.agents) == 3


@pytest.mark.parametrize(("agents", "stuck"), [(1, "b"), (3, "bd")])
def test_an_abort_stays_an_abort_and_publishes_what_there_is(jenkins, agents, stuck):
    """With three, two agents are at work and the third is queued."""
    pressed = threading.Lock()

    def before(build, _context, step, _arguments):
        if all((jenkins.home / f"stuck-{name}").exists() for name in stuck) and pressed.acquire(blocking=False):
            abort(build)

    jenkins.before = before
    build = jenkins.build(f"resilientTests(agents: {agents}, jobs: 1); echo 'deployed'", STUCK=stuck)
    assert (build.result, build.error) == ("ABORTED", "Aborted by a user")
    assert build.description == "ABORTED: 3 not run, 1 passed"
    assert (build.verdicts()["test[a]"], len(build.reports)) == ("passed", 1)
    junit = etree.parse(str(build.artifacts / "jr-results/junit.xml"))
    assert [len(junit.xpath(f"//testcase/{mark}")) for mark in ("error", "failure", "skipped")] == [1, 0, 3]
    assert build.steps.count("node") == agents
    assert "deployed" not in build.lines


def test_a_branch_that_the_abort_missed_is_interrupted_and_publishes(jenkins):
    """Jenkins misses a branch that goes from one step to the next while it is still ending another branch's `sh`."""
    pressed = threading.Lock()

    def before(build, _context, _step, _arguments):
        if all((jenkins.home / f"stuck-{name}").exists() for name in "ab") and pressed.acquire(blocking=False):
            build.trunk.children[0].interrupt("Aborted by a user")

    jenkins.before = before
    build = jenkins.build("resilientTests(agents: 2, jobs: 1)", STUCK="ab")
    assert (build.result, build.error, len(build.reports)) == ("ABORTED", "Aborted by a user", 1)
    assert build.description.startswith("ABORTED: 4 not run")


def test_a_build_that_waits_for_agents_can_be_aborted(jenkins):
    def before(build, _context, step, _arguments):
        if step == "node" and build.steps.count("node") == 2:
            abort(build)

    jenkins.before = before
    build = jenkins.build("resilientTests(agents: 2, label: 'solaris')")
    assert (build.result, build.description) == ("ABORTED", "ABORTED: no test results")


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("resilientTests(agents: 3, setup: 'exit 7')", "setup ended with status 7 on agent1"),
        ("node('linux') { resilientTests(agents: 3, setup: 'exit 7') }", "setup ended with status 7 on agent1"),
        ("resilientTests(setup: { tests -> error 'no such image' })", "no such image"),
        ("resilientTests(setup: { echo 'tests forgotten' })", "the setup closure must call its argument"),
    ],
)
def test_a_failing_setup_fails_the_build_once_and_runs_no_test(jenkins, script, complaint):
    del jenkins.agents[1:]
    build = jenkins.build(script)
    assert (build.result, build.description) == ("FAILURE", "ERROR: no test results")
    assert complaint in build.error
    assert (build.ran("run"), build.ran("plan"), build.steps.count("checkout")) == ([], [], 1)


@pytest.mark.parametrize("seed", range(12))
def test_in_any_order_the_executor_of_a_failed_setup_is_not_set_up_again(instant, seed):
    del instant.agents[1:]
    instant.seed = seed
    build = instant.build("resilientTests(agents: 3, setup: { tests -> error 'no such image' })")
    assert (build.result, build.steps.count("checkout")) == ("FAILURE", 1)


def test_what_the_shards_delivered_is_published_though_a_step_fails(jenkins):
    del jenkins.agents[1:]

    def before(_build, _context, step, arguments):
        if step == "stash" and arguments["name"].endswith("shard-2"):
            raise failure("No space left on device")

    jenkins.before = before
    build = jenkins.build("resilientTests(agents: 2)")
    assert (build.result, build.error) == ("FAILURE", "No space left on device")
    assert (build.description, len(build.reports)) == ("RED: 2 not run, 2 passed, 1 problem", 1)


@pytest.mark.parametrize("struck", ["checkout", "stash", "readFile", "archiveArtifacts", "junit"])
def test_a_restart_during_a_step_that_cannot_resume_loses_nothing(instant, struck):
    def before(build, _context, step, _arguments):
        if step == struck and build.steps.count(step) == 1:
            raise Thrown("SynchronousResumeNotSupportedException", RESTARTED)

    instant.before = before
    build = instant.build("resilientTests(agents: 2)")
    assert (build.result, len(build.reports)) == ("SUCCESS", 1)
    assert all((build.artifacts / file).exists() for file in ("jr-results/report.html", ".jr/history.db"))


def test_an_abort_while_the_results_are_packed_still_archives_them(instant):
    def before(build, _context, step, arguments):
        if step == "jr" and "finish" in arguments and len(build.ran("jenkins")) == 1:
            abort(build)

    instant.before = before
    build = instant.build("resilientTests()")
    assert (build.result, len(build.reports)) == ("ABORTED", 1)
    assert (build.artifacts / "jr-results/report.html").exists()


def test_an_earlier_green_in_the_workspace_is_never_published(jenkins):
    stale = jenkins.workspace(jenkins.agents[0]) / "jr-results"
    stale.mkdir(parents=True)
    (stale / "summary.json").write_text('{"exit_status": 0, "summary": "4 passed", "counts": {}}')
    build = jenkins.build("resilientTests(agents: 2, paths: ['nowhere'])")
    assert (build.result, build.description, build.reports) == ("FAILURE", "ERROR: no test results", [])
    assert "jr ended with status 2" in build.error


@pytest.fixture
def without_jr(jenkins):
    jenkins.env["PATH"] = path_without_jr(jenkins.home / "bin")
    return jenkins


def test_an_agent_without_a_matching_jr_is_told_how_to_get_it(without_jr):
    build = without_jr.build("resilientTests()")
    assert build.result == "FAILURE"
    assert "on agent1, and found jr 0.0.1" in build.error
    assert "JR_INSTALL" in build.error


def test_jr_is_installed_once_on_an_agent_though_two_calls_need_it_at_the_same_time(without_jr):
    """The first Python that they find cannot install it."""
    wheel = pointer_wheel(without_jr.home / "it's $HOME")
    del without_jr.agents[1:]
    script = """
        def tests = { name -> resilientTests(name: name, paths: 'test_suite.py::test[a]', checkout: false) }
        node('linux') { checkout scm; parallel(one: { tests('one') }, two: { tests('two') }) }
    """
    env = {"JR_INSTALL": str(wheel), "PIP_NO_INDEX": "1"}
    builds = [without_jr.build(script, **env), without_jr.build("resilientTests()", "other/job", **env)]
    assert [(build.result, build.log.count("installing jr")) for build in builds] == [("SUCCESS", 1), ("SUCCESS", 0)]
    assert "this Python has no venv" in builds[0].log
