"""Runs the tests of one job, in the process that was made for it."""

from __future__ import annotations

import gc
import json
import os
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Generator
from functools import partial
from os import _exit, getpid, write
from typing import Any

import pytest

from jenkins_resilient.worker import internals, outcomes, plugins, replaying
from jenkins_resilient.worker.agenda import Agenda, Order
from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.describing import plain
from jenkins_resilient.worker.holdings import Holdings
from jenkins_resilient.worker.spool import Spool
from jenkins_resilient.worker.streams import Output
from jenkins_resilient.worker.watchdog import Watchdog

_ENDS_THE_SESSION = (pytest.exit.Exception, KeyboardInterrupt)


class Attempts:
    """A pytest plugin. It is registered before the user's, so that theirs come first as they do in plain pytest."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._item: pytest.Item | None = None
        self._reports: list[Any] = []
        self._holdings = Holdings()
        self._depth = 0
        self._ran = 0
        self.warnings = 0
        """Those of the test in hand; in the template, those of collection."""

    def collected(self, session: pytest.Session, find: Callable[[Order], pytest.Item | None], reports: str) -> None:
        """`reports` starts the names of the files in which to save reports for the template, if it wants them."""
        self._session, self._find, self._reports_prefix = session, find, reports
        self._seeks_leaks = plugins.fails_on_leaks(session.config)

    def prepare(self, channel: Channel, basetemp: str, spool: Spool) -> None:
        """What can be done once for a slot, rather than in each process forked for it."""
        self._channel, self._spool = channel, spool
        self._log = os.dup(2)
        self._watchdog = Watchdog(self._log)
        self._clock = Watchdog.clock[0]
        os.environ["JR_ATTEMPT"] = self._attempt_variable = "1"
        self._basetemp = basetemp
        os.environ["JR_WAITS_FILE"] = self._waits = f"{basetemp}-waits"
        internals.use_temporary_folder(self._session.config, basetemp)

    def run(self, job: dict[str, Any]) -> None:
        self._job, self._pid = job, getpid()
        self._watchdog.watch_termination()
        self._agenda = Agenda(job, self._channel, self._clock())
        if job["tmpdir"]:
            os.environ.update(job["tmpdir"])
            tempfile.tempdir = None
        going = True
        while going and self._agenda.orders:
            order = self._agenda.orders.pop()
            item = self._find(order)
            if item is None:
                self._channel.send({"missing": order["test"]})
                self._tear_down_the_rest()
            going = item is not None and self._attempt(item, order)
            self._ran += 1

    def rehearse(self, item: pytest.Item) -> None:
        """Go through the motions of a test, in the template and with nobody listening."""
        self._job, self._order, self._pid = {"extensible": False}, {"learned": None}, getpid()
        self._agenda = Agenda({"id": 0, "orders": []}, None, 0.0)  # type: ignore[arg-type]
        seeks_leaks, self._seeks_leaks = self._seeks_leaks, False
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        finally:
            self._seeks_leaks = seeks_leaks

    def _tear_down_the_rest(self) -> bool:
        """Say whether that went well."""
        try:
            internals.tear_down_everything(self._session)
        except BaseException:
            self._note(traceback.format_exc())
            return False
        return True

    def _attempt(self, item: pytest.Item, order: Order) -> bool:
        """Return whether this process may go on."""
        self._item, self._order, self._reports = item, order, []
        self._position, self._shared_seconds, self._lifted = 0, 0.0, False
        self._sharers, self._shared_since, self.warnings = self._ran, 0.0, 0
        self._holdings.move_to(item)
        self._output.restore()
        if self._attempt_variable != str(order["number"]):
            os.environ["JR_ATTEMPT"] = self._attempt_variable = str(order["number"])
        if order["waits"]:
            os.environ["JR_WAITS"] = json.dumps(order["waits"])
        self._watchdog.wanted |= order["number"] > 1
        self._watchdog.set(order["learned"] or order["timeout"])
        began = self._clock()
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=self._following())
            result = outcomes.summarise(self._reports)
            if reason := self._session.shouldfail or self._session.shouldstop:
                result = {"outcome": "crashed", "message": plain(f"it asked pytest to stop the session: {reason}")}
            if self._reports_prefix:
                file = self._reports_prefix + os.path.basename(self._waits)
                replaying.save(item.config, file, order["test"], order["number"], self._reports, self.warnings)
        except BaseException as error:
            result = outcomes.interruption(item, error)
        self._leave_if_forked_by_the_test()
        result["seconds"] = round(self._clock() - began, 6)
        if result["outcome"] == "failed":
            result["position"] = self._position
            for title, text in dict.fromkeys(section for report in self._reports for section in report.sections):
                self._note(f"--- {title} ---\n{text}\n")
        if self._shared_seconds:
            result["shared_seconds"] = round(self._shared_seconds, 6)
        if plain(item.nodeid) != order["test"] and order["address"]:
            item.user_properties.append(("jr.ran_as", item.nodeid))
        if item.user_properties:
            result["properties"] = [[plain(name), plain(value)] for name, value in item.user_properties]
        if order["waits"]:
            os.environ.pop("JR_WAITS", None)
        going = result["outcome"] != "crashed" and not (result["outcome"] == "failed" and self._job["extensible"])
        spoiled = not going and not self._tear_down_the_rest()
        self._item = None
        message = {"attempt": result, "test": order["test"], "size": self._spool.drain(), "going": going}
        if spoiled or any(report.failed and report.when == "teardown" for report in self._reports):
            message["sharers"] = self._sharers
        if "PytestUnraisableExceptionWarning" in result.get("detail", ""):
            message["sharers"] = 0  # The garbage that happened to be collected now may be any test's.
        if "jenkins_resilient.waiting" in sys.modules:
            message["waits"] = self._take_waits()
        self._channel.send(message)
        return going

    def _take_waits(self) -> list[Any]:
        try:
            with open(self._waits, encoding="utf-8") as file:
                waits = [json.loads(line) for line in file]
            os.unlink(self._waits)
        except (OSError, ValueError):
            return []
        return waits

    def _following(self) -> pytest.Item | None:
        return self._find(self._agenda.orders[-1]) if self._agenda.orders else None

    def _leave_if_forked_by_the_test(self, status: int = 1) -> None:
        """A child of the test that runs on into pytest must neither tear fixtures down nor answer for the test."""
        if getpid() != self._pid:
            _exit(status)

    def _note(self, text: str) -> None:
        write(self._log, text.encode(errors="backslashreplace"))

    def _lift_learned_limit(self, lifted: bool) -> None:
        """A limit learned from the test alone does not cover shared fixtures, which it seldom has to wait for."""
        if self._order["learned"] and lifted != self._lifted:
            self._lifted = lifted
            self._channel.send({"lifted": lifted})
            self._watchdog.set(self._order["timeout" if lifted else "learned"])

    def _settle_what_follows(self) -> None:
        if any(report.failed for report in self._reports):
            self._agenda.orders.clear()
        elif self._agenda.wants_more(now := self._clock()) and (
            offers := self._holdings.offers(self._job["isolation"] == "worker")
        ):
            self._agenda.ask(offers, now)

    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        """As pytest's own, except that what comes next, and so what is torn down, is settled after the call."""
        hook = item.ihook
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        if self._phase(item, "setup", lambda: hook.pytest_runtest_setup(item=item), hook):
            self._lift_learned_limit(False)
            self._phase(item, "call", lambda: hook.pytest_runtest_call(item=item), hook)
        self._shared_since = 0.0
        if self._job["extensible"]:
            self._settle_what_follows()
        following = self._following()
        if self._seeks_leaks and following is None:
            gc.collect()  # As pytest does when it exits. What this finds fails the teardown.
        self._phase(item, "teardown", lambda: hook.pytest_runtest_teardown(item=item, nextitem=following), hook)
        if self._shared_since:
            self._shared_seconds += self._clock() - self._shared_since
        internals.release_fixture_values(item)
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _phase(self, item: pytest.Item, when: Any, action: Callable[[], None], hook: Any) -> bool:
        call = pytest.CallInfo.from_call(action, when=when, reraise=_ENDS_THE_SESSION)
        code = getattr(call.excinfo.value, "code", 1) if call.excinfo else 0
        self._leave_if_forked_by_the_test(code if isinstance(code, int) else int(code is not None))
        report = hook.pytest_runtest_makereport(item=item, call=call)
        hook.pytest_runtest_logreport(report=report)
        if call.excinfo and report.failed:
            self._position = self._position or outcomes.position(item, call.excinfo.tb)
            hook.pytest_exception_interact(node=item, call=call, report=report)
        return bool(report.passed)

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self) -> None:
        if self._item is not None:
            self._watchdog.resume()  # pytest has just stopped it.

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function" or self._item is None:
            yield
            return
        if self._basetemp:
            # Not sooner, as most jobs never need it.
            internals.use_temporary_folder(self._session.config, f"{self._basetemp}-{self._job['id']}")
            self._basetemp = ""
        self._lift_learned_limit(True)
        self._depth += 1
        began = self._clock()
        yield
        seconds = self._clock() - began
        self._depth -= 1
        self._shared_seconds += 0 if self._depth else seconds
        self._holdings.add(self._item, fixturedef.argname, request, seconds)
        # Finalizers run last to first, so this one runs just before the fixture's own teardown.
        request.addfinalizer(partial(self._tearing_down_shared, self._ran))

    def _tearing_down_shared(self, first_user: int) -> None:
        if self._item is not None:
            self._sharers = min(self._sharers, first_user)
            self._shared_since = self._shared_since or self._clock()
            self._lift_learned_limit(True)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        self.warnings += 1
        if self._item is not None:
            seen = warning_message
            self._note(warnings.formatwarning(seen.message, seen.category, seen.filename, seen.lineno, seen.line))
