"""Maven, with each execution of Surefire or Failsafe as a stage."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Adapter, Command, Event, Tools
from jenkins_resilient.frameworks.jvm.adapter import JvmAdapter
from jenkins_resilient.frameworks.jvm.build import Build, as_typed, find_program, nearest
from jenkins_resilient.frameworks.jvm.compiling import JAVA, compiled
from jenkins_resilient.frameworks.jvm.stages import FORK_MARK, Stage
from jenkins_resilient.frameworks.maven.executions import QUICK_START, read_stage
from jenkins_resilient.model import Case
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.store.files import MEGABYTE, excerpt, relative

_SOURCES = (*sorted(Path(__file__).parent.glob("*.java")), JAVA / "Json.java", JAVA / "Mirror.java")
_FEW_CPUS = 4  # With no more, the JVM's optimising compiler takes more from a build than it gives back.
_EXTENSIONS = "maven.ext.class.path"
_THEIR_EXTENSIONS = re.compile(rf"""{re.escape(_EXTENSIONS)}=(?:"([^"]+)"|([^\s"]+))""")
# A module that comes from a cache runs no test. One that went there after only some tests would pass for tested.
_NO_CACHE = (
    "-Dmaven.build.cache.enabled=false",
    *(f"-D{maker}.cache.{place}.enabled=false" for maker in ("develocity", "gradle") for place in ("local", "remote")),
)
_COMPLAINT = re.compile(r"^\[(WARNING|ERROR|FATAL)\] +(\S.*)", re.MULTILINE)
_MISUSE = re.compile(
    r"^(?:\[ERROR\] )*((?:Unable to parse command line|Unknown lifecycle phase|Could not find the selected project"
    r"|POM file \S+ specified).*?)(?:\. You must specify.*)?$",
    re.MULTILINE,
)


class Maven(JvmAdapter):
    build_case = Case("pom.xml", file="pom.xml", classname="maven", name="build")

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        settings = tools.settings
        self._maven = find_program(tools, "mvn", "mvnw.cmd" if os.name == "nt" else "mvnw")
        self._pom = nearest(settings.cwd, "pom.xml")
        if any(re.match(r"-f(?!(ae|f|n|os)$)|--file", word) for word in settings.args):
            self._pom = None
        elif not self._pom:
            raise UsageError(f"there is no pom.xml in {settings.cwd} or above it", "run jr in a Maven project")
        self._folder = self._pom.parent if self._pom else settings.cwd

    def _libraries(self) -> list[str]:
        """Maven's own jars. A Maven that does not start raises `UsageError`."""
        ended = self.tools.run(Command((*self._maven, "--batch-mode", "--version"), self._folder))
        said = excerpt(ended.output, 4000)
        if ended.status or not (home := re.search(r"Maven home: (.+)", said)):
            raise UsageError(f"{self._maven[-1]} does not start: {said.strip()}", "check Maven, the JDK and JAVA_HOME")
        return [str(jar) for folder in ("lib", "boot") for jar in sorted(Path(home[1].strip(), folder).glob("*.jar"))]

    def _config(self, name: str) -> str:
        config = nearest(self._folder, f".mvn/{name}")
        return excerpt(config, MEGABYTE) if config else ""

    def _extensions(self, jar: Path) -> str:
        """The option that loads our extension, and any that are given, such as that of Jenkins's withMaven."""
        texts = [self.tools.environment.get(name, "") for name in ("JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "MAVEN_ARGS")]
        texts.append(self._config("maven.config"))
        theirs = ["".join(groups) for groups in _THEIR_EXTENSIONS.findall(" ".join(texts))]
        theirs += [word.partition("=")[2] for word in self.tools.settings.args if f"{_EXTENSIONS}=" in word]
        return f"-D{_EXTENSIONS}={os.pathsep.join([*theirs[-1:], str(jar)])}"

    def build_command(self) -> Command:
        index = {"META-INF/sisu/javax.inject.Named": "jenkinsresilient.Extension\n"}
        jar = compiled(self.tools, _SOURCES, self._libraries, resources=index)
        env = {"JR_BUILD_JAR": str(jar), "JR_BUILD_FORK_MARK": FORK_MARK}
        theirs = self.tools.environment.get("MAVEN_OPTS", "")
        if available_cpus() <= _FEW_CPUS and "Tiered" not in theirs + self._config("jvm.config"):
            env["MAVEN_OPTS"] = f"{QUICK_START} {theirs}"
        argv = (*self._maven, "--batch-mode", *self.tools.settings.args, *_NO_CACHE, self._extensions(jar))
        return Command(argv, self._folder, env)

    def stage(self, description: bytes) -> Stage:
        return read_stage(description, self.tools)

    def failure(self, build: Build) -> tuple[str, str] | None:
        status, said = build.end()
        if not status and (build.folder / "succeeded").exists():
            return None
        if misuse := _MISUSE.search(said):
            raise UsageError(f"Maven refused its arguments: {misuse[1]}", "check what follows '--'")
        if "[INFO]" not in said:
            self._libraries()
        # A check names what it has found in warnings, and only then fails.
        last_goal = said.partition("[ERROR] To see the full stack trace")[0].rpartition("\n[INFO] --- ")[2]
        errors = [
            text for level, text in _COMPLAINT.findall(last_goal.rpartition("BUILD FAILURE")[2]) if level != "WARNING"
        ]
        located = [error for error in errors if re.search(r"\.\w+:? ?[\[(]?\d+[,:]", error)]
        complaints = dict.fromkeys(text for _, text in _COMPLAINT.findall(last_goal))
        return next(iter(located or errors), "Maven did not finish"), "\n".join(complaints) or said

    def name(self, holder: Case, event: Event) -> Case:
        """Name a test by its method, as Surefire's reports do, whatever its display name."""
        return replace(super().name(holder, event), name=event.data["name"])

    def reproduce(self, case: Case) -> Sequence[str]:
        settings, unit = self.tools.settings, self.unit_of(case)
        options = [word for word in settings.args if word not in ("test", "package", "verify")]
        argv = as_typed(self._maven, settings.cwd)
        if self._pom and self._pom.parent != settings.cwd:
            argv += ["-f", relative(self._pom, settings.cwd)]
        if unit is None:
            return [*argv, "verify", *options]
        failsafe = unit.stage.kind == "failsafe"
        argv += ["verify" if failsafe or unit.stage.name != "default-test" else "test", *options]
        if Path(unit.stage.module).resolve() != self._folder.resolve():
            argv += ["-pl", unit.stage.target, "-am", "-Dsurefire.failIfNoSpecifiedTests=false"]
            argv += ["-Dfailsafe.failIfNoSpecifiedTests=false"] * failsafe
        owner, method = self.method_of(case, unit)
        # JUnit 4 counts a parameter as part of the method's name.
        rows = "[*]" * (f"{method}[" in case.name)
        test = f"{owner}#{method}{rows}" if method else owner
        return [*argv, f"-Dit.test={test}" if failsafe else f"-Dtest={test}"] if test else argv


def create(tools: Tools) -> Adapter:
    return Maven(tools)
