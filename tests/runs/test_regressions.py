"""The regression gate as a user meets it, with real pytest processes."""

import json

import pytest
from msgspec.structs import replace

from jenkins_resilient.policy.history.recording import with_run
from jenkins_resilient.store.history import update
from jenkins_resilient.store.outputs import read_results
from tests.jenkins.standin import StandIn
from tests.jenkins.support import commit
from tests.reports.agreement import assert_agreement

SUITE = """
    import os

    def test_steady():
        pass

    def test_total():
        print("adding up")
        assert os.environ["JR_ATTEMPT"] not in os.environ.get("FAILING", "").split()
"""
EVERY_OTHER = {"FAILING": "1 3 5 7 9"}
LUCKY = {"FAILING": "2 4"}


@pytest.fixture
def shop(project):
    """It has fifty clean runs on record, of which one really ran."""
    project.write("test_shop.py", SUITE)
    record = read_results(project.jr("run", "-j1").out)

    def add_runs(history):
        for number in range(1, 50):
            earlier = replace(record, run_id=str(number), started=record.started - number)
            history = with_run(history, earlier, {}, (), record.started)
        return history

    update(project.path / ".jr/history.db", add_runs)
    return project


def test_a_regression_is_red_in_every_report_and_stays_so_until_it_is_quarantined(shop):
    ran = shop.jr("run", "-j1", env=EVERY_OTHER)
    assert (ran.status, ran.verdicts) == (1, {"test_steady": "passed", "test_total": "regressed"}), ran.text
    assert_agreement(ran.status, ran.stdout, ran.out)
    evidence = "failed 5 of 10 now, 0 of 50 before"
    assert evidence in ran.stdout and evidence in (ran.out / "report.html").read_text("utf-8")
    assert evidence in ran.junit.find(".//failure").get("message")
    assert "adding up" in (ran.out / ran.tests["test_total"]["repeats"][0]["log"]).read_text("utf-8")
    summary = json.loads((ran.out / "summary.json").read_bytes())
    assert summary["summary"] == "RED: 1 regressed, 1 passed, regressed (test_total)"
    assert (summary["counts"]["regressed"], summary["regressed"]) == (1, ["test_shop.py::test_total"])

    rebuild = shop.jr("run", "-j1", env=LUCKY)
    assert (rebuild.status, rebuild.outcomes("test_total")) == (1, ["passed"])
    assert_agreement(rebuild.status, rebuild.stdout, rebuild.out)
    listing = json.loads(shop.jr("history", "show", "--json").stdout)
    assert [(test["recent"][-3:], test["regressed"]) for test in listing["tests"]] == [("PRR", True), ("PPP", False)]

    added = shop.jr("quarantine", "add", "test_shop.py::test_total", "--reason", "tracked")
    assert "has regressed" in added.stderr
    assert shop.jr("run", "-j1", env=EVERY_OTHER).status == 0


@pytest.mark.parametrize("options", [[], ["--shared-environment"]])
def test_a_sharded_run_finds_the_regression_on_the_shard_or_in_the_merge(shop, options):
    shop.jr("plan", "--shards", 1, "--output", "plan.json", *options)
    shop.jr("run", "--plan", "plan.json", "--shard", 1, "--out", "shard", "-j1", env=EVERY_OTHER)
    ran = shop.jr("merge", "--plan", "plan.json", "shard", env=EVERY_OTHER)
    assert (ran.status, ran.verdicts["test_total"], ran.results["problems"]) == (1, "regressed", []), ran.text
    logs = {repeat["log"] for repeat in ran.tests["test_total"]["repeats"]}
    assert len(logs) == 8 and all((ran.out / log).is_file() for log in logs)


def test_repeats_run_as_jenkins_builds_and_the_description_names_the_test(shop, tmp_path):
    shop.write("conftest.py", f"import os; os.environ.update({EVERY_OTHER})")
    shop.write(".gitignore", "__pycache__\njr-results\n.jr\n")
    commit(shop)
    with StandIn(tmp_path / "jenkins") as jenkins:
        shop.env |= jenkins.env | {"no_proxy": "127.0.0.1"}
        shop.jr("jenkins", "create-job", "worker")
        ran = shop.jr("jenkins", "run", "--job", "worker", "-j1")
        published = shop.jr("jenkins", "publish", "--job", "worker", "--build", 1)
    assert (ran.status, ran.verdicts["test_total"]) == (1, "regressed"), ran.text
    assert len({repeat["url"] for repeat in ran.tests["test_total"]["repeats"]}) == 8
    assert "regressed (test_total)" in published.stdout


def test_a_new_test_that_cannot_run_twice_is_repeated_only_if_it_is_to_be_vetted(shop):
    shop.write(
        "test_new.py",
        """
        import pathlib

        def test_signs_up():
            pathlib.Path("account").mkdir()
        """,
    )
    ran = shop.jr("run", "-j1")
    assert (ran.status, set(ran.verdicts.values())) == (0, {"passed"}), ran.text
    assert "(0 of 3 tests)" in ran.stdout and not ran.junit.xpath("//flakyFailure | //rerunFailure")
    (shop.path / "account").rmdir()
    shop.write("test_new.py", "import os\ndef test_signs_up(): os.mkdir('account')")
    vetted = shop.jr("run", "-j1", "--vet", "--repeat-time", 2)
    assert (vetted.status, vetted.verdicts["test_signs_up"]) == (0, "flaky"), vetted.text
    assert "repeats" not in vetted.tests["test_total"]
