"""Judges a simulated run by what the pretend tests and machine did. Of the record it reads only what users are told."""

from collections import Counter, defaultdict
from datetime import date
from itertools import pairwise
from random import Random

from msgspec.structs import replace

from jenkins_resilient.model import (
    Attempt,
    Baseline,
    Case,
    Isolation,
    Outcome,
    Plan,
    QuarantineEntry,
    Rule,
    Suspicion,
    Tally,
    Verdict,
)
from tests.policy.world import FAIL, PASS, SKIP, Faults, World, suite

RULES = (
    Rule(marker="a", lock="A"),
    Rule(marker="b", lock=("A", "B")),
    Rule(marker="once", retry=False),
    Rule(marker="unexamined", examine=False),
    Rule(marker="alone", alone=True),
    Rule(marker="delayed", retry_delay=3),
)
_MARKERS = [rule.marker for rule in RULES]
_LOCKS = {"a": {"A"}, "b": {"A", "B"}}


def _has_passed(execution):
    return execution.attempt.outcome is Outcome.PASSED


def _says_nothing(execution):
    """A skip after a failure in its process, unless the source declares it."""
    is_skipped = execution.attempt.outcome is Outcome.SKIPPED and not execution.attempt.static
    return is_skipped and any(each.failed for each in execution.earlier)


def _is_alone(world, process):
    others = (other for other in world.processes if other is not process)
    return not any(other.start < process.end and process.start < other.end for other in others)


def check_the_machine(world):
    """Slots, locks and the native order."""
    places = {case.id: place for place, case in enumerate(world.plan.cases)}
    running = []
    for process in world.processes:
        running = [other for other in running if other.end > process.start]
        assert 1 <= process.job.slot <= world.slots, "a slot was invented"
        assert process.job.slot not in [other.job.slot for other in running], "a slot is shared"
        running.append(process)
        order = [places[each.id] for each in process.ran if each.id in places]
        assert order == sorted(order) or any(each.case.ending for each in process.ran), "the native order is broken"
    held = defaultdict(list)
    for execution in world.log:
        process, markers = execution.process, execution.case.markers
        for lock in set().union(*(_LOCKS.get(marker, ()) for marker in markers)):
            held[lock].append((execution.start, process))
        if "alone" in markers:
            beside = (other for other in world.processes if other is not process)
            assert not any(other.start <= execution.start < other.end for other in beside), "a test was not alone"
    for holders in held.values():
        for (_, one), (start, other) in pairwise(holders):
            assert one is other or one.end <= start, "a lock is shared"


def check_a_test(world, result, executions):
    record, markers, baseline = world.record, result.case.markers, world.plan.baselines.get(result.id)
    telling = [each for each in executions if not _says_nothing(each)]
    first_pass = next((index for index, each in enumerate(telling) if _has_passed(each)), len(telling))
    truth = iter((each.attempt.outcome, each.attempt.seconds) for each in executions)
    assert all((each.outcome, each.seconds) in truth for each in result.attempts), "an attempt was invented"
    assert len({each.process for each in executions}) == len(executions), "a retry had no new process"
    if telling and telling[0].failed:
        assert result.verdict not in (Verdict.PASSED, Verdict.SKIPPED), "a failure was erased"
        assert any(each.failed for each in (*result.attempts, *result.for_neighbours)), "evidence was lost"
    for execution in telling:
        if execution.failed and len(execution.process.job.assignments) == 1 and not result.case.parent:
            assert result.verdict is not Verdict.PASSED or result.case.container, "a test that failed is passed"
    if record.green and not result.quarantined:
        is_skipped = telling and telling[0].attempt.outcome is Outcome.SKIPPED
        assert first_pass < len(telling) or is_skipped, "a false green"
        assert not (telling[0].failed and telling[0].attempt.final), "a final failure was retried into a pass"
        if baseline and baseline.suspicion is Suspicion.REGRESSED and not (markers & {"once", "unexamined"}):
            assert is_skipped or result.case.container or sum(map(_has_passed, telling)) >= 20, (
                "a regression got through"
            )
    if "once" in markers:
        assert len(telling) <= 1, "a test with retry = false ran again"
    if "unexamined" in markers:
        assert len(telling) <= first_pass + 1, "a test with examine = false ran after its pass"
    if result.verdict is Verdict.REGRESSED and not (baseline and baseline.suspicion is Suspicion.REGRESSED):
        assert sum(each.failed for each in telling) >= 5, "a regression without evidence"


def _is_fairly_red(world, result, executions):
    """Whether this test, by what it did, is reason enough for a red build."""
    failures = [each for each in executions if each.failed]
    # Rule 1. Only a file that is always run whole can give a test the same failing neighbours three times.
    if world.plan.isolation is Isolation.FILE and len(executions) == 3 and all(map(_says_nothing, executions)):
        return True
    if result.quarantined or not failures:
        return False
    if any(each.attempt.final for each in failures) or result.case.container or result.case.ending:
        return True
    if world.plan.max_attempts == 1 or "once" in result.case.markers:
        return not failures[0].attempt.learned
    has_run_alone = any(each.number > 1 and _is_alone(world, each.process) for each in executions)
    timeouts = [each.attempt.seconds for each in failures if each.attempt.outcome is Outcome.TIMED_OUT]
    return has_run_alone and (len(executions) >= world.plan.max_attempts or sum(timeouts) >= 1800)


