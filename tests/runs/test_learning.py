"""History, tiers, limits and the quarantine through the real `jr` and a real pytest."""

import json
import subprocess
import sys
import time
from datetime import date, timedelta

import jenkins_resilient
from jenkins_resilient.model import Attempt, Outcome, TestResult, Verdict
from jenkins_resilient.policy.history import timeouts
from jenkins_resilient.store.history import load, update
from jenkins_resilient.store.outputs import read_results
from tests.policy.making import recorded, run

SUITE = """
    import os
    import pytest

    def test_stable():
        pass

    class TestEdited:
        @pytest.mark.parametrize("text", ["a.b::c"])
        def test_edited(self, text):
            assert 1

    def test_flaky():
        with open("count", "a") as count:
            count.write(".")
            assert count.tell() % 2 == 0

    def test_breaks():
        assert not os.environ.get("BROKEN")
"""


def shown(project, *args):
    tests = json.loads(project.jr("history", "show", "--json", *args).stdout)["tests"]
    return {test["id"].rpartition("::test_")[2].partition("[")[0]: test for test in tests}


def test_history_show_and_quarantine_list_go_by_the_rules_of_a_run(project):
    flaky = '<testsuite name="{}"><testcase classname="c" name="t"><flakyFailure/></testcase></testsuite>'
    for number in range(3):
        project.write(f"old/{number}.xml", flaky.format(number))
    project.jr("history", "import", "old")

    def said(settings):
        project.write("jr.toml", f"attempts = 20\n{settings}")
        history = json.loads(project.jr("history", "show", "--json").stdout)
        findings = history.get("findings", [])
        assert json.loads(project.jr("quarantine", "list", "--json").stdout)["suggestions"] == findings
        return history["tests"][0]["quarantined"], len(findings)

    assert (said(""), said("fail-on-flaky = true")) == ((False, 0), (False, 1))
    (test,) = json.loads(project.jr("history", "show", "--json").stdout)["tests"]
    added = date.today() - timedelta(days=10)
    project.write("jr-quarantine.toml", f'[[test]]\nid = "{test["id"]}"\nreason = "why"\nadded = {added}')
    assert said("fail-on-flaky = true\nquarantine-days = 30") == (True, 0)
    assert said("fail-on-flaky = true") == (False, 1)


def test_a_team_seeds_history_then_moves_between_the_tiers(project):
    source = project.write("tests/test_shop.py", SUITE)
    project.write("jr.toml", "nightly-streak = 2")
    plain = [sys.executable, "-m", "pytest", "-p", "pytest_rerunfailures", "--reruns", "2", "--junitxml", "old/a.xml"]
    subprocess.run(plain, cwd=project.path, env=project.env, check=True, capture_output=True)
    assert "added 4 test results" in project.jr("history", "import", "old").stdout

    assert len(project.jr("run", "--tier", "daily").tests) == 4
    assert "nothing new" in project.jr("history", "import", "old/a.xml", "jr-results/junit.xml").stdout
    assert {name: (test["runs"], test["flakes"], test["tier"]) for name, test in shown(project).items()} == {
        "flaky": (2, 2, "daily"),
        **dict.fromkeys(["stable", "edited", "breaks"], (2, 0, "nightly")),
    }

    source.write_text(source.read_text().replace("assert 1", "assert 2"))
    daily = project.jr("run", "--tier", "daily", "--target", "0.99", env={"BROKEN": "1"})
    assert (daily.status, len(daily.tests), daily.results["left_out"]) == (0, 2, 2)
    assert "the target gives 1 known-flaky test" in daily.text

    source.write_text(source.read_text().replace("test_stable", "test_renamed"))
    assert project.jr("run", "--tier", "nightly", env={"BROKEN": "1"}).status == 1
    assert project.jr("history", "merge", ".jr/history.db", "--history", "copy.db").status == 0
    after = shown(project, "--history", "copy.db")
    assert (after["breaks"]["failures"], after["breaks"]["tier"], "stable" in after) == (1, "daily", False)

    answer = json.loads(project.jr("estimate", "--json").stdout)
    assert (answer["n"], [test["id"] for test in answer["tests"]]) == (4, ["tests/test_shop.py::test_flaky"])
    assert "tests/test_shop.py::test_flaky" in project.jr("estimate").stdout
    assert "Candidates for quarantine" in project.jr("quarantine", "list").stdout


