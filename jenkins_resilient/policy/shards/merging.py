"""Joins the shards' records into one, in which every planned test has exactly one verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from jenkins_resilient.errors import ExitStatus, some
from jenkins_resilient.model import Plan, Problem, RunRecord, TestResult, Value, Verdict
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.scheduling.judging import judged
from jenkins_resilient.policy.shards.splitting import Shard
from jenkins_resilient.policy.terms import Rulebook

_RERUN = "run that shard again with this plan"


class Delivery(Value, frozen=True):
    """What one folder holds: a record, or the reason why it has none."""

    folder: str
    record: RunRecord | None = None
    trouble: str = ""


def _objection(delivery: Delivery, plan: Plan, count: int, created: float) -> str:
    record, folder = delivery.record, delivery.folder
    if record is None:
        return delivery.trouble
    if not record.shard:
        return f"{folder} is foreign: it holds the results of a whole run, not of a shard"
    if record.run_id != plan.run_id and record.started < created:
        return f"{folder} is stale: it holds shard {record.shard} of an earlier plan"
    if record.run_id != plan.run_id or not 1 <= record.shard <= count:
        return f"{folder} is foreign: it holds shard {record.shard} of another plan"
    return ""


def admit(
    plan: Plan, count: int, created: float, deliveries: Iterable[Delivery]
) -> tuple[dict[int, Delivery], list[Problem]]:
    """One delivery for each shard that has one, and what is wrong with the rest. A copy counts once."""
    admitted: dict[int, Delivery] = {}
    problems = []
    for delivery in deliveries:
        record = delivery.record
        if (objection := _objection(delivery, plan, count, created)) or record is None:
            problems.append(Problem(objection, "give the merge one folder from each shard of this plan"))
        elif (first := admitted.setdefault(record.shard, delivery)).record != record:
            message = f"shard {record.shard} ran twice, in {first.folder} and in {delivery.folder}"
            problems.append(Problem(message, "give the merge only one of them"))
    return admitted, problems


def _is_proven(test: TestResult, plan: Plan, rulebook: Rulebook) -> bool:
    """Whether its verdict is red, or else follows from its attempts and repeats."""
    if test.broken or test.verdict is Verdict.NOT_RUN:
        return True
    return judged(test, plan, rulebook.terms(test.case))[0].verdict is test.verdict


def _on_shard(test: TestResult, number: int) -> TestResult:
    return test.with_executions(lambda _, execution: replace(execution, shard=number))


def _believed(
    plan: Plan, shard: Shard, record: RunRecord, problems: list[Problem]
) -> tuple[list[TestResult], list[TestResult]]:
    """The tests and containers of a shard's record that are its own, given once, and proven."""
    mine, everything = set(shard.tests), (*record.tests, *record.containers)
    times, rulebook = Counter(test.id for test in everything), Rulebook(plan.rules, plan.timeout)
    strangers = [test for test in everything if (test.case.parent or test.id) not in mine]
    faults = {
        "has results that were not planned for it": [test.id for test in strangers if not test.case.ending],
        "has more than one verdict": [test for test, count in times.items() if count > 1],
        "has a verdict that its attempts do not bear out": [
            *(test.id for test in everything if not _is_proven(test, plan, rulebook)),
            *(test.id for test in record.containers if not test.case.container or test.verdict is not Verdict.PASSED),
        ],
        "is truncated, with no verdict": [test for test in shard.tests if test not in times],
    }
    problems += [Problem(f"shard {record.shard} {fault}: {some(ids)}", _RERUN) for fault, ids in faults.items() if ids]
    doubted = {test for ids in faults.values() for test in ids}
    return (
        [_on_shard(test, record.shard) for test in record.tests if test.id not in doubted],
        [_on_shard(test, record.shard) for test in record.containers if test.id not in doubted],
    )


def _shared(said: Iterable[tuple[int, Problem]]) -> list[Problem]:
    """The shards' problems, with what went wrong on several alike said once."""
    where: dict[Problem, list[str]] = defaultdict(list)
    for number, problem in said:
        where[problem].append(str(number))
    return [
        replace(problem, message=f"{'shards' if len(numbers) > 1 else 'shard'} {', '.join(numbers)}: {problem.message}")
        for problem, numbers in where.items()
    ]


def _in_order(plan: Plan, tests: Iterable[TestResult]) -> tuple[TestResult, ...]:
    place = {case.id: index for index, case in enumerate(plan.cases)}
    return tuple(sorted(tests, key=lambda test: place.get(test.case.parent or test.id, -1)))


