"""The pytest plugin that gives a process its part in the run.

With one slot, every process is plain pytest. With workers, the first is their controller, as under xdist: it collects
nothing, hears every test's report at the end, and so has the last word.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin import (
    checks,
    describing,
    internals,
    listeners,
    messages,
    options,
    outcomes,
    plugins,
    xdist,
)
from jenkins_resilient.worker.plugin.attempts import Attempts
from jenkins_resilient.worker.plugin.collecting import Collecting
from jenkins_resilient.worker.plugin.coverage import CoveragePart
from jenkins_resilient.worker.plugin.identity import Finder
from jenkins_resilient.worker.plugin.jobs import Jobs
from jenkins_resilient.worker.plugin.messages import Collected, Ended, Facts, Failure, FromPytest, JobOrder, Launch
from jenkins_resilient.worker.plugin.reports import Reports
from jenkins_resilient.worker.plugin.reruns import Reruns

Wrapper = Generator[None, Any, None]
_GOOD = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
# Each session sets these for itself.
_NOT_INHERITED = ("PYTEST_VERSION", "COV_CORE_", "COVERAGE_PROCESS_CONFIG")


class Session:
    def __init__(self, channel: Channel, launch: Launch, gc_threshold: tuple[int, ...]) -> None:
        self._channel, self._launch, self._gc_threshold = channel, launch, gc_threshold
        self._role, self._folder = launch["role"], launch["folder"]
        self._workers, self._why_plain = launch["workers"] or 0, ""
        self._environment = dict(os.environ)
        self._reruns, self._reports = Reruns(), Reports(self._folder)
        self._attempts = Attempts(channel, self._reruns, self._reports)
        self._controller: xdist.Controller | None = None
        self._config: pytest.Config | None = None
        """Known once the suite is collected. A process that ends sooner is judged by its exit status."""
        self._coverage_part: CoveragePart | None = None
        self._witness: listeners.FailureWitness | None = None
        self.has_job = self._last_word = self._hooks_done = False
        self._tests_failed = self._failed_by_plugin = False

    def pytest_addoption(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.register(self._attempts, "jr-attempts")
        pluginmanager.register(Collecting(self._channel, self._launch), "jr-collecting")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        options.take_over(early_config.known_args_namespace, self._launch)
        self._reruns.take_over(early_config)
        outcome = yield
        if outcome.excinfo and not isinstance(outcome.excinfo[1], pytest.UsageError):
            self._channel.send(FromPytest(broken=str(getattr(outcome.excinfo[1], "path", "conftest.py"))))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        options.refuse(config.option)
        self._asked = dict(vars(config.option))
        self._reruns.take_over(config)
        if self._launch["workers"] is None:
            self._workers = xdist.workers_asked_for(config)
        if self._role == "first" and self._workers and (reason := xdist.why_not_distributed(config)):
            self._workers, self._why_plain = 0, reason
        options.take_over(config.option, self._launch)
        xdist.stand_in(config, distributed=bool(self._workers))
        plugins.clear_playwright_output_once(config, self._folder, wanted=self._launch["reports"])
        if self._role == "first" and self._workers:
            self._controller = xdist.Controller(config, self._folder, self._workers, self._dist, self._run)
        elif self._role == "later":
            plugins.start_coverage_as_usual(config)
            if self._workers:
                xdist.become_worker(config, self._folder, self._launch["slot"])
        yield

    @property
    def _dist(self) -> str:
        return "load" if self._asked.get("dist", "no") == "no" else str(self._asked["dist"])

    @property
    def _run(self) -> str:
        return str(self._asked.get("testrunuid") or self._launch["run"])

    @property
    def _collects(self) -> bool:
        return not self._controller and self._role != "closing"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Wrapper:
        outcome = yield
        for plugin in listeners.report_writers(session.config) if self._launch["reported"] else ():
            internals.silence(session.config, plugin)  # It would replace the first session's report with a part.
        plugins.mute_terminal(session.config)
        if self._controller and not outcome.excinfo:
            self._controller.set_up()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool | None:
        return None if self._collects else True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config = self._config = session.config
        gc.freeze()
        gc.set_threshold(*self._gc_threshold)
        self._reports.failures = session.testsfailed
        self._reports.configure(config, self._launch["wants_reports"])
        plugins.mute_idle_plugins(config)
        if self._launch["coverage_part"] and plugins.measures_coverage(config):
            self._coverage_part = CoveragePart(config, self._launch["coverage_part"])
        if self._role != "later":
            self._channel.send(FromPytest(facts=self._facts(config)))
        if self._collects:
            self._work(session)
        else:
            self._wait_for_the_end(session)
        if not self._last_word:
            plugins.hand_over_coverage(config)
        return True

    def _facts(self, config: pytest.Config) -> Facts:
        has_junit = config.pluginmanager.has_plugin("junitxml")
        seed = getattr(config.option, "randomly_seed", None) if config.pluginmanager.has_plugin("randomly") else None
        added = {name: value for name, value in os.environ.items() if self._environment.get(name) != value}
        return Facts(
            workers=self._workers,
            why_plain=self._why_plain,
            run=self._run,
            root=str(config.rootpath),
            suite=config.getini("junit_suite_name") if has_junit else "pytest",
            prefix=config.getoption("junitprefix", None) or "",
            junit=describing.plain(self._asked.get("xmlpath") or ""),
            basetemp=os.path.abspath(self._asked["basetemp"]) if self._asked["basetemp"] else "",
            fail_on_flaky=bool(self._asked.get("fail_on_flaky")),
            max_failures=max(0, self._asked.get("maxfail") or 0),
            last_failed=bool(self._asked.get("lf")),
            django="pytest_django" in sys.modules,
            repeat_args=[] if seed is None else [f"--randomly-seed={seed}"],
            plain_args=options.plain_arguments(self._asked),
            env={name: added[name] for name in added if self._workers and not name.startswith(_NOT_INHERITED)},
            wants_reports=self._reports.wanted,
            builds_report=listeners.builds_report(config),
            measures_coverage=plugins.measures_coverage(config),
        )

    def _work(self, session: pytest.Session) -> None:
        """Say what was collected, and run the job that jr then gives."""
        config, items = session.config, session.items
        finder = Finder(items, str(config.rootpath), self._launch["secrets"])
        if self._launch["describes"]:
            tests = describing.describe(items, finder.names, finder.identities)
            extras = describing.extras(items, tests, self._reruns, self._dist if self._workers else "no")
            has_gate, junit_fixtures = bool(listeners.judges(config)), describing.junit_fixtures(items)
            collected = Collected(tests=tests, extras=extras, has_gate=has_gate, junit_fixtures=junit_fixtures)
            self._channel.send(FromPytest(collected=collected))
            self._reports.save_warnings_of_collection()
        elif self._launch["compares"]:
            self._channel.send(FromPytest(identities=dict(zip(finder.names, finder.identities))))
        self._attempts.prepare(session, finder, self._launch["output"])
        if job := Jobs(session, self._channel, self._attempts).serve():
            self._end_job(session, job)

    def _end_job(self, session: pytest.Session, job: JobOrder) -> None:
        self.has_job = True
        attempts, by_plugins = self._attempts, max(0, session.testsfailed - self._reports.failures)
        self._failed_by_plugin = bool(by_plugins)
        # Where tests run again only for a check's sake, a failure changes no verdict, and must not hide the check.
        failed = 0 if job["for_checks"] else max(self._reports.failures, attempts.failures)
        self._tests_failed, session.testsfailed = bool(failed), failed + by_plugins
        if failed:
            self._witness = listeners.FailureWitness(session)
        is_whole = self._role == "first" and not job["forks"] and attempts.ran == len(session.items)
        self._last_word = is_whole and not (attempts.failures and plugins.measures_coverage(session.config))

    def _wait_for_the_end(self, session: pytest.Session) -> None:
        """Then have the last word on what the other sessions did."""
        controller = self._controller
        plugins.expect_no_coverage(session.config)
        while (message := self._channel.receive()) and controller and "node" in message:
            controller.configure(message["node"])
            self._channel.send(FromPytest(configured=message["node"]))
        close = message or {"failed": 1, "tests": [], "crashed": []}
        self._last_word, self._tests_failed = True, close["failed"] > 0
        session.testscollected = len(close["tests"])
        if controller:
            controller.announce(close["tests"])
        self._reports.replay(controller.nodes if controller else {})
        if controller:
            controller.take_down(close["crashed"])
        by_plugins = max(session.testsfailed - self._reports.failures, bool(session.shouldfail or session.shouldstop))
        session.testsfailed = close["failed"] + by_plugins

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Wrapper:
        yield
        if self._config is None:
            return
        if self._last_word and self._coverage_part:
            self._coverage_part.save()
        if self._last_word or self._reports.wanted:
            plugins.write_summaries(session, exitstatus)
        if self._role == "later" and self._workers and self._reports.wanted:
            xdist.hand_in_output(session, self._folder)
        if self.has_job and plugins.fails_on_leaks(session.config):
            # What was imported has been kept from the collector, and may hold an unclosed file too.
            gc.unfreeze()
            gc.collect()
            gc.freeze()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Wrapper:
        outcome = yield
        self._hooks_done = not outcome.excinfo

    def conclude(self, status: int, error: BaseException | None) -> bool:
        """Tell jr how the session has ended. Return False if it never got as far as that."""
        if self._config is None or (status == pytest.ExitCode.USAGE_ERROR and not (self.has_job or self._last_word)):
            return False
        if self._collects:
            self._attempts.capture.close()
        ended = Ended(
            failure=self._failure(status, error),
            had_last_word=self._last_word,
            coverage_failed=plugins.coverage_failed(self._config),
        )
        self._channel.send(FromPytest(ended=ended))
        return True

    def _failure(self, status: int, error: BaseException | None) -> Failure | None:
        if error is not None:
            late = checks.late_errors(error)
            check = messages.LATE if late else messages.EXIT if self._hooks_done else messages.HOOKS
            return outcomes.failure(check, 0, late[0] if late else error, unsure=False)
        by_tests = status == pytest.ExitCode.TESTS_FAILED and self._tests_failed
        if self._failed_by_plugin or not (by_tests or status in _GOOD):
            message = f"a plugin or a conftest made pytest exit with status {int(status) or 1}"
            return Failure(check=messages.HOOKS, since=0, unsure=False, message=message, detail="")
        if by_tests and self._witness and self._witness.may_hide_a_check():
            message = "a hook that can fail the session saw a failed test, which may yet pass"
            return Failure(check=messages.HOOKS, since=0, unsure=True, message=message, detail="")
        return None
