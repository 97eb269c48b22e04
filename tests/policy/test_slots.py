"""`-j auto` and the telling of collisions, with the real scheduler on a pretend machine."""

from dataclasses import dataclass, field
from random import Random

import pytest
from msgspec.structs import replace

from jenkins_resilient.events import AttemptFinished, JobEnded, MoreWanted
from jenkins_resilient.model import (
    Attempt,
    Bound,
    Case,
    Isolation,
    Outcome,
    Plan,
    RunRecord,
    SlotChoice,
    TestResult,
    Verdict,
)
from jenkins_resilient.policy.scheduling.scheduler import Scheduler
from jenkins_resilient.policy.slots import choices
from jenkins_resilient.policy.slots.auto import AutoScheduler
from jenkins_resilient.policy.slots.collisions import colliding
from jenkins_resilient.policy.slots.tuner import Tuner

STEP = 0.05
GIGABYTE = 1 << 30
START_CPU_SECONDS = 0.4


@dataclass
class Session:
    job: object
    owed: list
    computing: float = START_CPU_SECONDS
    waiting: float = 0.0
    began: float | None = None
    company: set = field(default_factory=set)


@dataclass
class Machine:
    """Each test computes and then waits. The CPUs are shared evenly, and so is a service with a `capacity`."""

    tests: int = 400
    computes: float = 0.01
    waits: float = 1.0
    cpus: int = 2
    other_work: float = 0.0
    capacity: int = 1000
    memory: int = 64 * GIGABYTE
    fails: object = lambda test, company, random: False
    seed: int = 0

    def run(self, before=None, *, fixed=0):
        """Run the suite once, and return the choice that it leaves."""
        cases = tuple(Case(str(number), f"file{number // 40}") for number in range(self.tests))
        estimates = dict.fromkeys((case.id for case in cases), self.computes + self.waits) if before else {}
        plan = Plan("run", "pytest", cases, 6, sessions=True, estimates=estimates, slot_choice=before)
        most = choices.most_slots(self.cpus, before)
        self.first = choices.first_slots(plan, self.cpus, most)
        tuner = None if fixed else Tuner(self.first, most, self.cpus)
        self.random, self.sessions, self.now, self.idle, self.most_jobs = Random(self.seed), [], 0.0, [], 0
        if fixed:
            scheduler = Scheduler(plan, fixed, self.random)
        else:
            scheduler = AutoScheduler(plan, self.first, self.random, tuner=tuner, gauge=self._gauge)
        while not scheduler.done:
            self._step(scheduler)
        tests = tuple(scheduler.ledger.results("")[0])
        self.record = RunRecord(
            "run", "pytest", 0, self.now, 6, tests, slots=self.most_jobs, parallel=self.most_jobs > 1
        )
        return choices.choose(self.record, tuner, before, self.cpus)

    def _gauge(self):
        idle, self.idle = sum(self.idle) / max(1, len(self.idle)), []
        return idle, self.memory - GIGABYTE * len(self.sessions)

    def _step(self, scheduler):
        self.sessions += [Session(job, list(job.assignments)) for job in scheduler.jobs(self.now)]
        self.most_jobs = max(self.most_jobs, len(self.sessions))
        wanted = self.other_work + sum(session.computing > 0 for session in self.sessions)
        served = sum(session.computing <= 0 for session in self.sessions)
        self.now, used = self.now + STEP, self.other_work
        for session in list(self.sessions):
            session.company |= {int(other.owed[0].case.id) for other in self.sessions if other is not session}
            if session.computing > 0:
                share = STEP * min(1, self.cpus / wanted)
                session.computing, used = session.computing - share, used + share / STEP
            else:
                session.waiting -= STEP * min(1, self.capacity / served)
            if session.computing <= 0 and session.waiting <= 0:
                self._go_on(session, scheduler)
        self.idle.append(max(0.0, self.cpus - used))

    def _go_on(self, session, scheduler):
        job = session.job
        if session.began is not None:
            test = session.owed.pop(0).case.id
            outcome = Outcome.FAILED if self.fails(int(test), session.company, self.random) else Outcome.PASSED
            scheduler.hear(AttemptFinished(job.id, test, Attempt(outcome, self.now - session.began)), self.now)
        if not session.owed and job.extensible:
            scheduler.hear(MoreWanted(job.id, 1), self.now)
            ((_, session.owed),) = scheduler.answers(self.now)
        if session.owed:
            session.began, session.company = self.now, set()
            session.computing, session.waiting = self.computes, self.waits * self.random.uniform(0.8, 1.2)
        else:
            self.sessions.remove(session)
            scheduler.hear(JobEnded(job.id), self.now)

    def seconds_with(self, slots):
        self.run(fixed=slots)
        return self.now

    @property
    def flaky(self):
        return self.record.counts[Verdict.FLAKY]


def one_database(test, company, random):
    return bool(company) and random.random() < 0.8


def one_port(test, company, random):
    return test % 4 == 0 and any(other % 4 == 0 for other in company)


