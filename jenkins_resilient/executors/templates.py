"""pytest processes: the first one, which collects the suite, and how any other is started."""

import json
import os
import sys
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jenkins_resilient.errors import ExitStatus, InfrastructureError, UsageError
from jenkins_resilient.executors.host import TERMINATE, WORKER, Host, Process
from jenkins_resilient.executors.links import Link, Message
from jenkins_resilient.executors.local import describe_status
from jenkins_resilient.executors.machine import available_cpus
from jenkins_resilient.files import excerpt, writing
from jenkins_resilient.frameworks import pytest
from jenkins_resilient.masking import Masker, secret_names
from jenkins_resilient.model import Attempt, Discovery, Isolation, Outcome, Phase, Problem
from jenkins_resilient.worker.channel import LINK_VARIABLE
from jenkins_resilient.worker.forkability import JOB_VARIABLES
from jenkins_resilient.worker.spool import drained_size

_MOST_DEADLY_FILES = 10
_LEAST_IMPORT_SECONDS = 60.0
_MOST_SAID_BYTES = 1 << 20
_USAGE_ERROR, _NO_TESTS = 4, 5


class Launcher:
    def __init__(self, host: Host, run_id: str) -> None:
        self.host = host
        self._hash_seed = str(zlib.crc32(run_id.encode()) or 1)
        self.python = pytest.find_interpreter(host.settings, host.environment)
        self.deadly: dict[str, str] = {}
        """Files whose import ends the process, with the story of each. They become collection errors."""
        self.about: dict[str, Any] = {}
        """What the first template found."""
        for inherited in JOB_VARIABLES:
            host.environment.pop(inherited, None)

    def slot_variables(self, slot: int) -> dict[str, str]:
        given = self.about["inputs"][slot - 1]
        return {
            "JR_SLOT": str(slot),
            "PYTEST_XDIST_WORKER": given["workerid"],
            "PYTEST_XDIST_WORKER_COUNT": str(given["workercount"]),
            "PYTEST_XDIST_TESTRUNUID": given["testrunuid"],
        }

    def order(self, link: Link, output: Path, slot: int = 0, job: Message | None = None, only: str = "") -> Message:
        """Start pytest: for no slot, to list the suite; for one, as its template or to run one job."""
        settings = self.host.settings
        args = [*settings.paths, *settings.args]
        env = {LINK_VARIABLE: link.address}
        if slot:
            env |= {**self.slot_variables(slot), "JR_ATTEMPT": "1"}
            if job:
                env |= {"JR_ATTEMPT": str(job["orders"][0]["number"]), **job["tmpdir"]}
        # Every process that makes first attempts, on any machine, must see the parameters from a set in one order.
        seeded = "PYTHONHASHSEED" not in self.host.environment and not (job and job["orders"][0]["number"] > 1)
        env |= {"PYTHONHASHSEED": self._hash_seed} if seeded else {}
        orders = {
            "seeded": seeded,
            "args": args,
            "slots": self.host.slots,
            "many_forks": settings.isolation in (Isolation.AUTO, Isolation.TEST),
            "cpus": 1 if slot else available_cpus(),
            "rewritten": str(self.host.path("rewritten")),
            "reports": str(self.host.scratch / "reports-"),
            "secrets": secret_names(self.host.environment),
            "deadly": self.deadly,
            "workerinput": self.about["inputs"][slot - 1] if slot else None,
            "job": job,
            "only": only,
        }
        file = self.host.path("orders")
        with writing(file):
            file.write_text(json.dumps(orders))
        return self.host.order([self.python, "-u", WORKER, "pytest", str(file)], settings.cwd, env, output)


