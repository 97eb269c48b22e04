"""A stage in the terms that both build tools are translated into, and the command that starts one of its JVMs."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote_plus

from jenkins_resilient.frameworks.adapter import Command, Tools, Work
from jenkins_resilient.frameworks.jvm.build import Check
from jenkins_resilient.frameworks.jvm.compiling import JAVA, argument_file, compiled
from jenkins_resilient.model import Value

FORK_MARK = "1927364805"
"""Stands wherever the number of the fork belongs, which is the job's slot."""
# What the build tool's script and its keeper put into the environment belongs to that one process.
_TRANSIENT = re.compile(r"JR_(BUILD\w*|KEEPER|LINK|ARTIFACTS)|MAVEN_(OPTS|CMD_LINE_ARGS)|_|(OLD)?PWD|SHLVL")
_OWN_SOURCES = {
    "PlatformDriver": ("PlatformDriver", "PlatformNode"),
    "JUnit4Driver": ("JUnit4Driver",),
    "TestNGDriver": ("TestNGDriver",),
}
_FRAMEWORK_JAR = re.compile(r"(junit-platform-launcher|junit|testng)-\d.*")


class Fork(Value, frozen=True, eq=False):
    """The JVM that the build tool would have started."""

    java: str
    java_version: int
    options: tuple[str, ...]
    class_path: tuple[str, ...]
    module_path: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    """All of its environment."""
    drivers: tuple[str, ...]
    classes: tuple[str, ...]
    """The candidates, in their order. There are none for a TestNG suite file."""
    lines: tuple[tuple[str, ...], ...]
    """What else `Job.java` is told."""


class Stage(Value, frozen=True, eq=False):
    """One execution of Surefire or Failsafe, or one Test task."""

    name: str
    """What tells it from the other stages of its module."""
    target: str
    """What the tool's command line calls its module or task."""
    kind: str
    """What the id of a whole suite ends with."""
    module: str
    sources: tuple[str, ...]
    forks: tuple[Fork, ...]
    slots: int
    classes_per_jvm: int = 0
    """0 if there is no limit."""
    serial: bool = False
    """Its tests would share the build tool's own JVM, so nothing suggests that they can run side by side."""
    borrows_classes: bool = False
    """Its classes are those of another stage, so its ids end with its name."""
    reports: str = ""
    """The folder for its XML reports, if it wants any."""
    report_suffix: str = ""
    max_failures: int = 0
    fail_on_flaky: bool = False
    checks: tuple[Check, ...] = ()
    """Those that the build may skip without asking, if the tests have left no data."""
    answer: dict[str, int] = {}  # noqa: RUF012
    """What the build is told beside the counts of tests."""


def runner_jar(tools: Tools, fork: Fork) -> Path:
    """Our classes, with the drivers that this JVM needs."""
    needless = {name for driver, names in _OWN_SOURCES.items() if driver not in fork.drivers for name in names}
    sources = sorted(file for file in JAVA.glob("*.java") if file.stem not in needless)
    libraries = (*fork.module_path, *fork.class_path)
    versions = sorted(filter(_FRAMEWORK_JAR.fullmatch, map(os.path.basename, libraries)))
    return compiled(tools, sources, lambda: libraries, variant=" ".join(versions), java=fork.java)


def appending_coverage(options: Iterable[str]) -> tuple[str, ...]:
    """Under JaCoCo's append=false, each job would overwrite the others' data. Empty the file once instead."""
    changed = []
    for option in options:
        overwrites = option.startswith("-javaagent:") and "jacoco" in option and "append=false" in option
        if overwrites and (data := re.search(r"destfile=([^,]+)", option)):
            Path(data[1]).unlink(missing_ok=True)
        changed.append(option.replace("append=false", "append=true") if overwrites else option)
    return tuple(changed)


def _environment(fork: Fork, ours: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables that the project sets, and those that it removes."""
    # Java garbles the values that it cannot decode, which is no wish of the project's.
    changed = {name: value for name, value in fork.env.items() if ours.get(name) != value}
    kept = {name: value for name, value in changed.items() if ours.get(name, "").isascii()}
    removed = [name for name in ours if name not in fork.env and not name.startswith("JR_")]
    return {name: value for name, value in kept.items() if not _TRANSIENT.fullmatch(name)}, removed


def job_command(tools: Tools, fork: Fork, work: Work, lines: Iterable[Sequence[str]]) -> Command:
    """Write the job's file, with these `lines` for its units, and give the command that runs it."""

    def own(text: str) -> str:
        return text.replace(FORK_MARK, str(work.slot))

    told = [("journal", str(work.journal)), ("output", str(work.output)), ("drivers", *fork.drivers), *fork.lines]
    told += [("retry", "yes")] * work.retry + [("classes", *fork.classes)] * ("TestNGDriver" in fork.drivers)
    text = "".join(
        " ".join(quote_plus(own(word), errors="replace") for word in line) + "\n" for line in (*told, *lines)
    )
    (work.folder / "job").write_text(text, "ascii")
    (work.folder / "tmp").mkdir()
    cwd = Path(own(fork.cwd))
    cwd.mkdir(parents=True, exist_ok=True)
    paths = ["-cp", os.pathsep.join([*fork.class_path, str(runner_jar(tools, fork))])]
    paths += ["--module-path", os.pathsep.join(fork.module_path)] * bool(fork.module_path)
    if fork.java_version > 8:  # A class path may be too long for a command line.
        paths = [argument_file(work.folder / "paths", paths)]
    # Java ignores TMPDIR. The project's own options come later, and win.
    options = (f"-Djava.io.tmpdir={work.folder / 'tmp'}", *map(own, fork.options), *paths)
    argv = (fork.java, *options, "jenkinsresilient.Runner", str(work.folder / "job"))
    env, removed = _environment(fork, tools.environment)
    if removed and os.name == "posix":
        argv = ("env", *(word for name in removed for word in ("-u", name)), *argv)
    return Command(argv, cwd, {name: own(value) for name, value in env.items()} | {"PWD": str(cwd)})
