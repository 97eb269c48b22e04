"""`jr jenkins create-job` and `publish`, and what a worker takes from its parameters."""

import pytest
from lxml import etree

from jenkins_resilient.errors import UsageError
from jenkins_resilient.events import Assignment, Job
from jenkins_resilient.jenkins import orders
from jenkins_resilient.jenkins.access import full_name
from jenkins_resilient.jenkins.client import with_line
from jenkins_resilient.jenkins.orders import selection_for, worker_settings
from jenkins_resilient.jenkins.worker_job import Blueprint, install, job_xml
from jenkins_resilient.model import Case, Isolation
from jenkins_resilient.store.git import inspect_checkout, repository_url
from jenkins_resilient.store.settings_file import load_settings
from tests.jenkins.support import client, commit, git
from tests.support import Project, eventually

REPOSITORY = ("--repository", "https://git.example.com/shop.git")


def test_a_dry_run_prints_the_xml_and_needs_no_jenkins(project):
    ran = project.jr("jenkins", "create-job", "a", "--dry-run", *REPOSITORY, "--credentials-id=git", "--label=a&&b")
    xml = etree.fromstring(ran.stdout.encode())
    assert [xml.findtext(path) for path in ("assignedNode", "canRoam", ".//credentialsId")] == ["a&&b", "false", "git"]
    assert "$" not in xml.findtext(".//refspec")


def test_what_jr_did_not_create_is_never_overwritten(project, jenkins):
    theirs = jenkins.add_job("team/deploy", b"<project><description>Theirs</description></project>")
    for name in ("team/deploy", "team"):
        ran = project.jr("jenkins", "create-job", name, *REPOSITORY, env=jenkins.env)
        assert (ran.status, "jr did not create it" in ran.text) == (2, True)
    assert b"Theirs" in theirs.config
    assert not jenkins.asked("POST")
    assert "no folder tema" in project.jr("jenkins", "create-job", "tema/a", *REPOSITORY, env=jenkins.env).text


def test_a_multibranch_project_is_refused_as_the_folder(project, jenkins):
    jenkins.add_folder("shop")
    jenkins.multibranch.add("shop")
    ran = project.jr("jenkins", "create-job", "shop/worker", *REPOSITORY, env=jenkins.env)
    assert (ran.status, "shop is a multibranch project" in ran.text, jenkins.asked("POST")) == (2, True, [])


def test_an_update_keeps_what_an_administrator_added_and_survives_a_lost_reply(jenkins):
    job = client(jenkins.env, "a")
    jenkins.fail("createItem", carried_out=True)
    job.connection.persist(lambda: install(job, Blueprint("one", label="old")))
    project = jenkins.jobs["a"].project
    etree.SubElement(project.find("buildWrappers"), "their.Wrapper")
    project.find(".//daysToKeep").text = "2"
    project.find(".//artifacts").text += ", screenshots/**"
    install(job, Blueprint("two"))
    project = jenkins.jobs["a"].project
    assert project.xpath("buildWrappers/their.Wrapper")
    assert [project.findtext(path) for path in (".//daysToKeep", ".//artifacts", "assignedNode")] == [
        "2",
        "jr-attempt.zip,screenshots/**",
        None,
    ]
    assert len(jenkins.jobs["a"].scripts) == 1


@pytest.mark.parametrize("url", ["https://me:secret@example.com/a", "https://secret@example.com/a", "--upload-pack=x"])
def test_a_repository_with_credentials_or_a_leading_dash_is_refused(tmp_path, url):
    with pytest.raises(UsageError) as error:
        repository_url(tmp_path, url)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("name", ["", "a//b", "../queue", "a\nb"])
def test_a_job_has_a_plain_name(name):
    with pytest.raises(UsageError):
        full_name(name)


def test_publishing_keeps_other_text_and_can_be_repeated(project, jenkins):
    build = jenkins.add_job("shop/a%2Fb").add_build(building=True, description="Deployed\r\nby <b>hand</b>")
    env = jenkins.env | {"JOB_NAME": "shop/a%2Fb", "BUILD_NUMBER": "1"}
    assert "cannot read" in project.jr("jenkins", "publish", env=env).text
    project.write("test_a.py", "def test_a(): assert False")
    summary = project.jr("run").results["summary"]
    jenkins.fail("submitDescription", 502, carried_out=True)
    for args in ((), (), ("--name", "<ui>")):
        assert project.jr("jenkins", "publish", *args, env=env).status == 0
    assert build.description == f"Deployed\r\nby <b>hand</b>\n[jr] {summary}\n[jr _ui_] {summary}"
    assert "give --build" in project.jr("jenkins", "publish", "--job", "other", env=env).text


