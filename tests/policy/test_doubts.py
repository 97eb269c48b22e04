"""A process in which something has failed skips the rest of its tests, as a framework that could not boot does."""

from datetime import date
from random import Random

import pytest

from jenkins_resilient.events import AttemptFinished, JobEnded
from jenkins_resilient.model import Attempt, Case, Isolation, Outcome, Plan, QuarantineEntry, Rule, RunRecord
from jenkins_resilient.policy.scheduling.scheduler import Scheduler
from jenkins_resilient.policy.shards.merging import owed_retries, with_retries

FILE = (Case("file", container=True),)
MANY = {f"t{number}": "p" for number in range(20)}


class Suite:
    """Each test acts out its letters when it really runs, repeating the last: pass, fail, skip, or x for disabled."""

    def __init__(self, scripts, cases=None, k=3, quarantined=(), part_batch="", **terms):
        self.scripts, self.part_batch = scripts, part_batch
        cases = cases or tuple(Case(name, batch="process") for name in scripts)
        entries = tuple(QuarantineEntry(name, "known", date(2020, 1, 1), 9) for name in quarantined)
        self.plan = Plan("run", "pretend", cases, k, attempts_fixed=True, quarantine=entries, **terms)
        self.runs, self.jobs, self.spoiled = dict.fromkeys(scripts, 0), 0, False

    def attempt(self, name):
        letter = self.scripts[name][min(self.runs[name], len(self.scripts[name]) - 1)]
        if self.spoiled or letter in "sx":
            return Attempt(Outcome.SKIPPED, 0.0, static=letter == "x")
        self.runs[name] += 1
        self.spoiled = letter == "f"
        return Attempt(Outcome.FAILED if self.spoiled else Outcome.PASSED, 1.0)

    def event(self, job, case):
        if not case.container:
            return AttemptFinished(job.id, case.id, self.attempt(case.id))
        parts = [(Case(name, parent=case.id, batch=self.part_batch), self.attempt(name)) for name in self.scripts]
        return AttemptFinished(job.id, case.id, Attempt(Outcome.PASSED, 1.0), tuple(parts))

    def run(self, plan=None, **options):
        scheduler = Scheduler(plan or self.plan, 1, Random(0), **options)
        for now in range(0, 10_000, 10):
            for job in scheduler.jobs(now):
                self.jobs, self.spoiled = self.jobs + 1, False
                for assignment in job.assignments:
                    scheduler.record(self.event(job, assignment.case))
                scheduler.end(JobEnded(job.id), now)
            if scheduler.done:
                tests, containers = scheduler.ledger.results("cut short")
                self.verdicts = {test.id: test.verdict for test in tests}
                return RunRecord("run", "pretend", 0, 0, self.plan.max_attempts, tuple(tests), tuple(containers))
        raise AssertionError("the run does not end")


@pytest.mark.parametrize("cases", [None, FILE])
def test_many_skips_after_a_flake_cost_one_job_and_are_passes(cases):
    suite = Suite({"boot": "fp", **MANY, "assumes": "s"}, cases)
    assert suite.run().green
    assert suite.verdicts == {"boot": "flaky", **dict.fromkeys(MANY, "passed"), "assumes": "skipped"}
    assert suite.jobs == 3


@pytest.mark.parametrize("cases", [None, FILE])
def test_a_broken_test_cannot_hide_behind_a_flake_and_has_all_its_attempts(cases):
    suite = Suite({"boot": "fp", "broken": "f"}, cases)
    assert not suite.run().green
    assert (suite.verdicts["broken"], suite.runs["broken"]) == ("failed", 3)


def test_a_disabled_test_and_a_skip_before_the_failure_cost_nothing():
    suite = Suite({"assumes": "s", "boot": "fp", "off": "x"}, FILE)
    assert (suite.run().green, suite.jobs) == (True, 2)


@pytest.mark.parametrize(("script", "green"), [("p", True), ("f", False)])
def test_skips_after_a_quarantined_failure_run_without_it_even_with_one_attempt(script, green):
    suite = Suite({"boot": "f", **MANY, "last": script}, FILE, k=1, quarantined=["boot"], part_batch="file")
    assert (suite.run().green, suite.jobs, suite.runs["boot"], suite.runs["last"]) == (green, 2, 1, 1)


def test_a_test_that_may_not_be_retried_is_not_repeated_for_the_sake_of_a_skip():
    suite = Suite({"once": "p", "boot": "fp", "later": "p"}, FILE, rules=(Rule(tests="once", retry=False),))
    assert (suite.run().green, suite.runs["once"], suite.runs["later"]) == (True, 1, 1)


@pytest.mark.parametrize(("quarantined", "verdict"), [((), "skipped"), (["first"], "not_run")])
def test_a_test_that_builds_on_a_failed_one_is_never_green(quarantined, verdict):
    cases = (Case("first", group="chain"), Case("second", group="chain"))
    suite = Suite({"first": "f", "second": "p"}, cases, quarantined=quarantined)
    assert (suite.run().green, suite.verdicts["second"]) == (False, verdict)


def test_a_build_that_is_red_for_sure_spends_few_jobs_on_skips():
    suite = Suite({"boot": "f", **MANY}, FILE, k=1)
    assert (suite.run().green, suite.jobs) == (False, 6)


@pytest.mark.parametrize("cases", [None, FILE])
@pytest.mark.parametrize("k", [1, 3])
def test_a_shard_can_leave_its_skips_to_the_merge(cases, k):
    suite = Suite({"boot": "f", "broken": "f"}, cases, k=k, quarantined=["boot"])
    first = suite.run(retries=False)
    assert (first.green, suite.verdicts["broken"]) == (False, "not_run")
    plan, earlier = owed_retries(suite.plan, first)
    merged = with_retries(suite.plan, first, suite.run(plan, earlier=earlier))
    assert (merged.green, suite.verdicts["broken"], suite.runs["broken"]) == (False, "failed", k)


def test_no_run_is_green_unless_each_test_had_its_turn():
    for seed in range(500):
        random = Random(seed)
        scripts = {f"t{n}": random.choice(["p", "p", "fp", "ffp", "pfp", "f", "s", "x"]) for n in range(6)}
        cases = random.choice([None, FILE, tuple(Case(name, "file") for name in scripts)])
        isolation, quarantined = random.choice(list(Isolation)), random.sample(list(scripts), 3)
        suite = Suite(scripts, cases, random.randint(1, 4), quarantined, random.choice(["", "b"]), isolation=isolation)
        if suite.run().green:
            assert all(suite.runs[name] for name, script in scripts.items() if script not in "sx"), seed
