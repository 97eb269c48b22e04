"""The step on a real Jenkins. No stand-in can say what these do, so they skip without one, also in CI."""

import json
import re
import shutil
import time
from collections import Counter

import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.jenkins.worker_job import Blueprint, install
from tests.frameworks.conformance.javascript import Playwright, Vitest
from tests.frameworks.conformance.jvm import Gradle, Maven
from tests.jenkins import real
from tests.jenkins.support import client, path_without_jr, pointer_wheel
from tests.support import REPOSITORY

ON = f"label: '{real.LABEL}'"
FLAKY = """print("\\x1b[31mcafé\\x1b[0m"); assert n or os.environ["JR_ATTEMPT"] != "1", "café" """


@pytest.mark.parametrize("agents", [1, 3, 8])
def test_the_readmes_call_publishes_a_report_that_the_builds_page_links(controller, pipeline, agents):
    setup = "setup: 'echo set up $NODE_NAME $EXECUTOR_NUMBER'"
    build = pipeline(
        f"resilientTests(paths: ['tests/integration'], agents: {agents}, {ON}, {setup})", 30, FLAKY
    ).build()
    assert (build.result, build.counts) == ("SUCCESS", (30, 0, 0))
    assert build.description.startswith("29 passed, 1 flaky")
    assert 'href="artifact/jr-results/report.html"' in build.text("")
    assert "café" in build.text("artifact/jr-results/logs.html")
    assert ("café" in build.log, "\x1b[31m" in build.log, build.log.count("GREEN")) == (True, False, 1)
    setups = re.findall("(?m)^set up .*", build.log)
    assert len(setups) == len(set(setups)) > 0
    if "htmlpublisher" in controller.plugins:
        link = re.search(r'href="[^"]*/(jr_20report)/?"', build.text(""))[1]
        assert "29 passed" in build.text(f"{link}/report.html")


@pytest.mark.parametrize("agents", [1, 2])
@pytest.mark.parametrize("tool", [Maven(), Gradle(), Playwright(), Vitest()], ids=lambda tool: tool.name)
def test_the_step_runs_a_jvm_or_javascript_suite_and_retries_its_flake(pipeline, tool, agents):
    job = pipeline("")
    shutil.rmtree(job.project.path / "tests")
    tool.prepare(job.project)
    tool.write(job.project, "Cart", {"adds": [], "flakes": [tool.at_first(tool.fail)]})
    tool.write(job.project, "Stock", {"counts": []})
    job.commit(f"resilientTests(agents: {agents}, {ON})")
    build = job.build()
    assert (build.result, build.counts) == ("SUCCESS", (3, 0, 0)), build.log
    assert build.description.startswith("2 passed, 1 flaky")


def test_a_failed_test_fails_the_build_and_its_log_is_served_as_utf_8_without_colours(pipeline):
    build = pipeline(f"resilientTests({ON}, attempts: '1'); echo 'deployed'", 2, FLAKY).build()
    assert (build.result, build.counts, "deployed" in build.log) == ("FAILURE", (1, 1, 0), False)
    logs = [build.text(f"artifact/{path}") for path in build.artifacts if path.endswith(".log")]
    assert [log[:6] for log in logs] == ["\ufeffcafé\n"] * 2


def test_among_more_artifacts_than_a_builds_page_lists_it_still_leads_to_the_report(controller, pipeline):
    own = "node { sh 'for n in $(seq 34); do echo $n > own-$n; done'; archiveArtifacts 'own-*' }"
    build = pipeline(f"resilientTests({ON})\n{own}").build()
    page = build.text("")
    assert (build.result, 'href="artifact/jr-results/report.html"' in page) == ("SUCCESS", False)
    way = r'href="[^"]*/jr_20report/?"' if "htmlpublisher" in controller.plugins else r"Report: \S+/report\.html"
    assert re.search(way, page)


