"""Follows a build that comes to its tests in stages. Any other suite is found whole, and is its own only stage."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Case, Plan, TestResult
from jenkins_resilient.processes.slots import LocalExecutor


class Stages:
    def __init__(self, suite: LocalExecutor) -> None:
        self._suite = suite
        self.current = suite.discover()
        """Its cases are those that can run now."""
        self.is_build = self.current.is_stage
        self.so_far = self.current
        """The current stage with the cases of all the earlier ones."""

    def part_of(self, plan: Plan) -> Plan:
        """The plan with only those of its cases that can run now."""
        ids = {case.id for case in self.current.cases}
        return replace(plan, cases=tuple(case for case in plan.cases if case.id in ids))

    def advance(self, results: Sequence[TestResult] = (), *, red: bool = False) -> None:
        """Let the build go on from the current stage, or fail there. Cases without a result are left to another run."""
        before, now = self.so_far, self._suite.next_stage(results, red)
        self.current = now
        self.so_far = replace(
            now,
            cases=before.cases + now.cases,
            fail_on_flaky=before.fail_on_flaky or now.fail_on_flaky,
            max_failures=now.max_failures if now.is_stage else before.max_failures,
            usual_slots=max(before.usual_slots, now.usual_slots),
            most_slots=before.most_slots and (now.most_slots if now.is_stage else before.most_slots),
        )

    def reach(self, is_wanted: Callable[[Case], bool]) -> None:
        """Go to the first stage that has such a case, or else to the build's end, and run no test on the way."""
        while self.current.is_stage and not any(map(is_wanted, self.current.cases)):
            self.advance()

    def list_all(self) -> None:
        """Find the cases of every stage, for other machines to run."""
        self.reach(lambda _: False)
        self.current = self.so_far
