"""Splits a plan into shards of equal duration, and tells whether a shard's checkout is the one that was planned."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec.structs import replace

from jenkins_resilient.errors import some
from jenkins_resilient.model import Case, Discovery, Plan, Value, Verdict
from jenkins_resilient.policy.shards.matching import family, match
from jenkins_resilient.policy.terms import Rulebook

MOST_SHARDS = 1000  # More than any controller has agents.
# Even an empty test costs the start of a process.
_LEAST_SECONDS = 0.005
_PRICE_OF_WHOLE_FILES = 1.02  # The longest shard may grow by 2% to spare files from being split.


class Shard(Value, frozen=True):
    tests: tuple[str, ...]
    seconds: float
    """The expected sum of its tests' durations."""


def durations(plan: Plan) -> list[float]:
    """Each case's seconds. One that was never timed is taken to be like the others in its file or suite."""
    timed: dict[str, list[float]] = defaultdict(list)
    for case in plan.cases:
        if case.id in plan.estimates:
            timed[case.file].append(plan.estimates[case.id])
    usual = fmean(seconds for file in timed.values() for seconds in file) if timed else 1.0
    nearby = {file: fmean(seconds) for file, seconds in timed.items()}
    return [max(_LEAST_SECONDS, plan.estimates.get(case.id, nearby.get(case.file, usual))) for case in plan.cases]


def _joined(ties: Sequence[Sequence[tuple[str, str]]]) -> list[list[int]]:
    """Group the indices that share a tie, directly or through others."""
    leaders = list(range(len(ties)))
    holders: dict[tuple[str, str], int] = {}

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for index, names in enumerate(ties):
        for name in names:
            leaders[leader(index)] = leader(holders.setdefault(name, index))
    groups: dict[int, list[int]] = defaultdict(list)
    for index in range(len(ties)):
        groups[leader(index)].append(index)
    return list(groups.values())


def _groupings(plan: Plan, seconds: Sequence[float], share: float) -> Iterator[list[list[int]]]:
    """Ways to group the cases: first what must stay together, then from coarse to fine with whole files as well.

    A file's tests may build on each other, and its fixtures are set up again on each shard that has a part of it.
    """
    rulebook = Rulebook(plan.rules, plan.timeout)
    ties = [[("lock", lock) for lock in rulebook.terms(case).locks] for case in plan.cases]
    files: dict[str, list[int]] = defaultdict(list)
    places = {case.id: index for index, case in enumerate(plan.cases)} if plan.bundles else {}
    for check, ids in plan.bundles.items():
        for test in filter(places.__contains__, ids):
            ties[places[test]].append(("check", check))
    for index, case in enumerate(plan.cases):
        if job := case.together(plan.isolation):
            ties[index].append(("job", job))
        elif case.drawn:
            ties[index].append(("drawn", family(case)))
        elif case.file and plan.sessions and plan.isolation.shares:
            files[case.file].append(index)
    yield _joined(ties)
    for most in (share, share / 4, share / 16) if files else ():
        whole = {
            at: file for file, inside in files.items() if sum(seconds[at] for at in inside) <= most for at in inside
        }
        yield _joined([[*names, ("file", whole[at])] if at in whole else names for at, names in enumerate(ties)])


def inseparable(plan: Plan) -> list[list[int]]:
    """The indices of the cases, in groups that run on one shard and one after another."""
    return next(_groupings(plan, (), 0.0))


def lower_bound(sizes: Sequence[float], count: int) -> float:
    """A length that the longest shard of any split reaches."""
    ordered = sorted(sizes, reverse=True)
    # Of the k * count + 1 largest, some shard holds k + 1.
    crowded = (sum(ordered[k * count - k : k * count + 1]) for k in range(20) if k * count < len(ordered))
    return max([sum(ordered) / count, *crowded])


def longest_first(sizes: Sequence[float], count: int) -> list[list[int]]:
    """The indices of the sizes in each shard. Each goes to the shard that is shortest so far."""
    shards: list[list[int]] = [[] for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        load, number = loads[0]
        shards[number].append(index)
        heapq.heapreplace(loads, (load + sizes[index], number))
    return shards


def split(plan: Plan, count: int) -> tuple[Shard, ...]:
    """Exactly `count` shards, the longest first; the last may be empty. Each keeps the plan's order."""
    seconds = durations(plan)

    def weigh(groups: Sequence[Sequence[int]]) -> list[float]:
        return [sum(seconds[index] for index in group) for group in groups]

    def deal(groups: Sequence[Sequence[int]]) -> list[list[int]]:
        return [
            sorted(index for at in chosen for index in groups[at]) for chosen in longest_first(weigh(groups), count)
        ]

    groupings = _groupings(plan, seconds, sum(seconds) / count)
    required = next(groupings)
    enough = _PRICE_OF_WHOLE_FILES * lower_bound(weigh(required), count)
    for groups in groupings:
        members = deal(groups)
        if max(weigh(members)) <= enough:
            break
    else:
        members = deal(required)
    shards = (
        Shard(tuple(plan.cases[index].id for index in inside), round(total, 3))
        for inside, total in zip(members, weigh(members), strict=True)
    )
    return tuple(sorted(shards, key=lambda shard: -shard.seconds))


def part(plan: Plan, shards: Sequence[Shard], number: int) -> Plan:
    """What shard `number` (from 1) runs. What concerns the whole plan is left to the merge, which counts it once."""
    mine = set(shards[number - 1].tests)
    unknown = any(case.container and case.id not in plan.estimates for case in plan.cases)
    return replace(
        plan,
        cases=tuple(case for case in plan.cases if case.id in mine),
        shards=sum(bool(shard.tests) for shard in shards) if unknown else 1,
        settled=(),
        problems=(),
        notices=() if mine else (f"shard {number} of {len(shards)} is empty: the plan has no test left for it",),
    )


def differences(plan: Plan, left_out: Sequence[Case], found: Discovery) -> list[str]:
    """How the tests found on a shard differ from those that the plan was made from."""
    known = [*plan.cases, *left_out]
    matches = match(known, found.cases)
    matched = {case.id for case in matches.values()}
    settled = {(result.id, result.verdict) for result in plan.settled}
    kinds = {
        "cannot be loaded here": [
            result.id
            for result in found.settled
            if result.verdict is Verdict.FAILED and (result.id, result.verdict) not in settled
        ],
        "not in the plan": [case.id for case in found.cases if case.id not in matched],
        "planned but not found": [case.id for case in known if case.id not in matches],
        "changed": [case.id for case in known if matches.get(case.id, case).source != case.source],
    }
    return [f"{kind}: {some(ids)}" for kind, ids in kinds.items() if ids]
