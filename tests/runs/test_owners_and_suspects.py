"""From a red build to the person and the commit, through the real `jr`, pytest and git."""

import subprocess

import lxml.html
import pytest
from msgspec.structs import replace

from jenkins_resilient.model import Case, Suspects
from jenkins_resilient.policy.history.details import Revision
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.recording import with_run
from jenkins_resilient.policy.history.suggestions import suspects_of
from jenkins_resilient.store.history import update
from jenkins_resilient.store.outputs import read_results
from tests.jenkins.support import commit
from tests.policy.series import Series
from tests.policy.test_regressions import doing

SUITE = """
    import os

    def test_total():
        assert os.environ["JR_ATTEMPT"] not in os.environ.get("FAILING", "").split()
"""


def head(project):
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=project.path, text=True).strip()


@pytest.mark.parametrize(
    ("script", "expected"),
    [("|FP", Suspects(("26", "27", "28", "29", "30"), "25")), ("|FFFFP", Suspects(("28", "29", "30"), "27"))],
)
def test_the_suspects_go_back_as_far_as_luck_can_explain(script, expected):
    series, history = Series([Case("a")]), History()
    for number in range(31):
        record = series.build(doing(a=script if number == 30 else "P"))
        history = with_run(history, record, {}, (), record.started, Revision(str(number)))
    assert suspects_of(history.tests["a"], history) == expected


def test_a_regression_names_its_owner_and_its_suspects_in_every_report_and_its_end_is_announced(project):
    project.write("test_shop.py", SUITE)
    project.write("CODEOWNERS", "* @shop/payments")
    project.write(".gitignore", "__pycache__\n")
    commit(project)
    sound, record = head(project), read_results(project.jr("run").out)

    def add_runs(history):
        for number in range(1, 50):
            earlier = replace(record, run_id=str(number), started=record.started - number)
            history = with_run(history, earlier, {}, (), record.started, Revision(sound))
        return history

    update(project.path / ".jr/history.db", add_runs)
    commits = []
    for name, failing in (("bug", ""), ("typo", "1 3 5 7 9")):
        project.write(name, "")
        commit(project)
        commits.append(head(project))
        ran = project.jr("run", env={"FAILING": failing})
    test = ran.tests["test_total"]
    assert (test["owners"], test["suspects"]) == (["@shop/payments"], {"commits": commits, "since": sound})
    for text in (ran.stdout, *((ran.out / name).read_text() for name in ("report.html", "junit.xml", "summary.md"))):
        assert "@shop/payments" in text and commits[0][:10] in text and f"{sound[:10]}..{commits[1][:10]}" in text
    assert ran.junit.find(".//testcase").get("file") == "test_shop.py"
    assert lxml.html.parse(ran.out / "report.html").xpath("//a[@href='history.html']")
    assert "test_total" in (ran.out / "history.html").read_text()
    mended = project.jr("run")
    assert (mended.status, "which clears its regression" in mended.stdout) == (0, True)


def test_an_imported_test_has_the_owners_of_the_file_that_its_report_names(project):
    project.write("spec/basket.rb", "")
    project.write("CODEOWNERS", "/spec/ @shop/ruby")
    project.write(
        "report.xml", '<testsuite><testcase classname="Basket" name="sums" file="./spec/basket.rb"/></testsuite>'
    )
    project.jr("history", "import", "report.xml")
    assert "@shop/ruby" in project.jr("history", "show", "sums").stdout


def test_a_checkout_that_git_refuses_is_named(project):
    project.write("test_shop.py", SUITE)
    commit(project)
    ran = project.jr("run", env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})
    assert (ran.status, "safe.directory" in ran.stdout) == (0, True)


def test_assertions_are_one_cause_only_in_one_place(project):
    project.write("test_a.py", "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): assert n == 0")
    project.write("test_b.py", "def test_b(): assert 1999 == 2000")
    causes = project.jr("run", "--attempts", 1).results["failure_causes"]
    assert [len(cause["tests"]) for cause in causes] == [2, 1]


def test_the_command_that_reproduces_a_failed_start_fails_in_the_same_way(project):
    project.write("test_shop.py", SUITE)
    project.write("conftest.py", "def pytest_sessionstart(): import no_such_driver")
    (result,) = project.jr("run").results["tests"]
    again = subprocess.run(result["reproduce"], shell=True, cwd=project.path, capture_output=True, text=True)
    assert "no_such_driver" in again.stdout + again.stderr
