"""Settings about a whole execution, and paths on another drive."""

import ntpath
from types import SimpleNamespace

import pytest

from jenkins_resilient.frameworks.maven.demands import Tally, is_serial, max_failures, replaced
from jenkins_resilient.frameworks.maven.forks import Execution
from jenkins_resilient.frameworks.protocol import Reading
from jenkins_resilient.model import Attempt, Case, Outcome
from jenkins_resilient.store import files

FLAKE = [("a", Outcome.FAILED), ("b", Outcome.PASSED), ("a", Outcome.PASSED)]


def execution(**settings):
    return Execution("/shop", "shop:shop", "default-test", "3.5.4", **settings)


@pytest.mark.parametrize(
    ("settings", "jobs", "named"),
    [
        ({"fail_on_flake_count": 1}, FLAKE, "failOnFlakeCount"),
        ({"fail_on_flake_count": 2}, FLAKE, None),
        ({"fail_if_no_tests": True}, [], "failIfNoTests"),
        ({"fail_if_no_tests": True}, FLAKE, None),
        ({"forked_process_timeout_in_seconds": 5}, FLAKE, "forkedProcessTimeoutInSeconds"),
        ({"forked_process_timeout_in_seconds": 7}, FLAKE, None),
    ],
)
def test_an_execution_is_judged_over_all_its_jobs(settings, jobs, named):
    tally, judged = Tally(), execution(**settings)
    for test, outcome in jobs:
        tally.add(judged, [Reading(Case(test), Attempt(outcome, 3.0))], 4.0)
    assert [named in problem.message for problem in tally.problems(judged, whole=True)] == [True] * bool(named)


@pytest.mark.parametrize(
    ("count", "jobs", "serial"), [("0", 4, True), ("1", None, True), ("1", 4, False), ("", None, False)]
)
def test_a_project_that_asks_for_one_jvm_gets_one_slot(count, jobs, serial):
    assert is_serial(execution(fork_count=count), jobs) is serial


def test_an_order_by_name_holds_in_one_slot_and_is_named_where_it_does_not():
    ordered = execution(run_order="alphabetical")
    assert (is_serial(ordered, None), list(replaced(ordered, None))) == (True, [])
    assert (is_serial(ordered, 4), "runOrder" in next(replaced(ordered, 4))) == (False, True)


@pytest.mark.parametrize(("limit", "over"), [(12, True), (14, False)])
def test_the_time_that_classes_take_to_set_up_counts_but_that_of_a_jvm_only_once(limit, over):
    tally, judged = Tally(), execution(forked_process_timeout_in_seconds=limit)
    for job in ({"A": 9.0, "B": 2.0}, {"C": 9.0, "D": 2.0}):
        classes = [Reading(Case(name, container=True), Attempt(Outcome.PASSED, job[name])) for name in job]
        tally.add(judged, classes, 11.0)
    assert bool(list(tally.problems(judged, whole=True))) is over


def test_a_test_that_took_its_class_down_is_one_flake():
    tally, judged = Tally(), execution(fail_on_flake_count=2)
    for outcome in (Outcome.CRASHED, Outcome.PASSED):
        attempt = Attempt(outcome, 1.0)
        tally.add(judged, [Reading(Case("A", container=True), attempt, parts=(Reading(Case("A::a"), attempt),))], 1.0)
    assert not list(tally.problems(judged, whole=True))


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath))
    assert files.relative(r"C:\maven\mvn.cmd", r"D:\shop") == r"C:\maven\mvn.cmd"
    assert files.relative(r"D:\shop\mvnw.cmd", r"D:\shop\core") == r"..\mvnw.cmd"


def test_the_lowest_count_of_failures_to_skip_after_limits_the_run():
    assert max_failures(execution(skip_after_failure_count=count) for count in (0, 5, 2)) == 2
    assert max_failures([execution()]) == 0
