"""Starts pytest in the user's interpreter, and attends to the sessions that have no job, as they collect or close."""

import itertools
import json
import os
import shutil
import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from jenkins_resilient.errors import ExitStatus, InfrastructureError, UsageError
from jenkins_resilient.frameworks.pytest import reading
from jenkins_resilient.model import Attempt, Discovery, Outcome, Phase, Problem
from jenkins_resilient.processes.host import SCRIPT, TERMINATE, Host, Process
from jenkins_resilient.processes.links import Link, Listener, Message
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.processes.slots import describe_status
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import excerpt, writing
from jenkins_resilient.store.masking import Masker, secret_names
from jenkins_resilient.worker.channel import LINK_VARIABLE
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE, FromKeeper, Program, ToKeeper
from jenkins_resilient.worker.plugin import messages
from jenkins_resilient.worker.plugin.messages import Ended, Facts, JobOrder, Launch, Role, Tells, ToPytest
from jenkins_resilient.worker.removal import remove_tree
from jenkins_resilient.worker.spool import drained_size

CAN_FORK = sys.platform == "linux"
"""macOS has fork, but many of its libraries do not survive one."""
_MARK = ".jr-basetemp"
_MOST_SAID_BYTES = 1 << 20  # Enough for the coverage table of a large project.
_XDIST_VARIABLES = ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID")
_READ_AS_PYTHON_STARTS = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "COVERAGE_")
_MOST_DEADLY_FILES = 10  # Each costs a new collection, and so many have a common cause.
LEAST_SECONDS = 60.0  # A short --timeout is meant for tests, not for the imports, hooks and reports around them.
_USAGE_ERROR = 4


def worker_name(slot: int) -> str:
    return f"gw{slot - 1}"


def _find_interpreter(settings: Settings, environment: Mapping[str, str]) -> str:
    if not settings.python and find_spec("pytest"):
        return sys.executable
    for name in [settings.python] if settings.python else ["python", "python3"]:
        if found := shutil.which(name, path=environment.get("PATH")):
            return os.path.abspath(found)
    remedy = "name the one that has pytest with --python"
    raise UsageError(f"cannot find the interpreter {settings.python or 'python'}", remedy)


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
                self.settled[message["settled"]] = msgspec.convert(message["attempt"], Attempt)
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
        self.python = _find_interpreter(host.settings, host.environment)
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
        if (basetemp := facts["asked"]["basetemp"]) and self.host.purpose == "run" and not self.facts:
            self._claim_basetemp(self.host.settings.cwd / basetemp)
        self.facts = facts

    def _claim_basetemp(self, parent: Path) -> None:
        """Make and lock the run's own folder in --basetemp. Those of earlier runs are removed, and nothing else."""
        from filelock import FileLock

        for mark in parent.glob(f"jr-*/{_MARK}"):
            with suppress(OSError), FileLock(f"{mark}.lock", blocking=False):
                remove_tree(mark.parent)
        with writing(folder := parent / self.host.scratch.name):
            folder.mkdir(parents=True)
            self._basetemp, self._claim = folder, FileLock(folder / f"{_MARK}.lock", thread_local=False).acquire()
            (folder / _MARK).touch()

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
        self, role: Role, slot: int = 1, tells: Tells = "", job: JobOrder | None = None, only: Sequence[str] = ()
    ) -> Interpreter:
        """Start a process: as a fork of bare pytest, unless it is for a retry or needs another environment."""
        settings, facts = self.host.settings, self.facts
        env = {"JR_SLOT": str(self.host.slot_number(slot)), "JR_ATTEMPT": "1", ARTIFACTS_VARIABLE: self.artifacts(slot)}
        if role == "later" and facts and self.workers:
            env |= facts["env"] | {"PYTEST_XDIST_WORKER": worker_name(slot)}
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
            reports=self.host.purpose == "run",
            tells=tells,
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


