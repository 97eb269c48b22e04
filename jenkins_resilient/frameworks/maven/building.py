"""The one run of Maven: it compiles, records how it would fork its tests, and waits to run the goals after them."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import msgspec

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.frameworks.maven.forks import (
    FORK_MARK,
    QUICK_START,
    Execution,
    Fork,
    read_executions,
    read_forks,
)
from jenkins_resilient.frameworks.maven.toolchain import find_maven, maven_home, nearest, our_jar
from jenkins_resilient.frameworks.protocol import Command, Tools
from jenkins_resilient.model import Attempt, Outcome, Phase, Problem
from jenkins_resilient.processes.host import Helper
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.files import MEGABYTE, excerpt, writing

_FEW_CPUS = 4
_EXTENSIONS = "maven.ext.class.path"
_THEIR_EXTENSIONS = re.compile(rf"""{re.escape(_EXTENSIONS)}=(?:"([^"]+)"|([^\s"]+))""")
# A cache would store a module as tested although its tests have not run, and from then on leave them out.
_NO_CACHE = (
    "-Dmaven.build.cache.enabled=false",
    *(f"-D{maker}.cache.{place}.enabled=false" for maker in ("develocity", "gradle") for place in ("local", "remote")),
)
_COMPLAINT = re.compile(r"^\[(?:WARNING|ERROR)\] +\S.*", re.MULTILINE)
_MOST_COMPLAINTS = 10
_SEE_ALL = "run 'mvn verify' to see all of it"
_ERROR = re.compile(r"^\[(?:ERROR|FATAL)\] +(\S.*)", re.MULTILINE)
_MISUSE = re.compile(
    r"^(?:\[ERROR\] )*((?:Unable to parse command line|Unknown lifecycle phase|Could not find the selected project"
    r"|POM file \S+ specified).*?)(?:\. You must specify.*)?$",
    re.MULTILINE,
)


def _failure(output: Path) -> Attempt:
    said = uncoloured(excerpt(output, MEGABYTE))
    if misuse := _MISUSE.search(said):
        raise UsageError(f"Maven refused its arguments: {misuse[1]}", "check what follows '--'")
    errors = _ERROR.findall(said.partition("[ERROR] To see the full stack trace")[0])
    located = [error for error in errors if re.search(r"\.\w+:? ?[\[(]?\d+[,:]", error)]
    message = next(iter(located or errors), "Maven failed")
    detail = "\n".join(dict.fromkeys(errors)) or said
    return Attempt(Outcome.FAILED, 0.0, phase=Phase.COLLECT, message=message, detail=detail)


def _late_complaints(output: Path, heading: str) -> str:
    """Maven sums the build up before it waits. A check names what it found in warnings, and only then fails."""
    said = uncoloured(excerpt(output, MEGABYTE)).rpartition("BUILD SUCCESS")[2]
    complaints = _COMPLAINT.findall(said.partition("[ERROR] To see the full stack trace")[0])
    return "\n".join([heading, *complaints[-_MOST_COMPLAINTS:]])


class MavenBuild:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        settings = tools.settings
        self.maven = find_maven(tools)
        self.pom = nearest(settings.cwd, "pom.xml")
        if any(re.match(r"-f(?!(ae|f|n|os)$)|--file", word) for word in settings.args):
            self.pom = None
        elif not self.pom:
            raise UsageError(f"there is no pom.xml in {settings.cwd} or above it", "run jr in a Maven project")
        self._folder = self.pom.parent if self.pom else settings.cwd
        self.jar = our_jar(tools, self.maven, self._folder)
        self._captures = tools.scratch / "maven"
        self._waiting: Helper | None = None

    def _config(self, name: str) -> str:
        config = nearest(self._folder, f".mvn/{name}")
        return excerpt(config, MEGABYTE) if config else ""

    def _jvm_options(self) -> dict[str, str]:
        """With few cores, the JVM's optimising compiler takes more of them from a build than it gives back."""
        theirs = self._tools.environment.get("MAVEN_OPTS", "")
        if available_cpus() > _FEW_CPUS or "Tiered" in theirs + self._config("jvm.config"):
            return {}
        return {"MAVEN_OPTS": f"{QUICK_START} {theirs}"}

    def _extensions(self) -> str:
        """Ours replaces the property, so it must carry any that are given, such as that of Jenkins's withMaven."""
        texts = [self._tools.environment.get(name, "") for name in ("JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "MAVEN_ARGS")]
        texts.append(self._config("maven.config"))
        theirs = ["".join(groups) for groups in _THEIR_EXTENSIONS.findall(" ".join(texts))]
        theirs += [word.partition("=")[2] for word in self._tools.settings.args if f"{_EXTENSIONS}=" in word]
        return f"-D{_EXTENSIONS}={os.pathsep.join([*theirs[-1:], str(self.jar)])}"

    def run(self) -> list[Fork] | Attempt:
        """The forks, or how the build failed. Maven may be left waiting, with the tests' services up."""
        tools, captures = self._tools, self._captures
        with writing(captures):
            captures.mkdir()
        env = {"JR_MAVEN_CAPTURES": str(captures), "JR_MAVEN_JAR": str(self.jar), "JR_MAVEN_FORK_MARK": FORK_MARK}
        argv = (*self.maven, "--batch-mode", *tools.settings.args, *_NO_CACHE, self._extensions())
        maven = tools.helper(Command(argv, self._folder, env | self._jvm_options()))
        if maven.hear():
            self._waiting = maven
        elif failure := self._await(maven):
            return failure
        return read_forks(captures, tools.environment)

    def switch_services(self, services: int) -> list[Fork]:
        """Return the forks as they are now, since a service that starts again may have another port."""
        assert self._waiting
        self._waiting.tell({"services": services})
        if not self._waiting.hear():
            message = _late_complaints(self._waiting.output, "Maven failed to start the tests' services:")
            raise InfrastructureError(message, _SEE_ALL)
        return read_forks(self._captures, self._tools.environment, again=True)

    def recorded(self, name: str) -> list[Execution]:
        """The goals that `Recorder.java` has described under this name so far."""
        return list(read_executions(self._captures, name).values())

    def _await(self, maven: Helper) -> Attempt | None:
        # Under --fail-never, a failed build exits with 0.
        if not (maven.wait() or (self._captures / "failed").exists()):
            return None
        if (refusal := self._captures / "refusal.json").exists():
            raise UsageError(**msgspec.json.decode(refusal.read_bytes(), type=dict[str, str]))
        if not (self._captures / "begun").exists():
            maven_home(self._tools, self.maven, self._folder)
        return _failure(maven.output)

    def follow_tests(self, partial: Collection[str]) -> list[Problem]:
        """Run all the goals that were put off. `partial` are the modules of which some tests have not run here."""
        with writing(self._captures):
            (self._captures / "passed").write_text("".join(f"{module}\n" for module in partial), "utf-8")
        return self.finish()

    def finish(self) -> list[Problem]:
        """Let a waiting Maven go on. Unless told that the tests have passed, it only stops their services."""
        maven, self._waiting = self._waiting, None
        if maven is None:
            return []
        maven.tell({})
        if not self._await(maven):
            return []
        return [Problem(_late_complaints(maven.output, "Maven failed after the tests:"), _SEE_ALL)]
