"""The pytest plugin that gives a process its part in the run.

With one slot, every process is plain pytest. With workers, the first is their controller, as under xdist: it collects
nothing, hears every test's report at the end, and so has the last word.
"""

from __future__ import annotations

import gc
import mmap
import os
import sys
import tempfile
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import pytest

from jenkins_resilient.worker import reaping
from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin import checks, internals, messages, outcomes, plugins, pytest_cov, xdist
from jenkins_resilient.worker.plugin.attempts import Agenda, Attempts
from jenkins_resilient.worker.plugin.collecting import Collecting, Finder, describe
from jenkins_resilient.worker.plugin.messages import Ended, Facts, Failure, FromPytest, JobOrder, Launch
from jenkins_resilient.worker.plugin.reports import Reports
from jenkins_resilient.worker.plugin.reruns import Reruns

if sys.platform != "win32":
    from os import P_ALL, WEXITED, WNOHANG, WNOWAIT, fork, waitid, waitpid

Wrapper = Generator[None, Any, None]
_GOOD = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
# Each session sets these for itself.
_NOT_INHERITED = ("PYTEST_VERSION", "COV_CORE_", "COVERAGE_PROCESS_CONFIG")
# What a fork says of its tests.
_DIED, _WENT_WELL, _FAILED, _FOUND_NONE, _ENDED_THE_JOB = range(5)


