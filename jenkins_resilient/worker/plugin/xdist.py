"""xdist's protocol for plugins, with each slot as a worker node. It is spoken whether xdist is installed or not."""

from __future__ import annotations

import os
import pickle
import platform
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import checks, internals, plugins, pytest_cov

_NOT_IMITATED = ("pytest_xdist_make_scheduler", "pytest_xdist_getremotemodule", "pytest_handlecrashitem")


class _Hooks:
    """pytest takes these for specifications by their names."""

    def pytest_configure_node(self, node: Any) -> None: ...
    def pytest_testnodeready(self, node: Any) -> None: ...
    def pytest_testnodedown(self, node: Any, error: object) -> None: ...
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None: ...
    def pytest_xdist_newgateway(self, gateway: Any) -> None: ...
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None: ...


@pytest.fixture(scope="session")
def worker_id(pytestconfig: Any) -> str:
    return str(getattr(pytestconfig, "workerinput", {}).get("workerid", "master"))


@pytest.fixture(scope="session")
def testrun_uid(pytestconfig: Any) -> str:
    return str(getattr(pytestconfig, "workerinput", {}).get("testrunuid") or uuid.uuid4().hex)


def stand_in(config: pytest.Config, *, distributed: bool) -> None:
    """With workers, plugins must find xdist by its name, or they would see `workerinput` but not have filled it."""
    manager, module = config.pluginmanager, ModuleType("jr-xdist")
    hook = getattr(config.hook, "pytest_configure_node", None)
    if hook is None or not hook.has_spec():
        manager.add_hookspecs(_Hooks)
        vars(module).update(worker_id=worker_id, testrun_uid=testrun_uid)
    if distributed and not manager.has_plugin("xdist"):
        internals.unblock(config, "xdist")
        manager.register(module, "xdist")
    else:
        manager.register(module)


def workers_asked_for(config: pytest.Config) -> int:
    """What -n says; 0 for plain pytest."""
    wanted = getattr(config.option, "numprocesses", None)
    count = config.hook.pytest_xdist_auto_num_workers(config=config) if wanted in ("auto", "logical") else wanted or 0
    return int(min(count, getattr(config.option, "maxprocesses", None) or count))


def why_not_distributed(config: pytest.Config) -> str:
    """What the suite relies on that jr's workers do not have."""
    for hook in _NOT_IMITATED:
        if hasattr(config.hook, hook) and checks.implementing(config, hook):
            return f"jr cannot honour the hook {hook}"
    return "" if getattr(config.option, "numprocesses", None) else plugins.why_one_session(config)


def become_worker(config: Any, folder: str, name: str) -> None:
    vars(config.option).update(numprocesses=None, dist="no")
    config.workerinput, config.workeroutput = pickle.loads(Path(folder, f"input-{name}").read_bytes()), {}


def hand_in_output(session: Any, folder: str) -> None:
    config = session.config
    ending = {"exitstatus": int(session.exitstatus), "shouldfail": session.shouldfail, "shouldstop": session.shouldstop}
    data = pickle.dumps((config.workerinput["workerid"], {**config.workeroutput, **ending}))
    Path(folder, f"output-{os.getpid()}").write_bytes(data)


def _spec(name: str) -> Any:
    return SimpleNamespace(id=name, popen=True, chdir=None, env={})


class _Node:
    def __init__(self, config: pytest.Config, name: str, common: dict[str, Any]) -> None:
        spec = _spec(name)
        self.config, self.workerinput = config, {"workerid": name, **common}
        self.gateway = SimpleNamespace(id=name, spec=spec)
        self.workerinfo = {
            "id": name,
            "spec": spec,
            "version": sys.version,
            "version_info": tuple(sys.version_info),
            "sysplatform": sys.platform,
            "platform": platform.system(),
            "executable": sys.executable,
            "cwd": os.getcwd(),
        }


class Controller:
    """Takes the place of xdist's own, and has its options and its name among the plugins."""

    def __init__(self, config: pytest.Config, folder: str, workers: int, dist: str) -> None:
        self._config, self._folder, self._workers = config, folder, workers
        run = config.getoption("testrunuid", None) or uuid.uuid4().hex
        self.variables = {"PYTEST_XDIST_WORKER_COUNT": str(workers), "PYTEST_XDIST_TESTRUNUID": run}
        """What every worker finds in its environment."""
        self._common = {"workercount": workers, "testrunuid": run, "mainargv": sys.argv}
        self.nodes: dict[str, _Node] = {}
        vars(config.option).update(numprocesses=workers, dist=dist, tx=["popen"] * workers, maxprocesses=None)
        internals.silence(config, sys.modules.get("xdist.plugin"))
        config.pluginmanager.register(self, "dsession")

    def _call(self, hook: str, **arguments: Any) -> None:
        # pytest-cov is left out, since jr combines its data itself.
        self._config.pluginmanager.subset_hook_caller(hook, [pytest_cov.plugin_in(self._config)])(**arguments)

    def set_up(self) -> None:
        specs = [_spec(f"gw{index}") for index in range(self._workers)]
        self._call("pytest_xdist_setupnodes", config=self._config, specs=specs)

    def configure(self, name: str) -> None:
        """Have the plugins fill in what every session of this slot is given."""
        node = self.nodes[name] = _Node(self._config, name, self._common)
        self._call("pytest_xdist_newgateway", gateway=node.gateway)
        self._call("pytest_configure_node", node=node)
        Path(self._folder, f"input-{name}").write_bytes(pickle.dumps(node.workerinput))
        self._call("pytest_testnodeready", node=node)

    def announce(self, ids: Sequence[str]) -> None:
        for node in self.nodes.values():
            self._call("pytest_xdist_node_collection_finished", node=node, ids=ids)

    def take_down(self, crashed: Sequence[str]) -> None:
        """Once for each session that a slot has had."""
        for path in sorted(Path(self._folder).glob("output-*"), key=os.path.getmtime):
            name, output = pickle.loads(path.read_bytes())
            node: Any = self.nodes[name]
            node.workeroutput = output
            self._call("pytest_testnodedown", node=node, error=None)
            del node.workeroutput
        for name in crashed:
            # Many a hook fails for want of the output, and the crash has been dealt with.
            with suppress(AttributeError):
                self._call("pytest_testnodedown", node=self.nodes[name], error="Not properly terminated")
