"""Starts the first process and the first workers, which collect side by side, and says what they have found."""

import sys
import time
from dataclasses import dataclass, field

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.frameworks.pytest import closing, reading
from jenkins_resilient.frameworks.pytest.interpreters import Interpreter, Launcher
from jenkins_resilient.model import Attempt, Discovery, Outcome, Phase
from jenkins_resilient.processes.host import TERMINATE
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.processes.slots import describe_status
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.worker.messages import ToKeeper
from jenkins_resilient.worker.plugin.messages import Collected, ToPytest

_MOST_DEADLY_FILES = 10
_LEAST_IMPORT_SECONDS = 60.0
_USAGE_ERROR = 4


@dataclass(slots=True)
class Collection:
    launcher: Launcher
    masker: Masker
    discovery: Discovery = field(default_factory=lambda: Discovery(()))
    controller: Interpreter | None = None
    ready: dict[int, Interpreter] = field(default_factory=dict)
    """By slot, the sessions that wait for a job."""
    has_gate: bool = False
    _configured: set[int] = field(default_factory=set)

    def _wait(self, interpreter: Interpreter, message: str) -> bool:
        """Say whether the message has come. The limit is for each file, since a whole suite may take long."""
        host = self.launcher.host
        limit = max(host.settings.timeout, _LEAST_IMPORT_SECONDS)
        while not host.wait_for(lambda: message in interpreter.heard or interpreter.over, 1.0):
            if time.monotonic() - interpreter.last_heard > limit:
                interpreter.heard["hung"] = True
                interpreter.keeper.send(ToKeeper(end=[("SIGABRT", 1.0), *TERMINATE]))
                host.wait_for(lambda: interpreter.over, limit)
                break
        if interpreter.over:
            interpreter.link.drain()
        return message in interpreter.heard

    def configure(self, slot: int) -> bool:
        """Have the controller prepare a slot before its first session. Say whether one can start there."""
        if self.controller and slot not in self._configured:
            self.controller.heard.pop("configured", None)
            self.controller.last_heard = time.monotonic()
            self.controller.link.send(ToPytest(node=slot))
            if not self._wait(self.controller, "configured"):
                return False
            self._configured.add(slot)
        return True

    def collect(self) -> None:
        """A file whose import takes the process down is set aside, and collection starts again."""
        while True:
            collector = self._start()
            if self._wait(collector, "collected"):
                self._accept(collector)
                return
            if failure := self._failure(collector):
                self.discovery = failure
                return

    def _start(self) -> Interpreter:
        """Return the process that is to say what the suite holds, or else the one that has failed to start."""
        launcher = self.launcher
        if not self.controller:
            first = launcher.start("first", describes=True)
            if self._wait(first, "facts"):
                launcher.learn(first.heard["facts"])
            if not launcher.workers:
                self.ready[1] = first
                return first
            self.controller = first
        # More would only slow these down, and may never be needed.
        for slot in range(1, min(launcher.workers, max(2, available_cpus())) + 1):
            if not self.configure(slot):
                return self.controller
            self.ready[slot] = launcher.start("later", slot, describes=slot == 1, compares=slot == 2)
        return self.ready[1]

    def _other_identities(self, collected: Collected) -> dict[str, str] | None:
        """The tests as a second process has them, which shows whose parameters are drawn anew in each."""
        has_parameters = any(address for _, _, address, *_ in collected["tests"])
        if has_parameters and self.launcher.host.purpose == "list" and not self.launcher.workers:
            # They are listed for other machines. Two plain sessions must not be up at once.
            self.dismiss_ready()
            self.ready[2] = self.launcher.start("later", compares=True)
        other = self.ready.get(2)
        if has_parameters and other and self._wait(other, "identities"):
            return dict(other.heard.pop("identities"))
        return None

    def dismiss_ready(self) -> None:
        closing.dismiss_unused(self.launcher.host, list(self.ready.values()))
        self.ready.clear()

    def _accept(self, collector: Interpreter) -> None:
        facts, host, collected = self.launcher.facts, self.launcher.host, collector.heard.pop("collected")
        assert facts
        self.has_gate = collected["has_gate"]
        for fixture in collected["junit_fixtures"]:
            host.notice(f"what the fixture {fixture} records is not in jr's JUnit XML; record_property's is")
        if facts["why_plain"]:
            host.notice(f"this run has one slot, as {facts['why_plain']}")
        if facts["junit"] and not host.settings.junit:
            host.notice(f"pytest's own {facts['junit']} is not written; name that file with --junit")
        self.discovery = Discovery(
            tuple(reading.cases(collected, facts, self._other_identities(collected))),
            tuple(reading.settled(node, attempt, facts) for node, attempt in collector.settled.items()),
            sessions=True,
            fail_on_flaky=facts["fail_on_flaky"],
            max_failures=facts["max_failures"],
            last_failed=facts["last_failed"],
            usual_slots=max(1, facts["workers"]) if host.settings.jobs is None else 0,
            most_slots=1 if facts["why_plain"] else 0,
        )

    def _failure(self, collector: Interpreter) -> Discovery | None:
        """What is known after the collector has died; None if it is worth trying again."""
        launcher, said, status = self.launcher, collector.said(self.masker), collector.status
        launcher.host.dismiss([collector.keeper, *(other.keeper for other in self.ready.values())])
        self.ready.clear()
        settled = tuple(reading.settled(node, attempt, launcher.facts) for node, attempt in collector.settled.items())
        _raise_if_unusable(launcher.python, collector, said, bool(settled))
        assert status is not None
        ending = "hung" if "hung" in collector.heard else describe_status(status)
        file, deadly = collector.heard.get("collecting"), launcher.deadly
        if file and status != _USAGE_ERROR and file not in deadly and len(deadly) < _MOST_DEADLY_FILES:
            deadly[file] = f"pytest {ending} while it imported this file\n{said[-8000:]}"
            return None
        if collector is self.controller:
            self.controller = None
        if settled and status == _USAGE_ERROR:
            return Discovery((), settled)
        message = f"pytest {ending} before it had collected the tests"
        attempt = Attempt(Outcome.FAILED, 0.0, phase=Phase.COLLECT, message=message, detail=said)
        return Discovery((), (*settled, reading.settled("", attempt, launcher.facts)))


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