@pytest.mark.parametrize("agents", [1, 3])
def test_the_step_is_light(controller, pipeline, agents, capsys):
    """It prints the figures of docs/benchmarks.md. The first two builds, which have less history, do not count."""
    controller.require("copyartifact")
    job = pipeline(f"{real.MAY_COPY}; resilientTests(agents: {agents}, {ON})", 1)
    builds = [job.build() for _ in range(6)][2:]
    figures = [(build.seconds, build.nodes, len(build.log.splitlines())) for build in builds]
    with capsys.disabled():
        print(f"\n{agents} agents; seconds, nodes and lines: {figures}")
    # Two commands take the history, one runs the tests and one finishes; each agent has one to find jr.
    most = Counter(node=agents, checkout=agents, sh=4 + agents, copyArtifacts=1, fileExists=1, readFile=1)
    most += Counter(properties=1, archiveArtifacts=1, publishHTML=1, junit=1)
    if agents > 1:
        # Each agent names its commit. At worst, the plan, the one shard and the merge each go to another agent.
        most += Counter(parallel=1, sh=agents + 2, readFile=1, stash=3, unstash=4)
    for build in builds:
        # How often an agent must look whether the plan is ready depends on the machine, and so does its dismissal.
        extra = set(build.steps - most) - ({"sleep", "echo", "error", "retry"} if agents > 1 else set())
        assert (build.result, build.steps["junit"], extra) == ("SUCCESS", 1, set()), build.steps


def test_a_declarative_matrix_keeps_a_report_and_a_history_for_each_cell(pipeline, tmp_path):
    job = pipeline(f"""
        pipeline {{
            agent none
            stages {{ stage('Browsers') {{ matrix {{
                agent {{ label '{real.LABEL}' }}
                axes {{ axis {{ name 'BROWSER'; values 'firefox', 'chrome' }} }}
                stages {{ stage('Test') {{ steps {{
                    resilientTests(name: "${{BROWSER}}", agents: 2, {ON}, credentialsId: 'jr-test')
                }} }} }}
            }} }} }}
        }}
    """)
    for build in (job.build(), job.build()):
        assert (build.result, build.counts) == ("SUCCESS", (6, 0, 0))
        assert sorted(line.partition(":")[0] for line in build.description.splitlines()[:2]) == ["chrome", "firefox"]
        assert 'href="artifact/jr-results-chrome/report.html"' in build.text("")
    assert len(build.history(tmp_path, ".jr/history-chrome.db").times) == 2


def test_a_second_call_without_a_name_is_refused(pipeline):
    build = pipeline(f"parallel(a: {{ resilientTests({ON}) }}, b: {{ resilientTests({ON}) }})").build()
    assert (build.result, build.counts, "Give each call a name of its own" in build.log) == ("FAILURE", (3, 0, 0), True)


def test_what_the_setup_closure_binds_is_in_no_artifact_but_its_paths_are(pipeline):
    body = """assert False, f"{os.environ['SHOP_DB']} in {os.environ['SHOP_HOME']}" """
    bound = "usernamePassword(credentialsId: 'jr-expired', usernameVariable: 'SHOP_USER', passwordVariable: 'SHOP_DB')"
    setup = f"{{ tests -> withCredentials([{bound}]) {{ withEnv(['SHOP_HOME=/usr/share']) {{ tests() }} }} }}"
    build = pipeline(f"resilientTests(agents: 2, {ON}, setup: {setup})", 1, body).build()
    assert (build.result, "**** in /usr/share" in build.text("artifact/jr-results/report.html")) == ("FAILURE", True)
    assert [path for path in build.artifacts if real.EXPIRED.encode() in build.data(f"artifact/{path}")] == []


def test_inside_a_container_more_agents_are_refused_and_the_remedy_works(controller, pipeline):
    controller.require("docker-workflow")
    if not real.IMAGE:
        pytest.skip("JR_TEST_JENKINS_IMAGE names no image that has this jr")
    declared = f"pipeline {{ agent {{ docker {{ image '{real.IMAGE}'; label '{real.LABEL}' }} }}"
    for agents, result in ((2, "FAILURE"), (1, "SUCCESS")):
        stages = f"stages {{ stage('Test') {{ steps {{ resilientTests(agents: {agents}) }} }} }}"
        build = pipeline(f"{declared}\n{stages} }}").build()
        assert (build.result, "Call the step outside the container" in build.log) == (result, agents > 1)
    setup = f"{{ tests -> docker.image('{real.IMAGE}').inside {{ tests() }} }}"
    build = pipeline(f"resilientTests(agents: 2, {ON}, setup: {setup})").build()
    assert (build.result, build.counts) == ("SUCCESS", (3, 0, 0))