class Template:
    def __init__(self, launcher: Launcher, slot: int = 0) -> None:
        self._host = host = launcher.host
        self.output = host.path("template")
        self.heard: dict[str, Any] = {}
        self.settled: dict[str, Attempt] = {}
        self.last_heard = time.monotonic()
        self.link = host.board.expect(self._hear)
        self.process = Process(host, launcher.order(self.link, self.output, slot))
        self.process.keeper.dependants.append(self.link)

    def _hear(self, message: Message | None) -> None:
        self.last_heard = time.monotonic()
        if message and "settled" in message:
            # With doctests a file is collected twice, and so fails twice.
            if not (known := self.settled.get(message["settled"])) or not known.failed:
                self.settled[message["settled"]] = pytest.attempt(message)
        elif message:
            self.heard |= message

    @property
    def alive(self) -> bool:
        return not (self.process.over or self.link.closed)

    def said(self, masker: Masker) -> str:
        return masker.text(excerpt(self.output, _MOST_SAID_BYTES)).strip()

    def wait_for_collection(self) -> bool:
        """Say whether it was ended for hanging. The limit is for each file, since a whole suite may take long."""
        limit = max(self._host.settings.timeout, _LEAST_IMPORT_SECONDS)
        while not self._host.wait_for(lambda: "collected" in self.heard or self.process.over, 1.0):
            if time.monotonic() - self.last_heard > limit:
                self.process.keeper.send({"end": [("SIGABRT", 1.0), *TERMINATE]})
                self._host.wait_for(lambda: self.process.over, limit)
                return True
        if self.process.over:
            self.link.drain()
        return False

    def finish(self, failed: int, masker: Masker) -> tuple[str, Problem | None]:
        """End the session. Return what plugins had to say, and the problem if one of them made pytest fail."""
        if drained_size(self.output):
            os.truncate(self.output, 0)
        self.link.send({"failed": failed})
        ended = self._host.finish(self.process, self.output, "pytest")
        said = self.said(masker)
        if ended.status in (0, _NO_TESTS) or (ended.status == 1 and failed):
            return said, None
        complaints = [line for line in said.splitlines() if line.startswith(("FAIL", "ERROR"))] or said.splitlines()
        message = f"after the tests, pytest {describe_status(ended.status)}" + "".join(
            f": {line}" for line in complaints[-1:]
        )
        return said, Problem(message, "a plugin or a conftest failed the session; see its output", ExitStatus.RED)


def collect(launcher: Launcher, masker: Masker) -> tuple[Template | None, Discovery]:
    """Collect the suite. A file whose import takes the process down is set aside, and collection starts again."""
    while True:
        template = Template(launcher)
        hung = template.wait_for_collection()
        launcher.about = about = template.heard.get("collected", {})
        settled = tuple(pytest.settled(node, attempt, about) for node, attempt in template.settled.items())
        if about:
            discovery = Discovery(tuple(pytest.cases(about)), settled)
            del about["tests"]
            return template, discovery
        said, status = template.said(masker), template.process.status
        launcher.host.dismiss([template.process.keeper])
        _raise_if_unusable(launcher, template.heard, template.process, said, bool(settled))
        assert status is not None
        ending = "hung" if hung else describe_status(status)
        file = template.heard.get("collecting")
        if (
            file
            and status != _USAGE_ERROR
            and file not in launcher.deadly
            and len(launcher.deadly) < _MOST_DEADLY_FILES
        ):
            launcher.deadly[file] = f"pytest {ending} while it imported this file\n{said[-8000:]}"
        elif settled and status == _USAGE_ERROR:
            return None, Discovery((), settled)
        else:
            message = f"pytest {ending} before it had collected the tests"
            attempt = Attempt(Outcome.FAILED, 0.0, phase=Phase.COLLECT, message=message, detail=said)
            return None, Discovery((), (*settled, pytest.settled("", attempt, about)))


def _raise_if_unusable(launcher: Launcher, heard: Mapping[str, Any], process: Process, said: str, errors: bool) -> None:
    python = launcher.python
    if process.refusal:
        raise UsageError(f"cannot start {python}: {process.refusal}", "name a Python interpreter with --python")
    if process.status is None:
        raise InfrastructureError("pytest was lost while it collected", "check what killed it, and run again")
    if "unusable" in heard:
        choose = "" if python == sys.executable else ", or name another interpreter with --python"
        raise UsageError(f"{python} {heard['unusable']}", f"install pytest 7 or newer there{choose}")
    if process.status == _USAGE_ERROR and "broken" not in heard and not errors:
        complaint = said[max(0, said.find("ERROR: ")) :].removeprefix("ERROR: ")
        raise UsageError(f"pytest refused to run: {complaint[-2000:]}", "check the paths, and the arguments after '--'")
    if process.status == 0 and not heard:
        raise UsageError(f"{python} ended without collecting tests: {said[:500]}", "check --python and the arguments")
