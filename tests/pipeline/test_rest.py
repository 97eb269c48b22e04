"""The step together with Jenkins' REST interface, which a second stand-in serves."""

import pytest

from tests.jenkins.standin import StandIn
from tests.pipeline.test_history import runs_and_flakes, wipe_workspaces

HISTORY = ".jr/history.db"


@pytest.fixture
def server(jenkins):
    with StandIn(jenkins.home / "server") as server:
        jenkins.env |= {"JENKINS_URL": server.env["JENKINS_URL"], "no_proxy": "127.0.0.1"}
        jenkins.credentials["reader"] = server.env["JENKINS_USER_ID"], server.env["JENKINS_API_TOKEN"]
        yield server


def test_a_second_build_pulls_the_firsts_history_with_a_credential_that_nothing_else_sees(jenkins, server):
    job = server.add_job("shop/main")
    first = jenkins.build("resilientTests(credentialsId: 'deleted')", FLAKY="b")
    assert (first.result, "Could not find credentials" in first.log) == ("SUCCESS", True)
    job.add_build(artifacts={HISTORY: (first.artifacts / HISTORY).read_bytes()})
    wipe_workspaces(jenkins)
    second = jenkins.build("resilientTests(agents: 2)", JR_CREDENTIALS_ID="reader")
    assert (second.result, "no history" in second.log, "of test time" in second.log) == ("SUCCESS", False, True)
    assert runs_and_flakes(jenkins, second.artifacts / HISTORY) == (2, 1)
    assert [args[:2] for context, args in second.commands if "JENKINS_API_TOKEN" in context.env] == [
        ["history", "pull"]
    ]


def test_a_jenkins_that_refuses_to_answer_fails_no_build_but_is_mentioned(jenkins, server):
    build = jenkins.build("resilientTests(paths: 'test_suite.py::test[a]')")
    assert (build.result, bool(server.requests)) == ("SUCCESS", True)
    assert "no user is given; name one who has Overall/Read and Job/Read" in build.log
    assert "error:" not in build.log


def test_a_worker_job_runs_each_attempt_as_a_build(jenkins, server):
    jenkins.repository.write("test_remote.py", "import os\ndef test_far(): assert os.environ['JR_ATTEMPT'] == '2'")
    jenkins.commit()
    server.add_job("shop/main")
    made = jenkins.repository.jr("jenkins", "create-job", "worker", "--repository", ".", env=jenkins.env | server.env)
    assert made.status == 0, made.text
    build = jenkins.build("resilientTests(paths: 'test_remote.py', workerJob: 'worker', credentialsId: 'reader')")
    assert (build.result, build.verdicts(), build.reports) == ("SUCCESS", {"test_far": "flaky"}, [["test_far"]])
    assert len(server.jobs["worker"].builds) == 2
