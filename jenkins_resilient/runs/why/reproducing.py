"""The shell command that repeats the trial in which a test fails."""

import math
import sys
from collections.abc import Sequence

from jenkins_resilient.model import Case
from jenkins_resilient.policy.diagnosis.counts import interval
from jenkins_resilient.policy.diagnosis.explanations import Cause, Explanation
from jenkins_resilient.policy.diagnosis.trials import Trial
from jenkins_resilient.processes.slots import LocalExecutor
from jenkins_resilient.runs.invoking import Invocation, command_line
from jenkins_resilient.runs.why.lab import ProcessLab
from jenkins_resilient.settings import Settings

_MISS = 0.001
_LEAST_REPEATS, _MOST_REPEATS = 10, 1000
_THEN = " & " if sys.platform == "win32" else "; "


def _repeats(found: Explanation) -> int:
    """Enough that a failure is all but sure, even at the low end of its rate."""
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
