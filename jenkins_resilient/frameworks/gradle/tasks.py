"""From what `init.gradle` says of a Test task, to a stage."""

import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Tools
from jenkins_resilient.frameworks.jvm.build import Check
from jenkins_resilient.frameworks.jvm.stages import FORK_MARK, Fork, Stage, appending_coverage
from jenkins_resilient.model import Value

_DEFAULT_HEAP = "-Xmx512m"  # What Gradle gives a test's JVM unless the build says otherwise.
_PLATFORM = ("junit-platform-launcher", "junit-platform-engine", "junit-platform-commons")
_MODULE_INFO = re.compile(r"(META-INF/versions/\d+/)?module-info\.class")


class _Task(Value, frozen=True, rename="camel"):
    path: str
    module: str
    sources: tuple[str, ...]
    checks: tuple[Check, ...]
    most_workers: int
    lender: str
    """The home of Gradle 8, which lends its own launcher to a project that declares none."""
    fail_on_flaky: bool
    classes: tuple[str, ...]
    class_folders: tuple[str, ...]
    java: str
    java_version: int
    options: tuple[str, ...]
    class_path: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    infers_modules: bool
    forks: int
    fork_every: int
    fail_fast: bool
    ignore_failures: bool
    reports: str
    driver: str
    selection: dict[str, tuple[str, ...]]
    testng: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()


def _is_module(entry: str) -> bool:
    if not zipfile.is_zipfile(entry):
        return Path(entry, "module-info.class").exists()
    with zipfile.ZipFile(entry) as jar:
        names = jar.namelist()
        manifest = jar.read("META-INF/MANIFEST.MF") if "META-INF/MANIFEST.MF" in names else b""
    return b"Automatic-Module-Name:" in manifest or any(map(_MODULE_INFO.fullmatch, names))


def _libraries(task: _Task) -> list[str]:
    entries = list(task.class_path)
    for name in _PLATFORM if task.driver == "PlatformDriver" and task.lender else ():
        if not any(os.path.basename(entry).startswith(name) for entry in entries):
            entries += map(str, Path(task.lender).glob(f"lib/**/{name}-*.jar"))
    return entries


def _asked_patterns(task: _Task, tasks: Mapping[str, Sequence[str]]) -> list[str]:
    """The patterns of --tests, which Gradle's public interface does not give."""
    named = [name for name in tasks if task.path.endswith(f":{name.removeprefix(':')}")]
    if not named and tasks and all(tasks.values()):
        raise UsageError(f"cannot tell whether --tests is meant for {task.path}", "write the task's name in full")
    return [pattern for name in named for pattern in tasks[name]]


def _as_compared(classname: str, pattern: str) -> str:
    return classname.rpartition(".")[2] if pattern[:1].isupper() else classname


def _may_include(patterns: Sequence[str], classname: str) -> bool:
    """Whether a pattern may match a class or something in it. As in Gradle, no other class is even loaded."""
    for pattern in patterns:
        name, (head, wildcard, _) = _as_compared(classname, pattern), pattern.partition("*")
        if f"{head}.".startswith((f"{name}.", f"{name}$")) or name.startswith(head if wildcard else f"{head}$"):
            return True
    return not patterns


def _classes(task: _Task, asked: Sequence[str]) -> Iterator[str]:
    excluded, included = task.selection["excludePatterns"], task.selection["includePatterns"]
    for name in (path.removesuffix(".class").replace("/", ".") for path in task.classes):
        outermost = name.partition("$")[0]
        is_excluded = any(fnmatchcase(_as_compared(outermost, pattern), pattern) for pattern in excluded)
        if _may_include(included, name) and _may_include(asked, name) and not is_excluded:
            yield name


def read_stage(description: bytes, tasks: Mapping[str, Sequence[str]], tools: Tools) -> Stage:
    """Translate a task's description. `tasks` are those on the command line, each with its --tests."""
    task = msgspec.json.decode(description, type=_Task)
    if task.ignore_failures:
        tools.notice("ignoreFailures lets Gradle go on, but a failed test makes the run red unless it is quarantined")
    name, libraries, patterns = task.path.rpartition(":")[2], _libraries(task), _asked_patterns(task, tasks)
    is_modular = task.infers_modules and any(map(_is_module, task.class_folders))
    modules = tuple(filter(_is_module, libraries)) if is_modular else ()
    heap = [] if any(option.startswith("-Xmx") for option in task.options) else [_DEFAULT_HEAP]
    classes = tuple(_classes(task, patterns))
    fork = Fork(
        java=task.java,
        java_version=task.java_version,
        options=(*heap, *appending_coverage(task.options), *["--add-modules=ALL-MODULE-PATH"] * is_modular),
        class_path=tuple(entry for entry in libraries if entry not in modules),
        module_path=modules,
        cwd=task.cwd,
        env=task.env,
        drivers=(task.driver,),
        classes=() if task.suites else classes,
        lines=(
            ("property", "org.gradle.test.worker", FORK_MARK),
            ("askedPatterns", *patterns),
            ("testng", *task.testng, "-verbose", "0", *task.suites),
            *((option, *values) for option, values in task.selection.items()),
        ),
    )
    return Stage(
        name=name,
        target=task.path,
        kind=name,
        module=task.module,
        sources=task.sources,
        forks=(fork,) if classes or task.suites else (),
        slots=min(task.forks, task.most_workers),
        classes_per_jvm=task.fork_every,
        borrows_classes=name != "test" and all(os.path.basename(folder) == "test" for folder in task.class_folders),
        reports=task.reports,
        max_failures=int(task.fail_fast),
        fail_on_flaky=task.fail_on_flaky,
        checks=task.checks,
        answer={"filtered": bool(patterns)},
    )
