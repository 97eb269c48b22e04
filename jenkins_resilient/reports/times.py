"""The expected times that `jr estimate` ends with."""

from collections.abc import Iterator, Sequence

from jenkins_resilient.policy.shards.sizing import AGENTS, SLOTS, ExpectedTime
from jenkins_resilient.reports.columns import columns
from jenkins_resilient.reports.wording import counted, duration


def time_lines(times: Sequence[ExpectedTime]) -> Iterator[str]:
    if not times:
        return
    yield ""
    yield "The expected time of the first attempts, by agents and by slots on each"
    rows = [
        (counted(agents, "agent"), *(duration(each.seconds) for each in times if each.agents == agents), "")
        for agents in AGENTS
    ]
    yield from columns([("", *(counted(slots, "slot") for slots in SLOTS), ""), *rows], "<" + ">" * len(SLOTS))
    yield "Checkout, setup and retries come on top. More slots than CPUs help only tests that wait."
