"""Drives the real scheduler with a pretend executor that fails in every way, and checks the promises as it goes."""

import heapq
from collections import Counter
from random import Random

from msgspec.structs import replace

from jenkins_resilient.events import AttemptFinished, EndingFailed, JobEnded, JobLost, MoreWanted
from jenkins_resilient.model import (
    Attempt,
    Baseline,
    Case,
    Conclusion,
    Isolation,
    Outcome,
    Plan,
    Rule,
    RunRecord,
    Suspicion,
    Tally,
    Verdict,
)
from jenkins_resilient.policy.scheduling.scheduler import Scheduler

FAILURES = [Outcome.FAILED, Outcome.CRASHED, Outcome.TIMED_OUT]
UNMARKED = {**dict.fromkeys(["doubtful", "apart", "unfair", "hung", "outage", "spoiled"], False), "overhead": 0.0}


class World:
    """`behave(assignment or case)` gives an attempt; the rates are for faults that are no test's doing."""

    def __init__(self, plan, slots, random, behave, *, lost=0.0, silent=0.0, noise=0.0, endings=0.0, **options):
        self.plan, self.random, self.behave = plan, random, behave
        self.lost, self.silent, self.noise, self.endings = lost, silent, noise, endings
        self.scheduler = Scheduler(plan, slots, random, **options)
        self.slots, self.now = slots, 0.0
        self.jobs, self.starts, self.truth = [], [], {}
        self.running, self.waiting = {}, {}
        self.repeats, self.examinable = {}, self.scheduler.ledger.entries.values() if plan.baselines else ()
        self.crowded, self.last_job, self.notices = set(), {}, []

    def attempt(self, job, case, assignment):
        if self.scheduler.ledger.rulebook.terms(case).alone and not case.parent:
            assert all(other.place == job.place for other, _ in self.running.values()), "a test did not run alone"
        attempt = self.behave(case, assignment)
        self.last_job[case.id] = job.id
        examining = any(entry.examination for entry in self.examinable)
        (self.repeats if examining else self.truth).setdefault(case.id, []).append(attempt)
        return attempt

    def steps(self, job):
        queue, ran, counted = list(job.assignments), [], 0
        while queue:
            assignment = queue.pop(0)
            case = assignment.case
            fault = self.random.random()
            if fault < self.lost:
                yield JobLost(job.id, "the agent vanished")
                return
            if fault < self.lost + self.silent:
                break
            if fault > 1 - self.noise:
                other = self.random.choice(self.plan.cases)
                yield AttemptFinished(job.id + 10**6, other.id, Attempt(Outcome.PASSED, 0.0))
            attempt = self.attempt(job, case, assignment)
            inside = [Case(f"{case.id}::{n}", case.file, parent=case.id) for n in range(2)] if case.container else []
            parts = tuple((part, self.attempt(job, part, assignment)) for part in inside if not attempt.failed)
            doubting = job.may_doubt and attempt.failed and self.random.random() < 0.3
            if job.extensible and not (doubting or case.container) and (not queue or self.random.random() < 0.3):
                queue = list((yield self.request(job, queue)))
            yield AttemptFinished(job.id, case.id, attempt, parts)
            ran.append(case.id)
            counted += attempt.failed and assignment.halts_at > 0
            if attempt.outcome is Outcome.CRASHED or 0 < assignment.halts_at <= counted:
                break
            if doubting:
                queue = list((yield self.request(job, queue, doubting=True)))
        if ran and not job.retry and self.random.random() < self.endings:
            ending = Case(f"end of {job.id}", ending=True)
            attempt = Attempt(Outcome.FAILED, 0.0, shared_with=tuple(ran), unfair=self.random.random() < 0.3)
            self.truth[ending.id] = [attempt]
            yield EndingFailed(job.id, ending, attempt)
        yield JobEnded(job.id)

    def request(self, job, queue, doubting=False):
        return MoreWanted(job.id, self.random.randint(1, 4), tuple(each.case.id for each in queue), doubting)

    def hold(self, job, assignment):
        locks = self.scheduler.ledger.entries[assignment.case.id].terms.locks
        others = [held for other, held in self.running.values() if other.place != job.place]
        assert not any(locks & held for held in others), "a lock is shared"
        self.running[job.id][1].update(locks)

    def start(self, job):
        beside = [other for other, _ in self.running.values()]
        if job.beside:
            assert all(other.id in self.waiting for other in beside if other.slot == job.beside), "its slot is in use"
        if others := [other for other in beside if other.place != job.place]:
            self.crowded.update(each.id for each in (job, *others))
            for each in (each for each in (job, *others) if each.retry):
                assert not each.fresh, "a late attempt runs beside another job"
                assert not self.plan.shared_environment, "a retry shares the environment"
        assert job.slot not in [other.slot for other in beside] and 1 <= job.place <= self.slots
        self.running[job.id] = job, set()
        for assignment in job.assignments:
            self.hold(job, assignment)
        self.jobs.append(job)
        self.starts.append(self.now)

    def run(self):
        scheduler, agenda = self.scheduler, []
        for _ in range(1000 + 1000 * len(self.plan.cases)):
            for job in scheduler.jobs(self.now):
                self.start(job)
                heapq.heappush(agenda, (self.now + self.random.random(), job.id, self.steps(job), None))
            for job, answer in scheduler.answers(self.now):
                for assignment in answer:
                    self.hold(self.running[job][0], assignment)
                heapq.heappush(agenda, (self.now + self.random.random(), job, self.waiting.pop(job), answer))
            self.notices += [news for news in scheduler.news() if isinstance(news, str)]
            if scheduler.done:
                return self.record()
            if not agenda:
                assert scheduler.wake_at, "the scheduler is stuck"
                self.now = scheduler.wake_at
                continue
            self.now, job, steps, answer = heapq.heappop(agenda)
            event = steps.send(answer)
            scheduler.hear(event, self.now)
            if isinstance(event, JobEnded | JobLost):
                del self.running[job]
            elif isinstance(event, MoreWanted):
                self.waiting[job] = steps
            else:
                heapq.heappush(agenda, (self.now + self.random.random(), job, steps, None))
        raise AssertionError("the run does not end")

    def record(self):
        ledger = self.scheduler.ledger
        tests, containers = ledger.results("cut short")
        return RunRecord(
            "run",
            "pretend",
            0,
            0,
            ledger.max_attempts,
            tuple(tests),
            tuple(containers),
            problems=tuple(self.scheduler.problems),
        )


