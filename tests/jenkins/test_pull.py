"""`jr history pull`."""

import json
import time

import pytest

from jenkins_resilient.model import Attempt, Case, Outcome, TestResult, Verdict
from jenkins_resilient.store.history import ImportedRun, import_runs, load
from tests.jenkins.standin import StandIn
from tests.store.test_database import format_1, format_of

ARTIFACT = ".jr/history.db"


@pytest.fixture
def archived(tmp_path):
    """The artifacts of a build whose history holds these runs of one test."""

    def make(*runs):
        path = tmp_path / f"{'-'.join(runs)}.db"
        test = TestResult("t", Verdict.PASSED, (Attempt(Outcome.PASSED, 1.0),), Case("t", name="t"))
        import_runs(path, [ImportedRun(key, time.time() - 60, [test]) for key in runs], time.time())
        return {ARTIFACT: path.read_bytes()}

    return make


def pull(project, jenkins, *args, **env):
    return project.jr("history", "pull", *args, env=jenkins.env | {"JOB_NAME": "shop/main"} | env)


def runs(project):
    return len(load(project.path / ARTIFACT).times)


def report(**statuses):
    cases = [{"className": "test_shop", "name": n, "status": s, "duration": 2.5} for n, s in statuses.items()]
    return {"suites": [{"name": "pytest", "cases": cases, "stdout": "much text"}]}


def test_the_files_of_all_builds_are_joined_and_damaged_ones_passed_over(project, jenkins, archived):
    job = jenkins.add_job("shop/main")
    job.add_build(artifacts=archived("old"), started=1)
    job.add_build(artifacts=archived("a"), started=2)
    job.add_build("FAILURE", artifacts=archived("a", "b"), started=3)
    job.add_build(artifacts=archived("a", "c"), started=4)
    job.add_build(artifacts={ARTIFACT: archived("x")[ARTIFACT][:5000]}, started=5)
    for _ in range(40):
        job.add_build("ABORTED")
    job.add_build(artifacts=archived("running"), building=True)
    jenkins.fail("artifact", 502)
    (project.path / ".jr").mkdir()
    (project.path / ARTIFACT).write_bytes(archived("local")[ARTIFACT])

    ran = pull(project, jenkins)
    assert ran.status == 0, ran.text
    assert "passing over shop/main #5: .jr/history.db is damaged" in ran.text
    assert "pulled shop/main #46, #4, #3, #2, #1: added 5 test results" in ran.text
    assert runs(project) == 6
    assert "nothing new" in pull(project, jenkins).text


def test_a_pull_asks_only_for_the_builds_that_the_newest_file_lacks_however_old_the_job_is(project, jenkins, archived):
    def build():
        """The requests of a build that pulls, and archives what it got."""
        (project.path / ARTIFACT).unlink(missing_ok=True)
        own, before = job.add_build(building=True), len(jenkins.requests)
        assert pull(project, jenkins).status == 0
        own.artifacts, own.building, own.in_progress = {ARTIFACT: (project.path / ARTIFACT).read_bytes()}, False, False
        return len(jenkins.requests) - before

    job = jenkins.add_job("shop/main")
    slow = job.add_build(building=True)
    job.add_build(artifacts=archived("beyond the listing"))
    for _ in range(110):
        job.add_build("FAILURE")
    assert (build() > 110, runs(project)) == (True, 1)
    assert build() <= 6
    slow.artifacts, slow.building, slow.in_progress = archived("slow"), False, False
    assert (build() <= 6, runs(project)) == (True, 2)
    assert (build() <= 4, runs(project)) == (True, 2)

    # A job that is deleted and made again may get the old one's workspace.
    stale = job.builds[max(job.builds)].artifacts
    job = jenkins.add_job("shop/main")
    job.add_build(artifacts=archived("new"))
    job.add_build(artifacts=stale)
    build()
    assert runs(project) == 3


