"""A run's slots: how many it may have, the scheduler that fills them, and what it has found out about them."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from random import Random

from msgspec.structs import replace

from jenkins_resilient.model import Bound, Case, Discovery, Plan, RunRecord, SlotChoice, TestResult
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.scheduling.scheduler import Scheduler
from jenkins_resilient.policy.shards.sizing import more_slots
from jenkins_resilient.policy.slots import choices
from jenkins_resilient.policy.slots.auto import AutoScheduler
from jenkins_resilient.policy.slots.collisions import colliding
from jenkins_resilient.policy.slots.tuner import Tuner
from jenkins_resilient.processes import machine
from jenkins_resilient.reports import summary as words
from jenkins_resilient.runs.invoking import selection_of
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.masking import Masker

_EXPECTED_A_CPU = 8
"""A first run cuts its batches for so many slots on each CPU. Waiting tests fill them; others pay a few starts."""


class Slots:
    """`history` is read only if there is no `plan`, which holds what an earlier run has found."""

    def __init__(self, settings: Settings, history: Callable[[], History], plan: Plan | None) -> None:
        self._settings, self._history, self._plan = settings, history, plan
        self._is_auto = settings.jobs == "auto"
        self._cpus, self._cpu_before = machine.available_cpus(), machine.children_cpu_seconds()
        self._tuner: Tuner | None = None
        self._first = 0

    @cached_property
    def _key(self) -> int:
        return choices.key_of(self._settings.command or "", selection_of(self._settings, Masker(os.environ)))

    @cached_property
    def before(self) -> SlotChoice | None:
        """What the last run of this selection has found."""
        return self._plan.slot_choice if self._plan else choices.recall(self._history(), self._key)

    @cached_property
    def asked(self) -> int:
        """The most that the settings ask for, before the framework has had its say."""
        jobs = self._settings.jobs
        return choices.most_slots(self._cpus, self.before) if jobs == "auto" else jobs or 1

    def most(self, found: Discovery) -> int:
        """How many tests may run at once, in slots or in the tool's own workers."""
        slots = self.asked if self._settings.jobs else found.workers or found.usual_slots or 1
        if found.workers and self._is_auto:
            slots = min(slots, machine.slots_in_memory(), self.before.slots if self.before else found.workers)
        return min(slots, found.most_slots or slots)

    def first(self, plan: Plan, found: Discovery) -> int:
        """The number with which a run of the plan starts."""
        most = self.most(found)
        if found.workers or not self._is_auto:
            return most
        return choices.first_slots(plan, self._cpus, min(most, machine.slots_in_memory()))

    def scheduler(
        self, plan: Plan, found: Discovery, *, retries: bool, earlier: Iterable[TestResult], suite: Sequence[Case]
    ) -> Scheduler:
        first, most = self.first(plan, found), self.most(found)
        if found.workers or not self._is_auto:
            return Scheduler(
                plan, 1 if found.workers else first, Random(), retries=retries, earlier=earlier, suite=suite
            )
        self._first, self._tuner, idle = first, Tuner(first, most, self._cpus), machine.IdleCpus()
        return AutoScheduler(
            plan,
            first if self.before else min(most, _EXPECTED_A_CPU * self._cpus),
            Random(),
            tuner=self._tuner,
            gauge=lambda: (idle.since_last_look(), machine.free_memory()),
            retries=retries,
            earlier=earlier,
            suite=suite,
        )

    def begin_stage(self, scheduler: Scheduler, found: Discovery) -> None:
        """Keep to the slots that a further stage asks for or allows. Call it before its tests are added."""
        if self._tuner:
            self._tuner.limit(self.most(found))
        scheduler.dispatcher.slots = self._tuner.slots if self._tuner else self.most(found)

    def conclude(self, record: RunRecord, plan: Plan, found: Discovery) -> RunRecord:
        """Add the choice and the lines about it. Call it once every process has ended, and its CPU time is known."""
        if found.workers:
            return self._conclude_workers(record, found)
        tuner, collided = self._tuner, colliding(record)
        if tuner:
            record = replace(record, slots=tuner.peak)
        choice = choices.choose(record, tuner, self.before, self._cpus)
        lines = [words.collision(len(collided), advise_auto=not tuner)] if collided else []
        if choice and tuner:
            lines.append(words.chosen(choice, self._first, tuner.peak))
        elif not any(each and each.bound is Bound.COLLISIONS for each in (choice, self.before)):
            lines += self._advice(record, plan, found)
        choice = replace(choice, selection=self._key) if choice else None
        return replace(record, slot_choice=choice, notices=(*record.notices, *lines))

    def _conclude_workers(self, record: RunRecord, found: Discovery) -> RunRecord:
        if not self._is_auto:
            return record
        cpu_seconds = (machine.children_cpu_seconds() - self._cpu_before) * machine.contention()
        choice = choices.choose_workers(record, found.workers, self.before, self._cpus, cpu_seconds)
        line = f"-j auto had {record.slots} of the tool's workers, and will have {choice.slots} in the next run"
        return replace(record, slot_choice=replace(choice, selection=self._key), notices=(*record.notices, line))

    def _advice(self, record: RunRecord, plan: Plan, found: Discovery) -> list[str]:
        """What more slots would have saved, if that is worth a line."""
        results = (*record.tests, *record.containers)
        # A failure may have waited for its timeout, which says nothing about the next run.
        took = {test.id: test.attempts[0].seconds for test in results if test.attempts and not test.attempts[0].failed}
        # On a crowded machine, a test that computes also spends most of its time waiting: for a CPU.
        cpu_seconds = (machine.children_cpu_seconds() - self._cpu_before) * machine.contention()
        cases = tuple(case for case in plan.cases if case.id in took)
        measured = replace(plan, cases=cases, estimates={case.id: took[case.id] for case in cases})
        advice = more_slots(measured, record.slots, found.most_slots or len(cases), self._cpus, cpu_seconds)
        # If the run was quicker than that, the framework has already run its tests side by side.
        if not (advice and cpu_seconds) or advice.seconds_now > record.seconds:
            return []
        return [words.advice(advice)] if advice.slots <= machine.slots_in_memory() else []