def merge(plan: Plan, shards: Sequence[Shard], records: Sequence[RunRecord], now: float, aborted: int = 0) -> RunRecord:
    """Join the records that `admit` let in. If a signal has `aborted` the whole build, no shard is to blame."""
    by_number = {record.shard: record for record in records}
    cases = {case.id: case for case in plan.cases}
    quarantined = in_quarantine(plan.quarantine)
    tests, containers, problems = list(plan.settled), [], list(plan.problems)
    for number, shard in enumerate(shards, 1):
        record, answered = by_number.get(number), set()
        if record:
            own, finished = _believed(plan, shard, record, problems)
            tests += own
            containers += finished
            answered = {test.id for test in (*own, *finished)}
            if record.aborted and not aborted:
                problems.append(Problem(f"shard {number} was aborted", _RERUN))
        elif not aborted:
            problems.append(Problem(f"shard {number} of {len(shards)} is missing", _RERUN))
        note = f"shard {number} gave no verdict for it" if record else f"shard {number} is missing"
        absent = (test for test in shard.tests if test not in answered)
        tests += (TestResult(test, Verdict.NOT_RUN, (), cases[test], test in quarantined, note) for test in absent)
    if twice := [test for test, times in Counter(test.id for test in tests).items() if times > 1]:
        problems.append(Problem(f"more than one shard has a verdict for {some(twice)}", "give each test its own name"))
    problems += _shared((record.shard, problem) for record in records for problem in record.problems)
    if containers and not tests and not plan.left_out:
        problems.append(Problem("no shard found a test", "check the paths and the selection", ExitStatus.NO_TESTS))
    started = min((record.started for record in records), default=now)
    notices = (notice for record in records if shards[record.shard - 1].tests for notice in record.notices)
    return RunRecord(
        run_id=plan.run_id,
        framework=plan.framework,
        started=started,
        seconds=round(max((record.started + record.seconds for record in records), default=now) - started, 3),
        max_attempts=max([plan.max_attempts, *(record.max_attempts for record in records)]),
        tests=_in_order(plan, tests),
        containers=_in_order(plan, containers),
        raised=plan.raised,
        slots=max(1, sum(record.slots for record in records)),
        parallel=any(record.parallel for record in records),
        fail_on_flaky=plan.fail_on_flaky,
        tier=plan.tier,
        left_out=plan.left_out,
        last_failed=plan.last_failed,
        aborted=max((record.aborted for record in records), default=0) or aborted,
        problems=tuple(problems),
        notices=tuple(dict.fromkeys([*plan.notices, *notices])),
        quarantine=plan.quarantine,
    )


def owed_retries(plan: Plan, first_wave: RunRecord) -> tuple[Plan, list[TestResult]] | None:
    """The plan and the earlier results with which one scheduler goes on from the shards' first attempts."""
    # The tests of a missing shard stay out: the merge runs only what follows from the shards' results.
    tried = [test for test in (*first_wave.tests, *first_wave.containers) if test.attempts or test.no_results]
    rulebook, whole = Rulebook(plan.rules, plan.timeout), replace(plan, max_attempts=first_wave.max_attempts)
    owed = [test for test in tried if judged(test, whole, rulebook.terms(test.case))[1] or test.broken]
    failed = {test.case.parent or test.id for test in owed} | {other for test in owed for other in test.shared_with}
    wanted = {case.id for case in plan.along_with(failed)}
    earlier = [test for test in tried if (test.case.parent or test.id) in wanted or test.case.ending]
    if first_wave.aborted or not earlier:
        return None
    # As their shards ran them, since a retry must have the very parameter that failed there.
    present = {test.id: test.case for test in earlier}
    cases = tuple(replace(case, identity=present[case.id].identity) for case in plan.cases if case.id in present)
    again = replace(plan, cases=cases, max_attempts=first_wave.max_attempts, settled=(), problems=(), notices=())
    return again, earlier


def with_retries(plan: Plan, first_wave: RunRecord, again: RunRecord) -> RunRecord:
    """Add the results of the retries. Where those never began, the first wave's results stand."""
    tests = [test for test in again.tests if test.attempts or test.no_results]
    newer = {test.id for test in (*tests, *again.containers)}
    if tests:
        # An ending that had no result leaves no row once it has passed.
        newer |= {test.id for test in first_wave.tests if test.case.ending}
    return replace(
        first_wave,
        seconds=round(again.started + again.seconds - first_wave.started, 3),
        max_attempts=max(first_wave.max_attempts, again.max_attempts),
        tests=_in_order(plan, [*tests, *(test for test in first_wave.tests if test.id not in newer)]),
        containers=(*again.containers, *(test for test in first_wave.containers if test.id not in newer)),
        aborted=again.aborted,
        problems=(*first_wave.problems, *again.problems),
        notices=tuple(dict.fromkeys([*first_wave.notices, *again.notices])),
    )