class Session:
    def __init__(self, channel: Channel, launch: Launch, gc_threshold: tuple[int, ...]) -> None:
        self._channel, self._launch, self._gc_threshold = channel, launch, gc_threshold
        self._role, self._folder = launch["role"], launch["folder"]
        self._workers, self._why_plain = launch["workers"] or 0, ""
        self._environment = dict(os.environ)
        self._reruns, self._reports = Reruns(), Reports(self._folder)
        self._attempts = Attempts(channel, self._reruns, self._reports)
        self.plugins = [self, self._attempts, Collecting(channel, launch)]
        self._controller: xdist.Controller | None = None
        self._config: pytest.Config | None = None
        """Known once the suite is collected. A process that ends sooner is judged by its exit status."""
        self._coverage_part: pytest_cov.Part | None = None
        self.has_job = self._last_word = self._has_finished = self._hooks_done = False
        self._tests_failed = self._failed_by_plugin = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        plugins.take_over(early_config.known_args_namespace, self._launch)
        self._reruns.take_over(early_config)
        outcome = yield
        if outcome.excinfo and not isinstance(outcome.excinfo[1], pytest.UsageError):
            self._channel.send(FromPytest(broken=str(getattr(outcome.excinfo[1], "path", "conftest.py"))))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        plugins.refuse(config)
        self._asked = dict(vars(config.option))
        self._dist = "load" if self._asked.get("dist", "no") == "no" else self._asked["dist"]
        self._reruns.take_over(config)
        if self._launch["workers"] is None:
            self._workers = xdist.workers_asked_for(config)
        if self._role == "first" and self._workers and (reason := xdist.why_not_distributed(config)):
            self._workers, self._why_plain = 0, reason
        plugins.take_over(config.option, self._launch)
        xdist.stand_in(config, distributed=bool(self._workers))
        plugins.override_fixtures(config, self._launch, self._attempts.record_property)
        self._collects = self._role == "later" or (self._role == "first" and not self._workers)
        if self._role == "first" and self._workers:
            self._controller = xdist.Controller(config, self._folder, self._workers, self._dist)
        elif self._role == "later":
            pytest_cov.start_as_usual(config)
            if self._workers:
                xdist.become_worker(config, self._folder, self._environment["PYTEST_XDIST_WORKER"])
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Wrapper:
        outcome = yield
        for plugin in checks.report_writers(session.config) if self._launch["reported"] else ():
            internals.silence(session.config, plugin)  # It would replace the first session's report with a part.
        self._reports.mute_terminal(session.config)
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
        self._reports.configure(self._launch["wants_reports"])
        plugins.keep_ids_out_of_cache(config)
        if self._launch["coverage_part"] and pytest_cov.measurer(config):
            self._coverage_part = pytest_cov.Part(config, self._launch["coverage_part"])
        if self._role != "later":
            self._channel.send(FromPytest(facts=self._facts(config)))
        if self._collects:
            self._work(session)
        else:
            self._wait_for_the_end(session)
        if not self._last_word:
            pytest_cov.hand_over(config)
        return True

    def _facts(self, config: pytest.Config) -> Facts:
        has_junit = config.pluginmanager.has_plugin("junitxml")
        seed = getattr(config.option, "randomly_seed", None) if config.pluginmanager.has_plugin("randomly") else None
        added = os.environ.items() - self._environment.items()
        inherited = {name: value for name, value in added if not name.startswith(_NOT_INHERITED)}
        return Facts(
            workers=self._workers,
            why_plain=self._why_plain,
            root=str(config.rootpath),
            suite=config.getini("junit_suite_name") if has_junit else "pytest",
            asked={name: self._asked.get(name) for name in plugins.HONOURED_BY_JR},
            django="pytest_django" in sys.modules,
            repeat_args=[] if seed is None else [f"--randomly-seed={seed}"],
            plain_args=plugins.plain_arguments(self._asked),
            env=inherited | self._controller.variables if self._controller else {},
            wants_reports=self._reports.wanted,
            needs_closing=not self._workers and bool(checks.builds_report(config) or pytest_cov.measurer(config)),
        )

    def _work(self, session: pytest.Session) -> None:
        """Say what was collected, and run the job that jr then gives."""
        config, items = session.config, session.items
        finder = Finder(items, str(config.rootpath), self._launch["secrets"])
        if self._launch["tells"] == "collected":
            tests = describe(items, finder, self._reruns, self._dist if self._workers else "no")
            attributes = any("record_xml_attribute" in getattr(item, "fixturenames", ()) for item in items)
            has_gate = bool(checks.judges(config))
            self._channel.send(FromPytest(collected=tests, has_gate=has_gate, sets_xml_attributes=attributes))
            self._reports.save("", 0, [], self._reports.early_warnings)
        elif self._launch["tells"]:
            self._channel.send(FromPytest(identities=dict(zip(finder.names, finder.identities))))
        self._attempts.prepare(session, finder, self._launch["output"])
        if job := _Jobs(session, self._channel, self._attempts).serve():
            self._end_job(session, job)

    def _end_job(self, session: pytest.Session, job: JobOrder) -> None:
        self.has_job = True
        attempts, by_plugins = self._attempts, max(0, session.testsfailed - self._reports.failures)
        self._failed_by_plugin = bool(by_plugins)
        # Where tests run again only for a check's sake, a failure changes no verdict, and must not hide the check.
        failed = 0 if job["for_checks"] else max(self._reports.failures, attempts.failures)
        self._tests_failed, session.testsfailed = bool(failed), failed + by_plugins
        if failed:
            attempts.witness.begin(session)
        is_whole = self._role == "first" and not job["forks"] and attempts.ran == len(session.items)
        self._last_word = is_whole and not (attempts.failures and pytest_cov.measurer(session.config))

    def _wait_for_the_end(self, session: pytest.Session) -> None:
        """Then have the last word on what the other sessions did."""
        controller = self._controller
        pytest_cov.expect_no_data(session.config)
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
        outcome = yield
        if self._config is None:
            return
        if self._last_word and self._coverage_part:
            self._coverage_part.save()
        if self._last_word or self._reports.wanted:
            self._failed_by_plugin |= self._reports.write_summaries(session, exitstatus)
        if self._role == "later" and self._workers and self._reports.wanted:
            xdist.hand_in_output(session, self._folder)
        if self.has_job and plugins.fails_on_leaks(session.config):
            # What was imported has been kept from the collector, and may hold an unclosed file too.
            gc.unfreeze()
            gc.collect()
            gc.freeze()
        self._has_finished = not outcome.excinfo

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Wrapper:
        outcome = yield
        self._hooks_done = not outcome.excinfo

    def conclude(self, status: int, error: BaseException | None) -> bool:
        """Tell jr how the session has ended. Return False if it never got as far as that."""
        if self._config is None or (status == pytest.ExitCode.USAGE_ERROR and not (self.has_job or self._last_word)):
            return False
        ended = Ended(
            failure=self._failure(status, error),
            had_last_word=self._last_word,
            coverage_failed=pytest_cov.is_under_threshold(self._config),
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
        # A hook that calls pytest.exit may give the very status that failed tests do.
        if by_tests and (self._attempts.witness.may_hide_a_check() or not self._has_finished):
            message = "a hook or a fixture that can fail the session saw a failed test, which may yet pass"
            return Failure(check=messages.HOOKS, since=0, unsure=True, message=message, detail="")
        return None


class _Jobs:
    """Takes jobs from jr, and runs their tests in this process, or in forks of it as pytest-forked does."""

    def __init__(self, session: pytest.Session, channel: Channel, attempts: Attempts) -> None:
        self._session, self._channel, self._attempts = session, channel, attempts
        self._answer: mmap.mmap | None = None
        """Shared with the forks, as an exit status proves nothing."""

    def serve(self) -> JobOrder | None:
        """Return the job with which the session ends, unless jr dismisses it without one."""
        while (message := self._channel.receive()) and "job" in message:
            job: JobOrder = message["job"]
            if job["forks"] == "job":
                self._channel.send(FromPytest(fork_status=self._fork(job)[1]))
                continue
            if job["forks"] == "test":
                self._fork_each_test(job)
            else:
                self._run(job)
            return job
        return None

    def _run(self, job: JobOrder) -> int:
        os.environ.update(job["env"])
        if "TMPDIR" in job["env"]:
            tempfile.tempdir = None
        ran, failures = self._attempts.ran, self._attempts.failures
        if not self._attempts.run(job):
            return _ENDED_THE_JOB
        if self._attempts.ran == ran:
            return _FOUND_NONE
        return _FAILED if self._attempts.failures > failures else _WENT_WELL

    def _fork_each_test(self, job: JobOrder) -> None:
        os.environ.update(job["env"])
        agenda = Agenda(job, self._channel, self._session.config)
        while agenda.orders:
            order, basetemp = agenda.orders.pop(), f"{job['basetemp']}-{self._attempts.ran}"
            own: JobOrder = {**job, "orders": [order], "extensible": False, "env": {}, "basetemp": basetemp}
            answer, status = self._fork(own)
            if answer != _FOUND_NONE:
                self._attempts.count(order, failed=answer != _WENT_WELL)
            if answer in (_DIED, _ENDED_THE_JOB) or self._channel.is_closed():
                self._channel.send(FromPytest(fork_status=status))
                return
            agenda.refill()

    def _prepare_to_fork(self) -> mmap.mmap:
        for item in self._session.items:
            with suppress(Exception):  # The test's own process will meet it again.
                _ = item.location  # pytest remembers it. In a fork it would cost a tenth of a quick test.
        pytest_cov.keep_one_collector(self._session.config)
        # What a fork leaves running cannot be told from what a conftest has started. It then lives until the job ends.
        self._sweeps = False
        try:
            waitid(P_ALL, 0, WEXITED | WNOHANG | WNOWAIT)
        except ChildProcessError:
            self._sweeps = True
            reaping.adopt_orphans()
        return mmap.mmap(-1, 1)

    def _fork(self, job: JobOrder) -> tuple[int, int]:
        """Run a job in a fork, without the session's hooks. Return what the fork says of it, and its exit status."""
        answer = self._answer = self._answer or self._prepare_to_fork()
        answer[0] = _DIED
        if not (pid := fork()):
            try:
                internals.forget_exit_handlers()
                answer[0] = self._run(job)
            except BaseException as error:
                sys.stderr.write(outcomes.stack(error))
            finally:
                internals.leave_now(int(answer[0] == _DIED))
        status, interrupted = None, False
        while status is None:
            try:
                status = os.waitstatus_to_exitcode(waitpid(pid, 0)[1])
            except KeyboardInterrupt:
                interrupted = True  # So is the fork, which may have fixtures to tear down.
        if self._sweeps:
            reaping.sweep(0)
        return _DIED if interrupted else answer[0], status
