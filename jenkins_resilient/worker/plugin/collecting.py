"""The pytest plugin that follows collection: it tells jr what is found, and watches for what makes forking unsafe."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin import describing, listeners, outcomes
from jenkins_resilient.worker.plugin.draws import Draws
from jenkins_resilient.worker.plugin.messages import Collected, FromPytest, Launch
from jenkins_resilient.worker.plugin.reruns import Reruns
from jenkins_resilient.worker.plugin.resources import Resources

Wrapper = Generator[None, Any, None]
# pytest numbers the values that it cannot name, and a long run of digits may have been drawn.
_MAY_BE_DRAWN = re.compile(r"[A-Za-z_]\d+($|-)|[0-9a-f.]{8,}")
_TIME_OR_ADDRESS = re.compile(r"\d\d:\d\d:\d\d|\b[12]\d{9}|0x[0-9a-f]{9}")


class _GivingWay(Exception):
    """Ends a collection that would be of no use."""


class Collecting:
    def __init__(self, channel: Channel, launch: Launch) -> None:
        self._channel, self._launch = channel, launch
        self._describes, self._only = launch["describes"], set(launch["only"])
        self.draws = Draws(launch["slots"] > 1 or not launch["slots_given"], launch["artifacts"])
        self._resources: Resources | None = None
        self._plugins = 0
        self.obstacle = ""
        """Why this process cannot be forked."""
        self.gives_way = launch["role"] == "closing"
        """It has left collecting to the slots' own sessions."""
        self.may_give_way = False

    def _tell_of(self, file: str) -> None:
        if self._describes:
            self._channel.send(FromPytest(collecting=file))

    def pytest_load_initial_conftests(self) -> None:
        """pytest's capture has started by now, and no conftest is imported yet."""
        self._tell_of("")
        if self._describes:
            self.draws.start()
        if self._launch["role"] == "first":
            self._resources = Resources()

    def _look_for_obstacles(self, config: pytest.Config, *, thorough: bool) -> None:
        if self._resources is None or self.obstacle:
            return
        if self._plugins != (count := len(config.pluginmanager.get_plugins())):
            self._plugins, self.obstacle = count, listeners.obstacle(config)
        self.obstacle = self.obstacle or self.draws.bound or self._resources.obstacle()
        self.obstacle = self.obstacle or (self._resources.further_obstacle() if thorough else "")
        self.gives_way = self.may_give_way and bool(self.obstacle)

    def _turn_to(self, config: pytest.Config, file: str) -> None:
        if self._describes:
            self.draws.turn_to(file, reseeded=config.pluginmanager.has_plugin("randomly"))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_collection")
    def pytest_collection_watched(self, session: pytest.Session) -> Wrapper:
        self._look_for_obstacles(session.config, thorough=True)
        outcome = yield
        self._turn_to(session.config, "")
        self.draws.stop()
        if outcome.excinfo and outcome.excinfo[0] is _GivingWay:
            outcome.force_result(True)
        self._look_for_obstacles(session.config, thorough=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        return self.gives_way or None

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        unwanted = self._only and str(collection_path) not in self._only and collection_path.name != "__init__.py"
        return True if unwanted and collection_path.is_file() else None

    def pytest_collectstart(self, collector: Any) -> None:
        if not isinstance(collector, pytest.File):
            return
        if self.may_give_way:
            self._look_for_obstacles(collector.config, thorough=False)
            if self.gives_way:
                raise _GivingWay
        self._turn_to(collector.config, str(collector.path))
        name = describing.plain(collector.nodeid)
        if name in self._launch["deadly"]:

            def refuse() -> None:
                raise collector.CollectError(self._launch["deadly"][name])

            collector.collect = refuse  # type: ignore[assignment, method-assign]
        else:
            self._tell_of(name)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config) -> Wrapper:
        self._tell_of("")
        self._turn_to(config, "")
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and self._describes:
            attempt = {"outcome": report.outcome, "seconds": 0, "phase": "collect", **outcomes.explain(report)}
            self._channel.send(FromPytest(settled=describing.plain(report.nodeid), attempt=attempt))

    def describe(
        self, items: Sequence[pytest.Item], names: Sequence[str], identities: Sequence[str], reruns: Reruns, slots: int
    ) -> Collected:
        rows = describing.describe(items, names, identities)
        extras: dict[str, dict[str, Any]] = defaultdict(dict, describing.ties(items, rows))
        for item, name in zip(items, names):
            if terms := reruns.terms(item):
                extras[name].update(terms)
        pinned = [name for item, name in zip(items, names) if str(item.path) in self.draws.files]
        drawn = [name for name in pinned if _MAY_BE_DRAWN.search(name.partition("[")[2][:-1])]
        drawn += [name for name in names if name.endswith("]") and _TIME_OR_ADDRESS.search(name.partition("[")[2])]
        unshareable = self.draws.shared
        if self._launch["role"] != "first":
            pinned = drawn  # Each session has made values of its own.
        elif len(pinned) * slots > len(items):
            unshareable, pinned = unshareable or f"{pinned[0].partition('::')[0]} draws a value at import time", []
        for field, tests in (("pinned", pinned), ("drawn", drawn)):
            for name in tests:
                extras[name][field] = True
        return Collected(
            tests=rows,
            extras=extras,
            obstacle=self.obstacle,
            unshareable=unshareable,
            reads_attempt=self.draws.reads_attempt,
        )
