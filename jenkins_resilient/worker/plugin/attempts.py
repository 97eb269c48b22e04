"""Runs the tests of one job, in the process that was made for it."""

from __future__ import annotations

import json
import os
import sys
import threading
import warnings
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from os import _exit, getpid, write
from typing import Any

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE
from jenkins_resilient.worker.plugin import checks, internals, messages, outcomes, pytest_cov
from jenkins_resilient.worker.plugin.collecting import Finder
from jenkins_resilient.worker.plugin.messages import FromPytest, JobOrder, Order
from jenkins_resilient.worker.plugin.outcomes import Capture, Watchdog, hand_over_files, plain, source_in
from jenkins_resilient.worker.plugin.reports import Reports
from jenkins_resilient.worker.plugin.reruns import Reruns

_ENDS_THE_SESSION = (pytest.exit.Exception, KeyboardInterrupt)
_BATCH_SECONDS = 0.05  # Long beside the time that asking takes, and too short to keep another slot waiting.
_MOST_IN_A_BATCH = 256  # It bounds what is given back when a test proves slow.


class Agenda:
    """Asking takes as long as a quick test, so quick tests are taken in batches, and given back if one proves slow."""

    def __init__(self, job: JobOrder, channel: Channel, config: pytest.Config) -> None:
        self._extensible, self._channel = job["extensible"], channel
        self._since, self._taken = Watchdog.clock[0](), 1
        self._most = min(config.getoption("maxschedchunk", None) or _MOST_IN_A_BATCH, _MOST_IN_A_BATCH)
        self.orders: list[Order] = job["orders"][::-1]
        """The next one is last."""

    def refill(self) -> None:
        """Ask for more if the batch is used up or has proved slow."""
        now = Watchdog.clock[0]()
        if not self._extensible or (self.orders and now - self._since <= 3 * _BATCH_SECONDS):
            return
        each = (now - self._since) / max(1, self._taken - len(self.orders))
        most = 1 + int(min(_BATCH_SECONDS / max(each, 1e-6), 8 * self._taken, max(0, self._most - 1)))
        self._channel.send(FromPytest(most=most, returned=len(self.orders)))
        answer = self._channel.receive()
        self.orders = answer["orders"][::-1] if answer else []
        self._since, self._taken = now, len(self.orders)


class _Attempt:
    """What is known of the attempt in hand."""

    def __init__(self, item: pytest.Item, order: Order) -> None:
        self.item, self.order = item, order
        self.reports: list[Any] = []
        self.not_its_own: Any = None
        """The report of a teardown that other tests may have made to fail."""
        self.warnings: list[warnings.WarningMessage] = []
        self.result: dict[str, Any] = {}
        """Fields for its result, should it fail."""
        self.message: FromPytest = {}
        """Further things to tell jr along with its result."""
        self.shared_seconds = 0.0
        self.tearing_down_since = 0.0
        self.lifted = self.cleaning = False
        self.earlier_threads = [each.name for each in threading.enumerate()] if threading.active_count() > 1 else []


