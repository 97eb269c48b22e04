"""The JVMs that Surefire would have forked, and the command that starts one of them for a job."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_plus

import msgspec

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.extras import OUTPUT
from jenkins_resilient.frameworks.protocol import Command
from jenkins_resilient.model import Value

FORK_MARK = "1927364805"
"""Stands wherever the project wrote ${surefire.forkNumber}."""
QUICK_START = "-XX:TieredStopAtLevel=1"
_OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
# What Maven's shell and its keeper put into the environment belongs to that one process.
_TRANSIENT = re.compile(r"JR_(MAVEN_\w+|KEEPER|LINK|ARTIFACTS)|MAVEN_(OPTS|CMD_LINE_ARGS)|_|(OLD)?PWD|SHLVL")


class Execution(Value, frozen=True, rename="camel"):
    """One execution of Surefire or Failsafe in one module, as `Recorder.java` describes it."""

    module: str
    coordinates: str
    id: str
    version: str
    sources: tuple[str, ...] = ()
    failsafe: bool = False
    services: int = 0
    """The number of the module whose services it needs, as in `Services.java`; 0 if it runs with none up."""
    reuses: bool = True
    jvm: str = ""
    excluded: tuple[str, ...] = ()
    suffix: str = ""
    phrased_class: bool = False
    phrased_method: bool = False
    fork_count: str = ""
    """Empty unless the project sets it."""
    # Under forkCount=0 the tests would run in Maven's own JVM.
    maven_options: tuple[str, ...] = ()
    maven_folder: str = ""
    # As Surefire names them.
    forked_process_timeout_in_seconds: int = 0
    fail_if_no_tests: bool = False
    fail_on_flake_count: int = 0
    skip_after_failure_count: int = 0
    rerun_failing_tests_count: int = 0
    test_failure_ignore: bool = False
    run_order: str = ""
    goal: str = ""
    """Of a coverage check."""

    @property
    def by_name(self) -> bool:
        """Whether its classes run in the order of their names, which takes one JVM for all of them."""
        return self.reuses and self.run_order in ("alphabetical", "reversealphabetical")


class _Captured(Value, frozen=True):
    java: str
    options: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    properties: dict[str, str]


class Fork(Value, frozen=True, eq=False):
    execution: Execution
    folder: Path
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    unset: tuple[str, ...]
    properties: dict[str, str]

    def numbered(self, prefix: str) -> list[str]:
        """A list, which Surefire spells PREFIX0, PREFIX1 and so on."""
        values: list[str] = []
        while (value := self.properties.get(f"{prefix}{len(values)}")) is not None:
            values.append(value)
        return values

    @property
    def provider(self) -> str:
        return self.properties["providerConfiguration"].rpartition(".")[2].removesuffix("Provider")

    @property
    def key(self) -> tuple[str, bool, str, str]:
        """The same for every recording of it."""
        return self.execution.module, self.execution.failsafe, self.execution.id, self.provider

    @property
    def on_platform(self) -> bool:
        return self.provider == "JUnitPlatform"

    @property
    def has_testng(self) -> bool:
        return self.provider == "TestNG" or "testng.version" in self.properties

    @property
    def has_suites(self) -> bool:
        return bool(self.numbered("testSuiteXmlFiles"))

    @property
    def selects_groups(self) -> bool:
        return bool(self.properties.get("groups") or self.properties.get("excludegroups"))

    def command(
        self, jar: Path, folder: Path, number: int, units: Iterable[Sequence[str]], terms: Mapping[str, str]
    ) -> Command:
        """Write a job's file, as `Job.java` reads it, into its folder. Each unit is the classes of one case."""

        def own(text: str) -> str:
            return text.replace(FORK_MARK, str(number))

        lines: list[Sequence[str]] = [("capture", str(self.folder)), ("mark", FORK_MARK), ("fork", str(number))]
        lines += [("output", OUTPUT), *terms.items(), *(("unit", *classes) for classes in units)]
        if limit := self.execution.forked_process_timeout_in_seconds:
            lines.append(("limit", str(limit)))
        if self.execution.maven_folder:
            lines.append(("user.dir", own(self.cwd)))
        (folder / "job").write_text("".join(" ".join(map(quote_plus, line)) + "\n" for line in lines), "ascii")
        (folder / "tmp").mkdir()
        cwd = Path(self.execution.maven_folder or own(self.cwd))
        cwd.mkdir(parents=True, exist_ok=True)
        java, *options = map(own, self.argv)
        # Java ignores TMPDIR. The project's own argLine comes later, and wins.
        argv = (java, f"-Xbootclasspath/a:{jar}", f"-Djava.io.tmpdir={folder / 'tmp'}", *options, str(folder))
        if self.unset and os.name == "posix":
            argv = ("env", *(word for name in self.unset for word in ("-u", name)), *argv)
        return Command(argv, cwd, {name: own(value) for name, value in self.env.items()} | {"PWD": str(cwd)})


