"""Tells a run whose tests mostly waited what more slots would save."""

from msgspec.structs import replace

from jenkins_resilient.model import Plan, RunRecord
from jenkins_resilient.policy.shards.sizing import more_slots
from jenkins_resilient.processes.machine import available_cpus, contention, slots_in_memory
from jenkins_resilient.reports.wording import duration


def slots_advice(plan: Plan, record: RunRecord, cpu_seconds: float, most_slots: int) -> str:
    """Empty if there is none. `most_slots` is the limit that the project's own settings set, or 0."""
    results = (*record.tests, *record.containers)
    # A failure may have waited for its timeout, which says nothing about the next run.
    took = {test.id: test.attempts[0].seconds for test in results if test.attempts and not test.attempts[0].failed}
    # On a crowded machine, a test that computes also spends most of its time waiting: for a CPU.
    if 2 * cpu_seconds * contention() > sum(took.values()):
        return ""
    cases = tuple(case for case in plan.cases if case.id in took)
    measured = replace(plan, cases=cases, estimates={case.id: took[case.id] for case in cases})
    most = min(slots_in_memory(), most_slots or len(cases))
    advice = more_slots(measured, record.slots, most, available_cpus(), cpu_seconds)
    # If the run was quicker than that, the framework has already run its tests side by side.
    if advice is None or advice.seconds_now > record.seconds:
        return ""
    return (
        f"the tests mostly wait: with -j {advice.slots} they would take about {duration(advice.seconds_then)}"
        f" instead of {duration(advice.seconds_now)}, unless they all wait for the same thing"
    )