class Attempts:
    """A pytest plugin. It is registered before the user's, so that theirs come first as they do in plain pytest."""

    def __init__(self, channel: Channel, reruns: Reruns, reports: Reports) -> None:
        self._channel, self._reruns, self._reports = channel, reruns, reports
        self._now: _Attempt | None = None
        self._fixtures, self.witness = checks.WideFixtures(), checks.FailureWitness()
        self._depth = 0
        self._counted_failures, self._halted = 0, False
        self.ran = self.failures = 0

    def prepare(self, session: pytest.Session, finder: Finder, output: str) -> None:
        self._session, self._finder = session, finder
        self._has_checks = bool(checks.judges(session.config))
        self._capture = Capture(session.config, output)
        self._log = os.dup(2)
        self._watchdog = Watchdog(self._log)
        self._clock = Watchdog.clock[0]
        os.environ["JR_WAITS_FILE"] = self._waits = f"{output}.waits"

    def run(self, job: JobOrder) -> bool:
        """Say whether further tests could follow."""
        self._job, self._pid, self._ran_before = job, getpid(), self.ran
        self._agenda = Agenda(job, self._channel, self._session.config)
        internals.use_temporary_folder(self._session.config, job["basetemp"])
        self._channel.send(FromPytest(ready=self._capture.restart()))
        going = True
        while going and self._agenda.orders:
            order = self._agenda.orders.pop()
            if item := self._find(order):
                going = self._attempt(item, order)
            else:
                self._channel.send(FromPytest(missing=order["test"]))
        if self._halted:
            self._tear_down_the_rest()
        self._watchdog.stop()
        return going

    def count(self, order: Order, *, failed: bool) -> None:
        """Take note of an attempt that was made here or in a fork."""
        self.ran += 1
        self.failures += failed
        if failed and order["halts_at"]:
            self._counted_failures += 1
            self._halted |= self._counted_failures >= order["halts_at"]

    def record_property(self, name: str, value: object) -> None:
        """Give it to the test in hand."""
        if self._now is not None:
            self._now.item.user_properties.append((name, value))

    def _find(self, order: Order) -> pytest.Item | None:
        return self._finder.find(order, exactly=order["retry"] and not self._job["for_checks"])

    def _attempt(self, item: pytest.Item, order: Order) -> bool:
        """Return whether this process may go on."""
        now = self._now = _Attempt(item, order)
        if order["retry"] or self._reruns.plugins:
            item.execution_count = order["seen_as"]  # type: ignore[attr-defined]
        for name, value in (("JR_ATTEMPT", str(order["seen_as"])), (ARTIFACTS_VARIABLE, self._job["artifacts"])):
            if os.environ.get(name) != value:
                os.environ[name] = value
        if order["waits"]:
            os.environ["JR_WAITS"] = json.dumps(order["waits"])
        self._watchdog.set(order["learned"] or order["timeout"], retry=order["retry"])
        began = self._clock()
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=self._following())
            result = outcomes.summarise(item, [report for report in now.reports if report is not now.not_its_own])
            if reason := self._session.shouldfail or self._session.shouldstop:
                now.message["stop"] = plain(f"{item.nodeid} asked pytest to stop: {reason}")
        except BaseException as error:
            result = outcomes.interruption(item, error)
            self._leave_if_forked_by_the_test()
            if isinstance(error, pytest.exit.Exception):
                now.message["stop"] = plain(f"{item.nodeid} called pytest.exit: {error.msg}")
                result["final"] = True
            internals.spare_temporary_folder(item.config)
            self._tear_down_the_rest()
        self._leave_if_forked_by_the_test()
        result["seconds"] = round(self._clock() - began, 6)
        if self._job["forks"] == "test":
            # Before the result, so that a crash here is the test's own.
            internals.run_exit_handlers()
            pytest_cov.hand_over(item.config)
        if order["waits"]:
            os.environ.pop("JR_WAITS", None)
        self._now = None
        self.count(order, failed=result["outcome"] in ("failed", "crashed"))
        if now.cleaning and self._channel.is_closed():
            self._halted = True  # The run was aborted meanwhile.
        now.message["going"] = not (result["outcome"] == "crashed" or "stop" in now.message or self._halted)
        self._tell(now, result)
        return bool(now.message["going"])

    def _tell(self, now: _Attempt, result: dict[str, Any]) -> None:
        failed = result["outcome"] in ("failed", "crashed")
        if result["outcome"] == "failed":
            result.update(now.result)
        if failed and self._finder.find(now.order, exactly=True) is not now.item:
            result["final"] = True
            self._note("jr does not retry this failure: no other process has its parameter, unless you name its id\n")
        for title, text in dict.fromkeys(section for report in now.reports for section in report.sections):
            is_stream = title.startswith(("Captured stdout", "Captured stderr"))
            if (not self._capture.redirected) if is_stream else failed:
                self._note(f"--- {title} ---\n{text}\n")
        if now.shared_seconds:
            result["shared_seconds"] = round(now.shared_seconds, 6)
        if now.item.user_properties:
            result["properties"] = [[plain(name), plain(value)] for name, value in now.item.user_properties]
        if result["outcome"] != "crashed":
            self._reports.save(now.order["test"], now.order["number"], now.reports, now.warnings)
        now.message.update(FromPytest(attempt=result, test=now.order["test"], sizes=self._capture.sizes()))
        now.message["unchecked"] = 0 if self._has_checks else self._fixtures.unchecked_since()
        if "jenkins_resilient.waiting" in sys.modules:
            self._add_waits(result, failed=failed)
        if files := hand_over_files(self._job, self.ran):
            now.message["files"] = files
        self._channel.send(now.message)

    def _tear_down_the_rest(self) -> None:
        """After an interruption. What fails now has seen only a part of its tests, so it counts as unchecked."""
        unchecked = self._fixtures.unchecked_since()
        try:
            internals.tear_down_everything(self._session)
        except BaseException as error:
            self._note(outcomes.stack(error))
            if unchecked is not None and unchecked < self.ran:
                self._report_ending(messages.UNCHECKED, unchecked, error, unsure=True)

    def _add_waits(self, result: dict[str, Any], *, failed: bool) -> None:
        """Its calls of `wait_until`. One with no time was cut short by a learned deadline."""
        with suppress(OSError, ValueError):
            with open(self._waits, encoding="utf-8") as file:
                waits = [json.loads(line) for line in file]
            os.unlink(self._waits)
            result["waits"] = [[name, seconds] for name, seconds in waits if seconds is not None]
            result["learned"] = failed and len(result["waits"]) < len(waits)

    def _following(self) -> pytest.Item | None:
        return self._find(self._agenda.orders[-1]) if self._agenda.orders else None

    def _leave_if_forked_by_the_test(self, status: int = 1) -> None:
        """A child of the test that runs on into pytest must neither tear fixtures down nor answer for the test."""
        if getpid() != self._pid:
            _exit(status)

    def _note(self, text: str) -> None:
        write(self._log, text.encode(errors="backslashreplace"))

    def _lift_learned_limit(self, now: _Attempt, lifted: bool) -> None:
        """A limit learned from the test alone does not cover wide fixtures, which it seldom has to wait for."""
        if (learned := now.order["learned"]) and lifted != now.lifted:
            now.lifted = lifted
            self._channel.send(FromPytest(lifted=lifted))
            self._watchdog.set(now.order["timeout"] if lifted else learned, retry=now.order["retry"])

    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """As pytest's own, except that what comes next, and so what is torn down, is settled after the call."""
        now, hook = self._now, item.ihook
        if now is None or item is not now.item or now.reports:
            return None  # A test or a plugin runs an item by itself.
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        if self._phase(now, "setup", lambda: hook.pytest_runtest_setup(item=item), hook):
            self._lift_learned_limit(now, False)
            self._phase(now, "call", lambda: hook.pytest_runtest_call(item=item), hook)
        now.tearing_down_since = 0.0
        following = None
        if not (self._session.shouldfail or self._session.shouldstop):
            self._agenda.refill()
            following = self._following()
        self._phase(now, "teardown", lambda: hook.pytest_runtest_teardown(item=item, nextitem=following), hook)
        if now.tearing_down_since:
            now.shared_seconds += self._clock() - now.tearing_down_since
        internals.release_fixture_values(item)
        self._reruns.publish(item, now.reports, now.order["seen_as"])
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _phase(self, now: _Attempt, when: Any, action: Callable[[], None], hook: Any) -> bool:
        call = pytest.CallInfo.from_call(action, when=when, reraise=_ENDS_THE_SESSION)
        self._leave_if_forked_by_the_test(outcomes.exit_status(call.excinfo.value) if call.excinfo else 0)
        # For unittest and some plugins, it is only now that the call gets its error.
        report = hook.pytest_runtest_makereport(item=now.item, call=call)
        self._reruns.publish(now.item, [report])
        hook.pytest_runtest_logreport(report=report)
        if call.excinfo or report.failed:
            error = call.excinfo.value if call.excinfo else AssertionError(report.longreprtext)
            # The failed teardown of a wide fixture is no single test's.
            teardowns, nothing_else = self._fixtures.blame(error)
            for check, first in teardowns.items():
                self._report_ending(check, first, error)
            if nothing_else and when == "teardown":
                now.not_its_own = report
            else:
                self._examine(now, error, report)
            if call.excinfo and report.failed:
                hook.pytest_exception_interact(node=now.item, call=call, report=report)
        return bool(report.passed)

    def _examine(self, now: _Attempt, error: BaseException, report: Any) -> None:
        late = checks.late_errors(error)
        foreign = any(f"thread {name}" in str(each) for each in late for name in now.earlier_threads)
        if late and self.ran > self._ran_before and (report.failed or foreign):
            self._report_ending(messages.LATE, 0, late[0], unsure=report.failed)
        if not report.failed:
            return
        now.result.setdefault("position", outcomes.position(now.item, error.__traceback__))
        now.result.setdefault("error", type(error).__qualname__)
        if reason := self._reruns.why_final(now.item, error):
            now.result["final"] = True
            self._note(f"jr does not retry this failure: {reason}\n")

    def _report_ending(self, check: str, since: int, error: BaseException, *, unsure: bool = False) -> None:
        self._channel.send(FromPytest(failure=outcomes.failure(check, since, error, unsure=unsure)))

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self, call: Any, report: Any) -> None:
        if self._now is not None:
            self._watchdog.resume()  # pytest has just stopped it.
            if hasattr(report, "context"):  # A subtest's failure comes only this way.
                self._examine(self._now, call.excinfo.value, report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.count(report)
        if self._now is not None:
            self._now.reports.append(report)
            if report.failed:
                self.witness.begin(self._session)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        now = self._now
        if now is None:
            yield
            return
        finalizers = internals.count_finalizers(fixturedef)
        if fixturedef.scope == "function":
            outcome = yield
            if source := source_in(fixturedef, request, outcome):
                self._channel.send(FromPytest(source=source))  # At once, as the process may not see the test's end.
            if internals.count_finalizers(fixturedef) > finalizers and checks.is_the_projects(fixturedef):
                request.addfinalizer(self._announce_cleaning)
            return
        self._lift_learned_limit(now, True)
        self._depth += 1
        began = self._clock()
        yield
        self._depth -= 1
        now.shared_seconds += 0 if self._depth else self._clock() - began
        self._fixtures.set_up(fixturedef, self.ran, tears_down=internals.count_finalizers(fixturedef) > finalizers)
        # Finalizers run last to first, so this one runs just before the fixture's own teardown.
        request.addfinalizer(partial(self._tearing_down, fixturedef))

    def _announce_cleaning(self) -> None:
        # Before its first report it is still setting up, and has only replaced a fixture.
        if (now := self._now) is not None and now.reports and not now.cleaning:
            now.cleaning = True
            self._channel.send(FromPytest(cleaning=True))

    def _tearing_down(self, fixture: Any) -> None:
        self._fixtures.torn_down(fixture)
        self._announce_cleaning()
        if (now := self._now) is not None:
            now.tearing_down_since = now.tearing_down_since or self._clock()
            self._lift_learned_limit(now, True)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "collect":
            self._reports.early_warnings.append(warning_message)
        elif self._now is not None:
            seen = warning_message
            self._now.warnings.append(seen)
            self._note(warnings.formatwarning(seen.message, seen.category, seen.filename, seen.lineno, seen.line))
