"""The JVMs that Surefire would have forked, and the command that starts one of them for a job."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote_plus

import msgspec

from jenkins_resilient.frameworks.extras import OUTPUT
from jenkins_resilient.frameworks.protocol import Command
from jenkins_resilient.model import Value

FORK_MARK = "1927364805"
"""Stands wherever the project wrote ${surefire.forkNumber}."""
# What Maven's shell and its keeper put into the environment belongs to that one process.
_TRANSIENT = re.compile(r"JR_(MAVEN_\w+|KEEPER|LINK)|MAVEN_(OPTS|CMD_LINE_ARGS)|_|(OLD)?PWD|SHLVL")


class Execution(Value, frozen=True, rename="camel"):
    """One execution of Surefire or Failsafe in one module, as `Extension.java` describes it."""

    module: str
    coordinates: str
    id: str
    version: str
    sources: tuple[str, ...] = ()
    failsafe: bool = False
    reuses: bool = True
    jvm: str = ""
    excluded: tuple[str, ...] = ()
    suffix: str = ""
    phrased_class: bool = False
    phrased_method: bool = False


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
    def on_platform(self) -> bool:
        return self.provider == "JUnitPlatform"

    @property
    def has_testng(self) -> bool:
        return self.provider == "TestNG" or "testng.version" in self.properties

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
        (folder / "job").write_text("".join(" ".join(map(quote_plus, line)) + "\n" for line in lines), "ascii")
        (folder / "tmp").mkdir()
        cwd = Path(own(self.cwd))
        cwd.mkdir(parents=True, exist_ok=True)
        java, *options = map(own, self.argv)
        # Java ignores TMPDIR. The project's own argLine comes later, and wins.
        argv = (java, f"-Xbootclasspath/a:{jar}", f"-Djava.io.tmpdir={folder / 'tmp'}", *options, str(folder))
        if self.unset and os.name == "posix":
            argv = ("env", *(word for name in self.unset for word in ("-u", name)), *argv)
        return Command(argv, cwd, {name: own(value) for name, value in self.env.items()} | {"PWD": str(cwd)})


def _fork(execution: Execution, folder: Path, environment: Mapping[str, str]) -> Fork:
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
    argv = (execution.jvm or captured.java, *captured.options)
    return Fork(execution, folder, argv, captured.cwd, env, unset, captured.properties)


def read_forks(captures: Path, environment: Mapping[str, str]) -> list[Fork]:
    """In an order that does not depend on how many threads built the modules."""
    forks: dict[tuple[str, bool, str, str], Fork] = {}
    for described in sorted(captures.glob("*/execution.json"), key=lambda path: int(path.parent.name)):
        execution = msgspec.json.decode(described.read_bytes(), type=Execution)
        for captured in sorted(described.parent.glob("*/fork.json")):
            fork = _fork(execution, captured.parent, environment)
            # A plugin that forks the life cycle makes an execution happen twice.
            forks[execution.module, execution.failsafe, execution.id, fork.provider] = fork
    return sorted(forks.values(), key=lambda fork: fork.execution.module)
