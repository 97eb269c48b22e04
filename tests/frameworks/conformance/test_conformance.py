"""What every adapter must get right, with its real tool. The tests note their own runs, so the oracle is not jr."""

import re
import signal
from collections import Counter

import psutil
import pytest

from tests.frameworks.conformance.go import Go
from tests.frameworks.conformance.javascript import Jest, Playwright, Vitest
from tests.frameworks.conformance.jvm import Gradle, Maven
from tests.frameworks.conformance.python import Command, Pytest
from tests.support import Project, eventually, is_running

TOOLS = [Pytest(), Command(), Go(), Jest(), Vitest(), Playwright(), Maven(), Gradle()]


class Suite(Project):
    def __init__(self, path, tool):
        super().__init__(path)
        self.tool = tool
        self.env["RUNS"] = str(path / "runs.log")
        tool.prepare(self)

    def unit(self, unit, after="", **tests):
        """Each test notes its run, and then has its statements."""
        noting = {name: [self.tool.note(f"{unit} {name}"), *body] for name, body in tests.items()}
        return self.tool.write(self, unit, noting, after)

    def configure(self, text):
        with (self.path / "jr.toml").open("a") as file:
            file.write(text)

    @property
    def runs(self):
        log = self.path / "runs.log"
        return Counter(log.read_text().splitlines() if log.exists() else ())


def result(ran, unit, name):
    """Every tool has the unit somewhere in an id, and the test's name at its end."""
    pattern = re.compile(rf"{unit}.*[\W_]{name}\W*$", re.I)
    (found,) = (test for test in ran.results["tests"] if pattern.search(test["id"]))
    return found


def outcomes(ran, unit, name):
    return [attempt["outcome"] for attempt in result(ran, unit, name)["attempts"]]


@pytest.fixture(scope="module", params=TOOLS, ids=lambda tool: tool.name)
def tool(request):
    return request.param


@pytest.fixture
def suite(tmp_path, tool):
    return Suite(tmp_path, tool)


def test_flakes_are_retried_by_themselves_and_each_attempt_is_kept(suite, tool):
    flake = tool.at_first(tool.fail)
    suite.unit("cart", flaky=[tool.leave_file, flake], flaky_not=[])
    suite.unit("aside", skipped=[tool.skip])
    suite.unit("minicart", flaky=[])
    tool.write_rows(suite, "table", flake)
    one, two = tool.row_names
    ran = suite.jr("run")
    assert (ran.status, len(ran.results["tests"])) == (0, 6), ran.text
    assert outcomes(ran, "(?<!mini)cart", "flaky") == outcomes(ran, "table", two) == ["failed", "passed"]
    steady = [("cart", "flaky_not"), ("minicart", "flaky"), ("table", one)]
    assert [result(ran, *each)["verdict"] for each in (*steady, ("aside", "skipped"))] == ["passed"] * 3 + ["skipped"]
    # A third run would be a retry of the tool's own.
    assert [suite.runs[name] for name in ("cart flaky", "two", "minicart flaky")] == [2, 2, 1]
    assert [suite.runs[name] for name in ("cart flaky_not", "one")] == [1 if tool.retries_single_tests else 2] * 2
    first = result(ran, "(?<!mini)cart", "flaky")["attempts"][0]
    assert "out of stock" in first["message"]
    assert [(ran.out / each["path"]).read_text() for each in first["files"] if each["name"] == "flaky.txt"] == ["1"]


def test_a_failure_is_red_and_hides_no_other_result(suite, tool):
    suite.unit("cart", broken=[tool.fail], sound=[])
    ran = suite.jr("run", "--attempts", 2)
    assert (ran.status, result(ran, "cart", "sound")["verdict"]) == (1, "passed")
    assert set(outcomes(ran, "cart", "broken")) == {"failed"}
    assert result(ran, "cart", "broken")["reproduce"]


def test_after_a_crash_or_a_hang_every_test_still_has_its_turn(suite, tool):
    suite.unit("crashing", dies=[tool.at_first(tool.crash)], later=[])
    hanging = suite.unit("hanging", waits=[tool.at_first(tool.hang)], later=[])
    suite.configure(f'[[rule]]\ntests = "*{hanging}*"\ntimeout = 3\n')
    ran = suite.jr("run", "--attempts", 5)
    assert ran.status == 0, ran.text
    for unit in ("crashing", "hanging"):
        assert result(ran, unit, "later")["verdict"] in ("passed", "flaky")
        assert any(unit in test["id"].lower() and test["verdict"] == "flaky" for test in ran.results["tests"])
    assert "timed_out" in (attempt["outcome"] for test in ran.results["tests"] for attempt in test["attempts"])


def test_a_step_that_needs_the_one_before_it_is_retried_with_its_unit(suite, tool):
    suite.unit("order", created=[tool.remember], paid=[tool.recall, tool.at_first(tool.fail)])
    ran = suite.jr("run", "--attempts", 2)
    assert (ran.status, [result(ran, "order", name)["verdict"] for name in ("created", "paid")]) == (
        0,
        ["passed", "flaky"],
    )


def test_a_unit_that_does_not_load_is_red(suite, tool):
    suite.unit("cart", sound=[])
    tool.write_unloadable(suite, "damaged")
    assert suite.jr("run").status == 1


def test_a_failure_outside_any_test_is_red_even_behind_a_flake(suite, tool):
    suite.unit("cart", after=tool.fail, flaky=[tool.at_first(tool.fail)], sound=[])
    ran = suite.jr("run", "--attempts", 2)
    assert (ran.status, "out of stock" in ran.text) == (1, True), ran.text


def test_a_selector_that_matches_nothing_is_not_green(suite, tool):
    suite.unit("cart", sound=[])
    assert (suite.jr("run", *tool.nothing).status in (1, 5), suite.runs) == (True, {})


def test_shards_run_each_test_once_and_no_result_comes_from_a_cache(suite, tool):
    suite.unit("cart", flaky=[tool.at_first(tool.fail)])
    suite.unit("till", sound=[])
    assert suite.jr("run").status == 0
    (suite.path / "runs.log").unlink()
    assert suite.jr("plan", "--shards", 2, "--output", "plan.json", "--repeat-time", 0).status == 0
    assert not suite.runs
    for shard in (1, 2):
        suite.jr("run", "--plan", "plan.json", "--shard", shard, "--out", f"shard-{shard}")
    merged = suite.jr("merge", "--plan", "plan.json", "shard-1", "shard-2")
    assert (merged.status, suite.runs) == (0, {"cart flaky": 2, "till sound": 1}), merged.text
    assert [result(merged, *each)["verdict"] for each in (("cart", "flaky"), ("till", "sound"))] == ["flaky", "passed"]


def test_an_abort_leaves_a_report_and_no_process(suite, tool):
    suite.unit("cart", waits=[tool.hang])
    process = suite.start("run")
    eventually(lambda: suite.runs)
    family = [each.pid for each in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(signal.SIGTERM)
    ran = suite.finish(process)
    assert (ran.status, {test["verdict"] for test in ran.results["tests"]}) == (128 + signal.SIGTERM, {"not_run"})
    eventually(lambda: not any(map(is_running, family)))
