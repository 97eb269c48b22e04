"""Collects the suite, and keeps the processes that this leaves ready."""

import sys
import time
from dataclasses import dataclass, field

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.frameworks.pytest import reading, shares
from jenkins_resilient.frameworks.pytest.interpreters import Interpreter, Launcher
from jenkins_resilient.model import Attempt, Discovery, Outcome, Phase
from jenkins_resilient.processes.host import TERMINATE
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.processes.slots import describe_status
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.worker.messages import ToKeeper

_MOST_DEADLY_FILES = 10
_LEAST_IMPORT_SECONDS = 60.0
_USAGE_ERROR = 4


@dataclass(slots=True)
class Collection:
    discovery: Discovery = field(default_factory=lambda: Discovery(()))
    first: Interpreter | None = None
    ready: dict[int, Interpreter] = field(default_factory=dict)
    """By slot, the processes that wait for a job."""
    obstacle: str = ""
    """Why the first process cannot be forked."""
    unshareable: str = ""
    """Why only one job may be forked from it."""
    reads_attempt: bool = False
    shares: dict[str, list[str]] = field(default_factory=dict)
    """For a huge suite, the files of each slot; see `shares`."""


def _wait(launcher: Launcher, interpreter: Interpreter) -> bool:
    """Say whether it was ended for hanging. The limit is for each file, since a whole suite may take long."""
    host, heard = launcher.host, interpreter.heard
    limit = max(host.settings.timeout, _LEAST_IMPORT_SECONDS)
    while not host.wait_for(lambda: "collected" in heard or "gave_way" in heard or interpreter.over, 1.0):
        if time.monotonic() - interpreter.last_heard > limit:
            interpreter.keeper.send(ToKeeper(end=[("SIGABRT", 1.0), *TERMINATE]))
            host.wait_for(lambda: interpreter.over, limit)
            return True
    if interpreter.over:
        interpreter.link.drain()
    return False


def collect(launcher: Launcher, masker: Masker, found: Collection) -> None:
    """Fill in `found`. A file whose import takes the process down is set aside, and collection starts again."""
    while True:
        if found.obstacle:
            slots = range(1, min(launcher.slots, available_cpus()) + 1)
            found.ready = {slot: Interpreter(launcher, "follower", slot, describes=slot == 1) for slot in slots}
            collector = found.ready[1]
        else:
            collector = found.first = Interpreter(launcher, "first", describes=True)
        hung = _wait(launcher, collector)
        if "facts" in collector.heard:
            launcher.learn(collector.heard["facts"])
        if "gave_way" in collector.heard:
            found.obstacle = collector.heard["gave_way"]
        elif "collected" in collector.heard:
            _accept(launcher, collector, found)
            return
        elif failure := _failure(launcher, collector, hung, masker, found):
            found.discovery = failure
            return


def _accept(launcher: Launcher, collector: Interpreter, found: Collection) -> None:
    facts, collected = launcher.facts, collector.heard.pop("collected")
    assert facts
    found.obstacle = found.obstacle or collected["obstacle"]
    found.unshareable, found.reads_attempt = collected["unshareable"], collected["reads_attempt"]
    if found.obstacle and launcher.slots == 1:
        found.ready[1] = collector
    settled = tuple(reading.settled(node, attempt, facts) for node, attempt in collector.settled.items())
    cases = tuple(reading.cases(collected, facts))
    if launcher.runs_tests and launcher.host.settings.isolation.shares and not found.obstacle:
        cases, found.shares = shares.deal(cases, launcher.slots)
    found.discovery = Discovery(
        cases,
        settled,
        sessions=True,
        fail_on_flaky=facts["fail_on_flaky"],
        max_failures=facts["max_failures"],
        last_failed=facts["last_failed"],
        usual_slots=facts["slots"],
    )


def _failure(
    launcher: Launcher, collector: Interpreter, hung: bool, masker: Masker, found: Collection
) -> Discovery | None:
    """What is known after the collector has died; None if it is worth trying again."""
    said, status, facts = collector.said(masker), collector.status, launcher.facts
    launcher.host.dismiss([collector.keeper, *(other.keeper for other in found.ready.values())])
    found.ready = {}
    if collector is found.first:
        found.first = None
    settled = tuple(reading.settled(node, attempt, facts) for node, attempt in collector.settled.items())
    _raise_if_unusable(launcher.python, collector, said, bool(settled))
    assert status is not None
    ending = "hung" if hung else describe_status(status)
    file = collector.heard.get("collecting")
    if file and status != _USAGE_ERROR and file not in launcher.deadly and len(launcher.deadly) < _MOST_DEADLY_FILES:
        launcher.deadly[file] = f"pytest {ending} while it imported this file\n{said[-8000:]}"
        return None
    if settled and status == _USAGE_ERROR:
        return Discovery((), settled)
    message = f"pytest {ending} before it had collected the tests"
    attempt = Attempt(Outcome.FAILED, 0.0, phase=Phase.COLLECT, message=message, detail=said)
    return Discovery((), (*settled, reading.settled("", attempt, facts)))


def _raise_if_unusable(python: str, collector: Interpreter, said: str, errors: bool) -> None:
    heard = collector.heard
    if collector.refusal:
        raise UsageError(f"cannot start {python}: {collector.refusal}", "name a Python interpreter with --python")
    if collector.status is None:
        raise InfrastructureError("pytest was lost while it collected", "check what killed it, and run again")
    if "unusable" in heard:
        choose = "" if python == sys.executable else ", or name another interpreter with --python"
        raise UsageError(f"{python} {heard['unusable']}", f"install pytest 7 or newer there{choose}")
    if collector.status == _USAGE_ERROR and "broken" not in heard and not errors:
        complaint = said[max(0, said.find("ERROR: ")) :].removeprefix("ERROR: ")
        raise UsageError(f"pytest refused to run: {complaint[-2000:]}", "check the paths, and the arguments after '--'")
    if collector.status == 0 and not heard:
        raise UsageError(f"{python} ended without collecting tests: {said[:500]}", "check --python and the arguments")