def check_examination(result, truth, green):
    found, made = result.examination, iter(truth)
    assert all(replace(each, **UNMARKED) in made for each in result.repeats), "a repeat was invented"
    if found and found.suspicion is Suspicion.REGRESSED and green:
        assert found.conclusion in (Conclusion.CLEARED, Conclusion.UNREPEATABLE), "a regression got through"
    elif result.verdict is Verdict.REGRESSED and found.suspicion is not Suspicion.REGRESSED:
        assert len(result.failures) >= 5 and any(each.outcome is Outcome.PASSED for each in result.repeats)


def chaotic_run(seed):
    """A random small suite under random faults. Raises if a promise is broken."""
    random = Random(seed)
    sessions = random.random() < 0.5
    cases = tuple(
        Case(
            f"f{number}" if container else f"f{number % 3}::t{number}",
            f"f{number}" if container else f"f{number % 3}",
            markers=frozenset(random.sample("abcdefgh", 2)),
            isolated=random.random() < 0.1,
            pinned=random.random() < 0.1,
            batch=random.choice(["", "", "jvm"]) * (not sessions),
            group=random.choice([""] * 9 + ["chain"]) * (not container),
            container=container,
        )
        for number in range(3, 3 + random.randint(1, 12))
        for container in [not sessions and random.random() < 0.15]
    )
    rules = (Rule(marker="a", lock="A"), Rule(marker="b", lock=("A", "B")), Rule(marker="c", retry=False))
    rules += random.choice([(), (Rule(marker="d", alone=True), Rule(marker="e", retry_delay=3))])
    learned = {case.id: 10.0 for case in cases if random.random() < 0.5}
    estimates = {case.id: random.random() for case in cases if random.random() < 0.5}
    isolation = random.choice(list(Isolation))
    plan = Plan(
        "run",
        "pretend",
        cases,
        random.randint(1, 5),
        sessions=sessions,
        isolation=isolation,
        rules=rules,
        learned=learned,
        estimates=estimates,
        urgent=frozenset(case.id for case in cases if random.random() < 0.2),
        max_failures=random.choice([0, 0, 0, 1, 3]),
        shared_environment=random.random() < 0.2,
    )
    if random.random() < 0.3:
        suspicions = [None, None, *Suspicion]
        baselines = {case.id: Baseline(Tally(passed=50), suspicion=random.choice(suspicions)) for case in cases}
        plan = replace(plan, baselines=baselines, significance=0.001)
    rate, message = random.choice([0, 0.05, 0.3, 0.9]), random.choice(["wrong", "connection refused"])

    def behave(case, assignment):
        if random.random() >= rate:
            return Attempt(Outcome.SKIPPED if random.random() < 0.05 else Outcome.PASSED, 1.0)
        outcome = random.choice(FAILURES)
        struck = outcome is Outcome.TIMED_OUT and assignment.learned is not None
        return Attempt(outcome, 1.0, message=message, learned=struck, final=not struck and random.random() < 0.05)

    lost, silent = random.choice([0, 0.05, 0.5]), random.choice([0, 0.05, 0.5])
    world = World(plan, random.randint(1, 4), random, behave, lost=lost, silent=silent, noise=0.1, endings=0.05)
    record = world.run()
    results = [*record.tests, *record.containers]
    endings = {test: truth for test, truth in world.truth.items() if test.startswith("end of")}
    for truth in endings.values() if record.green else ():
        assert truth[0].unfair or truth[-1].outcome is Outcome.PASSED, "a failed ending was excused"
    results = [result for result in results if not result.case.ending]
    expected = {case.id for case in cases} | (world.truth.keys() - endings.keys())
    assert Counter(result.id for result in results) == Counter(expected)
    for result in results:
        truth = world.truth.get(result.id, [])
        assert [replace(each, **UNMARKED) for each in result.attempts] == truth, "an attempt was lost or invented"
        outcomes = {attempt.outcome for attempt in truth}
        if record.green:
            assert Outcome.PASSED in outcomes or outcomes == {Outcome.SKIPPED}, "a false green"
            assert not all(attempt.doubtful for attempt in result.attempts), "a skip after a failure was believed"
            assert not any(attempt.final for attempt in truth), "a race was retried into a pass"
        check_examination(result, world.repeats.get(result.id, []), record.green)
        if result.verdict is Verdict.PASSED:
            assert not result.failures, "a flake was hidden"
        is_cut_short = lost or silent or world.scheduler.stopped
        if result.verdict is Verdict.FAILED and not (is_cut_short or isolation is Isolation.FILE):
            assert not all(attempt.learned for attempt in truth), "a learned limit alone failed a test"
        if result.verdict is Verdict.FAILED and len(truth) > 1 and not (result.note or result.case.parent):
            assert world.last_job[result.id] not in world.crowded, "a last attempt had company"
    return record


def green_count(runs, n, pf, k, seed=0):
    """How many runs of n tests that flake independently end green, while some jobs are lost."""
    random = Random(seed)
    plan = Plan("run", "pretend", tuple(Case(f"t{number}") for number in range(n)), k, isolation=Isolation.TEST)
    passed, failed = Attempt(Outcome.PASSED, 1.0), Attempt(Outcome.FAILED, 1.0)

    def is_green(run):
        # Drawn beforehand, so that the count does not change with the order in which the scheduler asks.
        luck = Random(f"{seed} {run}")
        fates = {case.id: [failed if luck.random() < pf else passed for _ in range(k)] for case in plan.cases}
        return World(plan, 3, random, lambda case, each: fates[case.id][each.number - 1], lost=0.002).run().green

    return sum(map(is_green, range(runs)))
