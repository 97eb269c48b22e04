"""Builds that come to their tests in stages, with a small framework whose stages are folders.

Each file in a folder is a class, and each of its lines a test: its name, and how many of its attempts fail.
"""

import json

import pytest

ADAPTER = '''
import json
import sys
from pathlib import Path

from jenkins_resilient.frameworks.adapter import Adapter, Command
from jenkins_resilient.frameworks.adapter import unloadable
from jenkins_resilient.model import Case, Discovery

JOB = """
import json, os, sys
def note(kind, **fields):
    print(json.dumps({"kind": kind, **fields}), file=open(os.environ["JR_JOURNAL"], "a"))
for unit, wanted in json.loads(sys.argv[1]).items():
    for name, failures in map(str.split, open(unit)):
        if not wanted or name in wanted:
            print(name, file=open("log", "a"))
            failed = int(os.environ["JR_ATTEMPT"]) <= int(failures)
            note("end", unit=unit, test=name, name=name, outcome="failed" if failed else "passed")
    note("close", unit=unit)
note("done")
"""


class Build(Adapter):
    def __init__(self):
        self.stages = sorted(Path("stages").iterdir())

    def discover(self):
        if not self.stages:
            checked = tuple(map(str, Path().glob("stages/*/checked*")))
            return Discovery((), bundles={"the check": checked} if checked else {})
        stage = self.stages.pop(0)
        if (stage / "broken").exists():
            return Discovery((), (unloadable(Case("build"), "no", "it does not compile"),), is_cut_short=True)
        print(f"<{stage.name}>", file=open("log", "a"))
        files = sorted(map(str, stage.iterdir()))
        cases = (Case(file, file, selector=file, container=True, batch=stage.name) for file in files)
        return Discovery(tuple(cases), is_stage=True)

    def next_stage(self, results, red):
        return Discovery((), is_cut_short=True) if red else self.discover()

    def command(self, work):
        return Command((sys.executable, "-c", JOB, json.dumps(work.wanted)), Path.cwd())

    def reproduce(self, case):
        return ["build"]


def create(tools):
    return Build()
'''


@pytest.fixture
def build(project):
    project.write("site/jr_build/__init__.py", ADAPTER)
    project.write("site/jr_build/traits.toml", 'title = "Build"')
    project.write("jr.toml", 'framework = "build"')
    project.write("site/jr_build-1.dist-info/METADATA", "Name: jr-build\nVersion: 1\n")
    project.write("site/jr_build-1.dist-info/entry_points.txt", "[jenkins_resilient.frameworks]\nbuild = jr_build\n")
    project.env["PYTHONPATH"] = str(project.path / "site")
    project.write("stages/1/a", "early 0\nflaky 1\n")
    project.write("stages/2/b", "late 0\n")
    return project


def log(project):
    file = project.path / "log"
    words = file.read_text().split()
    file.unlink()
    return words


def test_a_stage_is_retried_before_the_build_goes_on(build):
    ran = build.jr("run")
    assert (ran.status, ran.verdicts) == (0, {"early": "passed", "flaky": "flaky", "late": "passed"}), ran.text
    assert log(build) == ["<1>", "early", "flaky", "flaky", "<2>", "late"]


def test_a_red_stage_ends_the_build_and_history_keeps_the_tests_that_it_never_came_to(build):
    build.jr("run")
    build.write("stages/1/a", "early 0\nflaky 9\n")
    ran = build.jr("run")
    assert (ran.status, ran.verdicts) == (1, {"early": "passed", "flaky": "failed"}), ran.text
    known = json.loads(build.jr("history", "show", "--json").stdout)["tests"]
    assert "stages/2/b::late" in [test["id"] for test in known]


def test_a_build_that_fails_between_green_stages_is_red(build):
    build.write("stages/2/broken", "")
    ran = build.jr("run")
    assert (ran.status, ran.verdicts) == (1, {"early": "passed", "flaky": "flaky", "build": "failed"}), ran.text


def test_the_first_stage_has_the_attempts_of_the_whole_suite_and_last_failed_skips_it(build):
    build.write("stages/2/b", "".join(f"t{number} 0\n" for number in range(30)) + "late 9\n")
    build.jr("run")
    ran = build.jr("run", "--last-failed")
    assert ("early" in ran.verdicts, ran.verdicts["late"]) == (False, "failed"), ran.text
    build.write("stages/1/a", "flaky 3\n")
    assert build.jr("run").outcomes("flaky") == ["failed"] * 3 + ["passed"]


def shards(build, *options, between=lambda: None):
    assert build.jr("plan", "--shards", 2, "--output", "plan.json", *options).status == 0
    assert log(build) == ["<1>", "<2>"]
    between()
    for shard in (1, 2):
        build.jr("run", "--plan", "plan.json", "--shard", shard, "--out", f"shard-{shard}")
    return build.jr("merge", "--plan", "plan.json", "shard-1", "shard-2")


@pytest.mark.parametrize("options", [[], ["--shared-environment"]])
def test_shards_run_their_own_tests_of_each_stage(build, options):
    build.write("stages/2/c", "second 1\n")
    merged = shards(build, *options)
    assert merged.verdicts == {"early": "passed", "flaky": "flaky", "late": "passed", "second": "flaky"}, merged.text
    assert (merged.status, log(build).count("late")) == (0, 1)


@pytest.mark.parametrize(
    ("file", "said"), [("stages/2/broken", "does not compile"), ("stages/3/new", "not in the plan")]
)
def test_a_shard_whose_build_differs_from_the_plan_is_red(build, file, said):
    merged = shards(build, between=lambda: build.write(file, "new 0\n"))
    assert (merged.status, said in merged.text) == (1, True), merged.text


def test_the_tests_of_one_check_share_a_shard(build):
    for name in ("stages/1/checked", "stages/2/checked", "stages/2/checked-too"):
        build.write(name, "")
    planned = build.jr("plan", "--shards", 4, "--output", "plan.json")
    parts = [shard["tests"] for shard in json.loads((build.path / "plan.json").read_text())["shards"]]
    assert ["stages/1/checked", "stages/2/checked", "stages/2/checked-too"] in parts
    assert "the check needs all of its tests" in planned.text


def test_each_stage_is_repeated_before_the_next(build):
    build.write("stages/1/a", "early 0\n")
    ran = build.jr("run", "--repeat", 2)
    assert (ran.status, ran.outcomes("late")) == (0, ["passed"] * 2), ran.text
    assert log(build) == ["<1>", "early", "early", "<2>", "late", "late"]


def test_why_goes_straight_to_the_stage_of_its_test(build):
    build.write("stages/2/b", "late 9\n")
    ran = build.jr("why", "stages/2/b::late", "--json", "--budget", 20)
    assert json.loads(ran.stdout)["cause"] == "broken", ran.text
    assert set(log(build)) == {"<1>", "<2>", "late"}


def test_a_failure_in_quarantine_does_not_stop_the_build(build):
    build.write("stages/1/a", "flaky 9\n")
    assert build.jr("quarantine", "add", "stages/1/a::flaky", "--reason", "its service is gone").status == 0
    ran = build.jr("run")
    assert (ran.status, ran.verdicts) == (0, {"flaky": "failed", "late": "passed"}), ran.text
