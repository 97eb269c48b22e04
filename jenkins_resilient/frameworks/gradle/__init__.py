"""Gradle, with each Test task as a stage."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Adapter, Command, Tools
from jenkins_resilient.frameworks.gradle.tasks import read_stage
from jenkins_resilient.frameworks.jvm.adapter import JvmAdapter
from jenkins_resilient.frameworks.jvm.build import Build, as_typed, find_program
from jenkins_resilient.frameworks.jvm.stages import Stage
from jenkins_resilient.model import Case

_SCRIPT = Path(__file__).parent / "init.gradle"
# Gradle's own options whose value is the next word, which is then no task.
_TAKES_A_VALUE = re.compile(
    r"-[xpIgFMPD]|--(exclude-task|project-dir|init-script|gradle-user-home|project-prop|system-prop|max-workers|console"
    r"|tests|warning-mode|include-build|project-cache-dir|priority|dependency-verification"
    r"|configuration-cache-problems)"
)
_WHAT_WENT_WRONG = re.compile(r"^\* What went wrong:\n(.*?)\n+\* (?:Try|Exception is):", re.MULTILINE | re.DOTALL)
_MISUSE = re.compile(
    r"^(?:> )?(Unknown command-line option.*|Task '.*' not found in .*|Cannot locate tasks that match .*"
    r"|Directory '.*' does not contain a Gradle build\.|ERROR: JAVA_HOME is .*)",
    re.MULTILINE,
)
_LOCATED = re.compile(r"^(?:e: )?\S+\.(?:java|kt|groovy):\d+:.*(?<!warning)$", re.MULTILINE)


def split_arguments(arguments: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The tasks, each with the patterns of its --tests, and Gradle's other arguments."""
    tasks: dict[str, list[str]] = {}
    patterns: list[str] = []
    options: list[str] = []
    words = iter(arguments)
    for word in words:
        value = [next(words, "")] if _TAKES_A_VALUE.fullmatch(word) else []
        if word.partition("=")[0] == "--tests":
            patterns += value or [word.partition("=")[2]]
        elif word.startswith("-"):
            options += [word, *value]
        else:
            patterns = tasks.setdefault(word, [])
    return tasks, options


class Gradle(JvmAdapter):
    build_case = Case("build.gradle", file="build.gradle", classname="gradle", name="build")

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._gradle = find_program(tools, "gradle", "gradlew.bat" if os.name == "nt" else "gradlew")
        self._tasks, self._options = split_arguments(tools.settings.args)

    def build_command(self) -> Command:
        """Start a daemon of our own. One that is there has another environment, and would not be ours to end."""
        settings = self.tools.settings
        ours = ("--no-daemon", "--console=plain", "--init-script", str(_SCRIPT))
        return Command((*self._gradle, *ours, *(() if self._tasks else ("check",)), *settings.args), settings.cwd)

    def stage(self, description: bytes) -> Stage:
        return read_stage(description, self._tasks, self.tools)

    def failure(self, build: Build) -> tuple[str, str] | None:
        status, said = build.end()
        if not status:
            return None
        if misuse := _MISUSE.search(said):
            raise UsageError(f"Gradle refused to start: {misuse[1]}", "check what follows '--', and the JDK")
        causes = _WHAT_WENT_WRONG.findall(said)
        errors = [line for line in _LOCATED.findall(said) if ": warning:" not in line]
        message = " ".join(next(iter(errors or causes), "Gradle did not finish").split())
        return message, "\n".join([*errors, *causes]) or said

    def reproduce(self, case: Case) -> Sequence[str]:
        argv, unit = as_typed(self._gradle, self.tools.settings.cwd), self.unit_of(case)
        if unit is None:
            return [*argv, *(self._tasks or ["check"]), *self._options]
        test = ".".join(filter(None, self.method_of(case, unit)))
        return [*argv, unit.stage.target, "--rerun", *(("--tests", test) if test else ()), *self._options]


def create(tools: Tools) -> Adapter:
    return Gradle(tools)
