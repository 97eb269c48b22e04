"""How long a suite's first attempts take on so many agents and slots, and how many it needs."""

from bisect import bisect_left
from collections.abc import Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Plan, Value
from jenkins_resilient.policy.shards.splitting import durations, inseparable, longest_first, split

_AGENTS = (1, 2, 4, 8, 16)  # The rows and columns of the table in `jr estimate`.
_SLOTS = (1, 2, 4, 8, 16)
_MOST_GROWTH = 8  # What a few slots use says little about many more.
_LEAST_SAVED_SECONDS = 3.0  # With the share below: a smaller gain is not worth a line of advice.
_LEAST_SAVED_SHARE = 0.25


class ExpectedTime(Value, frozen=True):
    agents: int
    slots: int
    """On each agent."""
    seconds: float


class MoreSlots(Value, frozen=True):
    slots: int
    seconds_now: float
    seconds_then: float


def _sizes(plan: Plan) -> list[float]:
    seconds = durations(plan)
    return [sum(seconds[index] for index in group) for group in inseparable(plan)]


def _seconds(sizes: Sequence[float], places: int) -> float:
    return max(sum(sizes[index] for index in chosen) for chosen in longest_first(sizes, places))


def expected_times(plan: Plan) -> list[ExpectedTime]:
    """The time for each number of agents and slots; empty if no test has been timed."""
    if not plan.estimates:
        return []
    sizes = sorted(_sizes(plan), reverse=True)
    seconds = {places: _seconds(sizes, places) for places in {agents * slots for agents in _AGENTS for slots in _SLOTS}}
    return [ExpectedTime(agents, slots, round(seconds[agents * slots], 3)) for agents in _AGENTS for slots in _SLOTS]


def is_timed(plan: Plan) -> bool:
    """Whether enough of the tests have a duration for the others to be taken to be like them."""
    return 2 * sum(case.id in plan.estimates for case in plan.cases) > len(plan.cases)


def longest_shard(plan: Plan, count: int, slots: int) -> float:
    """The seconds that the slowest of `count` shards needs."""
    cases = {case.id: case for case in plan.cases}
    timed = replace(plan, estimates=dict(zip(cases, durations(plan), strict=True)))
    parts = (replace(timed, cases=tuple(cases[test] for test in shard.tests)) for shard in split(plan, count))
    return max(_seconds(_sizes(part), slots) for part in parts)


def fewest_shards(plan: Plan, most: int, slots: int, within: float) -> int:
    """The fewest that end in time, or else the fewest that are as quick as `most`. Without timings, `most`."""
    if not is_timed(plan):
        return most
    goal = max(within, longest_shard(plan, most, slots))
    return 1 + bisect_left(range(1, most), True, key=lambda count: longest_shard(plan, count, slots) <= goal)


def more_slots(measured: Plan, slots: int, most: int, cpus: int, cpu_seconds: float) -> MoreSlots | None:
    """What more slots would have saved a run that had one, or whose tests mostly waited.

    Its estimates are what the tests took.
    """
    total = sum(measured.estimates.values())
    if total < _LEAST_SAVED_SECONDS or (slots > 1 and 2 * cpu_seconds > total):
        return None
    sizes = _sizes(measured)
    saturating = int(cpus * total / cpu_seconds) if cpu_seconds else most
    wanted = max(slots, min(most, saturating, _MOST_GROWTH * slots, len(sizes)))
    now, then = _seconds(sizes, slots), _seconds(sizes, wanted)
    worthwhile = now - then >= max(_LEAST_SAVED_SECONDS, _LEAST_SAVED_SHARE * now)
    return MoreSlots(wanted, now, then) if worthwhile else None