def check(world):
    """Raise if a promise is broken."""
    record, plan = world.record, world.plan
    check_the_machine(world)
    by_test = defaultdict(list)
    for execution in world.log:
        by_test[execution.id].append(execution)
    results = [result for result in (*record.tests, *record.containers) if not result.case.ending]
    expected = {case.id for case in plan.cases} | (by_test.keys() - world.endings.keys())
    assert Counter(result.id for result in results) == Counter(expected), "a test has no verdict, or two"
    for result in results:
        check_a_test(world, result, by_test[result.id])
    for told in world.announced:
        if told.id in world.results:
            final = world.results[told.id]
            assert (told.verdict, told.attempts) == (final.verdict, final.attempts), "a verdict changed"
    for ending, (tests, has_failed) in world.endings.items():
        retries = by_test[ending]
        assert len([each for each in retries if not _says_nothing(each)]) <= 1, "an ending was retried twice"
        if record.green:
            assert retries and not retries[-1].failed, "an ending was excused"
            assert not has_failed or (_has_passed(retries[-1]) and all(map(retries[-1].follows, tests)))
    is_undisturbed = not (world.faults.lost or world.faults.silent or world.endings)
    stands = any(baseline.suspicion is Suspicion.REGRESSED for baseline in plan.baselines.values())
    if is_undisturbed and not stands and not any(each.failed for each in world.log):
        assert record.green, "a red of our making"
        assert plan.vet or all(len(each) == 1 for each in by_test.values()), "a passing test ran again"
    if is_undisturbed and not record.green and not record.counts[Verdict.REGRESSED]:
        assert any(_is_fairly_red(world, result, by_test[result.id]) for result in results), "an unfair red"


def random_plan(random, files="f{}"):
    """A suite of some framework, of up to a few hundred tests, with rules and history."""
    kind = random.choice(["sessions", "sessions", "batches", "containers", "scripts"])
    size, per_file = random.choice([1, 3, 6, 12, 12, 40] * 8 + [300]), random.choice([1, 3, 10])
    marked = random.choice([0, 0, 0.1])
    cases = tuple(
        Case(
            f"t{number}",
            files.format(number // per_file) if kind in ("sessions", "batches") else "",
            markers=frozenset(marker for marker in _MARKERS if random.random() < marked and kind != "containers"),
            isolated=random.random() < marked,
            batch=f"b{number // per_file}"
            if kind == "batches"
            else random.choice(["", "jvm"]) * (kind == "containers"),
            group=f"g{number // per_file}" if kind == "sessions" and marked and number // per_file % 4 == 1 else "",
            container=kind == "containers",
        )
        for number in range(size)
    )
    excused = [case.id for case in cases if random.random() < marked]
    suspicions = [None] * 6 + [Suspicion.NEW, Suspicion.EDITED] + [Suspicion.REGRESSED] * (random.random() < 0.3)
    baselines = {
        case.id: Baseline(Tally(0, 50), suspicion=random.choice(suspicions)) for case in cases if not case.container
    }
    return Plan(
        "run",
        "pretend",
        cases,
        random.randint(1, 7),
        attempts_fixed=True,
        sessions=kind == "sessions",
        isolation=random.choice([Isolation.AUTO] * 3 + list(Isolation)),
        rules=RULES,
        max_failures=random.choice([0, 0, 0, 1, 3]),
        shared_environment=random.random() < 0.2,
        learned={case.id: 100.0 for case in cases if random.random() < 0.5},
        estimates={case.id: random.random() for case in cases} if random.random() < 0.5 else {},
        baselines=baselines if random.random() < 0.4 else {},
        significance=1e-4,
        quarantine=tuple(QuarantineEntry(test, "flaky", date.min, 7) for test in excused),
    )


def random_behaviour(seed, message="wrong"):
    """Each test has its own fate for each of its executions, whenever and wherever that comes."""
    common = Random(seed).choice([0, 0, 0.05, 0.3, 0.9])

    def behave(execution):
        kind, luck = Random(f"{seed} {execution.id}").random(), Random(f"{seed} {execution.id} {execution.number}")
        is_ordered = common and kind < 0.1 and not (execution.case.container or execution.case.ending)
        if is_ordered and any(each.failed for each in execution.earlier):
            return SKIP
        if luck.random() >= (0.6 if common and kind > 0.95 else common):
            return SKIP if luck.random() < 0.03 else PASS
        outcome = luck.choice([Outcome.FAILED] * 6 + [Outcome.CRASHED, Outcome.TIMED_OUT])
        if outcome is Outcome.TIMED_OUT:
            return replace(PASS, seconds=1e9)
        return Attempt(outcome, 0.0, position=luck.randint(1, 3), message=message, final=luck.random() < 0.03)

    return behave


def random_seconds(seed):
    return lambda test: Random(f"{seed} {test}").choice([0.001, 0.1, 0.5, 2.0, 30.0])


def chaotic_run(seed):
    """A random suite under random faults, checked."""
    random = Random(seed)
    plan, rate = random_plan(random), random.choice([0, 0, 0.05, 0.4])
    faults = Faults(rate * random.random(), rate * random.random(), 0.1, rate / 4, rate / 4)
    behave = random_behaviour(seed, random.choice(["wrong", "connection refused"]))
    world = World(plan, behave, random.choice([1, 1, 2, 4, 16]), random_seconds(seed), 0.3, faults, seed=seed).run()
    check(world)
    return world


def green_count(runs, n, pf, k):
    """How many runs of n tests that flake independently end green, while some jobs are lost."""
    plan = suite(n, k=k, sessions=False, isolation=Isolation.TEST)

    def is_green(run):
        luck = Random(run)
        fates = {case.id: [FAIL if luck.random() < pf else PASS for _ in range(k)] for case in plan.cases}
        world = World(plan, lambda each: fates[each.id][each.number - 1], 3, faults=Faults(lost=0.002), seed=run)
        return world.run().record.green

    return sum(map(is_green, range(runs)))
