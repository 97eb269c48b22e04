"""The pytest plugin that gives a process its part in the run.

The first process collects. Where that is safe it is then forked for each job, and has the last word. Otherwise it
runs the tests itself if there is one slot, and with several it acts as xdist's controller does.
"""

from __future__ import annotations

import gc
import os
import sys
import tempfile
from collections.abc import Generator
from typing import Any

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.keeper import Forked
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE
from jenkins_resilient.worker.nursery import breed
from jenkins_resilient.worker.plugin import (
    checks,
    describing,
    internals,
    listeners,
    messages,
    nodes,
    options,
    outcomes,
    plugins,
)
from jenkins_resilient.worker.plugin.attempts import Attempts
from jenkins_resilient.worker.plugin.collecting import Collecting
from jenkins_resilient.worker.plugin.coverage import CoveragePart
from jenkins_resilient.worker.plugin.fork_series import ForkSeries
from jenkins_resilient.worker.plugin.forking import ForkingKeeper
from jenkins_resilient.worker.plugin.identity import Finder
from jenkins_resilient.worker.plugin.messages import Ended, Facts, Failure, FromPytest, JobOrder, Launch
from jenkins_resilient.worker.plugin.reports import Reports
from jenkins_resilient.worker.plugin.reruns import Reruns
from jenkins_resilient.worker.plugin.rewriting import Rewriters