def test_a_new_summary_takes_the_place_of_the_old_one():
    assert with_line("a\r\n[jr] old\r\n[jr ui] other\r\nb", "", r"new \1") == "a\r\n[jr] new \\1\r\n[jr ui] other\r\nb"


@pytest.mark.parametrize(
    "options",
    [
        {"command": "sh {}"},
        {"list_command": "ls"},
        {"python": "python3.9"},
        {"args": ("--basetemp=x",)},
        {"args": ("-k", "@file")},
        {"paths": ("../elsewhere",)},
    ],
)
def test_options_that_could_name_a_command_do_not_travel(project, options):
    with pytest.raises(UsageError, match="worker builds cannot be given"):
        selection_for(load_settings(project.path, **options), "pytest", 1, project.path)


def test_what_the_commit_says_need_not_travel_and_filters_do(project):
    project.write("jr.toml", "python = 'python3'\nargs = ['-p', 'plugin']\npaths = ['tests']")
    selection = selection_for(load_settings(project.path, python="python3"), "pytest", 1, project.path)
    assert (selection.paths, selection.filters) == ((), ())
    assert worker_settings(selection, project.path, project.path / "out").args == ("-p", "plugin")
    selection = selection_for(load_settings(project.path, args=("-kpay", "-m", "not slow")), "pytest", 1, project.path)
    assert worker_settings(selection, project.path, project.path / "out").args == ("-k", "pay", "-m", "not slow")


@pytest.mark.parametrize(
    "changes", [{"folder": ".."}, {"paths": ("-pplugin",)}, {"paths": ("/",)}, {"filters": (("-p", "plugin"),)}]
)
def test_a_worker_checks_its_parameters_for_itself(project, changes):
    with pytest.raises(UsageError, match="worker builds cannot be given"):
        worker_settings(orders.Selection("pytest", Isolation.TEST, 1, **changes), project.path, project.path / "out")


def test_a_jr_toml_that_git_ignores_is_an_uncommitted_change(project):
    commit(project)
    project.write(".git/info/exclude", "jr.toml")
    project.write("jr.toml", "timeout = 5")
    with pytest.raises(UsageError, match=r"uncommitted changes.*jr\.toml"):
        inspect_checkout(load_settings(project.path))


def test_a_selector_which_may_hold_a_secret_is_in_no_parameter():
    job = Job(1, 1, (Assignment(Case("test[****]", selector="test[hunter2]"), 1, 60),))
    values = orders.parameters("a", "b", orders.Selection("pytest", Isolation.TEST, 1), job)
    assert orders.read_order(values[orders.ORDER]).job.assignments[0].case == Case("test[****]")


def test_a_build_has_the_submodules_of_its_commit_and_a_failed_setup_ends_it(project, jenkins, tmp_path):
    library = Project(tmp_path / "library/checkout")
    library.write("file", "from the library")
    commit(library)
    commit(project)
    git(project.path, "-c", "protocol.file.allow=always", "submodule", "add", library.path, "library")
    job = jenkins.add_job("a", job_xml(Blueprint(str(project.path), setup="cat library/file\nfalse\necho went on")))
    jenkins.agent_environment["GIT_ALLOW_PROTOCOL"] = "file"
    jenkins.enqueue(job, {orders.COMMIT: commit(project)}, 0)
    eventually(lambda: job.builds and job.builds[1].result)
    assert b"from the libraryBuild step 'Execute shell' marked build as failure" in job.builds[1].console


def test_no_parameter_of_a_build_becomes_a_command(project, jenkins, tmp_path):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/mark")
    program.chmod(0o755)
    project.write("jr.toml", "command = 'env {} {junit}'\npaths = ['true']")
    head, mark = commit(project), str(program)
    job = jenkins.add_job("a", job_xml(Blueprint(str(project.path), setup=f"PATH={tmp_path}:$PATH")))
    requests = [
        (head, (), Case(mark, selector=mark)),
        (head, (), Case("true", selector=mark)),
        (head, (), Case("part", selector=f"0 {mark}", parent="true")),
        (head, ("program",), Case("program")),
        (f"--upload-pack={mark}", (), Case("true")),
    ]
    for number, (revision, paths, case) in enumerate(requests):
        selection = orders.Selection("command", Isolation.TEST, 1, paths=paths)
        values = orders.parameters(str(number), revision, selection, Job(1, 1, (Assignment(case, 1, 60),)))
        jenkins.enqueue(job, values, 0)
    eventually(lambda: sum(not build.in_progress for build in list(job.builds.values())) == len(requests))
    consoles = {build.values[orders.TICKET]: build.console.decode() for build in job.builds.values()}
    expected = ["did not find it", ": true (", "did not find it", "is not a file of the commit", "is not a commit"]
    assert [said for number, said in enumerate(expected) if said not in consoles[str(number)]] == [], consoles
    assert not (tmp_path / "mark").exists()
