"""pytest: which interpreter, what the worker's messages mean, and what pytest calls things."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import msgspec
from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import Attempt, Case, Outcome, Phase, TestResult, Verdict
from jenkins_resilient.settings import Settings
from jenkins_resilient.worker.watchdog import RUNNER_FILE

_DUMP = re.compile(
    r"^(Fatal Python error: |Timeout \(|(Current thread|Thread) 0x\w+ .*\(most recent call first\))", re.M
)
_FRAME = re.compile(r'File "(.*)", line (\d+) in (\S+)')
_PHASES = {"pytest_runtest_setup": Phase.SETUP, "pytest_runtest_teardown": Phase.TEARDOWN}
_RUNNER_FRAME = re.compile(rf'^  File ".*{RUNNER_FILE}.*\n?', re.M)


def find_interpreter(settings: Settings, environment: Mapping[str, str]) -> str:
    if not settings.python and find_spec("pytest"):
        return sys.executable
    for name in [settings.python] if settings.python else ["python", "python3"]:
        if found := shutil.which(name, path=environment.get("PATH")):
            return os.path.abspath(found)
    raise UsageError(
        f"cannot find the interpreter {settings.python or 'python'}", "name the one that has pytest with --python"
    )


def _case(node: str, about: Mapping[str, Any], **facts: Any) -> Case:
    """With the names that pytest's own JUnit XML gives it."""
    file, inside, rest = node.partition("::")
    path, bracket, parameters = rest.partition("[")
    *outer, name = [file.replace("/", ".").removesuffix(".py"), *(path.split("::") if inside else [])]
    classname = ".".join(filter(None, [about.get("prefix"), *outer]))
    suite = about.get("suite", "pytest")
    return Case(node, sys.intern(file), sys.intern(classname), name + bracket + parameters, suite, node, **facts)


def cases(about: Mapping[str, Any]) -> list[Case]:
    sets: dict[tuple[str, ...], frozenset[str]] = {}

    def shared(names: Sequence[str]) -> frozenset[str]:
        key = tuple(names)
        return sets[key] if key in sets else sets.setdefault(key, frozenset(key))

    return [
        _case(
            node,
            about,
            source=source,
            address=address,
            identity=identity,
            markers=shared(markers),
            needs=shared(needs),
            group=about["groups"].get(node.partition("::")[0], ""),
            locks=shared(about["locks"].get(node, ())),
        )
        for node, source, address, identity, markers, needs in about["tests"]
    ]


def settled(node: str, attempt: Attempt, about: Mapping[str, Any]) -> TestResult:
    """The result of a file that could not be collected, or was skipped whole."""
    case = _case(node if node not in ("", ".") else "collection", about)
    return TestResult(case.id, Verdict.FAILED if attempt.failed else Verdict.SKIPPED, (attempt,), case)


def attempt(message: Mapping[str, Any], **facts: Any) -> Attempt:
    result = msgspec.convert({**message["attempt"], **facts}, Attempt)
    if waits := message.get("waits"):
        cut_short = result.failed and any(seconds is None for _, seconds in waits)
        done = tuple((name, seconds) for name, seconds in waits if seconds is not None)
        return replace(result, waits=done, learned=cut_short)
    return result


def crash(case: Case, seconds: float, output: str) -> Attempt:
    """Read how far a test got from the stacks that faulthandler wrote."""
    dump = _DUMP.search(output)
    stack = output[dump.start() :] if dump else ""
    function = case.selector.partition("[")[0].rpartition("::")[2]
    frames = _FRAME.findall(stack)
    phase = next((_PHASES[name] for _, _, name in frames if name in _PHASES), Phase.CALL)
    position = next((int(line) for _, line, name in frames if name == function), 0)
    return Attempt(Outcome.CRASHED, seconds, phase=phase, position=position, detail=_RUNNER_FRAME.sub("", stack))


def reproduce(case: Case, settings: Settings, python: str, root: str) -> list[str]:
    inside = "" if case.together(settings.isolation) else case.id[len(case.file) :]
    path = os.path.relpath(os.path.join(root, case.file), settings.cwd)
    if not os.path.exists(settings.cwd / path):
        # pytest names a file outside its root folder relative to the argument that led to it.
        given = (argument.partition("::")[0] for argument in settings.paths)
        guesses = (os.path.normpath(os.path.join(argument, case.file)) for argument in given)
        path = next((guess for guess in guesses if os.path.exists(settings.cwd / guess)), path)
    return [python, "-m", "pytest", f"./{path}{inside}" if path.startswith("-") else path + inside, *settings.args]
