"""The search for a test's cause of failure. A lead counts only once the test fails with it and passes without."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from random import Random

from msgspec.structs import replace

from jenkins_resilient.policy.diagnosis.bench import Bench
from jenkins_resilient.policy.diagnosis.clues import (
    Clues,
    likely_orders,
    of_its_file,
    other_tests,
    unusual_orders,
    unusual_seconds,
)
from jenkins_resilient.policy.diagnosis.counts import tally_of
from jenkins_resilient.policy.diagnosis.explanations import Cause, Explanation, Observation
from jenkins_resilient.policy.diagnosis.trials import ALONE, Ability, Items, Lab, OutOfTime, Trial
from jenkins_resilient.policy.regression.gate import fisher

_FIRST_RUNS = 5  # Alone, to see whether it is steady before any search relies on that.
_ENOUGH_RUNS = 30  # So many alike rule out a rate of 10%.
_USUAL_RUNS = 100  # They rule out 3%, and are made if they fit into the seconds below.
_MOST_RUNS = 500  # To check a rarer flake that is on record.
_USUAL_SECONDS = 15.0  # The searches have found nothing by then, so the answer should not wait long.
_QUICK_SECONDS = 10.0  # Unusual orders that take less are tried before the slower searches.
_SEEDS = 20  # They find 96% of the failures that one seed in seven brings.
_BUSY_RUNS = 6  # They find 98% of the failures that load brings every other time.
_MOST_NEIGHBOURS = 40  # Of each kind, so that a large suite leaves time for the other searches.
_TRIES = 3  # For a check that rests on something already proved.
_LIKELY = 0.05
"""A lead that luck explains less often than this is worth telling, though it is no proof."""

Search = Callable[[], Explanation | None]


def _named(items: Items) -> str:
    return " and ".join(items) if len(items) <= 3 else f"{len(items):,} tests"


class Inquiry:
    """`announce` hears what is being tried."""

    def __init__(
        self, lab: Lab, clues: Clues, deadline: float, random: Random, announce: Callable[[str], None] = lambda _: None
    ) -> None:
        self._bench = Bench(lab, deadline, random)
        self._lab, self._clues, self._random, self._announce = lab, clues, random, announce
        self._fails_alone = False
        self._tried: list[Observation] = []
        self._unfinished: list[str] = []

    def conclude(self) -> Explanation:
        """Make the experiments and say what they prove. Raises `OutOfTime` if the test could not run even once.

        Where something outlives its process, the last trial is one that leaves it, for the caller to look at.
        """
        found = self._explain()
        if found.outlives and not found.out_of_reach:
            with suppress(OutOfTime):
                self._bench.fails(Trial(found.culprits))
        record = [Observation.of("in history", self._clues.record)] if self._clues.record.total else []
        return replace(found, evidence=(*found.evidence, *record), unfinished=tuple(self._unfinished))

    def _explain(self) -> Explanation:
        bench = self._bench
        self._announce("trying it alone")
        bench.fails(ALONE)
        with suppress(OutOfTime):
            while len(bench.alone) < _FIRST_RUNS or (self._switched and len(bench.alone) <= _ENOUGH_RUNS):
                bench.fails(ALONE)
        self._fails_alone = all(bench.alone)
        for condition, search in [] if self._switched else self._searches():
            self._announce(f"trying it {condition}")
            bench.begin_search()
            try:
                if found := search():
                    return found
            except OutOfTime:
                self._unfinished.append(condition)
            if bench.screened.total:
                self._tried.append(Observation.of(condition, bench.screened))
        return self._by_itself()

    def _searches(self) -> Iterator[tuple[str, Search]]:
        """Each search with its condition in words. The quick and the likely come first."""
        able, passes = self._lab.abilities, not self._fails_alone
        imports = ("with only its own file loaded", self._imports)
        unusual = ("after other tests, in unusual orders", self._unusual_orders)
        collisions = [("beside other tests", self._collisions)] if Ability.TWO_SLOTS in able and passes else []
        if self._clues.concurrent:
            yield from collisions
        yield "after itself", self._after_itself
        if Ability.PLAIN in able and not passes:
            yield imports
        yield "after other tests", lambda: self._orders(likely_orders(self._clues))
        is_quick = Ability.FORKS in able and unusual_seconds(self._clues, self._lab.seconds) < _QUICK_SECONDS
        if is_quick:
            yield unusual
        if Ability.PLAIN in able and passes:
            yield imports
        if Ability.SEEDS in able:
            yield "with other seeds", self._seeds
        if passes:
            yield "on a busy machine", self._load
        if not self._clues.concurrent:
            yield from collisions
        if not is_quick:
            yield unusual
        if Ability.PLAIN in able and passes:
            yield "twice in one process", self._twice

    def _is_lead(self, trial: Trial) -> bool:
        return self._bench.screen(trial) is not self._fails_alone

    def _after_itself(self) -> Explanation | None:
        again = Trial((self._clues.test,), apart=True)
        if not (self._is_lead(again) and (proof := self._bench.prove(again, ALONE, fails=not self._fails_alone))):
            return None
        evidence = Observation.of("after itself", proof[0]), Observation.of("the first time", proof[1])
        if self._fails_alone:
            return Explanation(Cause.LEFTOVER, evidence[::-1], outlives=True)
        return Explanation(Cause.LEFTOVER, evidence, failing=again, outlives=True)

    def _twice(self) -> Explanation | None:
        twice = Trial((self._clues.test,), plain=True)
        if not (self._bench.steady and self._is_lead(twice)):
            return None
        if not (proof := self._bench.prove(twice, Trial(plain=True), fails=True)):
            return None
        evidence = Observation.of("the second time in a process", proof[0]), Observation.of("the first time", proof[1])
        return Explanation(Cause.LEFTOVER, evidence, failing=twice)

    def _orders(self, candidates: Iterable[Items]) -> Explanation | None:
        for order in candidates:
            if self._is_lead(Trial(order)) and (found := self._blame_order(order)):
                with suppress(OutOfTime):
                    found = replace(found, outlives=self._outlives(found.culprits))
                    if found.cause is Cause.POLLUTED and Ability.PLAIN in self._lab.abilities:
                        found = self._with_plain_command(found)
                return found
        return None

    def _unusual_orders(self) -> Explanation | None:
        """Try the many other orders, unless the test fails by chance, which would turn each into a false lead."""
        for order in unusual_orders(self._clues, self._random):
            if not self._bench.steady:
                break
            if found := self._orders([order]):
                return found
        return None

    def _blame_order(self, order: Items) -> Explanation | None:
        self._announce(f"narrowing down from {_named(order)}")
        if not (found := self._bench.fewest(order, Trial, fails=not self._fails_alone)):
            return None
        culprits, after, alone = found
        evidence = Observation.of(f"after {_named(culprits)}", after), Observation.of("alone", alone)
        if self._fails_alone:
            return Explanation(Cause.NEEDS, evidence[::-1], culprits)
        return Explanation(Cause.POLLUTED, evidence, culprits, Trial(culprits))

    def _outlives(self, culprits: Items) -> bool:
        return all(self._bench.fails(Trial(culprits, apart=True)) is not self._fails_alone for _ in range(_TRIES))

    def _with_plain_command(self, found: Explanation) -> Explanation:
        """Check that the user's command fails too. It loads only the files of its tests, unlike the trials."""
        self._announce("checking the command")
        if Ability.FORKS not in self._lab.abilities:
            files = {self._clues.files[test] for test in found.culprits} - {self._clues.files[self._clues.test]}
            if files and (imported := self._blame_imports(Trial(plain=True), fails=True, files=tuple(sorted(files)))):
                return imported
        plain = Trial(found.culprits, plain=True)
        tries = round(_TRIES / found.evidence[0].count.share)
        if any(self._bench.fails(plain) for _ in range(tries)):
            return found
        loaded = self._blame_imports(plain, fails=True)
        if loaded is None:
            note = "the command did not fail when it was tried; a plugin may change the order of its tests"
            return replace(found, notes=(note,))
        if by_itself := self._blame_imports(Trial(plain=True), fails=True, files=loaded.culprits):
            return by_itself
        return replace(found, culprits=(*loaded.culprits, *found.culprits), failing=loaded.failing, outlives=False)

    def _imports(self) -> Explanation | None:
        plain = Trial(plain=True)
        if self._bench.steady and self._is_lead(plain):
            return self._blame_imports(plain, fails=self._fails_alone)
        return None

    def _blame_imports(self, plain: Trial, *, fails: bool, files: Items = ()) -> Explanation | None:
        loaded = {self._clues.files.get(test) for test in (*plain.before, self._clues.test)}
        files = files or tuple(file for file in dict.fromkeys(self._clues.files.values()) if file not in loaded)
        if not files or self._bench.fails(replace(plain, imports=files)) is not fails:
            return None
        self._announce("narrowing down the files whose import matters")
        if not (found := self._bench.fewest(files, lambda some: replace(plain, imports=some), fails=fails)):
            return None
        culprits, imported, without = found
        evidence = Observation.of(f"after importing {_named(culprits)}", imported), Observation.of("without", without)
        if fails:
            return Explanation(Cause.POLLUTED, evidence, culprits, replace(plain, imports=culprits))
        return Explanation(Cause.NEEDS, evidence[::-1], culprits)

    def _seeds(self) -> Explanation | None:
        """Try other seeds, unless it has both passed and failed with the same ones."""
        usual = Trial(plain=Ability.PLAIN in self._lab.abilities)
        for seed in range(1, _SEEDS + 1):
            if not self._bench.steady:
                break
            if self._is_lead(other := replace(usual, seed=seed)):
                failing, passing = (usual, other) if self._fails_alone else (other, usual)
                if not (proof := self._bench.prove(failing, passing, fails=True)):
                    break
                evidence = Observation.of("with the command's seed", proof[0]), Observation.of("with another", proof[1])
                return Explanation(Cause.SEED, evidence, failing=failing)
        return None

    def _load(self) -> Explanation | None:
        busy = Trial(busy=True)
        if not any(self._is_lead(busy) for _ in range(_BUSY_RUNS)):
            return None
        if not (proof := self._bench.prove(busy, ALONE, fails=True)):
            return None
        evidence = Observation.of("on a busy machine", proof[0]), Observation.of("without that load", proof[1])
        return Explanation(Cause.LOAD, evidence, failing=busy)

    def _neighbours(self) -> list[tuple[str, int]]:
        """The tests to run beside it, each with its tries. A long test is likelier to be in another's way."""
        clues = self._clues
        rest = sorted(other_tests(clues), key=lambda test: -self._lab.seconds(test)) if self._bench.steady else []
        suspects = [*clues.beside[:_MOST_NEIGHBOURS], *rest[:_TRIES]]
        near = of_its_file(clues, tuple(rest))[:_MOST_NEIGHBOURS]
        tests = dict.fromkeys([*suspects, *near, *rest[:_MOST_NEIGHBOURS]])
        return [(test, 2 * _TRIES if test in suspects else 1) for test in tests if test not in clues.kept_apart]

    def _collisions(self) -> Explanation | None:
        for other, tries in self._neighbours():
            beside = Trial(beside=other)
            if not any(self._is_lead(beside) for _ in range(tries)):
                continue
            notes: tuple[str, ...] = ()
            try:
                if found := self._orders([(other,)]):
                    return found
                proof = self._bench.prove(beside, ALONE, fails=True)
            except OutOfTime:
                proof = self._bench.tallies[beside], tally_of(self._bench.alone)
                if fisher(*proof) > _LIKELY:
                    self._tried.append(Observation.of(f"beside {other}", proof[0]))
                    raise
                notes = ("the time ran out before this was proved; give more seconds with --budget",)
            if proof:
                evidence = Observation.of(f"beside {other}", proof[0]), Observation.of("alone", proof[1])
                sharers = self._clues.colliding
                return Explanation(Cause.COLLISION, evidence, (other,), beside, sharers=sharers, notes=notes)
        return None

    @property
    def _switched(self) -> bool:
        """Whether it did one thing alone, and has done the other ever since."""
        return len(list(groupby(self._bench.alone))) == 2

    def _wants_another_run(self, began: float) -> bool:
        count, record = tally_of(self._bench.alone), self._clues.record
        if count.total < _ENOUGH_RUNS or (self._switched and len(set(self._bench.alone[-_ENOUGH_RUNS:])) > 1):
            return True
        if not count.passed:
            return False
        if not count.failed and record.failed and count.total < min(_MOST_RUNS, 3 / record.share):
            return True  # So few passes do not yet speak against the rate on record.
        return count.total < _USUAL_RUNS and self._lab.now() - began < _USUAL_SECONDS

    def _by_itself(self) -> Explanation:
        self._announce("trying it alone, again and again")
        bench, began = self._bench, self._lab.now()
        try:
            bench.fails(ALONE)
            while self._wants_another_run(began):
                bench.fails(Trial(untidy=True))
        except OutOfTime:
            self._unfinished.append("alone, again and again")
        if self._switched and len(set(bench.alone[-_ENOUGH_RUNS:])) == 1:
            first, since = (tally_of(list(stretch)) for _, stretch in groupby(bench.alone))
            evidence = Observation.of("alone, at first", first), Observation.of("alone, ever since", since)
            return Explanation(Cause.LEFTOVER, (*evidence, *self._tried), outlives=True, out_of_reach=True)
        count = tally_of(bench.alone)
        cause = Cause.CHANCE if count.passed else Cause.BROKEN
        if not count.failed:
            cause = Cause.NONE
        return Explanation(cause, (Observation.of("alone", count), *self._tried))
