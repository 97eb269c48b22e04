"""The pytest plugin that collects, and then either serves as the template for forks or runs one job itself."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from jenkins_resilient.worker import describing, forkability, outcomes, plugins, replaying, streams, warming
from jenkins_resilient.worker.attempts import Attempts
from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.forking import ForkingKeeper
from jenkins_resilient.worker.identity import Finder
from jenkins_resilient.worker.nursery import breed
from jenkins_resilient.worker.rewriting import Rewriters
from jenkins_resilient.worker.spool import Spool

Wrapper = Generator[None, Any, None]


class Template:
    """The first template lists the suite and has the last word. The others only run tests, like xdist's workers."""

    def __init__(self, channel: Channel, orders: dict[str, Any], gc_threshold: tuple[int, ...]) -> None:
        self._channel, self._orders, self._gc_threshold = channel, orders, gc_threshold
        self._first = orders["workerinput"] is None
        self._attempts = Attempts(streams.Output())
        self._our_connections = forkability.connections()
        self._variables_read: dict[str, str] = {}
        self._watch = ExitStack()

    def pytest_addoption(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.register(self._attempts, "jr-attempts")
        if self._first and sys.platform == "linux":
            pluginmanager.register(Rewriters(self._orders["rewritten"], self._orders["cpus"] - 1), "jr-rewriters")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        options = early_config.known_args_namespace
        plugins.override_options(options)
        plugins.stop_retrying(early_config)
        if getattr(options, "capture", "no") != "no":
            streams.forbid_input()
        options.capture = "no"
        if self._first:
            self._channel.send({"collecting": ""})
            self._watch.enter_context(forkability.watching_job_variables(self._variables_read))
        else:
            options.cov_append = True  # Or it would erase what the other processes have measured.
        outcome = yield
        if outcome.excinfo and not isinstance(outcome.excinfo[1], pytest.UsageError):
            self._channel.send({"broken": str(getattr(outcome.excinfo[1], "path", "conftest.py"))})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        plugins.refuse_options(config.option)
        self._dist = getattr(config.option, "dist", "no")
        self._junit_file = getattr(config.option, "xmlpath", None)
        plugins.override_options(config.option)
        plugins.stop_retrying(config)
        if not self._first:
            config.option.log_file_mode = "a"
            plugins.leave_coverage_report_to_others(config)
            # Without xdist, plugins that see a worker would look for input that nobody has asked them to provide.
            if plugins.has_xdist(config):
                plugins.become_worker(config, self._orders["workerinput"])
        yield

    def pytest_configure(self, config: pytest.Config) -> None:
        if not plugins.has_xdist(config):
            config.pluginmanager.register(plugins.WorkerFixtures(), "jr-fixtures")

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        plugins.mute_terminal(session.config)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        wanted = self._orders["only"]
        unwanted = wanted and str(collection_path) != wanted and collection_path.name != "__init__.py"
        return True if unwanted and collection_path.is_file() else None

    def pytest_collectstart(self, collector: Any) -> None:
        if isinstance(collector, pytest.File):
            name = describing.plain(collector.nodeid)
            if name in self._orders["deadly"]:

                def refuse() -> None:
                    raise collector.CollectError(self._orders["deadly"][name])

                collector.collect = refuse  # type: ignore[assignment, method-assign]
            elif self._first:
                self._channel.send({"collecting": name})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Wrapper:
        if self._first:
            self._channel.send({"collecting": ""})
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and self._first:
            attempt = {"outcome": report.outcome, "seconds": 0, "phase": "collect", **outcomes.explain(report)}
            self._channel.send({"settled": describing.plain(report.nodeid), "attempt": attempt})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._watch.close()
        gc.freeze()
        names = describing.selectors(session.items)
        finder = Finder(session.items, names, str(session.config.rootpath), self._orders["secrets"])
        plugins.mute_snapshot_reports(session.config)
        plugins.mute_idle_plugins(session.config)
        self._attempts.collected(session, finder.find, self._orders["reports"] * replaying.is_wanted(session.config))
        if self._first:
            self._channel.send({"collected": self._describe(session, names, finder.identities)})
        else:
            plugins.become_worker(session.config, self._orders["workerinput"])
        gc.set_threshold(*self._gc_threshold)
        if job := self._orders["job"]:
            spool = Spool(job["output"])
            self._attempts.prepare(self._channel, job["basetemp"], spool)
            self._channel.send({"ready": spool.drain()})
            self._attempts.run(job)
        else:
            if self._orders["many_forks"] and sys.platform == "linux":
                warming.warm(session, self._attempts)
            last = breed(self._channel, lambda request: ForkingKeeper(request, session.config, self._attempts))
            refused = self._first and last and not self._replay(session.config)
            session.testsfailed = (last["failed"] or int(bool(refused))) if last else 1
        if not self._first and (coverage := plugins.coverage_of(session.config)):
            plugins.save_coverage(session.config, coverage)
        return True

    def _replay(self, config: pytest.Config) -> bool:
        """Say whether the warnings were few enough."""
        count = replaying.replay(config, self._orders["reports"]) + self._attempts.warnings
        most = plugins.most_warnings(config)
        if most is not None and count > most:
            sys.stderr.write(f"FAIL {count} warnings are more than the {most} that --max-warnings allows\n")
        return most is None or count <= most

    def _describe(self, session: pytest.Session, names: list[str], identities: list[str]) -> dict[str, Any]:
        config = session.config
        has_junit = config.pluginmanager.has_plugin("junitxml")
        rows = describing.describe(session.items, names, identities)
        groups, locks = describing.ties(session.items, rows)
        return {
            "tests": rows,
            "groups": groups,
            "locks": locks,
            "dist": self._dist,
            "root": str(config.rootpath),
            "suite": config.getini("junit_suite_name") if has_junit else "pytest",
            "prefix": config.getoption("junitprefix", None) or "",
            "junit": describing.plain(self._junit_file or ""),
            "basetemp": config.option.basetemp and os.path.abspath(config.option.basetemp),
            "inputs": plugins.worker_inputs(config, self._orders["slots"]),
            "obstacle": forkability.obstacle(self._our_connections),
            "reads_slot": [read for read in self._variables_read.items() if read[0] in forkability.SLOT_VARIABLES],
            "reads_attempt": forkability.ATTEMPT_VARIABLE in self._variables_read,
            "coverage": plugins.coverage_of(config) is not None,
        }

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Wrapper:
        yield
        if self._first:
            plugins.write_summaries(session.config, exitstatus)
