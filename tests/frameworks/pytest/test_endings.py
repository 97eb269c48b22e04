"""Every way in which a test can end gets the right verdict and one JUnit case."""

from pathlib import Path

import pytest

from tests.support import Project, is_running

SUITE = Path(__file__).parent / "projects" / "endings"
WIDE = ["class", "module", "session"]
SCOPES = ["function", *WIDE]
FIRST_OUTCOMES = {
    "passed": [
        "test_endings",
        "test_passes",
        "test_leaks_children",
        "test_leaks_a_thread",
        "test_awaits",
        "test_xpasses",
        "test_writes_much",
        "test_captures",
        "test_captures_descriptors",
        "test_random_id",
        *["test_odd_id"] * 5,
        *["test_teardown_error"] * len(WIDE),
    ],
    "skipped": ["test_skipped_whole.py", "test_xfails", "test_skipped"],
    "crashed": [
        "test_segfaults",
        "test_is_killed",
        "test_exits_with_zero",
        "test_raises_keyboard_interrupt",
    ],
    "timed_out": ["test_hangs", "test_hangs_with_signals_blocked"],
    "failed": [
        "test_broken_import.py",
        "test_exits_on_import.py",
        "test_calls_sys_exit",
        "test_forks_a_child_that_passes_while_it_fails",
        "test_subtest_fails",
        "test_unexpected_success",
        "test_xpasses_strictly",
        "test_skips_on_retry",
        "test_races",
        "test_writes_garbage",
        "test_reads_stdin",
        *["test_setup_error", "test_teardown_error"] * len(SCOPES),
    ],
}


def function(test):
    return test["id"].partition("[")[0].rpartition("::")[2]


def check_endings(ran):
    assert ran.status == 1, ran.text
    tests = ran.results["tests"]
    found = sorted((test["attempts"][0]["outcome"], function(test)) for test in tests)
    assert found == sorted((outcome, name) for outcome, names in FIRST_OUTCOMES.items() for name in names)
    for test in tests:
        first = test["attempts"][0]["outcome"]
        assert test["verdict"] == (first if first in ("passed", "skipped") else "failed"), test["id"]
    cases = ran.junit.findall(".//testcase")
    assert len(cases) == len(tests)
    red = [case for case in cases if case.find("failure") is not None or case.find("error") is not None]
    assert len(red) == sum(test["verdict"] == "failed" for test in tests)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("endings")).copy(SUITE).jr("run", "-j4", "--isolation", "test")


def test_each_ending_has_its_outcome(ran):
    check_endings(ran)


def test_a_crash_and_a_hang_come_with_their_stacks(ran):
    for name in ("test_segfaults", "test_hangs", "test_raises_keyboard_interrupt"):
        attempt = ran.tests[name]["attempts"][0]
        assert f"in {name}" in attempt["detail"]
        assert attempt["position"] > 0
    assert "SIGSEGV" in ran.tests["test_segfaults"]["attempts"][0]["message"]
    assert "SIGKILL" in ran.tests["test_is_killed"]["attempts"][0]["message"]


def test_the_retry_of_a_hang_with_signals_blocked_comes_with_its_stack(project):
    project.write("test_it.py", (SUITE / "test_endings.py").read_text())
    ran = project.jr("run", "test_it.py::test_hangs_with_signals_blocked", "--timeout", "1")
    assert "in test_hangs_with_signals_blocked" in ran.results["tests"][0]["attempts"][1]["detail"]


def test_the_fixtures_of_a_test_that_hung_are_torn_down(ran):
    assert (ran.out.parent / "torn-down").exists()


def test_the_phase_of_a_fixture_error_is_recorded(ran):
    for scope in SCOPES:
        assert ran.tests[f"test_setup_error[{scope}]"]["attempts"][0]["phase"] == "setup"
    failed = [test for test in ran.results["tests"] if "teardown_error" in test["id"] and test["verdict"] == "failed"]
    assert [test["attempts"][0]["phase"] for test in failed] == ["teardown"] * len(SCOPES)


def test_leaked_children_are_gone_even_with_a_new_session_and_no_environment(ran):
    pids = (ran.out.parent / "leaked").read_text().split()
    assert len(pids) == 2
    assert not any(map(is_running, pids))


def test_all_output_is_kept(ran):
    assert (ran.out / ran.tests["test_writes_much"]["attempts"][0]["log"]).stat().st_size == 100 << 20
    assert "nul \0 colour  invalid" in ran.log("test_writes_garbage")


def test_ids_reach_no_shell(ran):
    assert "test_odd_id[$(touch pwned)]" in ran.tests
    assert not (ran.out.parent / "pwned").exists()


def test_a_failure_with_forbidden_output_is_not_retried(ran):
    assert ran.outcomes("test_races") == ["failed"]


def check_endings_in_shared_sessions(project, *args):
    # A wide fixture's teardown error is then no test's own.
    ran = project.jr("run", "-j2", *args, "--", "-k", "not teardown_error and not writes_much")
    left_out = ("test_teardown_error", "test_writes_much")
    expected = [(outcome, name) for outcome, names in FIRST_OUTCOMES.items() for name in names if name not in left_out]
    assert sorted((test["attempts"][0]["outcome"], function(test)) for test in ran.results["tests"]) == sorted(expected)


def test_endings_are_the_same_when_tests_share_a_process(project):
    check_endings_in_shared_sessions(project.copy(SUITE))


def test_a_skip_on_retry_is_no_pass(project):
    ran = project.copy(SUITE).jr("run", "test_endings.py::test_skips_on_retry")
    assert (ran.status, ran.outcomes("test_skips_on_retry")) == (1, ["failed", "skipped"])