def test_a_quarantined_failure_is_reported_but_gates_only_once_it_expires(project):
    project.write("test_shop.py", "def test_broken():\n    assert False")
    project.write(".jr/history.db", "damaged")
    assert project.jr("quarantine", "add", "test_shop.py::test_broken", "--reason", "port clash").status == 0
    ran = project.jr("run")
    assert (ran.status, ran.verdicts, ran.junit.xpath("//failure | //error")) == (0, {"test_broken": "failed"}, [])
    assert ("port clash" in ran.text, ran.text.count("history.db is damaged")) == (True, 1)

    project.write("jr-quarantine.toml", '[[test]]\nid = "test_shop.py::test_broken"\nreason = "r"\nadded = 2020-01-01')
    ran = project.jr("run")
    assert (ran.status, "has expired" in ran.text) == (1, True)
    assert project.jr("quarantine", "remove", "test_shop.py::test_broken").status == 0
    assert (project.path / ".jr/history.db").read_text() == "damaged"


def test_learned_limits_end_a_hang_early_but_never_fail_a_test(project, monkeypatch):
    project.write(
        "test_slow.py",
        """
        import os, time
        from jenkins_resilient import wait_until

        def stuck():
            return os.path.exists("stuck") and os.environ["JR_ATTEMPT"] == "1"

        def test_sleeps():
            time.sleep(1000 * stuck())

        def test_waits():
            wait_until(lambda: not stuck(), name="ready", timeout=1000)
        """,
    )
    project.jr("run")
    path, (sleeps, waits) = project.path / ".jr/history.db", read_results(project.path / "jr-results").tests
    assert [name for name, _ in waits.attempts[0].waits] == ["ready"]
    attempts = (Attempt(Outcome.PASSED, 0.01),), (Attempt(Outcome.PASSED, 100.0, waits=(("ready", 0.01),)),)
    tests = [
        TestResult(test.id, Verdict.PASSED, each, test.case)
        for test, each in zip((sleeps, waits), attempts, strict=True)
    ]
    update(path, lambda _: recorded(*(run(*tests, at=time.time() - 60) for _ in range(10))))

    project.write("stuck", "")
    monkeypatch.setattr(timeouts, "FLOOR", 0.2)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    record = jenkins_resilient.run(cwd=project.path)
    assert (record.green, [test.flaked for test in record.tests]) == (True, [True, True])
    assert [[attempt.learned for attempt in test.attempts] for test in record.tests] == [[True, False]] * 2
    assert [past.marks for past in load(path).tests.values()] == [b"P" * 10 + b"K"] * 2


def test_a_container_takes_its_tier_from_the_imported_pasts_of_its_tests(project):
    project.write("jr.toml", "nightly-streak = 2")
    for name, inside in (("calm", ""), ("shaky", "<flakyFailure/>")):
        cases = f'<testcase classname="{name}" name="a"/><testcase classname="{name}" name="b">{inside}</testcase>'
        project.write(f"{name}.xml", f"<testsuite>{cases}</testsuite>")
    project.jr("history", "import", "calm.xml", "shaky.xml")
    daily = ("run", "--tier", "daily", "--command", "cp {} {junit}", "calm.xml", "shaky.xml")
    assert len(project.jr(*daily).results["tests"]) == 4
    ran = project.jr(*daily)
    assert (ran.results["left_out"], {test["case"]["parent"] for test in ran.results["tests"]}) == (2, {"shaky.xml"})
    assert len(load(project.path / ".jr/history.db").suite) == 4
