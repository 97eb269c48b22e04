"""How history gets from one build to the next."""

import json
import shutil
import string

import pytest

from jenkins_resilient.jenkins.access import job_path, sibling
from jenkins_resilient.store.history import load
from tests.pipeline.steps import failure
from tests.support import Project

FLAKY = "test_suite.py::test[b]"


def wipe_workspaces(jenkins):
    shutil.rmtree(jenkins.home / "agents", ignore_errors=True)


def runs_and_flakes(jenkins, file):
    shown = Project(jenkins.home).jr("history", "show", "--json", "--history", file)
    return next((test["runs"], test["flakes"]) for test in json.loads(shown.stdout)["tests"] if test["id"] == FLAKY)


def test_copy_artifact_brings_the_history_of_earlier_builds_and_of_the_target_branch(jenkins):
    jenkins.copy_artifact = True
    first = jenkins.build("resilientTests()", "shop/release%2F7", FLAKY="b", BROKEN="d", BRANCH_NAME="release/7")
    assert (first.result, "there is no history yet" in first.log) == ("FAILURE", True)
    jenkins.build("error 'a build with no history file'", "shop/release%2F7")
    wipe_workspaces(jenkins)
    third = jenkins.build("resilientTests()", "shop/release%2F7")
    assert (third.result, "no history" in third.log) == ("SUCCESS", False)
    request = jenkins.build("resilientTests()", "shop/PR-1", BRANCH_NAME="PR-1", CHANGE_TARGET="release/7")
    assert runs_and_flakes(jenkins, request.artifacts / ".jr/history.db") == (3, 1)
    for build, runs in ((first, "1 run"), (request, "3 runs")):
        page = build.artifacts / "jr-results/history.html"
        assert (f"4 tests, {runs}<" in page.read_text("utf-8"), page.with_suffix(".css").exists()) == (True, True)


def test_a_missing_permission_to_copy_is_named_with_its_remedy(instant):
    instant.may_copy = False
    first, second = (instant.build("resilientTests()", BRANCH_NAME="main") for _ in range(2))
    branch = instant.build("resilientTests()", "shop/dev", BRANCH_NAME="dev")
    assert {build.result for build in (first, second, branch)} == {"SUCCESS"}
    assert [build.log.count("Copy Artifact") for build in (first, second, branch)] == [0, 1, 1]
    assert "finds no job shop/main or shop/master that it may read" in branch.log
    assert "finds no job shop/main that it may read. Add copyArtifactPermission('/shop/*')" in second.log
    assert ["could not get its history" in build.description for build in (first, second, branch)] == [
        False,
        True,
        True,
    ]


def runs_in(build):
    return len(load(build.artifacts / ".jr/history.db").times)


def test_a_copy_gets_every_run_that_a_build_holds_and_then_asks_only_for_what_is_new(jenkins):
    def build():
        wipe_workspaces(jenkins)
        return jenkins.build("resilientTests(paths: 'test_suite.py::test[a]')")

    jenkins.copy_artifact = True
    slow = build()
    # It has yet to archive its history.
    slow.running = True
    slow.artifacts.rename(slow.folder / "later")
    slow.artifacts.mkdir()
    build()
    jenkins.may_copy = False
    assert [runs_in(build()) for _ in range(3)] == [1, 1, 1]
    jenkins.may_copy = True
    assert runs_in(build()) == 5
    slow.running = False
    (slow.folder / "later").replace(slow.artifacts)
    assert [(runs_in(each), each.steps.count("copyArtifacts")) for each in (build(), build())] == [(7, 2), (8, 1)]


@pytest.mark.parametrize("has_jr", [True, False])
@pytest.mark.parametrize("failing", ["setup: { error 'no index' }", "agents: 3, checkout: { error 'no index' }"])
def test_a_build_that_runs_no_test_passes_the_history_on(instant, failing, has_jr):
    def before(_build, _context, step, arguments):
        if step == "sh" and arguments.get("label") == "Find jr" and not has_jr:
            raise failure("there is no jr")

    first = instant.build("resilientTests(dir: 'api')", CELL="a")
    wipe_workspaces(instant)
    instant.before = before
    failed = instant.build(f"resilientTests(dir: 'api', {failing})")
    assert (failed.error, failed.description) == ("no index", "ERROR: no test results")
    assert (failed.artifacts / ".jr/history.db").read_text() == (first.artifacts / ".jr/history.db").read_text()


@pytest.mark.parametrize(
    ("env", "named", "shared", "fallbacks"),
    [
        ({}, "'shop/night'", ["night"], []),
        ({"BRANCH_NAME": "main"}, "'shop/night'", ["night"], ["master"]),
        ({"BRANCH_NAME": "dev", "BRANCH_IS_PRIMARY": "true"}, "'shop/night'", ["night"], ["main", "master"]),
        ({"BRANCH_NAME": "dev"}, "'shop/night'", [], ["night", "main", "master"]),
        ({"BRANCH_NAME": "PR-1", "CHANGE_TARGET": "dev"}, "null", [], ["dev", "main", "master"]),
        ({"BRANCH_NAME": "PR-1", "CHANGE_TARGET": "main"}, "'shop/night'", [], ["main", "night", "master"]),
    ],
)
def test_only_a_job_that_is_no_side_branch_keeps_adding_anothers_history(instant, env, named, shared, fallbacks):
    run = f"[options: [fallbackJob: {named}]]"
    script = f"[resilientTestsHistory.sharedJobs({run}), resilientTestsHistory.fallbackJobs({run})]"
    jobs = instant.build(script, f"shop/{env.get('BRANCH_NAME', 'day')}", **env).value
    assert [[job.removeprefix("shop/") for job in each] for each in jobs] == [shared, fallbacks]


def test_a_history_on_a_shared_path_is_used_where_it_is_and_not_archived(jenkins):
    shared = jenkins.home / "shared" / "history.db"
    build = jenkins.build("resilientTests(history: env.SHARED)", SHARED=str(shared), FLAKY="b")
    assert runs_and_flakes(jenkins, shared) == (1, 1)
    assert not list(build.artifacts.rglob("*.db"))
    assert (build.artifacts / "jr-results/history.html").exists()


def test_a_history_page_that_cannot_be_made_does_not_change_the_builds_result(instant):
    instant.before = lambda _build, _context, step, arguments: 2 if step == "jr" and "finish" in arguments else None
    build = instant.build("resilientTests(agents: 2)")
    assert build.commands[-1][1][:3] == ["jenkins", "step", "finish"]
    assert (build.result, (build.artifacts / "jr-results/junit.xml").exists()) == ("SUCCESS", True)


def test_the_step_and_jr_name_a_branchs_job_as_jenkins_does(instant):
    def fallback(branch):
        script = "resilientTestsHistory.fallbackJobs([options: [:]])[0]"
        return instant.build(script, "shop/PR-1", CHANGE_TARGET=branch).value

    assert fallback("team/fix#12") == "shop/team%2Ffix%2312"
    assert job_path(sibling("shop/PR-1", "fix#12")) == "job/shop/job/fix%252312/"
    every_sign = f"{string.printable.strip()} é%2F"
    assert fallback(every_sign) == sibling("shop/PR-1", every_sign)
