"""From what `Stage.java` and `Capture.java` say of an execution of Surefire or Failsafe, to a stage."""

import os
import random
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Tools
from jenkins_resilient.frameworks.jvm.stages import FORK_MARK, Fork, Stage, appending_coverage
from jenkins_resilient.model import Value

QUICK_START = "-XX:TieredStopAtLevel=1"
_OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_DRIVERS = {
    "JUnitPlatformProvider": "PlatformDriver",
    "JUnit4Provider": "JUnit4Driver",
    "JUnitCoreProvider": "JUnit4Driver",
    "TestNGProvider": "TestNGDriver",
}
# The properties that Surefire hands to TestNG, under the names of TestNG's command line.
_TESTNG_OPTIONS = """groups excludegroups parallel threadcount dataproviderthreadcount suitethreadpoolsize listener
    reporter objectfactory testrunfactory configfailurepolicy usedefaultlisteners suitename testname testnames
    methodselectors"""
_EXIT_SECONDS = "30"  # Surefire's default for forkedProcessExitTimeoutInSeconds.


class _Execution(Value, frozen=True, rename="camel"):
    folder: str
    module: str
    coordinates: str
    id: str
    failsafe: bool
    sources: tuple[str, ...]
    # As Surefire names them.
    fork_count: int
    reuse_forks: bool
    forked_process_timeout_in_seconds: int
    skip_after_failure_count: int
    rerun_failing_tests_count: int
    test_failure_ignore: bool
    jvm: str = ""
    reports_directory: str = ""
    report_name_suffix: str = ""
    # Under forkCount=0 the tests would run in Maven's own JVM.
    maven_options: tuple[str, ...] = ()
    maven_folder: str = ""


class _Captured(Value, frozen=True, rename="camel"):
    java: str
    java_version: int
    options: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    settings: dict[str, str]
    properties: dict[str, str] = {}  # noqa: RUF012
    class_path: tuple[str, ...] = ()
    module_options: str = ""
    """The text of Surefire's file of options, for a project with module-info.java."""


def _numbered(settings: Mapping[str, str], prefix: str) -> list[str]:
    """A list, which Surefire spells PREFIX0, PREFIX1 and so on."""
    values: list[str] = []
    while (value := settings.get(f"{prefix}{len(values)}")) is not None:
        values.append(value)
    return values


def _in_order(settings: Mapping[str, str], tools: Tools) -> list[str]:
    classes, order = _numbered(settings, "tc."), settings.get("runOrder", "filesystem").partition(",")[0]
    if order in ("alphabetical", "reversealphabetical"):
        classes.sort(reverse=order != "alphabetical")
    elif order == "random":
        random.Random(settings.get("runOrderRandomSeed")).shuffle(classes)
    elif order != "filesystem":
        tools.notice(f"runOrder={order} does not hold: the classes run in the order in which Surefire found them")
    return classes


def _drivers(captured: _Captured) -> tuple[str, ...]:
    provider = captured.settings["providerConfiguration"]
    if (driver := _DRIVERS.get(provider.rpartition(".")[2])) is None:
        raise UsageError(f"jr cannot run the tests of {provider}", "use JUnit 4.12 or later, or TestNG")
    has_junit = any(re.match(r"junit-4", os.path.basename(entry)) for entry in captured.class_path)
    # Surefire has TestNG run the classes that are JUnit's.
    is_mixed = driver == "TestNGDriver" and has_junit and captured.settings.get("junit") != "false"
    return (driver, "JUnit4Driver") if is_mixed else (driver,)


def _lines(execution: _Execution, captured: _Captured, driver: str) -> Iterator[tuple[str, ...]]:
    settings = captured.settings
    tests = os.pathsep.join(_numbered(settings, "classPathUrl."))
    properties = captured.properties | {"surefire.test.class.path": tests}
    properties |= {} if captured.module_options else {"java.class.path": tests}
    properties |= {"user.dir": captured.cwd} if execution.maven_folder else {}
    yield from (("property", *pair) for pair in properties.items())
    yield from (("surefire", *pair) for pair in settings.items())
    yield "exitLimit", settings.get("systemExitTimeout", "").lstrip("0") or _EXIT_SECONDS
    if settings.get("enableAssertions") == "true":
        yield "assertions", "yes"
    if execution.fork_count and execution.forked_process_timeout_in_seconds:
        yield "limit", str(execution.forked_process_timeout_in_seconds)
    if driver == "JUnit4Driver":
        yield "runListeners", *settings.get("listener", "").replace(",", " ").split()
    if driver == "TestNGDriver":
        options = {"d": execution.reports_directory, "verbose": "0"}
        options |= {
            name: ",".join(map(str.strip, settings.get(name, "").split(","))) for name in _TESTNG_OPTIONS.split()
        }
        words = (word for name, value in options.items() if value for word in (f"-{name}", value))
        yield "testng", *words, *_numbered(settings, "testSuiteXmlFiles")


def _fork(execution: _Execution, captured: _Captured, tools: Tools) -> Fork:
    if FORK_MARK in os.path.basename(captured.cwd):
        with suppress(OSError):
            os.rmdir(captured.cwd)
    everywhere = " ".join(tools.environment.get(name, "") for name in _OPTION_VARIABLES).split()
    options = [option for option in execution.maven_options if option not in (QUICK_START, *everywhere)]
    options += appending_coverage(captured.options)
    paths = {"--class-path": captured.class_path, "--module-path": ()}
    words = iter(shlex.split(captured.module_options)[:-1])  # The last is the main class.
    for word in words:
        if word in paths:
            paths[word] = tuple(next(words).split(os.pathsep))
        else:
            options.append(word)
    drivers = _drivers(captured)
    if drivers[0] == "JUnit4Driver" and captured.settings.get("parallel", "none") != "none":
        tools.notice("Surefire's parallel does not hold for JUnit 4; -j runs several classes at once")
    has_suites = drivers[0] == "TestNGDriver" and bool(_numbered(captured.settings, "testSuiteXmlFiles"))
    return Fork(
        java=execution.jvm if execution.fork_count and execution.jvm else captured.java,
        java_version=captured.java_version,
        options=tuple(options),
        class_path=paths["--class-path"],
        module_path=paths["--module-path"],
        cwd=execution.maven_folder or captured.cwd,
        env=captured.env,
        drivers=drivers,
        classes=() if has_suites else tuple(_in_order(captured.settings, tools)),
        lines=tuple(_lines(execution, captured, drivers[0])),
    )


def read_stage(description: bytes, tools: Tools) -> Stage:
    execution = msgspec.json.decode(description, type=_Execution)
    if execution.test_failure_ignore:
        tools.notice("testFailureIgnore lets Maven go on, but a failed test makes the run red unless it is quarantined")
    if execution.rerun_failing_tests_count:
        tools.notice("rerunFailingTestsCount is replaced by jr's own attempts")
    files = sorted(Path(execution.folder).glob("fork-*"))
    return Stage(
        name=execution.id,
        target=execution.coordinates,
        kind="failsafe" if execution.failsafe else "surefire",
        module=execution.module,
        sources=execution.sources,
        forks=tuple(_fork(execution, msgspec.json.decode(file.read_bytes(), type=_Captured), tools) for file in files),
        slots=max(1, execution.fork_count),
        classes_per_jvm=0 if execution.reuse_forks or not execution.fork_count else 1,
        serial=not execution.fork_count,
        reports=re.sub(r"\$\{surefire\.(fork|thread)Number\}", "1", execution.reports_directory),
        report_suffix=execution.report_name_suffix and f"-{execution.report_name_suffix}",
        max_failures=max(0, execution.skip_after_failure_count),
    )