Wrapper = Generator[None, Any, None]
_GOOD = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Session:
    def __init__(self, channel: Channel, launch: Launch, gc_threshold: tuple[int, ...]) -> None:
        self._channel, self._launch, self._gc_threshold = channel, launch, gc_threshold
        self._role, self._folder, self._slots = launch["role"], launch["folder"], launch["slots"]
        self._environment = dict(os.environ)
        self._reruns, self._reports = Reruns(), Reports(self._folder)
        self._attempts = Attempts(self._reruns, self._reports)
        self._collecting = Collecting(channel, launch)
        self._config: pytest.Config | None = None
        """Known once the suite is collected. A process that ends sooner is judged by its exit status."""
        self._job: JobOrder | None = None
        self._coverage_part: CoveragePart | None = None
        self._series: ForkSeries | None = None
        self._forked = self._went_well = False
        self._last_word = False
        self._tests_failed = False
        self._failed_by_plugin = False
        self._hooks_done = False
        self._idle_ending: tuple[int, int] | None = None
        """The size of the session's ending, if that neither judges nor saves anything in a fork."""

    def pytest_addoption(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pluginmanager.register(self._attempts, "jr-attempts")
        pluginmanager.register(self._collecting, "jr-collecting")
        if self._role == "first" and sys.platform == "linux":
            rewriters = Rewriters(os.path.join(self._folder, "rewritten"), self._launch["cpus"] - 1)
            pluginmanager.register(rewriters, "jr-rewriters")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        options.take_over(early_config.known_args_namespace, self._role, self._launch["seed"])
        self._reruns.take_over(early_config)
        outcome = yield
        if outcome.excinfo and not isinstance(outcome.excinfo[1], pytest.UsageError):
            self._channel.send(FromPytest(broken=str(getattr(outcome.excinfo[1], "path", "conftest.py"))))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        options.refuse(config.option)
        self._asked = dict(vars(config.option))
        if self._role == "first" and not self._launch["slots_given"]:
            self._slots = options.slots(config.option, self._slots)
        options.take_over(config.option, self._role, self._launch["seed"])
        self._reruns.take_over(config)
        nodes.stand_in_for_xdist(config)
        plugins.clear_playwright_output_once(config, self._folder)
        if self._role == "follower":
            config.option.basetemp = self._launch["basetemp"]
            plugins.start_coverage_as_usual(config)
            if self._slots > 1:
                nodes.become_worker(config, self._folder, self._launch["slot"])
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Wrapper:
        config = session.config
        leads_workers = self._role != "follower" and self._slots > 1
        if leads_workers and hasattr(config.option, "dist") and listeners.obstacle(config):
            config.option.dist = "load"  # By this, plugins know xdist's controller.
        outcome = yield
        plugins.mute_terminal(config)
        self._nodes = nodes.Nodes(config, self._folder)
        self._plugins_at_start = config.pluginmanager.get_plugins()
        if leads_workers and not outcome.excinfo:
            self._nodes.configure(self._slots, self._launch["run"])
        self._collecting.may_give_way = leads_workers and self._launch["runs_tests"]
        self._added = {name: value for name, value in os.environ.items() if self._environment.get(name) != value}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config = self._config = session.config
        gc.freeze()
        self._reports.failures = session.testsfailed
        self._reports.configure(config, self._launch["wants_reports"])
        self._has_checks = listeners.has_checks(config)
        plugins.mute_idle_plugins(config)
        os.environ.setdefault(ARTIFACTS_VARIABLE, self._launch["artifacts"])
        if self._launch["coverage_part"] and plugins.measures_coverage(config):
            self._coverage_part = CoveragePart(config, self._launch["coverage_part"])
        if self._role == "first":
            self._channel.send(FromPytest(facts=self._facts(config)))
        if self._collecting.gives_way:
            self._give_way(config)
        else:
            self._offer_tests(session)
        gc.set_threshold(*self._gc_threshold)
        order = self._wait_for_order(session)
        if "job" not in order:
            self._close(session, order)
            return True
        if not self._forked:
            self._attempts.prepare(session, self._finder.find, self._channel, order["job"]["spools"][-1])
        self._run(session, order["job"])
        if self.brief and self._idle_ending == self._size_of_ending(config):
            # Unwinding pytest would take longer than a quick test, and could change nothing.
            status = int(session.testsfailed > 0)
            internals.leave_now(0 if self.conclude(status, None) else status)
        return True

    def _size_of_ending(self, config: pytest.Config) -> tuple[int, int]:
        """It grows if a test adds a clean-up or a plugin."""
        return internals.count_cleanups(config), internals.count_plugins(config)

    def _wait_for_order(self, session: pytest.Session) -> dict[str, Any]:
        """A job, or the word to close. It also returns in each process that is forked for a job meanwhile."""
        try:
            last = breed(self._channel, lambda request: self._keeper(session, request))
        except Forked as forked:
            self._forked = True
            self._settle_into_fork()
            return {"job": forked.command}
        return last or {"failed": 1, "tests": [], "crashed": []}

    def _settle_into_fork(self) -> None:
        internals.renew_native_thread_id()
        self._collecting.draws.renew_generators()
        if "gevent" in sys.modules:
            sys.modules["gevent"].reinit()

    def _facts(self, config: pytest.Config) -> Facts:
        has_junit = config.pluginmanager.has_plugin("junitxml")
        seed = getattr(config.option, "randomly_seed", None) if config.pluginmanager.has_plugin("randomly") else None
        return Facts(
            slots=self._slots,
            root=str(config.rootpath),
            suite=config.getini("junit_suite_name") if has_junit else "pytest",
            prefix=config.getoption("junitprefix", None) or "",
            junit=describing.plain(self._asked.get("xmlpath") or ""),
            basetemp=os.path.abspath(config.option.basetemp) if config.option.basetemp else "",
            dist=self._asked.get("dist", "no"),
            fail_on_flaky=bool(self._asked.get("fail_on_flaky")),
            max_failures=max(0, self._asked.get("maxfail") or 0),
            last_failed=bool(self._asked.get("lf")),
            django="pytest_django" in sys.modules,
            repeat_args=[] if seed is None else [f"--randomly-seed={seed}"],
            plain_args=options.plain_arguments(self._asked),
            env=self._added if self._slots > 1 else {},
            wants_reports=self._reports.wanted,
            owes_last_word=plugins.measures_coverage(config) or listeners.has_installed(config),
        )

    def _give_way(self, config: pytest.Config) -> None:
        # xdist's controller never loads these, and they would find that no test had run.
        for plugin in config.pluginmanager.get_plugins() - self._plugins_at_start:
            internals.silence(config, plugin, keep=["pytest_unconfigure"])
        self._channel.send(FromPytest(gave_way=self._collecting.obstacle))

    def _offer_tests(self, session: pytest.Session) -> None:
        names = describing.selectors(session.items)
        self._finder = Finder(session.items, names, str(session.config.rootpath), self._launch["secrets"])
        if self._launch["forks_each_test"] and self._role == "first":
            describing.locate(session.items)
        if self._launch["describes"]:
            found = self._collecting.describe(session.items, names, self._finder.identities, self._reruns, self._slots)
            self._channel.send(FromPytest(collected=found))
            if self._role == "follower":
                self._reports.save_warnings_of_collection()

    def _keeper(self, session: pytest.Session, request: Any) -> ForkingKeeper:
        keeper = ForkingKeeper(request, session.config)
        self._channel = Channel(request["talk"])
        self._attempts.prepare(session, self._finder.find, self._channel, request["output"])
        keeper.outlets.spools = self._attempts.capture.spools
        if self._slots > 1:
            nodes.become_worker(session.config, self._folder, request["slot"])
        config = session.config
        judges = plugins.fails_on_leaks(config) or listeners.acts_on_unconfigure(config)
        if not (judges or self._reports.wanted or plugins.measures_coverage(config)):
            self._idle_ending = self._size_of_ending(config)
        gc.freeze()
        return keeper

    def _run(self, session: pytest.Session, job: JobOrder) -> None:
        os.environ.update(job["env"])
        if "TMPDIR" in job["env"]:
            tempfile.tempdir = None
        if job["fork_series"]:
            self._series = ForkSeries(self._channel)
            job = self._series.serve(job)
            self._settle_into_fork()
        self._job = job
        self._went_well = self._attempts.run(job, self._has_checks)
        alone = self._role == "first" and not self._forked
        self._last_word = alone and not self._attempts.had_failure and self._attempts.ran == len(session.items)
        if not self._last_word:
            plugins.hand_over_coverage(session.config)
        self._failed_by_plugin = session.testsfailed > self._reports.failures
        # Failed tests may yet pass. A hook that can fail the session must not hide behind them, so it is shown none.
        self._tests_failed = self._attempts.had_failure and not listeners.may_fail_the_session(session.config)
        session.testsfailed = max(session.testsfailed, 1) if self._tests_failed else int(self._failed_by_plugin)

    def _close(self, session: pytest.Session, message: dict[str, Any]) -> None:
        """Have the last word on what the other sessions did."""
        self._last_word = self._role != "follower"
        if self._last_word:
            session.testscollected = session.testscollected or len(message["tests"])
            self._nodes.announce(message["tests"])
            self._reports.replay(self._nodes.by_name)
            self._nodes.take_down(message["crashed"] if self._slots > 1 else [])
        else:
            plugins.hand_over_coverage(session.config)
        self._tests_failed = message["failed"] > 0
        by_plugins = max(0, session.testsfailed - self._reports.failures) or bool(
            session.shouldfail or session.shouldstop
        )
        session.testsfailed = message["failed"] + by_plugins

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Wrapper:
        yield
        if self._config is None:
            return
        if self._last_word and self._coverage_part:
            self._coverage_part.save()
        if self._last_word or self._reports.wanted:
            plugins.write_summaries(session, exitstatus)
        if self._job and self._slots > 1 and self._reports.wanted:
            nodes.hand_in_output(session, self._folder)
        if not self._forked and plugins.fails_on_leaks(session.config):
            # What was imported has been kept from the collector, and may hold an unclosed file too.
            gc.unfreeze()
            gc.collect()
            gc.freeze()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Wrapper:
        outcome = yield
        self._hooks_done = not outcome.excinfo

    @property
    def brief(self) -> bool:
        """Whether the interpreter's shutdown can be left out: where sessions have run tests, they went through it."""
        return self._job["brief"] and self._forked if self._job else self._config is not None

    def conclude(self, status: int, error: BaseException | None) -> bool:
        """Tell jr how the session has ended. Return False if it never got as far as that."""
        if self._config is None or (status == pytest.ExitCode.USAGE_ERROR and not (self._job or self._last_word)):
            return False
        if self._job:
            self._attempts.capture.close()
        ended = Ended(
            failure=self._failure(status, error),
            had_last_word=self._last_word,
            coverage_failed=plugins.coverage_failed(self._config),
        )
        self._channel.send(FromPytest(ended=ended))
        if self._series and self._went_well and not ended["failure"]:
            self._series.allow_the_next()
        return True

    def _failure(self, status: int, error: BaseException | None) -> Failure | None:
        doubt = self._attempts.had_failure
        if error is not None:
            late = checks.late_errors(error)
            check = messages.LATE if late else messages.EXIT if self._hooks_done else messages.HOOKS
            final = check == messages.HOOKS and not doubt
            return outcomes.failure(check, 0, late[0] if late else error, doubt=doubt, final=final)
        as_expected = status in _GOOD or (status == pytest.ExitCode.TESTS_FAILED and self._tests_failed)
        if as_expected and not self._failed_by_plugin:
            return None
        message = f"a plugin or a conftest made pytest exit with status {int(status) or 1}"
        return Failure(check=messages.HOOKS, since=0, doubt=doubt, final=not doubt, message=message, detail="")
