"""Vitest: each job is one run of the project's own Vitest (main.cjs), on whole files or on some of their tests."""

from collections.abc import Sequence
from pathlib import Path

from jenkins_resilient.frameworks.javascript import FileAdapter, escaped
from jenkins_resilient.model import Case


class Vitest(FileAdapter):
    title = "Vitest"
    scripts = Path(__file__).parent

    def reproduce(self, case: Case) -> Sequence[str]:
        file = self._file_of(case)
        chosen = [self.path(case)] if file else []
        chosen += self._settings.args
        if case.parent:
            # Vitest 5 joins the titles with " > ", and earlier versions with a space.
            chosen += ["-t", f"^{escaped(case.name)}$".replace(" > ", " (> )?")]
        if file and file.project:
            chosen += ["--project", file.project]
        return ["npx", "--no-install", "vitest", "run", *chosen]


create = Vitest
