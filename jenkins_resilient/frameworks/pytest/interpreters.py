"""Starts pytest in the user's interpreter."""

import itertools
import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.pytest import reading
from jenkins_resilient.model import Attempt, Isolation
from jenkins_resilient.processes.host import SCRIPT, Host, Process
from jenkins_resilient.processes.links import Listener, Message
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import excerpt, writing
from jenkins_resilient.store.masking import Masker, secret_names
from jenkins_resilient.worker.channel import LINK_VARIABLE
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE, FromKeeper, Program
from jenkins_resilient.worker.plugin import messages
from jenkins_resilient.worker.plugin.draws import ATTEMPT_VARIABLE, SLOT_VARIABLES
from jenkins_resilient.worker.plugin.messages import Facts, JobOrder, Launch, Role
from jenkins_resilient.worker.removal import remove_tree

_MOST_SAID_BYTES = 1 << 20


def find_interpreter(settings: Settings, environment: Mapping[str, str]) -> str:
    if not settings.python and find_spec("pytest"):
        return sys.executable
    for name in [settings.python] if settings.python else ["python", "python3"]:
        if found := shutil.which(name, path=environment.get("PATH")):
            return os.path.abspath(found)
    raise UsageError(
        f"cannot find the interpreter {settings.python or 'python'}", "name the one that has pytest with --python"
    )


class Launcher:
    """What all the pytest processes of a run have in common."""

    def __init__(self, host: Host, run_id: str, runs_tests: bool) -> None:
        self.host, self.runs_tests = host, runs_tests
        # A worker build's id is the run's, and for a retry a dash and more.
        self.hash_seed, self.seed = (zlib.crc32(text.encode()) or 1 for text in (run_id, run_id.partition("-")[0]))
        self.python = find_interpreter(host.settings, host.environment)
        self._run = os.urandom(16).hex()
        self.deadly: dict[str, str] = {}
        self.facts: Facts | None = None
        self.slots = host.slots
        self.folder = host.path("pytest")
        self._basetemp, self._numbers = self.folder / "tmp", itertools.count(1)
        self._artifacts: dict[int | str, str] = {}
        with writing(self.folder):
            self._basetemp.mkdir(parents=True)
        for inherited in (*SLOT_VARIABLES, ATTEMPT_VARIABLE, ARTIFACTS_VARIABLE):
            host.environment.pop(inherited, None)

    def learn(self, facts: Facts) -> None:
        self.facts, self.slots = facts, facts["slots"]
        if facts["basetemp"]:
            for earlier in Path(facts["basetemp"]).glob(f"jr-{'?' * 8}"):
                remove_tree(earlier)
            self._basetemp = Path(facts["basetemp"], self.host.scratch.name)
            with writing(self._basetemp):
                self._basetemp.mkdir(parents=True)

    def basetemp(self, slot: int) -> str:
        """A new folder. All have one parent, where tests that follow xdist's advice put what their workers share."""
        return os.path.join(self._basetemp, f"slot{slot}-{next(self._numbers)}")

    def artifacts(self, user: int | str) -> str:
        """The JR_ARTIFACTS folder of a slot's first attempts, or of a retry."""
        if user not in self._artifacts:
            with writing(folder := self.folder / f"artifacts-{user}"):
                folder.mkdir()
            self._artifacts[user] = str(folder)
        return self._artifacts[user]

    def slot_variables(self, slot: int) -> dict[str, str]:
        """For first attempts. One slot is plain pytest, with nothing of xdist's."""
        variables = {
            "JR_SLOT": str(self.host.slot_number(slot)),
            ATTEMPT_VARIABLE: "1",
            ARTIFACTS_VARIABLE: self.artifacts(slot),
        }
        if self.slots > 1:
            variables |= {
                "PYTEST_XDIST_WORKER": f"gw{slot - 1}",
                "PYTEST_XDIST_WORKER_COUNT": str(self.slots),
                "PYTEST_XDIST_TESTRUNUID": self._run,
            }
        return variables

    def command(self, interpreter: "Interpreter", describes: bool, job: JobOrder | None) -> Program:
        settings, role, slot = self.host.settings, interpreter.role, interpreter.slot
        env = {LINK_VARIABLE: interpreter.link.address}
        if role == "follower" or self.slots == 1:
            env |= (self.facts["env"] if self.facts else {}) | self.slot_variables(slot)
        if role == "closing":
            env[ARTIFACTS_VARIABLE] = self.artifacts(0)
        if job:
            env |= {**job["env"], ARTIFACTS_VARIABLE: job["artifacts"]}
        # Every process that makes first attempts, on any machine, must see the parameters from a set in one order.
        hash_seeded = "PYTHONHASHSEED" not in self.host.environment | env and not (job and job["orders"][-1]["retry"])
        if hash_seeded:
            env["PYTHONHASHSEED"] = str(self.hash_seed)
        launch = Launch(
            role=role,
            args=[*settings.paths, *settings.args],
            slots=self.slots,
            slots_given=settings.jobs is not None,
            slot=slot,
            runs_tests=self.runs_tests,
            describes=describes,
            forks_each_test=settings.isolation is Isolation.TEST,
            run=self._run,
            wants_reports=bool(self.facts and self.facts["wants_reports"]),
            hash_seeded=hash_seeded,
            seed=self.seed,
            cpus=available_cpus() if role == "first" else 1,
            folder=str(self.folder),
            basetemp=self.basetemp(slot),
            artifacts=env.get(ARTIFACTS_VARIABLE) or self.artifacts(0),
            coverage_part=str(self.host.coverage_part or ""),
            secrets=secret_names(self.host.environment),
            deadly=self.deadly,
            only=list(interpreter.only),
        )
        file = self.host.path("launch")
        with writing(file):
            file.write_text(json.dumps(launch))
        argv = [self.python, "-u", SCRIPT, "pytest", str(file)]
        order = self.host.program(argv, settings.cwd, env, interpreter.output)
        return {**order, "spools": messages.spools(str(interpreter.output))}


class Interpreter(Process):
    """A pytest process under a keeper of its own. It can be started before it has a job."""

    def __init__(
        self,
        launcher: Launcher,
        role: Role,
        slot: int = 1,
        *,
        describes: bool = False,
        job: JobOrder | None = None,
        only: Sequence[str] = (),
    ) -> None:
        self.role, self.slot, self.only = role, slot, only
        self.output = launcher.host.path("output")
        self.heard: dict[str, Any] = {}
        self.settled: dict[str, Attempt] = {}
        """The files that could not be collected, or were skipped whole."""
        self.last_heard = time.monotonic()
        self.relay: Listener | None = None
        """Also hears its keeper, once it runs a job."""
        self.link = launcher.host.board.expect("pytest", self._hear_pytest)
        super().__init__(launcher.host, launcher.command(self, describes, job))
        self.keeper.dependants.append(self.link)

    def _hear(self, message: FromKeeper | None) -> None:
        super()._hear(message)
        if self.relay:
            self.relay(message)

    def _hear_pytest(self, message: Message | None) -> None:
        self.last_heard = time.monotonic()
        if message and "settled" in message:
            # With doctests a file is collected twice, and so fails twice.
            if not (known := self.settled.get(message["settled"])) or not known.failed:
                self.settled[message["settled"]] = reading.attempt(message)
        elif message:
            self.heard |= message

    @property
    def alive(self) -> bool:
        return not (self.over or self.link.closed)

    def said(self, masker: Masker) -> str:
        return masker.text(excerpt(self.output, _MOST_SAID_BYTES)).strip()