@pytest.mark.parametrize(
    ("workers", "cpu_seconds", "flakes", "wanted"), [(1, 2, 0, 4), (4, 10, 0, 6), (4, 20, 0, 3), (8, 2, 3, 4)]
)
def test_a_tool_s_own_workers_grow_into_idle_cpus_and_shrink_after_flakes(workers, cpu_seconds, flakes, wanted):
    attempts = (Attempt(Outcome.FAILED, 1.0), Attempt(Outcome.PASSED, 1.0))
    tests = [TestResult(str(n), Verdict.FLAKY, attempts, Case(str(n))) for n in range(flakes)]
    tests += [TestResult(str(n), Verdict.PASSED, attempts[1:], Case(str(n))) for n in range(flakes, 50)]
    record = RunRecord("run", "playwright", 0.0, 10.0, 2, tuple(tests), slots=workers)
    assert choices.choose_workers(record, 1, None, 2, cpu_seconds).slots == wanted


def test_tests_that_wait_get_slots_up_to_the_cap_and_the_next_run_starts_there():
    machine = Machine()
    usual = machine.seconds_with(2)
    choice = machine.run()
    assert (machine.first, machine.most_jobs, choice.slots, choice.bound) == (2, 32, 32, Bound.CAP)
    assert machine.now < usual / 8
    machine.run(choice)
    assert machine.first == 32


def test_tests_that_compute_get_one_slot_for_each_cpu():
    machine = Machine(100, computes=0.5, waits=0.0, cpus=4)
    choice = machine.run()
    assert (machine.most_jobs, choice.slots, choice.bound) == (4, 4, Bound.CPUS)


def test_a_little_work_repays_no_further_start():
    machine = Machine(20, waits=0.05)
    assert (machine.run().bound, machine.most_jobs) == (Bound.WORK, 2)


def test_other_work_on_the_machine_is_left_its_cpus():
    machine = Machine(400, other_work=2.0)
    assert (machine.run().bound, machine.most_jobs) == (Bound.CPUS, 2)
    assert machine.run(SlotChoice(32, Bound.CAP, 2)).slots == 2


def test_memory_is_never_used_up():
    machine = Machine(memory=8 * GIGABYTE)
    assert machine.run().bound is Bound.MEMORY
    assert 4 < machine.most_jobs < 8


def test_no_slot_is_added_once_a_service_makes_the_tests_slower():
    machine = Machine(waits=0.3, capacity=4)
    choice = machine.run()
    assert choice.bound is Bound.SLOWER and 4 <= choice.slots < 32
    assert machine.run(choice).slots == machine.most_jobs == choice.slots


@pytest.mark.parametrize("cpus", [2, 16])
def test_with_one_database_it_steps_down_to_one_slot_and_remembers_that_for_a_while(cpus):
    machine = Machine(200, waits=0.2, cpus=cpus, fails=one_database)
    choice = machine.run()
    assert (choice.slots, choice.bound, machine.record.green) == (1, Bound.COLLISIONS, True)
    machine.tests = 10
    for _ in range(choices.BINDING_RUNS):
        choice = machine.run(choice)
        assert (machine.most_jobs, machine.flaky) == (1, 0)
    assert choices.most_slots(cpus, choice) > 1


def test_a_shared_port_gives_fewer_flakes_than_with_fixed_slots():
    machine = Machine(fails=one_port)
    machine.run(fixed=16)
    flaky = machine.flaky
    assert machine.run().bound is Bound.COLLISIONS
    assert machine.flaky < flaky / 2


def test_tests_that_are_simply_broken_are_no_collision():
    machine = Machine(200, fails=lambda test, *_: 40 <= test < 60)
    choice = machine.run()
    assert (choice.binding_runs, colliding(machine.record)) == (0, ())


@pytest.mark.parametrize("fails", [one_database, one_port])
def test_a_run_with_fixed_slots_tells_collisions_and_a_clean_one_lifts_the_limit(fails):
    machine = Machine(120, waits=0.2, fails=fails)
    choice = machine.run(fixed=16)
    assert len(colliding(machine.record)) == machine.flaky > 10
    machine.fails = Machine.fails
    assert machine.run(choice, fixed=8) == SlotChoice(8, Bound.GIVEN, 2)


def test_company_counts_for_each_attempt_and_not_for_its_whole_job():
    cases = tuple(Case(f"{file}{number}", file) for file in "ab" for number in range(2))
    scheduler = Scheduler(Plan("run", "pytest", cases, 1, isolation=Isolation.FILE), 2, Random(0))
    first, second = scheduler.jobs(0.0)
    for job in (first, second):
        for assignment in job.assignments:
            scheduler.hear(AttemptFinished(job.id, assignment.case.id, Attempt(Outcome.FAILED, 1.0)), 1.0)
        scheduler.hear(JobEnded(job.id), 1.0)
    entries = scheduler.ledger.entries
    assert [entries[each.case.id].test.attempts[0].concurrent for each in second.assignments] == [True, False]


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3])
def test_flakes_of_their_own_are_not_called_collisions(rate):
    for seed in range(10):
        machine = Machine(150, waits=0.1, seed=seed, fails=lambda _, __, random: random.random() < rate)
        machine.run(fixed=8)
        assert not colliding(machine.record)


def test_a_merge_keeps_the_lowest_limit_of_its_shards_or_else_the_most_slots():
    few, many = SlotChoice(3, Bound.WORK, 2), SlotChoice(9, Bound.CPUS, 2)
    limit = replace(many, slots=4, binding_runs=1)
    assert (choices.most_careful([few, None, many]), choices.most_careful([few, limit, many])) == (many, limit)
