"""What jr relies on Jenkins to do. These run on the stand-in, or on the server in JR_TEST_JENKINS_URL if that is set.

They reach it only over HTTP, and delete the jobs that they create. docs/jenkins.md says what the server needs.
"""

import io
import os
import shlex
import sys
from pathlib import Path

import pytest
from lxml import etree

from jenkins_resilient.jenkins import orders
from jenkins_resilient.jenkins.access import job_path
from jenkins_resilient.jenkins.connection import Refused
from jenkins_resilient.jenkins.worker_job import Blueprint, install, job_xml
from tests.jenkins.real import LABEL, configured
from tests.jenkins.support import client, commit
from tests.support import eventually


@pytest.fixture
def env(request):
    if real := configured():
        return real
    jenkins = request.getfixturevalue("jenkins")
    jenkins.add_folder(os.environ.get("JR_TEST_JENKINS_FOLDER", ""))
    jenkins.labels.add(LABEL)
    return jenkins.env


@pytest.fixture
def job(env):
    job = client(env, f"{os.environ.get('JR_TEST_JENKINS_FOLDER', '')}/jr contract é {os.urandom(6).hex()}")
    yield job
    if job.config():
        post(job, "doDelete")


def post(job, action):
    job.connection.post(job_path(job.name) + action, (200, 302))


def create(job, script="true", label=LABEL):
    """The worker job, with another script."""
    project = etree.fromstring(job_xml(Blueprint("unused", label)))
    project.find("builders/hudson.tasks.Shell/command").text = script
    job.create(etree.tostring(project))


def newest(job, condition):
    return eventually(lambda: next(filter(condition, job.builds(1, 1).newest_first), None))


def test_a_job_is_created_once_and_recognised_when_it_is_updated(job):
    assert install(job, Blueprint("one", setup="echo '<é>'")) is True
    assert "echo '\"'\"'&lt;é&gt;" in job.config().decode().replace("&apos;", "'").replace("&quot;", '"')
    assert install(job, Blueprint("two")) is False
    about = job.about()
    assert (about.buildable, about.concurrent_build, about.parameters) == (True, True, list(orders.PARAMETERS))
    assert b"jr_repository=two" in job.config()
    with pytest.raises(Refused, match="400"):
        create(job)


def test_equal_requests_are_coalesced_and_waiting_items_can_be_listed_and_cancelled(job):
    create(job, label="no-agent-has-this-label")
    for ticket in ("a", "a", "b"):
        job.trigger({orders.TICKET: ticket, orders.ORDER: "x" * 20_000})
    items = job.queued(1)
    assert sorted(item.parameter(orders.TICKET) for item in items) == ["a", "b"]
    assert not any(item.parameter(orders.ORDER) for item in items)
    eventually(lambda: all("no-agent-has-this-label" in item.why for item in job.queued(1)))
    for item in items * 2:
        job.cancel(item.id)
    assert job.queued(1) == []


def test_a_failed_build_archives_its_bytes_and_sees_its_parameters_expanded(job):
    create(job, f"""printf '\\377\\000%s' "$JR_TEST,$JR_ORDER,$UNDECLARED" > {orders.RESULT}; echo last words; false""")
    job.trigger({orders.TICKET: "a", orders.TEST: "#$BUILD_NUMBER", orders.ORDER: "a+b/c=" * 20, "UNDECLARED": "x"})
    build, file = newest(job, lambda build: build.finished), io.BytesIO()
    assert (build.number, build.result, build.parameter(orders.TICKET)) == (1, "FAILURE", "a")
    assert job.artifact(1, orders.RESULT, file, 1)
    assert file.getvalue() == b"\xff\x00#1," + b"a+b/c=" * 20 + b","
    assert job.console(1, file, 1)
    assert b"last words" in file.getvalue()
    assert not job.artifact(1, "absent", file, 1)
    assert not job.artifact(2, orders.RESULT, file, 1)
    assert (job.test_report(1), job.builds(5).next_build_number) == ([], 2)


def test_a_running_build_can_be_described_and_stopped(job, tmp_path):
    create(job, f"sleep 1; touch '{tmp_path}/begun'; sleep 100")
    job.trigger({orders.TICKET: "a"})
    number = newest(job, lambda build: build.building).number
    job.describe(number, "Theirs & <é>")
    job.publish(number, "", "3 passed")
    assert job.description(number) == "Theirs & <é>\n[jr] 3 passed"
    # A build that is stopped while Jenkins is still starting its script ends as a failure, hence the first second.
    eventually((tmp_path / "begun").exists)
    job.stop(number)
    assert newest(job, lambda build: build.finished).result == "ABORTED"
    job.stop(number)


def test_refusals_have_their_true_statuses(job, env):
    def status(action):
        with pytest.raises(Refused) as refusal:
            action()
        return refusal.value.code

    assert status(job.about) == 404
    create(job)
    assert status(client(env | {"JENKINS_API_TOKEN": "11" + "0" * 32}, job.name).about) == 401
    post(job, "disable")
    assert not job.about().buildable
    assert status(lambda: job.trigger({orders.TICKET: "a"})) == 409


def test_a_suite_runs_from_end_to_end(job, env, project):
    project.write("test_a.py", "import os\ndef test_a(): assert os.environ['JR_ATTEMPT'] == '2'")
    commit(project)
    setup = f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"'
    assert project.jr("jenkins", "create-job", job.name, "--label", LABEL, "--setup", setup, env=env).status == 0
    ran = project.jr("jenkins", "run", "--job", job.name, env=env)
    assert (ran.status, ran.verdicts) == (0, {"test_a": "flaky"}), ran.text
    assert project.jr("jenkins", "publish", "--job", job.name, "--build", 2, env=env).status == 0
    assert job.description(2) == f"[jr] {ran.results['summary']}"
