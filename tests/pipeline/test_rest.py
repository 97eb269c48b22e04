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
    assert first.description.endswith("; could not get its history")
    job.add_build(artifacts={HISTORY: (first.artifacts / HISTORY).read_bytes()})
    wipe_workspaces(jenkins)
    second = jenkins.build("resilientTests(agents: 2)", JR_CREDENTIALS_ID="reader")
    assert (second.result, "no history" in second.log, "of test time" in second.log) == ("SUCCESS", False, True)
    assert runs_and_flakes(jenkins, second.artifacts / HISTORY) == (2, 1)
    assert [args[:2] for context, args in second.commands if "JENKINS_API_TOKEN" in context.env] == [
        ["history", "pull"]
    ]


def test_a_refusal_of_anonymous_access_fails_no_build_and_is_told_once_there_is_history_to_miss(jenkins, server):
    first, second = (jenkins.build("resilientTests(paths: 'test_suite.py::test[a]')") for _ in range(2))
    assert (first.result, second.result, "Forbidden" in first.log) == ("SUCCESS", "SUCCESS", False)
    assert "no user is given; name one who has Overall/Read and Job/Read" in second.log
    assert ["could not get its history" in build.description for build in (first, second)] == [False, True]

    server.anonymous = True
    server.add_job("shop/main").add_build(artifacts={HISTORY: (second.artifacts / HISTORY).read_bytes()})
    third = jenkins.build("resilientTests(paths: 'test_suite.py::test[a]')")
    assert ("pulled shop/main #1" in third.log, "Copy Artifact" in third.log) == (True, False)
    assert "could not get" not in third.description


def test_a_worker_job_runs_each_attempt_as_a_build(jenkins, server):
    jenkins.repository.write("test_remote.py", "import os\ndef test_far(): assert os.environ['JR_ATTEMPT'] == '2'")
    jenkins.commit()
    server.add_job("shop/main")
    made = jenkins.repository.jr("jenkins", "create-job", "worker", "--repository", ".", env=jenkins.env | server.env)
    assert made.status == 0, made.text
    build = jenkins.build("resilientTests(paths: 'test_remote.py', workerJob: 'worker', credentialsId: 'reader')")
    assert (build.result, build.verdicts(), build.reports) == ("SUCCESS", {"test_far": "flaky"}, [["test_far"]])
    assert len(server.jobs["worker"].builds) == 2
