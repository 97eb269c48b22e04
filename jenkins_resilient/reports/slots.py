"""What a run says about its slots."""

from jenkins_resilient.model import Bound, SlotChoice
from jenkins_resilient.policy.shards.sizing import MoreSlots
from jenkins_resilient.reports.wording import counted, duration

COLLISION_REMEDIES = (
    "use one slot (-j1), give them a lock in jr.toml, or give each slot its own database and ports by JR_SLOT"
)
_BOUNDS = {
    Bound.WORK: "too little work was left to repay more",
    Bound.CPUS: "the CPUs were busy",
    Bound.MEMORY: "memory allowed no more",
    Bound.CAP: "no more are allowed",
    Bound.SLOWER: "tests took longer beside more",
    Bound.COLLISIONS: "tests failed beside more",
}


def collision(tests: int, *, advise_auto: bool) -> str:
    text = f"{counted(tests, 'test')} failed beside others and passed alone, so they collide: {COLLISION_REMEDIES}"
    return f"{text}; -j auto steps down by itself" if advise_auto else text


def advice(more: MoreSlots) -> str:
    return (
        f"with -j auto or -j {more.slots} these tests would take about {duration(more.seconds_then)} instead of"
        f" {duration(more.seconds_now)}, unless they share a database, a port or whatever they wait for"
    )


def chosen(choice: SlotChoice, first: int, peak: int) -> str:
    """The one line of `-j auto`."""
    course = [f"began with {first}"] * (first != choice.slots) + [f"tried {peak}"] * (peak > max(first, choice.slots))
    text = f"-j auto chose {counted(choice.slots, 'slot')} on {counted(choice.cpus, 'CPU')}"
    text += f" (it {' and '.join(course)})" if course else ""
    text += f", as {_BOUNDS[choice.bound]}"
    return text + (f"; that holds for {counted(choice.binding_runs, 'more run')}" if choice.binding_runs else "")