def _inherited(execution: Execution, environment: Mapping[str, str]) -> list[str]:
    """The options of Maven's JVM, less jr's own and those that every JVM takes from the environment."""
    everywhere = " ".join(environment.get(name, "") for name in _OPTION_VARIABLES).split()
    return [option for option in execution.maven_options if option not in (QUICK_START, *everywhere)]


def _appending(option: str, *, again: bool) -> str:
    """Under JaCoCo's append=false, each job would overwrite the coverage of the others."""
    if not (option.startswith("-javaagent:") and "jacoco" in option and "append=false" in option):
        return option
    if not again and (data := re.search(r"destfile=([^,]+)", option)):
        Path(data[1]).unlink(missing_ok=True)
    return option.replace("append=false", "append=true")


def _fork(execution: Execution, folder: Path, environment: Mapping[str, str], *, again: bool) -> Fork:
    captured = msgspec.json.decode((folder / "fork.json").read_bytes(), type=_Captured)
    if FORK_MARK in os.path.basename(captured.cwd):
        with suppress(OSError):
            os.rmdir(captured.cwd)
    # Java and the shell that starts it drop or garble what they cannot read, which is no wish of the project's.
    env = {
        name: value
        for name, value in captured.env.items()
        if environment.get(name) != value and not _TRANSIENT.fullmatch(name)
        if name not in environment or environment[name].isascii()
    }
    unset = tuple(name for name in execution.excluded if name not in captured.env)
    options = (_appending(option, again=again) for option in captured.options)
    argv = (execution.jvm or captured.java, *_inherited(execution, environment), *options)
    fork = Fork(execution, folder, argv, captured.cwd, env, unset, captured.properties)
    if "providerConfiguration" not in fork.properties or not (fork.numbered("tc.") or fork.has_suites):
        message = f"jr cannot find the provider and the test classes that Surefire {execution.version} gives its fork"
        raise UsageError(message, "upgrade that plugin if it is old, and otherwise jenkins-resilient")
    return fork


def read_executions(captures: Path, name: str) -> dict[Path, Execution]:
    """By their folders, in the order in which Maven came to them."""
    files = sorted(captures.glob(f"*/{name}.json"), key=lambda path: int(path.parent.name))
    return {file.parent: msgspec.json.decode(file.read_bytes(), type=Execution) for file in files}


def read_forks(captures: Path, environment: Mapping[str, str], *, again: bool = False) -> list[Fork]:
    """In an order that does not depend on how many threads built the modules. With `again`, tests may have run."""
    forks: dict[tuple[str, bool, str, str], Fork] = {}
    for folder, execution in read_executions(captures, "execution").items():
        for captured in sorted(folder.glob("*/fork.json")):
            fork = _fork(execution, captured.parent, environment, again=again)
            # An execution happens twice if its services start again, or if a plugin forks the life cycle.
            forks[fork.key] = fork
    return sorted(forks.values(), key=lambda fork: fork.execution.module)
