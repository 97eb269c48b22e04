"""Jest: each job is one run of the project's own Jest (main.cjs), on whole files or on some of their tests."""

from collections.abc import Sequence
from pathlib import Path

from jenkins_resilient.frameworks.javascript import FileAdapter, escaped
from jenkins_resilient.model import Case


class Jest(FileAdapter):
    title = "Jest"
    scripts = Path(__file__).parent

    def reproduce(self, case: Case) -> Sequence[str]:
        file = self._file_of(case)
        chosen = ["--runTestsByPath", self.path(case)] if file else []
        chosen += self._settings.args
        if case.parent:
            chosen += ["-t", f"^{escaped(case.name.removeprefix(' '))}$"]
        if file and file.project:
            chosen += ["--selectProjects", file.project]
        return ["npx", "--no-install", "jest", *chosen]


create = Jest
