"""The pytest plugin that follows collection, and tells jr what is found."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin import describing, outcomes
from jenkins_resilient.worker.plugin.messages import FromPytest, Launch


class Collecting:
    def __init__(self, channel: Channel, launch: Launch) -> None:
        self._channel, self._describes = channel, launch["describes"]
        self._only, self._deadly = set(launch["only"]), launch["deadly"]

    def _tell_of(self, file: str) -> None:
        if self._describes:
            self._channel.send(FromPytest(collecting=file))

    def pytest_load_initial_conftests(self) -> None:
        self._tell_of("")

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        unwanted = self._only and str(collection_path) not in self._only and collection_path.name != "__init__.py"
        return True if unwanted and collection_path.is_file() else None

    def pytest_collectstart(self, collector: Any) -> None:
        if not isinstance(collector, pytest.File):
            return
        name = describing.plain(collector.nodeid)
        if name in self._deadly:

            def refuse() -> None:
                raise collector.CollectError(self._deadly[name])

            collector.collect = refuse  # type: ignore[assignment, method-assign]
        else:
            self._tell_of(name)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, None]:
        self._tell_of("")
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and self._describes:
            attempt = {"outcome": report.outcome, "seconds": 0, "phase": "collect", **outcomes.explain(report)}
            self._channel.send(FromPytest(settled=describing.plain(report.nodeid), attempt=attempt))
