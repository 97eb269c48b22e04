"""Makes trials within a deadline, keeps their counts, and proves that a condition matters."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from random import Random

from jenkins_resilient.model import Tally
from jenkins_resilient.policy.diagnosis.counts import contrast, is_flawless, resembles, tally_of
from jenkins_resilient.policy.diagnosis.trials import ALONE, Items, Lab, Trial

_MOST_PROVED_SINGLY = 3
"""For more culprits than these, the one trial without each that narrowing made will do, if no trial was a fluke."""


def single(items: Items, has_effect: Callable[[Items], bool]) -> Items | None:
    """The one item that has the effect by itself, if there is such. It costs half of what `narrow` does."""
    while len(items) > 1:
        early, late = items[: len(items) // 2], items[len(items) // 2 :]
        items = late if has_effect(late) else early
    return items if has_effect(items) else None


def narrow(items: Items, has_effect: Callable[[Items], bool]) -> Items:
    """The fewest of the items that have the effect, which all of them have together. Their order is kept.

    The later half is tried first: what comes last has the last word where one item undoes the work of another.
    """

    def between(start: Items, part: Items, end: Items) -> Items:
        if len(part) == 1:
            return part
        early, late = part[: len(part) // 2], part[len(part) // 2 :]
        for half in (late, early):
            if has_effect(start + half + end):
                return between(start, half, end)
        early = between(start, early, late + end)
        return early + between(start + early, late, end)

    found = between((), items, ())
    # An item may have been needed only to make up for another, which has since been dropped.
    for item in found if len(found) > 2 else ():
        rest = tuple(each for each in found if each != item)
        if rest and has_effect(rest):
            found = rest
    return found


class Bench:
    def __init__(self, lab: Lab, deadline: float, random: Random) -> None:
        self.lab, self.deadline, self.random = lab, deadline, random
        self.alone: list[bool] = []
        """Whether it failed, for each time that it ran alone."""
        self.screened = Tally()
        """The trials of the present search for a lead."""
        self.tallies: dict[Trial, Tally] = defaultdict(Tally)
        """Of each kind of trial that has been made."""
        self._search_deadline = deadline

    @property
    def steady(self) -> bool:
        """Whether it has always done the same alone."""
        return len(set(self.alone)) == 1

    def _make(self, trial: Trial, deadline: float) -> bool:
        failed = self.lab.fails(trial, deadline)
        self.tallies[trial] += tally_of([failed])
        return failed

    def fails(self, trial: Trial) -> bool:
        failed = self._make(trial, self.deadline)
        if trial in (ALONE, Trial(untidy=True)):
            self.alone.append(failed)
        return failed

    def begin_search(self) -> None:
        """Give the next search half of the time that is left, so that the others get a turn. A lead may use all."""
        self.screened = Tally()
        self._search_deadline = (self.lab.now() + self.deadline) / 2

    def screen(self, trial: Trial) -> bool:
        failed = self._make(trial, self._search_deadline)
        self.screened += tally_of([failed])
        return failed

    def prove(self, trial: Trial, control: Trial, *, fails: bool) -> tuple[Tally, Tally] | None:
        """Their counts, if the test fails more often in `trial` than in `control`; or less often, unless `fails`."""
        worse, better = (trial, control) if fails else (control, trial)
        counts = contrast(partial(self.fails, worse), partial(self.fails, better), self.random)
        return counts if fails or counts is None else counts[::-1]

    def fewest(
        self, items: Items, trial_of: Callable[[Items], Trial], *, fails: bool
    ) -> tuple[Items, Tally, Tally] | None:
        """The fewest of the items that make it fail, or pass, as all of them just did; with the counts of the proof.

        One trial for each step is enough for most tests. Where that leads nowhere, each step is repeated until sure.
        """

        def has_effect(some: Items) -> bool:
            return self.fails(trial_of(some)) is fails

        if self.steady:
            # Unless all of them have the effect a second time, narrowing them down would chase a fluke.
            found = single(items, has_effect) or (narrow(items, has_effect) if has_effect(items) else None)
            if found and (proof := self._prove_each(found, trial_of, fails)):
                return found, *proof
        if not (whole := self.prove(trial_of(items), trial_of(()), fails=fails)):
            return None
        found = narrow(items, lambda some: resembles(partial(self.fails, trial_of(some)), *whole))
        proof = whole if len(items) == 1 else self._prove_each(found, trial_of, fails)
        return (found, *proof) if proof else None

    def _prove_each(self, items: Items, trial_of: Callable[[Items], Trial], fails: bool) -> tuple[Tally, Tally] | None:
        """Prove that the items have the effect, and that it takes each, so that no bystander is named."""
        proof = self.prove(trial_of(items), trial_of(()), fails=fails)
        if proof is None or len(items) == 1 or (len(items) > _MOST_PROVED_SINGLY and is_flawless(*proof)):
            return proof
        for item in items:
            if not self.prove(trial_of(items), trial_of(tuple(each for each in items if each != item)), fails=fails):
                return None
        return proof
