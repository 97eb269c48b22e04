"""Starts pytest in the user's interpreter."""

import itertools
import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.pytest import reading
from jenkins_resilient.frameworks.pytest.basetemp import claim_basetemp
from jenkins_resilient.model import Attempt
from jenkins_resilient.processes.host import SCRIPT, Host, Process
from jenkins_resilient.processes.links import Link, Listener, Message
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import excerpt, writing
from jenkins_resilient.store.masking import Masker, secret_names
from jenkins_resilient.worker.channel import LINK_VARIABLE
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE, FromKeeper, Program
from jenkins_resilient.worker.plugin import messages
from jenkins_resilient.worker.plugin.messages import Facts, JobOrder, Launch, Role

CAN_FORK = sys.platform == "linux"
"""macOS has fork, but many of its libraries do not survive one."""
_MOST_SAID_BYTES = 1 << 20
_XDIST_VARIABLES = ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID")
_READ_AS_PYTHON_STARTS = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "COVERAGE_")


def find_interpreter(settings: Settings, environment: Mapping[str, str]) -> str:
    if not settings.python and find_spec("pytest"):
        return sys.executable
    for name in [settings.python] if settings.python else ["python", "python3"]:
        if found := shutil.which(name, path=environment.get("PATH")):
            return os.path.abspath(found)
    raise UsageError(
        f"cannot find the interpreter {settings.python or 'python'}", "name the one that has pytest with --python"
    )


class Interpreter(Process):
    """A pytest process under a keeper of its own. It can be started before it has a job."""

    def __init__(self, host: Host, program: Program, parent: Link | None = None, only: Sequence[str] = ()) -> None:
        self.only = only
        self.output = host.scratch / program["output"]
        self.heard: dict[str, Any] = {}
        self.settled: dict[str, Attempt] = {}
        """The files that could not be collected, or were skipped whole."""
        self.last_heard = time.monotonic()
        self.relay: Listener | None = None
        """Also hears its keeper, once it runs a job."""
        self.link = host.board.expect("pytest", self._hear_pytest)
        program["env"][LINK_VARIABLE] = self.link.address
        super().__init__(host, program, parent=parent)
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


class Launcher:
    """What all the pytest processes of a run have in common."""

    def __init__(self, host: Host) -> None:
        self.host, run_id = host, host.run_id
        # A worker build's id is the run's, and for a retry a dash and more.
        self.hash_seed, self.seed = (zlib.crc32(text.encode()) or 1 for text in (run_id, run_id.partition("-")[0]))
        self.python = find_interpreter(host.settings, host.environment)
        self.deadly: dict[str, str] = {}
        self.facts: Facts | None = None
        self.reported = False
        """Whether the first session has made all first attempts so far, as plain pytest."""
        self.folder = host.path("pytest")
        self._basetemp, self._numbers = self.folder / "tmp", itertools.count(1)
        with writing(self.folder):
            self._basetemp.mkdir(parents=True)
        for inherited in _XDIST_VARIABLES:
            host.environment.pop(inherited, None)

    @property
    def workers(self) -> int:
        """0 for plain pytest."""
        return self.facts["workers"] if self.facts else 0

    def learn(self, facts: Facts) -> None:
        if facts["basetemp"] and self.host.purpose == "run" and not self.facts:
            self._basetemp, self._claim = claim_basetemp(facts["basetemp"], self.host.scratch.name)
        self.facts = facts

    def basetemp(self, slot: int) -> str:
        """A new folder. All have one parent, where tests that follow xdist's advice put what their workers share."""
        return os.path.join(self._basetemp, f"slot{slot}-{next(self._numbers)}")

    def artifacts(self, user: int | str) -> str:
        """The JR_ARTIFACTS folder of a slot's first attempts, or of a retry."""
        with writing(folder := self.folder / f"artifacts-{user}"):
            folder.mkdir(exist_ok=True)
        return str(folder)

    def database_variables(self, slot: int) -> dict[str, str]:
        """pytest-django adds this to the name of each database. A run that is alone on its machine keeps the names."""
        number, name = self.host.slot_number(slot), "TOX_PARALLEL_ENV"
        if number == slot or not (self.facts and self.facts["django"]):
            return {}
        return {name: "_".join(filter(None, [self.host.environment.get(name), f"slot{number}"]))}

    def _program(self, launch: str, env: dict[str, str]) -> Program:
        output = self.host.path("output")
        argv = [self.python, "-u", SCRIPT, "pytest", launch]
        return {**self.host.program(argv, self.host.settings.cwd, env, output), "spools": messages.spools(str(output))}

    @cached_property
    def _server(self) -> Interpreter:
        """If it cannot start, the first process is started without it, and says what is wrong."""
        server = Interpreter(self.host, self._program(messages.FORK_SERVER, self._hash_seed({})))
        self.host.wait_for(lambda: "serving" in server.heard or server.over, self.host.settings.timeout)
        return server

    def _hash_seed(self, env: dict[str, str]) -> dict[str, str]:
        """Every process that makes first attempts, on any machine, must see the parameters from a set in one order."""
        return {} if "PYTHONHASHSEED" in self.host.environment | env else {"PYTHONHASHSEED": str(self.hash_seed)}

    def start(
        self,
        role: Role,
        slot: int = 1,
        *,
        describes: bool = False,
        compares: bool = False,
        job: JobOrder | None = None,
        only: Sequence[str] = (),
    ) -> Interpreter:
        """Start a process: as a fork of bare pytest, unless it is for a retry or needs another environment."""
        settings, facts = self.host.settings, self.facts
        env = {"JR_SLOT": str(self.host.slot_number(slot)), "JR_ATTEMPT": "1", ARTIFACTS_VARIABLE: self.artifacts(slot)}
        if role == "later" and facts and self.workers:
            env |= facts["env"]
            env |= zip(_XDIST_VARIABLES, (f"gw{slot - 1}", str(self.workers), facts["run"]), strict=True)
        if job:
            env |= {**job["env"], ARTIFACTS_VARIABLE: job["artifacts"]}
        is_retry = bool(job and job["orders"][-1]["retry"])
        forks = CAN_FORK and not is_retry and not any(name.startswith(_READ_AS_PYTHON_STARTS) for name in env)
        hash_seed = {} if is_retry else self._hash_seed(env)
        given = None if settings.jobs is None else self.host.slots if self.host.slots > 1 else 0
        file = self.host.path("launch")
        program = self._program(str(file), env | hash_seed)
        launch = Launch(
            role=role,
            args=[*settings.paths, *settings.args],
            workers=given if role == "first" else self.workers,
            slot=slot,
            reports=self.host.purpose == "run",
            describes=describes,
            compares=compares,
            run=os.urandom(16).hex(),
            wants_reports=bool(facts and facts["wants_reports"]),
            reported=self.reported,
            hash_seeded=bool(hash_seed),
            seed=self.seed,
            folder=str(self.folder),
            output=program["output"],
            basetemp=self.basetemp(slot),
            coverage_part=str(self.host.coverage_part or ""),
            secrets=secret_names(self.host.environment),
            deadly=self.deadly,
            only=list(only),
        )
        with writing(file):
            file.write_text(json.dumps(launch))
        return Interpreter(self.host, program, self._server.link if forks and self._server.alive else None, only)
