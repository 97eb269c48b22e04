"""`jr plan`, `jr run --shard` and `jr merge`, each in a workspace of its own."""

import json
import shutil
import subprocess

import pytest

from tests.support import Project, require

SECRET = {"SHOP_TOKEN": "s3cr3t-0123456789"}
SUITE = {
    "conftest.py": """
        def pytest_addoption(parser):
            parser.addoption("--token")
            parser.addoption("--data")
    """,
    "checks/test_shop.py": """
        import os, pathlib, random, pytest

        def test_flaky():
            print("said by the flaky test")
            pathlib.Path(os.environ["JR_ARTIFACTS"], "state").write_text(os.environ["JR_ATTEMPT"])
            assert os.environ["JR_ATTEMPT"] != "1"

        def test_options(request):
            assert request.config.getoption("token") == os.environ["SHOP_TOKEN"]
            assert pathlib.Path(request.config.getoption("data")) == pathlib.Path.cwd() / "data"

        @pytest.mark.parametrize("value", [random.random(), random.random(), os.environ["SHOP_TOKEN"], 1, 2, 3])
        def test_values(value):
            pass

        def test_unwanted():
            assert False
    """,
    "test_elsewhere.py": "def test_elsewhere(): assert False",
}


def shard(project, number, *more, env=SECRET):
    return project.jr("run", "--plan", "plan.json", "--shard", number, "--out", f"s{number}", "-j1", *more, env=env)


