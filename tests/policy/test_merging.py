"""The merge's proof, on records made by hand."""

from random import Random

import pytest
from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.model import Attempt, Case, Outcome, Plan, Problem, RunRecord, TestResult, Verdict
from jenkins_resilient.policy.shards.merging import Delivery, admit, merge, owed_retries, with_retries
from jenkins_resilient.policy.shards.splitting import Shard

PASS, FAIL = Attempt(Outcome.PASSED, 1.0), Attempt(Outcome.FAILED, 1.0)
BOX = Case("box", container=True)
PLAN = Plan("run", "jest", (Case("a"), BOX, Case("c")), 3, raised={"c": 9})
SHARDS = (Shard(("a", "c"), 2.0), Shard(("box",), 1.0))


def result(case, verdict=Verdict.PASSED, *attempts):
    case = Case(case) if isinstance(case, str) else case
    return TestResult(case.id, verdict, attempts or (PASS,), case)


ONE = RunRecord("run", "jest", 100.0, 5.0, 3, (result("a"), result("c")), shard=1)
TWO = RunRecord("run", "jest", 102.0, 9.0, 4, (result(Case("in", parent="box")),), (result(BOX),), shard=2)


def merged(*records, plan=PLAN):
    deliveries = [Delivery(f"folder{number}", record) for number, record in enumerate(records)]
    admitted, problems = admit(plan, len(SHARDS), 99.0, deliveries)
    record = merge(plan, SHARDS, [delivery.record for delivery in admitted.values()], 200.0)
    return replace(record, problems=(*problems, *record.problems))


def test_whole_shards_make_one_green_record_in_the_plans_order_and_a_copy_counts_once():
    record = merged(TWO, ONE, TWO)
    assert record.green
    assert [(test.id, test.attempts[0].shard) for test in record.tests] == [("a", 1), ("in", 2), ("c", 1)]
    assert (record.started, record.seconds, record.max_attempts, record.raised) == (100, 11, 4, {"c": 9})


@pytest.mark.parametrize(
    ("records", "said"),
    [
        ([ONE], "shard 2 of 2 is missing"),
        ([], "shard 1 of 2 is missing"),
        ([ONE, replace(TWO, run_id="other", started=50.0)], "folder1 is stale: it holds shard 2 of an earlier plan"),
        ([ONE, TWO, replace(TWO, run_id="other")], "folder2 is foreign: it holds shard 2 of another plan"),
        ([ONE, TWO, replace(TWO, shard=3)], "folder2 is foreign"),
        ([ONE, replace(TWO, shard=0)], "folder1 is foreign: it holds the results of a whole run"),
        ([ONE, TWO, replace(ONE, seconds=6.0)], "shard 1 ran twice, in folder0 and in folder2"),
        ([replace(ONE, tests=ONE.tests[:1]), TWO], "shard 1 is truncated, with no verdict: c"),
        ([ONE, replace(TWO, containers=())], "shard 2 is truncated, with no verdict: box"),
        ([replace(ONE, tests=ONE.tests * 2), TWO], "shard 1 has more than one verdict: a, c"),
        ([ONE, replace(TWO, tests=(*TWO.tests, result("a")))], "shard 2 has results that were not planned for it: a"),
        ([ONE, replace(TWO, tests=(result(Case("a", parent="box")),))], "more than one shard has a verdict for a"),
        ([replace(ONE, tests=(result("a", Verdict.PASSED, FAIL), result("c"))), TWO], "do not bear out: a"),
        ([replace(ONE, tests=(result("a"),), containers=(result("c"),)), TWO], "do not bear out: c"),
        ([ONE, replace(TWO, problems=(Problem("teardown failed"),))], "shard 2: teardown failed"),
    ],
)
def test_what_breaks_the_proof_is_red_and_named(records, said):
    record = merged(*records)
    assert record.exit_status == ExitStatus.RED
    assert said in "\n".join(problem.message for problem in record.problems)


def test_an_aborted_shard_aborts_the_run_even_if_all_its_tests_passed():
    assert merged(ONE, replace(TWO, aborted=15)).exit_status == 143


def test_the_plans_own_trouble_and_a_problem_of_every_shard_are_counted_once():
    plan = replace(PLAN, settled=(result("broken.js", Verdict.FAILED, FAIL),), problems=(Problem("full"),))
    down = (Problem("no database", status=ExitStatus.INFRASTRUCTURE),)
    record = merged(replace(ONE, problems=down), replace(TWO, problems=down), plan=plan)
    assert [problem.message for problem in record.problems] == ["full", "shards 1, 2: no database"]
    assert (record.counts[Verdict.FAILED], record.exit_status) == (1, ExitStatus.INFRASTRUCTURE)


def test_containers_that_hold_no_test_at_all_are_not_green():
    plan = replace(PLAN, cases=(BOX,))
    record = merge(plan, SHARDS[1:], [replace(TWO, tests=(), shard=1)], 0.0)
    assert record.exit_status == ExitStatus.NO_TESTS


def test_however_records_are_damaged_each_planned_test_has_one_verdict_and_green_needs_them_all():
    random = Random(3)
    for _ in range(500):
        pool = [*ONE.tests, *TWO.tests, result("stranger")]
        one = replace(ONE, tests=tuple(random.choices(pool, k=random.randint(1, 3))))
        record = merged(*random.sample([one, TWO], random.randint(1, 2)))
        ids = [test.id for test in (*record.tests, *record.containers)]
        assert [ids.count(case.id) for case in PLAN.cases] == [1, 1, 1]
        assert not record.green or sorted(test.id for test in one.tests) == ["a", "c"]


def test_retries_are_owed_only_for_failures_and_a_missing_shard_does_not_cut_them_short():
    assert owed_retries(PLAN, merged(ONE, TWO)) is None
    failing = replace(ONE, tests=(result("a", Verdict.FAILED, FAIL), result("c")))
    assert owed_retries(PLAN, merged(failing, replace(TWO, aborted=15))) is None
    plan, earlier = owed_retries(PLAN, first := merged(failing))
    assert [case.id for case in plan.cases] == [test.id for test in earlier] == ["a"]
    again = replace(ONE, started=300.0, tests=(result("a", Verdict.FLAKY, FAIL, PASS),))
    record = with_retries(PLAN, first, again)
    assert [test.verdict for test in record.tests] == [Verdict.FLAKY, Verdict.NOT_RUN, Verdict.PASSED]
    assert not record.green


def test_a_retry_brings_along_the_container_and_the_tests_that_share_the_job():
    plan = replace(PLAN, cases=(Case("a", group="g"), BOX, Case("c", group="g")))
    one = replace(ONE, tests=(result("a"), result("c", Verdict.FAILED, FAIL)))
    two = replace(TWO, tests=(*TWO.tests, result(Case("bad", parent="box"), Verdict.FAILED, FAIL)))
    again, earlier = owed_retries(plan, merged(one, two, plan=plan))
    assert (again.cases, [test.id for test in earlier]) == (plan.cases, ["a", "in", "bad", "c", "box"])
