"""What jr says about agents and slots, from one real run of tests that wait."""

import json

import pytest

from tests.support import Project


@pytest.fixture(scope="module")
def waited(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("waiting"))
    project.write(
        "test_a.py", "import time, pytest\n@pytest.mark.parametrize('n', range(16))\ndef test(n): time.sleep(1.7)"
    )
    return project, project.jr("run", "-j4")


def test_a_run_whose_tests_wait_says_what_more_slots_would_save(waited):
    _, ran = waited
    assert (ran.status, "with -j auto or -j " in ran.stdout) == (0, True), ran.text


def test_the_estimate_has_the_time_by_agents_and_slots(waited):
    project, ran = waited
    times = json.loads(project.jr("estimate", "--json").stdout)["times"]
    seconds = {(each["agents"], each["slots"]): each["seconds"] for each in times}
    took = [test["attempts"][0]["seconds"] for test in ran.results["tests"]]
    assert (seconds[1, 1], seconds[4, 8]) == pytest.approx((sum(took), max(took)), rel=0.01)
    assert "16 agents" in project.jr("estimate").stdout


@pytest.mark.parametrize(("options", "count"), [(["--within", "1.5 h"], 1), (["--within", "1 s", "-j4"], 4), ([], 16)])
def test_a_plan_has_no_more_shards_than_it_needs_and_counts_them(waited, options, count):
    project, _ = waited
    assert project.jr("plan", "--shards", 20, "--count", *options).status == 0
    assert (project.path / "plan.json.count").read_text() == f"{count}\n"
    assert len(json.loads((project.path / "plan.json").read_text())["shards"]) == count


def test_a_time_that_cannot_be_read_is_refused(project):
    ran = project.jr("plan", "--shards", 2, "--within", "soon")
    assert (ran.status, "as in '90 s', '5 min'" in ran.text) == (2, True)