def test_a_shared_jobs_history_is_always_added_and_a_fallbacks_only_at_first(project, jenkins, archived):
    own, other = jenkins.add_job("shop/main"), jenkins.add_job("shop/night")
    other.add_build(artifacts=archived("a"))
    own.add_build()
    assert (pull(project, jenkins, "--fallback-job", other.name).status, runs(project)) == (0, 1)
    own.add_build(artifacts={ARTIFACT: (project.path / ARTIFACT).read_bytes()})
    other.add_build(artifacts=archived("b"))
    assert (pull(project, jenkins, "--fallback-job", other.name).status, runs(project)) == (0, 1)
    assert (pull(project, jenkins, "--shared-job", other.name).status, runs(project)) == (0, 2)
    assert pull(project, jenkins, "--shared-job", "shop/nihgt").status == 3


def test_a_history_that_was_archived_in_format_1_is_pulled_whole(project, jenkins, tmp_path):
    old = format_1(tmp_path / "old.db")
    jenkins.add_job("shop/main").add_build(artifacts={ARTIFACT: old.read_bytes()})
    assert pull(project, jenkins).status == 0
    assert (load(project.path / ARTIFACT), format_of(project.path / ARTIFACT)) == (load(old), 2)


def test_a_change_starts_from_its_target_and_downloads_carry_no_secret_elsewhere(project, jenkins, archived, tmp_path):
    jenkins.add_job("shop/PR-7").add_build(report=report(test_a="PASSED"))
    jenkins.add_job("shop/release%2F1.0").add_build(artifacts=archived("a", "b"))
    jenkins.add_job("shop/main").add_build(artifacts=archived("c"))
    with StandIn(tmp_path / "store") as jenkins.artifact_store:
        env = {"JOB_NAME": "shop/PR-7", "CHANGE_TARGET": "release/1.0", "JENKINS_API_EXTRA_HEADERS": "X-Gate: sesame"}
        ran = pull(project, jenkins, "--fallback-job", "shop/main", **env)
    assert (ran.status, runs(project)) == (0, 2), ran.text
    (download,) = jenkins.artifact_store.requests
    assert not {"Authorization", "X-Gate", "Cookie"} & set(download.headers)
    assert all(request.headers["X-Gate"] == "sesame" for request in jenkins.requests)
    assert "sesame" not in ran.text


def test_test_reports_seed_a_first_run_once(project, jenkins):
    job = jenkins.add_job("shop/main")
    job.add_build(report=report(test_a="PASSED", test_b="REGRESSION"), started=time.time() - 300)
    job.add_build("FAILURE")
    job.add_build(report={"childReports": [{"result": report(test_a="PASSED", test_b="FIXED")}]})
    last = job.add_build(report=report(test_a="PASSED", test_b="PASSED"))
    last.report["suites"][0]["cases"][1]["flakyFailures"] = [{}]
    project.write("test_shop.py", "def test_a(): pass\ndef test_b(): pass")

    assert "the test reports of 3 builds of shop/main: added 6 test results" in pull(project, jenkins).text
    assert project.jr("run").status == 0
    job.add_build(report=report(test_a="PASSED", test_b="PASSED"))
    assert pull(project, jenkins).status == 0
    shown = json.loads(project.jr("history", "show", "--json").stdout)["tests"]
    assert {test["id"]: (test["runs"], test["failures"], test["flakes"]) for test in shown} == {
        "test_shop.py::test_a": (4, 0, 0),
        "test_shop.py::test_b": (4, 1, 1),
    }


def test_no_history_is_said_and_is_no_failure_but_no_answer_is(project, jenkins):
    jenkins.add_job("shop/main").add_build()
    jenkins.anonymous = True
    ran = pull(project, jenkins, "--fallback-job", "shop/master", JENKINS_USER_ID="", JENKINS_API_TOKEN="")
    assert ran.status == 0
    assert "no job shop/master" in ran.text
    assert "no history was pulled" in ran.text
    assert not (project.path / ".jr").exists()

    ran = pull(project, jenkins, JENKINS_API_TOKEN="a-revoked-token")
    assert (ran.status, "401 Unauthorized" in ran.text) == (3, True)
    assert pull(project, jenkins, "--job", "shop/mian").status == 3
    assert pull(project, jenkins, "--artifact", "../config.xml").status == 2