def merge(project, *args):
    return project.jr("merge", "--plan", "plan.json", *args)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A workspace in which both shards of a plan have run; the plan was made in another."""
    planner = Project(tmp_path_factory.mktemp("planner"))
    for name, text in SUITE.items():
        planner.write(name, text)
    arguments = ["-k", "not unwanted", f"--token={SECRET['SHOP_TOKEN']}", f"--data={planner.path}/data"]
    planned = planner.jr("plan", "--shards", 2, "--history", "past.db", "checks", "--", *arguments, env=SECRET)
    assert "Planned 8 tests in 2 shards, with up to 3 attempts each" in planned.text
    agent = Project(tmp_path_factory.mktemp("agent")).copy(planner.path)
    shutil.rmtree(planner.path)
    assert [shard(agent, number).status for number in (1, 2)] == [0, 0]
    return agent


@pytest.fixture
def agent(finished, project):
    return project.copy(finished.path)


def test_the_merge_has_every_verdict_and_log_and_alone_writes_history(agent):
    assert SECRET["SHOP_TOKEN"] not in (agent.path / "plan.json").read_text()
    assert json.loads((agent.path / "s2/results.json").read_text())["max_attempts"] == 3
    assert not list(agent.path.rglob("*.db"))
    ran = merge(agent, "s2", "s1", "./s1/")
    assert (ran.status, ran.results["summary"].partition(", P")[0]) == (0, "7 passed, 1 flaky")
    assert len(ran.junit.findall(".//testcase")) == 8
    assert "said by the flaky test" in ran.log("test_flaky")
    assert merge(agent, "s1", "s2").status == 0
    known = json.loads(agent.jr("history", "show", "--json", "--history", "past.db").stdout)["tests"]
    assert [test["runs"] for test in known] == [1] * 8


def test_merging_into_a_shards_own_folder_loses_nothing_and_can_be_repeated(agent):
    for _ in range(2):
        ran = merge(agent, "--out", "s2", "s1", "s2")
        assert (ran.status, len(ran.tests), ran.tests["test_flaky"]["attempts"][0]["shard"]) == (0, 8, 2)
        assert "said by the flaky test" in ran.log("test_flaky")


def test_a_truncated_shard_is_red_and_named_and_the_other_is_still_reported(agent):
    results = agent.path / "s1/results.json"
    results.write_bytes(results.read_bytes()[:-200])
    ran = merge(agent, "s1", "s2", "s3")
    assert (ran.status, sorted(ran.verdicts.values()).count("not_run"), ran.verdicts["test_flaky"]) == (1, 6, "flaky")
    assert all(said in ran.text for said in ("s1/results.json is truncated", "shard 1 of 2 is missing", "read s3/"))


def test_a_log_path_cannot_lead_out_of_the_shards_folder(agent):
    private = agent.write("private.txt", "not for the report")
    (agent.path / "s2/logs/link.log").symlink_to(private)
    document = json.loads((agent.path / "s2/results.json").read_text())
    attempts = [attempt for test in document["tests"] for attempt in test["attempts"]]
    for attempt, log in zip(attempts, ["../private.txt", str(private), "logs/link.log"], strict=True):
        attempt["log"] = log
    agent.write("s2/results.json", json.dumps(document))
    ran = merge(agent, "s1", "s2")
    assert "logs that the shards named but did not deliver: 3" in ran.text
    assert not [file for file in ran.out.rglob("*.*") if b"not for the report" in file.read_bytes()]


def test_a_shard_of_a_changed_checkout_runs_nothing_and_the_merge_says_why(agent):
    suite = agent.path / "checks/test_shop.py"
    suite.write_text(suite.read_text().replace('!= "1"', '!= "2"') + "\ndef test_new(): pass\n")
    assert set(shard(agent, 2).verdicts.values()) == {"not_run"}
    ran = merge(agent, "s1", "s2")
    assert ran.status == 1
    assert "shard 2: this checkout does not match the plan, so one is stale" in ran.text
    assert "not in the plan: checks/test_shop.py::test_new; changed: checks/test_shop.py::test_flaky" in ran.text


def test_a_shard_whose_setup_fails_is_named_with_the_cause(agent):
    agent.write("jr.toml", "setup = 'echo no database; exit 1'")
    assert shard(agent, 2).status == 3
    ran = merge(agent, "s1", "s2")
    assert (ran.status, "shard 2: the setup command" in ran.text) == (3, True)
    assert [log.read_text() for log in ran.out.glob("logs/shard-2-setup*")] == ["no database\n"]


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["run", "--plan", "plan.json", "--shard", 3], "give a number from 1 to 2"),
        (["run", "--plan", "plan.json", "--shard", 0], "the plan has no shard 0"),
        (["run", "--shard", 1], "--plan and --shard go together"),
        (["run", "--plan", "plan.json", "--shard", 1, "--attempts", 9], "the plan fixes attempts"),
        (["run", "--plan", "plan.json", "--shard", 1, "--", "-x"], "the plan fixes args"),
        (["merge", "--plan", "s1/results.json", "s1"], "is truncated or is no plan"),
        (["plan", "--shards", 0], "give a whole number from 1 to 1,000"),
    ],
)
def test_wrong_usage_is_refused_with_its_remedy(finished, args, said):
    ran = finished.jr(*args, env=SECRET)
    assert (ran.status, said in ran.stderr) == (2, True), ran.text


def test_a_plan_that_is_newer_or_damaged_or_needs_a_secret_is_refused(agent):
    assert "the secret SHOP_TOKEN, which is not set here" in shard(agent, 1, env={}).stderr
    plan = json.loads((agent.path / "plan.json").read_text())
    for change, said in (({"version": 2}, "from a newer jr"), ({"shards": plan["shards"][:1]}, "is damaged")):
        agent.write("plan.json", json.dumps(plan | change))
        assert said in merge(agent, "s1").stderr


def test_a_collection_error_counts_once_and_a_shard_answers_only_for_its_own_tests(project):
    project.write("test_broken.py", "import nothing_of_this_name")
    project.write("test_two.py", "def test_bad(): assert False\ndef test_good(): pass")
    planned = project.jr("plan", "--shards", 3)
    assert (planned.status, "test_broken.py could not be loaded" in planned.text) == (0, True)
    shards = [shard(project, number) for number in (1, 2, 3)]
    assert [ran.status for ran in shards] == [1, 0, 0]
    assert "shard 3 of 3 is empty" in shards[2].text
    ran = merge(project, "s1", "s2", "s3")
    assert (ran.status, ran.results["summary"]) == (1, "RED: 2 failed, 1 passed")
    assert "nothing_of_this_name" in ran.log("test_broken.py")


def test_a_plan_with_no_test_ends_with_status_5(project):
    assert project.jr("plan", "--shards", 2).status == 5


def test_the_daily_tier_is_not_stale_but_another_commit_is(project):
    def commit():
        for args in (["init"], ["add", "-A"], ["-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m."]):
            subprocess.run([require("git"), *args], cwd=project.path, check=True, capture_output=True)

    project.write("jr.toml", "nightly-streak = 1")
    project.write("test_old.py", "def test_old(): pass")
    assert project.jr("run").status == 0
    project.write("test_new.py", "def test_new(): pass")
    commit()
    assert "the daily tier leaves out 1" in project.jr("plan", "--shards", 1, "--tier", "daily").text
    assert shard(project, 1).verdicts == {"test_new": "passed"}
    project.write("product.py", "changed = True")
    commit()
    assert "another commit is checked out" in shard(project, 1).text


@pytest.mark.parametrize("out", ["merged", "s1", "s2"])
def test_attempts_files_reach_the_merge_also_in_a_shards_own_folder(finished, tmp_path, out):
    project = Project(tmp_path).copy(finished.path)
    ran = merge(project, "s1", "s2", "--out", out)
    assert [ran.files("test_flaky", number) for number in (1, 2)] == [{"state": "1"}, {"state": "2"}]


def test_after_an_abort_a_shard_that_wrote_nothing_is_no_problem_but_a_damaged_one_is(agent):
    shutil.rmtree(agent.path / "s2")
    ran = merge(agent, "--no-retries", "--aborted", "s1", "s2")
    assert (ran.status, ran.results["problems"], "not_run" in ran.verdicts.values()) == (143, [], True)
    agent.write("s2/results.json", "{")
    assert len(merge(agent, "--no-retries", "--aborted", "s1", "s2").results["problems"]) == 1
