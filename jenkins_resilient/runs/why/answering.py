"""Turns what an inquiry has proved into the answer for the user, with a command that repeats the failure."""

import math
import sys
from collections.abc import Iterator, Sequence

from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.model import Case
from jenkins_resilient.policy.diagnosis.counts import interval
from jenkins_resilient.policy.diagnosis.explanations import Cause, Diagnosis, Explanation
from jenkins_resilient.policy.diagnosis.trials import ALONE, Ability, Trial
from jenkins_resilient.processes.slots import LocalExecutor
from jenkins_resilient.reports import diagnosis as words
from jenkins_resilient.runs.invoking import Invocation, command_line
from jenkins_resilient.runs.lifecycle import Run
from jenkins_resilient.runs.why.lab import ProcessLab
from jenkins_resilient.runs.why.place import Place
from jenkins_resilient.settings import Settings

_MISS = 0.001  # The chance that the command for the user does not fail.
_LEAST_REPEATS, _MOST_REPEATS = 10, 1000  # A command should neither look like luck nor run for hours.
_THEN = " & " if sys.platform == "win32" else "; "
_PROVING_REPEATS = 100  # So many passes rule out a rate of 3%.


def _repeats(found: Explanation) -> int:
    """So many repeats that a failure is all but sure, even at the low end of its rate."""
    low = min(interval(found.evidence[0].count)[0], 0.5)
    return max(_LEAST_REPEATS, min(_MOST_REPEATS, math.ceil(math.log(_MISS) / math.log1p(-low))))


class Reproducer:
    def __init__(self, lab: ProcessLab, suite: LocalExecutor, settings: Settings) -> None:
        self._lab, self._suite, self._settings = lab, suite, settings

    def _path(self, case: Case) -> str:
        """What `jr run` takes for it, or for the container that holds it."""
        if self._lab.plain:
            return self._lab.plain.address(case)
        return self._suite.path(case)

    def repeating(self, others: Sequence[str], times: int, *options: str) -> str:
        paths = [self._path(self._lab.cases[test]) for test in (*others, self._lab.test.id)]
        return command_line(Invocation(self._settings).argv(["run", *paths, "--repeat", str(times), *options]))

    def _natively(self, trial: Trial) -> list[list[str]]:
        lab = self._lab
        if lab.plain and trial.plain:
            return [lab.plain.argv([*map(lab.cases.__getitem__, trial.before), lab.test], trial.imports, trial.seed)]
        if lab.plain:
            return [lab.plain.argv(cases) for cases in lab.sequence(trial)]
        return [list(self._suite.reproduce(case)) for cases in lab.sequence(trial) for case in cases]

    def command(self, found: Explanation, *, new_temporary_folder: bool = False) -> str:
        trial = found.failing
        if found.cause is Cause.NONE:
            return ""
        if found.cause is Cause.COLLISION:
            # The trials held the two together, while a round leaves it to luck whether they meet.
            return self.repeating(found.culprits, 2 * _repeats(found), "-j2", "--isolation", "test")
        if found.cause in (Cause.LOAD, Cause.CHANCE):
            return self.repeating((), _repeats(found), *["--busy"] * trial.busy)
        if not self._lab.plain and any(len(cases) > 1 for cases in self._lab.sequence(trial)):
            return self.repeating(trial.before, 1, "-j1", "--isolation", "worker")
        commands = [command_line(argv) for argv in self._natively(trial)]
        for name, value in self._lab.hash_seed(trial.seed).items() if found.cause is Cause.SEED else ():
            setting = f"set {name}={value}&& " if sys.platform == "win32" else f"env {name}={value} "
            commands = [setting + command for command in commands]
        if sys.platform != "win32" and new_temporary_folder:
            commands[-1] = f'env TMPDIR="$(mktemp -d)" {commands[-1]}'
        return _THEN.join(commands)


def _left_out(framework: str, lab: ProcessLab, place: Place) -> Iterator[str]:
    if not lab.plain:
        yield f"other orders within one process, and the effect of loading a file: {framework} does not allow it"
    if Ability.SEEDS not in lab.abilities:
        fixed = traits_of(framework).hash_seeds
        yield "other seeds: " + ("PYTHONHASHSEED is fixed" if fixed else f"jr cannot set them for {framework}")
    elif not lab.plain:
        yield "other seeds than PYTHONHASHSEED: jr does not know how the command draws them"
    if Ability.TWO_SLOTS not in lab.abilities:
        yield "beside other tests: the settings allow only one slot"
    if place.obstacle:
        yield f"setting the project's files back between trials: {place.obstacle}"


def answer(run: Run, lab: ProcessLab, place: Place, found: Explanation, seconds: float) -> Diagnosis:
    """Put an explanation into words. The place must still hold the files of the inquiry's last trial."""

    def shown(text: str) -> str:
        return run.out.masker.text(place.at_home(text))

    reproducer = Reproducer(lab, run.suite, place.settings)
    written = place.written() if found.outlives and not found.out_of_reach else []
    needs_new_folder = found.failing == ALONE and found.outlives and place.wrote_temporary()
    command = reproducer.command(found, new_temporary_folder=needs_new_folder)
    failure = lab.failures.get(found.failing) or next(iter(lab.failures.values()), None)
    return Diagnosis(
        id=lab.test.id,
        cause=found.cause,
        culprits=found.culprits,
        summary=words.summary(found, lab.test),
        evidence=found.evidence,
        message=shown(failure.message) if failure else "",
        reproduce=shown(command),
        remedy=shown(words.remedy(found, lab.test, written, reproducer.repeating((), _PROVING_REPEATS))),
        left_out=(*_left_out(run.framework, lab, place), *map(words.unfinished, found.unfinished)),
        notes=(*found.notes, *words.notes(found, bool(lab.failures), bool(run.settings.setup))),
        seconds=round(seconds, 3),
    )
