import random

import pytest
from msgspec.structs import replace

from jenkins_resilient.model import WINDOW, Attempt, Case, Outcome, Phase, TestResult, Verdict
from jenkins_resilient.policy.history.flakiness import evidence_of
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.recording import DAY, ImportedRun, history_of_imports, merged, with_imports
from tests.policy.making import START, case, history_of, latest, past_of, recorded, result, run

STRIKE = Attempt(Outcome.TIMED_OUT, 10.0, learned=True)


def test_the_window_keeps_the_latest_runs_and_forgets_the_rest():
    history = history_of(t="F" * 10 + "P" * (WINDOW - 1) + "K")
    assert history.tests["t"].marks == b"P" * (WINDOW - 1) + b"K"
    assert len(history.times) == WINDOW


def test_recording_a_run_again_changes_nothing():
    history, record = history_of(a="PP", b="PP"), run(result("a", "K"))
    assert recorded(record, record, history=history, scope=("",)) == recorded(record, history=history, scope=("",))


def test_a_broken_branch_a_skip_and_a_lost_job_are_no_evidence():
    assert evidence_of(past_of("PKP" + "F" * 30 + "SNP")) == evidence_of(past_of("PKPP"))


def test_a_strike_of_a_learned_limit_is_neither_a_flake_nor_a_failure():
    passed = TestResult("t", Verdict.FLAKY, (STRIKE, Attempt(Outcome.PASSED, 12.0)), case("t"), excused=True)
    aborted = TestResult("t", Verdict.FAILED, (STRIKE,), case("t"), unconfirmed=True)
    past = recorded(run(passed), run(aborted, aborted=15)).tests["t"]
    assert (past.marks, past.durations(9)) == (b"P", [12.0])


def test_only_the_passing_attempt_is_timed_and_without_shared_fixtures():
    history = recorded(run(result("t", "K", 5.0, shared_seconds=4.5)), run(result("t", "F")))
    assert history.tests["t"].durations(9) == [0.5]


@pytest.mark.parametrize("seed", range(20))
def test_merging_is_idempotent_and_in_any_order_equals_recording_every_run(seed):
    chance = random.Random(seed)
    runs = [
        run(
            *(
                result(test, chance.choice("PPPKFS3"), waits=(("w", chance.random()),))
                for test in chance.sample("abc", 2)
            )
        )
        for _ in range(chance.choice([5, 300]))
    ]
    fork = len(runs) - chance.choice([1, 3, 12, 300])
    sides = [chance.choice([(0,), (1,), (0, 1)]) if index >= fork else (0, 1) for index in range(len(runs))]
    one, other = (
        recorded(*(each for each, side in zip(runs, sides, strict=True) if index in side), scope=()) for index in (0, 1)
    )
    both = merged(one, [other])
    assert both == merged(other, [one]) == merged(both, [one, other, both]) == recorded(*runs, scope=())


def test_a_merge_does_not_bring_back_the_streak_from_before_an_edit():
    before = history_of(t="P" * 60)
    after = recorded(run(result(case("t", "v2"))), history=before)
    for both in (merged(before, [after]), merged(after, [before])):
        assert (both.tests["t"].source, both.tests["t"].streak, len(both.tests["t"].marks)) == ("v2", 1, 61)


def test_a_deleted_test_stops_counting_at_once_and_is_forgotten_later():
    history = recorded(run(result("kept")), history=history_of(kept="PP", deleted="KK"), scope=("",))
    assert (list(history.suite), len(history.tests)) == (["kept"], 2)
    assert "deleted" in recorded(run(result("deleted")), history=history, scope=()).suite
    later = [run(result("kept"), at=latest(history) + day * DAY) for day in range(1, 60)]
    assert list(recorded(*later, history=history, scope=("",)).tests) == ["kept"]


def test_a_run_of_a_folder_notices_deletions_only_in_that_folder():
    history = recorded(run(*map(result, ["a/x.py::kept", "a/x.py::deleted", "ab/y.py::other"])))
    history = recorded(run(result("a/x.py::kept")), history=history, scope=("a/", "a::"))
    assert list(history.suite) == ["a/x.py::kept", "ab/y.py::other"]


def test_merged_shards_notice_a_deletion_after_a_few_runs():
    history = recorded(*(run(result("a"), result("b")) for _ in range(5)), history=history_of(a="P", b="P", c="P"))
    assert list(history.suite) == ["a", "b"]


@pytest.mark.parametrize(
    ("tests", "fields", "scope"),
    [
        ("ab", {}, ()),
        ("a", {}, None),
        ("ab", {"left_out": 1}, ("",)),
        ("ab", {"aborted": 2}, ("",)),
        ("xyz", {"framework": "go"}, ("",)),
    ],
)
def test_a_run_of_a_subset_loses_nothing(tests, fields, scope):
    before = history_of(a="P", b="P", c="K")
    after = recorded(*(run(*map(result, tests), **fields) for _ in range(80)), history=before, scope=scope)
    assert after.suite["c"] == before.suite["c"]


def test_a_file_that_fails_to_load_is_no_test_and_deletes_none():
    broken = TestResult("b.py", Verdict.FAILED, (Attempt(Outcome.FAILED, 0, phase=Phase.COLLECT),), Case("b.py"))
    history = recorded(run(result("a"), broken), history=history_of(a="P", b="P"), scope=("",))
    assert list(history.suite) == ["a", "b"]


def imported(history, *letters):
    test = Case("m::t", classname="m", name="t")
    runs = [ImportedRun(f"i{index}", index + 1.0, [result(test, letter)]) for index, letter in enumerate(letters)]
    return with_imports(history, history_of_imports(runs, START), START)


def test_an_imported_past_joins_the_test_of_that_junit_name_in_any_order():
    native = run(result(case("m.py::t", classname="m", name="t")))
    first = recorded(native, history=imported(History(), "K", "F"))
    histories = (first, imported(first, "K", "F"), imported(recorded(native), "K", "F"))
    for history in (*histories, merged(recorded(native), [imported(History(), "K", "F")])):
        assert {test: past.marks for test, past in history.tests.items()} == {"m.py::t": b"KFP"}


def test_an_imported_past_is_not_handed_to_one_of_two_tests_that_share_its_name():
    twin = case("one", classname="m", name="t")
    history = recorded(run(result(twin), result(replace(twin, id="two"))), history=imported(History(), "K"))
    assert history.tests["one"].marks == history.tests["two"].marks == b"P"
