"""A project's builds, one after another: the real planning, scheduler and recording around pretend tests."""

from msgspec.structs import replace

from jenkins_resilient.model import Plan
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.planning import informed
from jenkins_resilient.policy.history.recording import with_run
from tests.policy.world import World


class Series:
    def __init__(self, cases, k=7, history=None, seconds=0.01, **fields):
        self.plan = Plan("", "pretend", tuple(cases), k, attempts_fixed=True, **fields)
        self.history, self.seconds = history or History(), seconds

    def planned(self, **fields):
        return informed(replace(self.plan, **fields), self.history, 50, None, 0.0)

    def build(self, behave, slots=1, **fields):
        """`world` is then that of this build."""
        number = 1 + max(self.history.times.values(), default=0)
        plan = self.planned(run_id=str(number), parallel=slots > 1, **fields)
        self.world = World(plan, behave, slots, lambda _: self.seconds, start=0.5).run()
        record = replace(self.world.record, started=number)
        self.history = with_run(self.history, record, record.raised, (), number)
        return record