def test_the_next_python_installs_jr_and_the_printed_commands_hold_no_path_of_the_agent(pipeline, tmp_path):
    variables = f"'PATH={path_without_jr(tmp_path / 'bin')}', 'PIP_NO_INDEX=1'"
    call = f"resilientTests(install: '{pointer_wheel(tmp_path / 'wheel')}')"
    build = pipeline(f"node('{real.LABEL}') {{ withEnv([{variables}]) {{ {call} }} }}", 1, FLAKY).build()
    assert (build.result, "this Python has no venv" in build.log) == ("SUCCESS", True)
    (test,) = json.loads(build.text("artifact/jr-results/results.json"))["tests"]
    assert test["why"] == "jr why 'tests/integration/test_shop.py::test[0]'"
    assert test["reproduce"] == "python -m pytest 'tests/integration/test_shop.py::test[0]'"


def test_the_manuals_example_names_the_owners_and_publishes_a_check(controller, pipeline):
    controller.require("checks-api")
    blocks = re.findall(r"(?s)```groovy\n(.*?)```", (REPOSITORY / "docs/jenkins.md").read_text())
    example = next(block for block in blocks if "publishChecks" in block).replace("label: 'linux'", ON)
    job = pipeline(f"{example}\necho 'deployed'\ndef slackSend(Map sent) {{ echo sent.message }}", 2, "assert n")
    job.project.write("CODEOWNERS", "tests/ @shop/checkout")
    controller.commit(job.project.path)
    build = job.build()
    assert (build.result, "deployed" in build.log, build.steps["publishChecks"]) == ("FAILURE", False, 1)
    assert "@shop/checkout: tests/integration/test_shop.py::test[0]" in build.log


def test_why_diagnoses_what_an_earlier_build_found(controller, pipeline):
    controller.require("copyartifact")
    polluting = """assert not (n and os.environ.get("CART")); os.environ["CART"] = "full" """
    job = pipeline(f"{real.MAY_COPY}; resilientTests({ON}, jobs: 1)", 2, polluting)
    assert job.build().description.startswith("1 passed, 1 flaky")
    job.commit(f"resilientTests({ON}, why: 'test[1]')")
    build = job.build()
    (report,) = build.artifacts
    assert (build.result, build.description.partition(":")[0]) == ("SUCCESS", "Why test_1_")
    assert re.search(r"Reproduce +python -m pytest \S+test\[0]", build.text(f"artifact/{report}"))


@pytest.mark.parametrize("agents", [1, 3])
def test_an_abort_is_one_error_with_the_unrun_tests_skipped(pipeline, agents, tmp_path):
    body = f"open('{tmp_path}/begun', 'w').close(); __import__('time').sleep(600)"
    build = pipeline(f"resilientTests(agents: {agents}, {ON}); echo 'deployed'", 40, body).start()
    real.wait_for(lambda: (tmp_path / "begun").exists() or not build.running)
    build.post("stop")
    assert (build.finish().result, build.counts) == ("ABORTED", (0, 1, 40))
    assert (build.description.splitlines()[0], "deployed" in build.log) == ("ABORTED: 40 not run", False)


def test_in_30_builds_that_are_paused_and_resumed_each_task_is_done_once(pipeline):
    """Pausing makes Jenkins switch between the branches at places where it otherwise seldom does."""
    job, pauses = pipeline(f"resilientTests(agents: 3, {ON}, history: false)"), 0
    for _ in range(30):
        build = job.start()
        while build.running:
            build.post("pause/toggle")
            build.post("pause/toggle")
            time.sleep(0.1)
            # One toggle of the two may have come too early.
            if re.findall("(?m)^(Pausing|Resuming)$", build.log)[-1:] == ["Pausing"]:
                build.post("pause/toggle")
        assert (build.finish().result, build.counts) == ("SUCCESS", (3, 0, 0))
        assert sorted(re.findall(r"(?m)^(Planned|GREEN|\[shard \d] Running)", build.log)) == [
            *("GREEN", "Planned", "[shard 1] Running", "[shard 2] Running", "[shard 3] Running")
        ]
        pauses += build.log.count("Pausing")
    assert pauses >= 30


def test_a_multibranch_project_is_refused_as_the_folder_of_a_worker_job(controller):
    project = client(controller.env, f"{controller.folder.name}/branches")
    project.create(b"<org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject/>")
    with pytest.raises(UsageError, match="is a multibranch project"):
        install(client(controller.env, f"{project.name}/worker"), Blueprint("unused"))
