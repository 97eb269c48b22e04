"""xdist's protocol for plugins, with each slot as a worker node. It is spoken whether xdist is installed or not."""

from __future__ import annotations

import glob
import os
import pickle
import platform
import sys
import uuid
from collections.abc import Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import plugins


class _Hooks:
    @pytest.hookspec
    def pytest_configure_node(self, node: Any) -> None: ...

    @pytest.hookspec
    def pytest_testnodeready(self, node: Any) -> None: ...

    @pytest.hookspec
    def pytest_testnodedown(self, node: Any, error: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[Any]) -> None: ...

    @pytest.hookspec
    def pytest_xdist_newgateway(self, gateway: Any) -> None: ...

    @pytest.hookspec
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None: ...


class _Fixtures:
    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        return os.environ.get("PYTEST_XDIST_WORKER", "master")

    @pytest.fixture(scope="session")
    def testrun_uid(self) -> str:
        return os.environ.get("PYTEST_XDIST_TESTRUNUID") or uuid.uuid4().hex


def stand_in_for_xdist(config: pytest.Config) -> None:
    hook = getattr(config.hook, "pytest_configure_node", None)
    if hook is not None and hook.has_spec():
        return
    config.pluginmanager.add_hookspecs(_Hooks)
    config.pluginmanager.register(_Fixtures(), "jr-xdist-fixtures")
    # syrupy looks for unused snapshots across workers only if it finds xdist.
    if gather := getattr(sys.modules.get("syrupy"), "DeferXDist", None):
        config.pluginmanager.register(gather())


def worker_name(slot: int) -> str:
    return f"gw{slot - 1}"


def become_worker(config: Any, folder: str, slot: int) -> None:
    with open(os.path.join(folder, "inputs"), "rb") as file:
        config.workerinput, config.workeroutput = pickle.load(file)[slot - 1], {}


def hand_in_output(session: Any, folder: str) -> None:
    config = session.config
    ending = {"exitstatus": int(session.exitstatus), "shouldfail": session.shouldfail, "shouldstop": session.shouldstop}
    data = pickle.dumps((config.workerinput["workerid"], {**config.workeroutput, **ending}))
    with open(os.path.join(folder, f"output-{os.getpid()}"), "wb") as file:
        file.write(data)


class _Node:
    def __init__(self, config: pytest.Config, given: dict[str, Any]) -> None:
        name = given["workerid"]
        self.config, self.workerinput = config, given
        spec = SimpleNamespace(id=name, popen=True, chdir=None, env={})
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


class Nodes:
    """The side of xdist's controller."""

    def __init__(self, config: pytest.Config, folder: str) -> None:
        self._config, self._folder = config, folder
        self.by_name: dict[str, _Node] = {}

    def _call(self, hook: str, **arguments: Any) -> None:
        # pytest-cov is left out, since jr combines its data itself.
        left_out = filter(None, [self._config.pluginmanager.get_plugin(plugins.COVERAGE)])
        self._config.pluginmanager.subset_hook_caller(hook, list(left_out))(**arguments)

    def configure(self, slots: int, run: str) -> None:
        common = {"workercount": slots, "testrunuid": run, "mainargv": sys.argv}
        if seed := getattr(self._config.option, "randomly_seed", None):
            common["randomly_seed"] = seed
        for name in map(worker_name, range(1, slots + 1)):
            self.by_name[name] = _Node(self._config, {"workerid": name, **common})
        nodes = list(self.by_name.values())
        self._call("pytest_xdist_setupnodes", config=self._config, specs=[node.gateway.spec for node in nodes])
        for node in nodes:
            self._call("pytest_xdist_newgateway", gateway=node.gateway)
            self._call("pytest_configure_node", node=node)
        with open(os.path.join(self._folder, "inputs"), "wb") as file:
            pickle.dump([node.workerinput for node in nodes], file)

    def announce(self, ids: Sequence[str]) -> None:
        for node in self.by_name.values():
            self._call("pytest_testnodeready", node=node)
            self._call("pytest_xdist_node_collection_finished", node=node, ids=ids)

    def take_down(self, crashed: Sequence[int]) -> None:
        """Once for each session that a slot has run."""
        for path in sorted(glob.glob(os.path.join(glob.escape(self._folder), "output-*")), key=os.path.getmtime):
            with open(path, "rb") as file:
                name, output = pickle.load(file)
            node: Any = self.by_name[name]
            node.workeroutput = output
            self._call("pytest_testnodedown", node=node, error=None)
            del node.workeroutput
        for slot in crashed:
            # Many a hook fails for want of the output, and the crash has been dealt with.
            with suppress(AttributeError):
                self._call("pytest_testnodedown", node=self.by_name[worker_name(slot)], error="Not properly terminated")
