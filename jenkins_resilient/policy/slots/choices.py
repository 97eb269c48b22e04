"""How many slots a run under `-j auto` starts with and may have, and what it leaves for the next."""

import math
import zlib
from collections.abc import Iterable

from msgspec.structs import replace

from jenkins_resilient.model import Bound, Plan, RunRecord, Selection, SlotChoice
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.slots.collisions import colliding, keep_failing
from jenkins_resilient.policy.slots.tuner import LEAST_SECONDS_A_SLOT, Tuner

SLOTS_A_CPU, MOST_SLOTS = 16, 128
"""The cap. Services that tests share tend to allow about a hundred connections."""
BINDING_RUNS = 20
"""Then more slots are tried again, since the suite may have been mended."""
_SHARE_FOR_ONE_SLOT = 0.25
"""Where so many of the tests collide, they share something that no smaller number of slots would spare."""
_BUSY_SHARE = 0.8
"""Of the CPUs. Nearer to all of them, a browser's timeouts begin to strike."""
_WORKERS_GROWTH = 4
"""What a few workers use says little about many more."""
_FLAKES_OF_TOO_MANY_WORKERS = 3
"""Fewer are common by chance."""
_LEAST_CPU_SECONDS = 0.1
"""Some systems do not count the time of child processes."""


def key_of(command: str, selection: Selection) -> int:
    return zlib.crc32(ascii((command, selection.folder, selection.paths, selection.args)).encode())


def recall(history: History, selection: int) -> SlotChoice | None:
    """The latest choice that was made for this selection."""
    made = (each for each in history.details.values() if each.slots and each.slots.selection == selection)
    latest = max(made, key=lambda each: each.recorded, default=None)
    return latest.slots if latest else None


def most_slots(cpus: int, before: SlotChoice | None) -> int:
    cap = max(cpus, min(SLOTS_A_CPU * cpus, MOST_SLOTS))
    return min(cap, before.slots) if before and before.binding_runs else cap


def first_slots(plan: Plan, cpus: int, most: int) -> int:
    """One for each CPU, or what the last run found, as far as this run has work for them."""
    before = plan.slot_choice
    if before is None:
        return min(cpus, most)
    seconds = [plan.estimates[case.id] for case in plan.cases if case.id in plan.estimates]
    # No run is shorter than its longest test, so slots that bring the rest well below that gain nothing.
    useful = math.ceil(sum(seconds) / max(LEAST_SECONDS_A_SLOT, max(seconds, default=0.0) / 2))
    slots = before.slots if before.bound in (Bound.COLLISIONS, Bound.SLOWER) else before.slots * cpus // before.cpus
    return max(1, min(slots, most, max(cpus, useful)))


def choose(record: RunRecord, tuner: Tuner | None, before: SlotChoice | None, cpus: int) -> SlotChoice | None:
    """What a run has shown. One with fixed slots has no tuner, and shows nothing unless it had several."""
    collided, safe = colliding(record), tuner.safe if tuner else 0
    if collided or (safe and keep_failing(record)):
        slots = 1 if len(collided) >= _SHARE_FOR_ONE_SLOT * len(record.tests) else safe or max(1, record.slots // 2)
        return SlotChoice(slots, Bound.COLLISIONS, cpus, binding_runs=BINDING_RUNS)
    if tuner is None:
        is_clean = record.parallel and not keep_failing(record)
        return SlotChoice(record.slots, Bound.GIVEN, cpus) if is_clean else None
    if before and before.binding_runs:
        return replace(before, binding_runs=before.binding_runs - 1)
    if tuner.bound is Bound.COLLISIONS:
        return SlotChoice(tuner.peak, Bound.WORK, cpus)  # It stepped down for tests that fail alone too.
    return SlotChoice(tuner.best, tuner.bound, cpus, binding_runs=BINDING_RUNS * (tuner.bound is Bound.SLOWER))


def choose_workers(
    record: RunRecord, usual: int, before: SlotChoice | None, cpus: int, cpu_seconds: float
) -> SlotChoice:
    """The number of a tool's own workers for the next run: as many as this one's use of the CPUs leaves room for."""
    if before and before.binding_runs:
        return replace(before, binding_runs=before.binding_runs - 1)
    if record.slots > usual and sum(test.flaked for test in record.tests) >= _FLAKES_OF_TOO_MANY_WORKERS:
        return SlotChoice(max(usual, record.slots // 2), Bound.COLLISIONS, cpus, binding_runs=BINDING_RUNS)
    busy = max(cpu_seconds, _LEAST_CPU_SECONDS) / (cpus * record.seconds)
    fitting = int(record.slots * _BUSY_SHARE / busy)
    units = len({test.case.parent or test.id for test in record.tests})
    most = min(_WORKERS_GROWTH * record.slots, units, most_slots(cpus, None))
    return SlotChoice(max(usual, min(fitting, most)), Bound.WORK, cpus)


def most_careful(choices: Iterable[SlotChoice | None]) -> SlotChoice | None:
    """Of the shards' choices: the lowest that binds, or else the highest, since some shards have little work."""
    made = [choice for choice in choices if choice]
    binding = [choice for choice in made if choice.binding_runs]
    return (
        min(binding, key=lambda each: each.slots) if binding else max(made, key=lambda each: each.slots, default=None)
    )
