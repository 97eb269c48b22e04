"""The step on a real Jenkins. No stand-in can say what these do, so they skip without one, also in CI."""

import json
import os
import re
import time

import pytest

from jenkins_resilient.errors import UsageError
from jenkins_resilient.jenkins.worker_job import Blueprint, install
from tests.jenkins import real
from tests.jenkins.support import client

pytestmark = pytest.mark.skipif(
    not real.configured(), reason="JR_TEST_JENKINS_URL names no Jenkins to run pipelines on"
)

ON = f"label: '{real.LABEL}'"
SUITE = """
    import os, pytest
    @pytest.mark.parametrize("n", range({count}))
    def test(n):
        {body}
"""
FLAKY = """print("\\x1b[31mcafé\\x1b[0m"); assert n or os.environ["JR_ATTEMPT"] != "1", "café" """


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        with real.controller(real.configured(), tmp_path_factory.mktemp("served")) as made:
            yield made


@pytest.fixture
def pipeline(controller):
    def make(script, count=3, body="pass"):
        made = real.Pipeline(controller, os.urandom(4).hex())
        made.project.write("tests/integration/test_shop.py", SUITE.format(count=count, body=body))
        made.commit(script)
        return made

    return make


def runs_on_record(pipeline, build, tmp_path, artifact=".jr/history.db"):
    with (file := tmp_path / "history.db").open("wb") as opened:
        assert build.connection.download(f"{build.path}artifact/{artifact}", opened, 16)
    shown = json.loads(pipeline.project.jr("history", "show", "--json", "--history", file).stdout)
    return {test["runs"] for test in shown["tests"]}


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


@pytest.mark.parametrize(("agents", "most_nodes", "most_lines"), [(1, 19, 69), (3, 48, 137)])
def test_the_step_is_light(pipeline, agents, most_nodes, most_lines, capsys):
    """It prints the figures of docs/benchmarks.md. The first build, which is cold, does not count."""
    job = pipeline(f"resilientTests(agents: {agents}, {ON}, credentialsId: 'jr-test')", 1)
    builds = [job.build() for _ in range(5)][1:]
    figures = [(build.seconds, build.nodes, len(build.log.splitlines())) for build in builds]
    with capsys.disabled():
        print(f"\n{agents} agents; seconds, nodes and lines: {figures}")
    for build, (_, nodes, lines) in zip(builds, figures, strict=True):
        # How often an agent must look whether the plan is ready depends on the machine. A look has two lines.
        looks = build.log.count("[Pipeline] sleep")
        assert (build.result, nodes - looks <= most_nodes, lines - 2 * looks <= most_lines) == ("SUCCESS", True, True)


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
    assert runs_on_record(job, build, tmp_path, ".jr/history-chrome.db") == {2}


def test_unnamed_parallel_calls_keep_their_names_from_build_to_build(pipeline):
    calls = ", ".join(f"b{n}: {{ resilientTests({ON}, args: ['-k', '[{n}]']) }}" for n in range(3))
    job = pipeline(f"parallel({calls})")
    folders = []
    for build in (job.build(), job.build()):
        assert (build.result, build.counts) == ("SUCCESS", (3, 0, 0))
        results = [path for path in build.artifacts if path.endswith("results.json")]
        folders.append({json.loads(build.text(f"artifact/{path}"))["tests"][0]["id"]: path for path in results})
    assert (len(folders[0]), folders[0]) == (3, folders[1])


@pytest.mark.parametrize("route", ["credential", "copyartifact"])
def test_history_goes_from_build_to_build_and_within_then_takes_fewer_agents(controller, pipeline, route, tmp_path):
    if route not in {"credential", *controller.plugins}:
        pytest.skip("this Jenkins has no Copy Artifact")
    permission = "properties([copyArtifactPermission('/' + env.JOB_NAME)])" if route == "copyartifact" else ""
    credential = "credentialsId: 'jr-test'" if route == "credential" else ""
    job = pipeline(f"""{permission}
        def fresh = {{ deleteDir(); checkout scm }}
        resilientTests(agents: '3', within: '5 min', {ON}, checkout: fresh, {credential})
    """)
    builds = [job.build() for _ in range(3)]
    assert [(build.result, "error:" in build.log) for build in builds] == [("SUCCESS", False)] * 3
    assert ["in 3 shards" in build.log for build in builds] == [True, False, False]
    assert builds[-1].log.count("Running on ") == 1
    assert runs_on_record(job, builds[-1], tmp_path) == {3}


def test_a_missing_permission_to_copy_is_named_with_its_remedy(controller, pipeline):
    if "copyartifact" not in controller.plugins:
        pytest.skip("this Jenkins has no Copy Artifact")
    job = pipeline(f"resilientTests({ON})")
    second = [job.build() for _ in range(2)][-1]
    assert (second.result, "error:" in second.log) == ("SUCCESS", False)
    assert f"Add copyArtifactPermission('/{job.job.name}')" in second.log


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
