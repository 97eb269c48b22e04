"""jr replaces only its own files, and leaves no green report behind a failure."""

import fcntl
import json
import shutil

import pytest

import jenkins_resilient
from jenkins_resilient.store.outputs import folder_lock
from tests.support import Project

REPORTS = ["junit.xml", "results.json", "summary.json", "report.html", "report.css"]
THEIR_XML = '<?xml version="1.0"?><testsuites name="pytest tests"><testsuite name="pytest"/></testsuites>'


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("green"))
    project.write("test_a.py", "def test_a(): pass")
    assert project.jr("run", "--out", "my reports", "--junit", "copy.xml").status == 0
    assert project.jr("plan", "--shards", 1).status == 0
    return project


@pytest.fixture
def reused(project, finished):
    """A workspace that holds an earlier build's green reports and plan."""
    return project.copy(finished.path)


def left(project):
    files = [project.path / "copy.xml", *(project.path / "my reports" / name for name in REPORTS)]
    return [file.name for file in files if file.exists()]


@pytest.mark.parametrize(
    ("name", "text", "arguments", "remedy"),
    [
        ("plan.json", '{"version": 1, "shards": []}', ["plan", "--shards", 1], "--output"),
        ("logo.svg", "<svg/>", ["estimate", "--n", 5, "--pf", 0.1, "--plot", "logo.svg"], "--plot"),
        ("copy.xml", THEIR_XML, ["run", "--junit", "copy.xml"], "delete it once"),
        ("my reports/junit.xml", THEIR_XML, ["run", "--out", "my reports"], "delete it once"),
        *((f"my reports/{name}", "{}", ["run", "--out", "my reports"], "--out") for name in REPORTS[1:]),
        ("a.db", "notes", ["history", "merge", ".jr/history.db", "--history", "a.db"], "move it away"),
    ],
)
def test_another_tool_s_file_is_refused_and_kept(reused, name, text, arguments, remedy):
    file = reused.write(name, text)
    ran = reused.jr(*arguments)
    assert (ran.status, remedy in ran.stderr, file.read_text()) == (2, True, text)


def test_a_plain_flock_on_the_folder_s_lock_file_keeps_a_run_out(reused):
    with (reused.path / "my reports" / ".jr-lock").open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        ran = reused.jr("run", "--out", "my reports")
    assert (ran.status, "another run is writing" in ran.stderr) == (2, True)


def test_jr_replaces_its_own_files_also_through_a_link_and_without_its_lock_file(reused):
    (reused.path / "my reports" / ".jr-lock").unlink()
    (reused.path / "link.xml").symlink_to("copy.xml")
    plot = ["estimate", "--n", 5, "--pf", 0.1, "--plot", "a.svg"]
    commands = [["run", "--out", "my reports", "--junit", "link.xml"], ["plan", "--shards", 2], plot, plot]
    assert [reused.jr(*command).status for command in commands] == [0] * 4
    assert (len(left(reused)), (reused.path / "link.xml").is_symlink()) == (6, True)


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ('jobz = 1\nout = "my reports"\njunit = "copy.xml"', ["run"]),
        ("\ufeffOUT='my reports' # here\r\njunit = copy.xml\r\n[[", ["run"]),
        ('out = "my reports"\njunit = "copy.xml"', ["run", "--no-such-option"]),
        ('out = "my reports"\njunit = "copy.xml"', ["jenkins", "run"]),
        ("[", ["run", "-j", "many", "--out=my reports", "--junit", "copy.xml"]),
        ("", ["run", "--plan", "plan.json", "--shard", 9, "--out", "my reports", "--junit=copy.xml"]),
        ("", ["merge", "--plan", "missing.json", "--out", "my reports", "--junit", "copy.xml"]),
    ],
)
def test_a_command_that_fails_early_leaves_no_earlier_report(reused, settings, arguments):
    reused.write("jr.toml", settings)
    assert (reused.jr(*arguments).status, left(reused)) == (2, [])


def test_neither_does_the_library(reused):
    with pytest.raises(jenkins_resilient.UsageError):
        jenkins_resilient.run(cwd=reused.path, out="my reports", junit="copy.xml", jobs=0)
    assert left(reused) == []


def test_help_and_commands_that_write_no_report_leave_them(reused):
    reused.write("jr.toml", 'out = "my reports"\njunit = "copy.xml"\njobz = 1')
    assert [reused.jr(*command).status for command in (["run", "--help"], ["history", "show"])] == [0, 2]
    assert len(left(reused)) == 6


def test_a_folder_that_another_run_holds_is_left_alone(reused):
    with folder_lock(reused.path / "my reports"):
        ran = reused.jr("run", "--out", "my reports", "--junit", "copy.xml")
    assert (ran.status, "another run" in ran.stderr, left(reused)) == (2, True, REPORTS)


def test_a_failed_merge_keeps_the_shard_in_its_folder_for_the_next(reused):
    assert reused.jr("run", "--plan", "plan.json", "--shard", 1).status == 0
    failed = reused.jr("merge", "--plan", "mistyped.json", "jr-results")
    assert (failed.status, (failed.out / "junit.xml").exists()) == (2, False)
    assert reused.jr("merge", "--plan", "plan.json", "jr-results").verdicts == {"test_a": "passed"}


@pytest.mark.parametrize(("teardown", "status"), [("exit 1", 3), ("echo theirs > copy.xml", 2), ("mkdir copy.xml", 3)])
def test_passed_tests_and_a_later_problem_give_an_error_in_the_reports(reused, teardown, status):
    shutil.rmtree(reused.path / "my reports")
    reused.write("jr.toml", f"teardown = {json.dumps(teardown)}")
    ran = reused.jr("run", "--junit", "copy.xml")
    assert (ran.status, ran.results["exit_status"], ran.verdicts) == (status, status, {"test_a": "passed"})
    assert (ran.junit.getroot().get("errors"), len(ran.junit.xpath("//testcase/error"))) == ("1", 1)
