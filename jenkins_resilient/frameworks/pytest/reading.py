"""What the worker's messages mean, and what pytest calls things."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jenkins_resilient.model import Attempt, Case, Outcome, Phase, TestResult, Verdict, numbered
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.worker.plugin.messages import RUNNER_FILE, Facts, function_of

_DUMP = re.compile(
    r"^(Fatal Python error: |Timeout \(|(Current thread|Thread) 0x\w+ .*\(most recent call first\))", re.M
)
_TIME_OR_ADDRESS = re.compile(r"\d\d:\d\d:\d\d|\b[12]\d{9}|0x[0-9a-f]{9}")
_WHOLE_COLLECTION = "collection"
"""The id of a failure that came before any one file was collected."""
_FRAME = re.compile(r'File "(.*)", line (\d+) in (\S+)')
_PHASES = {"pytest_runtest_setup": Phase.SETUP, "pytest_runtest_teardown": Phase.TEARDOWN}
_RUNNER_FRAME = re.compile(rf'^  File ".*{RUNNER_FILE}.*\n?', re.M)


def _case(node: str, facts: Facts | None, **fields: Any) -> Case:
    """With the names that pytest's own JUnit XML gives it."""
    file, inside, rest = node.partition("::")
    path, bracket, parameters = rest.partition("[")
    *outer, name = [file.replace("/", ".").removesuffix(".py"), *(path.split("::") if inside else [])]
    classname = ".".join(filter(None, [facts["asked"]["junitprefix"] if facts else "", *outer]))
    suite = facts["suite"] if facts else "pytest"
    return Case(node, sys.intern(file), sys.intern(classname), name + bracket + parameters, suite, node, **fields)


def _drawn(collected: Sequence[list[Any]], other: Mapping[str, str] | None) -> set[str]:
    """The functions whose parameters differ from one process to the next, by a second process's `other` identities."""
    rows = [(node, identity) for node, _, address, identity, *_ in collected if address]
    if other is None:
        return {function_of(node) for node, _ in rows if _TIME_OR_ADDRESS.search(node.partition("[")[2])}
    theirs = {(function_of(node), identity or node) for node, identity in other.items()}
    return {function_of(node) for node, identity in rows if (function_of(node), identity or node) not in theirs}


def cases(collected: Sequence[list[Any]], facts: Facts, other: Mapping[str, str] | None) -> list[Case]:
    drawn = _drawn(collected, other)
    shared = cache(frozenset[str])
    found = []
    for node, source, address, identity, markers, extras in collected:
        case = _case(node, facts, source=source, address=address, identity=identity, markers=shared(tuple(markers)))
        if extras:
            extras |= {"locks": shared(tuple(extras.get("locks", ()))), "delays": tuple(extras.get("delays", ()))}
            case = replace(case, **extras)
        if drawn and (function := function_of(node)) in drawn:
            # One process must run all that it has drawn.
            case = replace(case, drawn=True, locks=case.locks | {f"parameters of {function}"})
        found.append(case)
    return found


def settled(node: str, attempt: Attempt, facts: Facts | None) -> TestResult:
    """The result of a file that could not be collected, or was skipped whole."""
    case = _case(node if node not in ("", ".") else _WHOLE_COLLECTION, facts)
    return TestResult(case.id, Verdict.FAILED if attempt.failed else Verdict.SKIPPED, (attempt,), case)


def ending(name: str, count: int, check: str) -> Case:
    case = _case(numbered(name, count), None, ending=True)
    return replace(case, selector=check)


def complaint(said: str) -> str:
    """The line of a session's closing output that best says why it failed, after a colon."""
    lines = [line for line in said.splitlines() if line.strip(" =-_")]
    marked = [line for line in lines if line.startswith(("FAIL", "ERROR", "INTERNALERROR"))]
    return "".join(f": {line.strip()}" for line in (marked or lines)[-1:])


def crash(case: Case, seconds: float, output: str) -> Attempt:
    """Read how far a test got from the stacks that faulthandler wrote."""
    dump = _DUMP.search(output)
    stack = output[dump.start() :] if dump else ""
    function = case.selector.partition("[")[0].rpartition("::")[2]
    frames = _FRAME.findall(stack)
    phase = next((_PHASES[name] for _, _, name in frames if name in _PHASES), Phase.CALL)
    position = next((int(line) for _, line, name in frames if name == function), 0)
    return Attempt(Outcome.CRASHED, seconds, phase=phase, position=position, detail=_RUNNER_FRAME.sub("", stack))


def reproduce(case: Case, settings: Settings, python: str, facts: Facts | None) -> list[str]:
    args = [*settings.args, *(facts["repeat_args"] if facts else ())]
    if case.ending or case.id == _WHOLE_COLLECTION:
        return [python, "-m", "pytest", *settings.paths, *args]
    root = facts["root"] if facts else settings.cwd
    inside = "" if case.together(settings.isolation) else case.id[len(case.file) :]
    path = relative(Path(root, case.file), settings.cwd)
    if not os.path.exists(settings.cwd / path):
        # pytest names a file outside its root folder relative to the argument that led to it.
        given = (argument.partition("::")[0] for argument in settings.paths)
        guesses = (os.path.normpath(os.path.join(argument, case.file)) for argument in given)
        path = next((guess for guess in guesses if os.path.exists(settings.cwd / guess)), path)
    return [python, "-m", "pytest", f"./{path}{inside}" if path.startswith("-") else path + inside, *args]
