"""pytest without jr in it: the commands that `jr why` gives to the user, and tries for itself first."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks.adapter import Command, Ended, Event, Work
from jenkins_resilient.frameworks.pytest import reading
from jenkins_resilient.frameworks.pytest.interpreters import Launcher
from jenkins_resilient.frameworks.suite import Plain
from jenkins_resilient.model import Attempt, Case, Isolation, Outcome

_REPORT = "report.xml"
_KEYWORD = re.compile(r"[\w:+.\[\]/-]+")
_WITHOUT_RERUNS = ("-pno:rerunfailures", "-pno:flaky", "-pno:pytest-retry")


class PlainPytest(Plain):
    def __init__(self, launcher: Launcher, cases: Sequence[Case]) -> None:
        assert launcher.facts
        self._launcher, self._facts = launcher, launcher.facts
        self._settings = replace(launcher.host.settings, isolation=Isolation.TEST)
        self._begun: set[Path] = set()
        self._files = list(dict.fromkeys(case.file for case in cases))
        # A seed that the user has fixed is the same in every run, so it is no cause of flakes.
        self._draws_hash_seed = launcher.host.environment.get("PYTHONHASHSEED", "random") == "random"
        self._draws_random_seed = self._facts["repeat_args"] == [f"--randomly-seed={launcher.seed}"]

    @property
    def draws_seeds(self) -> bool:
        return self._draws_hash_seed or self._draws_random_seed

    def hash_seed(self, seed: int) -> dict[str, str]:
        """0 stands for the run's own."""
        return {"PYTHONHASHSEED": str(seed or self._launcher.hash_seed)} if self._draws_hash_seed else {}

    def seeds(self, seed: int) -> dict[str, str]:
        """The variables that give a job under jr other seeds."""
        if not self._draws_random_seed:
            return self.hash_seed(seed)
        options = self._launcher.host.environment.get("PYTEST_ADDOPTS", "")
        return self.hash_seed(seed) | {"PYTEST_ADDOPTS": f"{options} --randomly-seed={seed}"}

    def address(self, case: Case) -> str:
        """The argument that selects it."""
        return reading.reproduce(case, self._settings, self._launcher.python, self._facts)[3]

    def _file_address(self, file: str) -> str:
        return self.address(Case(file, file))

    def argv(self, tests: Sequence[Case], imports: Sequence[str] = (), seed: int = 0) -> list[str]:
        """Runs the tests in this order. It is empty if there is no such command."""
        last = tests[-1]
        if last in tests[:-1]:
            if not _KEYWORD.fullmatch(last.name):
                return []
            # Given an id twice, pytest runs one item twice, and fails to set up its fixtures again.
            chosen = [*[self._file_address(last.file)] * 2, "--keep-duplicates", "-k", last.name]
        else:
            earlier = set(self._files[: self._files.index(last.file)])
            chosen = [self._file_address(file) for file in imports if file in earlier]
            chosen += map(self.address, tests)
            chosen += [self._file_address(file) for file in imports if file not in earlier]
            chosen += [f"--deselect={file}::" for file in imports]
        seeds = [f"--randomly-seed={seed}"] if seed and self._draws_random_seed else self._facts["repeat_args"]
        options = [*self._facts["plain_args"], *(_WITHOUT_RERUNS if "flaky" in last.markers else ())]
        return [self._launcher.python, "-m", "pytest", *chosen, *self._settings.args, *options, *seeds]

    def command(self, work: Work) -> Command:
        options = (f"--junitxml={work.folder / _REPORT}", f"--basetemp={work.folder / 'tmp'}")
        return Command((*self.reproduce(work.cases[0]), *options), self._settings.cwd)

    def transcribe(self, work: Work, ended: Ended | None) -> Iterator[Event]:
        """With no report it has crashed. A test that the report lacks shows nothing."""
        from jenkins_resilient.store.junit_reader import read_report

        (case,) = work.cases
        if work.folder not in self._begun:
            self._begun.add(work.folder)
            yield Event("start", case.selector)
        if ended and not ended.timed_out and (work.folder / _REPORT).exists():
            entries = read_report(work.folder / _REPORT).entries
            own = [each for each in entries if (each.case.classname, each.case.name) == (case.classname, case.name)]
            attempts = [attempt for entry in own for attempt in entry.attempts] or [Attempt(Outcome.SKIPPED, 0.0)]
            worst = max(attempts, key=lambda attempt: attempt.failed)
            yield Event("end", case.selector, outcome=worst.outcome, seconds=worst.seconds, message=worst.message)
            yield from (Event("close", case.selector), Event("done"))