class Sessions:
    """Those that have no job: the first ones, which collect side by side, and the one that has the last word."""

    def __init__(self, launcher: Launcher, masker: Masker) -> None:
        self._launcher, self._host, self._masker = launcher, launcher.host, masker
        self.discovery = Discovery(())
        self.controller: Interpreter | None = None
        self.ready: dict[int, Interpreter] = {}
        """By slot, the sessions that wait for a job."""
        self.has_gate = self.has_isolated_tests = False
        self._configured: set[int] = set()

    def _wait(self, interpreter: Interpreter, message: str) -> bool:
        """Say whether the message has come. The limit is for each file, since a whole suite may take long."""
        limit = max(self._host.settings.timeout, LEAST_SECONDS)
        while not self._host.wait_for(lambda: message in interpreter.heard or interpreter.over, 1.0):
            if time.monotonic() - interpreter.last_heard > limit:
                interpreter.heard["hung"] = True
                interpreter.keeper.send(ToKeeper(end=[("SIGABRT", 1.0), *TERMINATE]))
                self._host.wait_for(lambda: interpreter.over, limit)
                break
        if interpreter.over:
            interpreter.link.drain()
        return message in interpreter.heard

    def configure(self, slot: int) -> bool:
        """Have the controller prepare a slot before its first session. Say whether one can start there."""
        if self.controller and slot not in self._configured:
            self.controller.heard.pop("configured", None)
            self.controller.last_heard = time.monotonic()
            self.controller.link.send(ToPytest(node=worker_name(slot)))
            if not self._wait(self.controller, "configured"):
                return False
            self._configured.add(slot)
        return True

    def collect(self) -> None:
        """A file whose import takes the process down is set aside, and collection starts again."""
        while not self._wait(collector := self._start(), "collected"):
            if failure := self._failure(collector):
                self.discovery = failure
                return
        self._accept(collector)

    def _start(self) -> Interpreter:
        """Return the process that is to say what the suite holds, or else the one that has failed to start."""
        launcher = self._launcher
        if not self.controller:
            first = launcher.start("first", tells="collected")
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
            tells: Tells = "collected" if slot == 1 else "identities" if slot == 2 else ""
            self.ready[slot] = launcher.start("later", slot, tells)
        return self.ready[1]

    def _other_identities(self, collected: list[list[Any]]) -> dict[str, str] | None:
        """The tests as a second process has them, which shows whose parameters are drawn anew in each."""
        has_parameters = any(address for _, _, address, *_ in collected)
        if has_parameters and self._host.purpose == "list" and not self._launcher.workers:
            # They are listed for other machines. Two plain sessions must not be up at once.
            self.dismiss_ready()
            self.ready[2] = self._launcher.start("later", tells="identities")
        other = self.ready.get(2)
        if has_parameters and other and self._wait(other, "identities"):
            return dict(other.heard.pop("identities"))
        return None

    def dismiss_ready(self) -> None:
        """Sessions that never got a job still end as they should, since their hooks may have started something."""
        unused = list(self.ready.values())
        for session in unused:
            session.link.send(ToPytest(failed=0, tests=[], crashed=[]))
        self._host.wait_for(lambda: all(session.over for session in unused), self._host.settings.timeout)
        self._host.dismiss([session.keeper for session in unused])
        self.ready.clear()

    def _accept(self, collector: Interpreter) -> None:
        facts, host, collected = self._launcher.facts, self._host, collector.heard.pop("collected")
        assert facts
        self.has_gate = collector.heard["has_gate"]
        if collector.heard["sets_xml_attributes"]:
            host.notice("what the fixture record_xml_attribute records is not in jr's JUnit XML; record_property's is")
        if facts["why_plain"]:
            host.notice(f"this run has one slot, as {facts['why_plain']}")
        if (junit := facts["asked"]["xmlpath"]) and not host.settings.junit:
            host.notice(f"pytest's own {junit} is not written; name that file with --junit")
        self.discovery = Discovery(
            tuple(reading.cases(collected, facts, self._other_identities(collected))),
            tuple(reading.settled(node, attempt, facts) for node, attempt in collector.settled.items()),
            sessions=True,
            fail_on_flaky=bool(facts["asked"]["fail_on_flaky"]),
            max_failures=max(0, facts["asked"]["maxfail"] or 0),
            last_failed=bool(facts["asked"]["lf"]),
            usual_slots=max(1, facts["workers"]) if host.settings.jobs is None else 0,
            most_slots=1 if facts["why_plain"] else 0,
        )

    def _failure(self, collector: Interpreter) -> Discovery | None:
        """What is known after the collector has died; None if it is worth trying again."""
        launcher, said, status = self._launcher, collector.said(self._masker), collector.status
        self._host.dismiss([collector.keeper, *(other.keeper for other in self.ready.values())])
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

    def close(self, failed: int, crashed: list[int]) -> list[Problem]:
        """Have one session hear the reports of all the others, so that its plugins can write or judge from them."""
        host, last = self._host, self.controller or self._launcher.start("closing")
        host.wait_for(lambda: "facts" in last.heard or last.over, host.settings.timeout)
        if drained_size(last.output) and not last.over:
            os.truncate(last.output, 0)
        tests = [case.selector for case in self.discovery.cases]
        last.link.send(ToPytest(failed=failed, tests=tests, crashed=list(map(worker_name, crashed))))
        status = host.finish(last, last.output, "pytest").status
        last.link.drain()
        return self.verdict(last.heard.get("ended"), status, last.said(self._masker))

    def verdict(self, ended: Ended | None, status: int, said: str) -> list[Problem]:
        """Show what the last session has said. If the tests shared one, all checks but coverage were made there."""
        if said:
            self._host.notice(said)
        tests_ran_apart = self.controller or self.has_isolated_tests
        if ended and not (ended["failure"] or status if tests_ran_apart else ended["coverage_failed"]):
            return []
        if ended and (failure := ended["failure"]):
            cause = self._masker.text(failure["message"]) + ("" if failure["detail"] else reading.complaint(said))
        else:
            cause = f"pytest {describe_status(status)}{reading.complaint(said)}"
        return [Problem(f"after the tests, {cause}", "see the output of pytest above", ExitStatus.RED)]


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
