import io
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from jenkins_resilient.events import Assignment, Job
from jenkins_resilient.model import Case, Plan
from jenkins_resilient.reports import console as console_module
from jenkins_resilient.reports.console import Console
from tests.reports.records import failed, logged, passed, record, result
from tests.reports.samples import eventful, large
from tests.support import REPOSITORY


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(console_module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def on_terminal(monkeypatch, **environment):
    for name in ("CI", "NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in ({"TERM": "xterm", "COLUMNS": "100"} | environment).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "stdout", Terminal())
    return sys.stdout


def begin(*tests):
    console = Console()
    console.planned(Plan("run-1", "pytest", tuple(test.case for test in tests), 3), 2)
    return console


def job(number, slot, *tests, attempt=1):
    return Job(number, slot, tuple(Assignment(test.case, attempt, 1800, retry=attempt > 1) for test in tests))


def play(console, test):
    for number, attempt in enumerate(test.attempts, 1):
        console.started(job(number, 1, test, attempt=number))
        console.ticked()
        console.attempted(test.case, number, attempt)
    console.settled(test)


def test_a_log_gets_lines_for_failures_and_none_for_passes(clock, capsys):
    tests = result("good", passed()), result("shaky", failed("refused"), passed()), result("bad", failed(position=7))
    console = begin(*tests)
    for test in tests:
        play(console, test)
    assert capsys.readouterr().out.splitlines() == [
        "Running 3 tests on 2 slots, with up to 3 attempts each",
        " attempt tests/test_a.py::shaky: attempt 1 failed after 0.50 s: refused",
        "   FLAKY tests/test_a.py::shaky: passed on attempt 2",
        " attempt tests/test_a.py::bad: attempt 1 failed at line 7 after 0.50 s: assert 1 == 2",
        "  FAILED tests/test_a.py::bad: 1 attempt failed",
    ]


def test_a_log_is_told_now_and_then_what_is_still_running(clock, capsys):
    first, second, third, other = (result(name, passed()) for name in ("first", "second", "third", "other"))
    console = begin(first, second, third, other)
    console.started(job(1, 1, first, second))
    console.attempted(other.case, 1, failed())
    console.started(job(2, 2, other, attempt=2))
    for test in (first, second):
        clock.now += 10
        console.attempted(test.case, 1, passed())
        console.settled(test)
        console.ticked()
    console.extended(1, [Assignment(third.case, 1, 1800)])
    clock.now = 31
    console.ticked()
    console.ticked()
    assert capsys.readouterr().out.splitlines()[2:] == [
        "progress 2/4 after 31.0 s: 2 passed; 1 to retry",
        " running 31.0 s  tests/test_a.py::other (attempt 2)",
        " running 11.0 s  tests/test_a.py::third",
    ]


def test_a_container_is_done_when_its_tests_settle(clock, capsys):
    console = Console()
    console.planned(Plan("run-1", "jest", (Case("a.js", container=True), Case("b.js", container=True)), 2), 1)
    for name in "xyz":
        console.settled(result(name, passed(), case=Case(name, parent="a.js")))
    clock.now = 30
    console.ticked()
    assert "progress 1/2 after 30.0 s: 3 passed" in capsys.readouterr().out


def test_the_ending_holds_the_evidence_the_findings_and_the_verdict(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Console().summarise(eventful(tmp_path / "out"), tmp_path / "out")
    text = capsys.readouterr().out
    expected = [
        "note: The nightly tests last ran 4 days ago.",
        "test_checkout: 3 attempts failed; it failed at different points",
        "Attempt 2, which got furthest, failed at line 41 after 1.50 s",
        "| E       AssertionError: assert 'pending' == 'paid'",
        "| GET /orders/17 200",
        "Attempt 1 failed in setup  ConnectionRefusedError: port 5432",
        f"log:       out{os.sep}logs{os.sep}checkout.",
        "build:     https://jenkins.example/job/worker/7/",
        "reproduce: pytest tests/test_a.py::test_checkout",
        "Flaky (2)",
        "reproduce: pytest tests/test_a.py::test_refund",
        "Failed in quarantine (1)",
        "test_search: 3 days left (index is rebuilt late)",
        "Newly flaky (1)",
        "test_export: now takes 9.1 s, up from 3.0 s",
        "Candidates for quarantine (1)",
        "Ready to leave quarantine (1)",
        "1.94% (4 of 206 tests, 5 extra attempts in 5.00 s)",
        "99.95% with 3 attempts (95% interval 99.6% to >99.99%",
        "206 daily, 310 nightly; this daily run left out 310 long-stable tests",
        "RED: 1 failed, 200 passed, 2 flaky",
    ]
    places = [text.index(line) for line in expected]
    assert places == sorted(places)
    assert text.count("def test_checkout") == 1


def test_a_stack_with_colours_is_not_shown_again_from_the_log_which_has_none(tmp_path, capsys):
    attempt = logged(tmp_path, failed("boom", detail="frame\n\x1b[31mboom\x1b[0m"), b"last words\n")
    Console().summarise(record(result("a", attempt)), tmp_path)
    assert "Its output ended with\n    | last words\n    log:" in capsys.readouterr().out


def test_a_stack_that_was_shortened_is_still_not_shown_again_as_output(tmp_path, capsys):
    stack = "".join(f"frame {number}\n" for number in range(800))
    attempt = logged(tmp_path, failed("boom", detail=stack), b"last words\n")
    Console().summarise(record(result("a", attempt, note="the build is red already")), tmp_path)
    text = capsys.readouterr().out
    assert "    | boom\n" in text
    assert "Its output ended with\n    | last words\n    log:" in text
    assert "the build is red already" in text


def test_each_notice_is_shown_once_and_a_table_keeps_its_shape(tmp_path, capsys):
    console = Console()
    console.noticed("early")
    console.summarise(record(notices=("early", "Name  Cover\na.py    90%")), tmp_path)
    assert capsys.readouterr().out.startswith("note: early\nName  Cover\na.py    90%\n\n")


def test_thousands_of_failures_give_a_bounded_log(tmp_path, capsys, clock):
    run = large(tmp_path, 3000, 3000)
    console = begin(*run.tests)
    for test in run.tests:
        play(console, test)
    console.summarise(run, tmp_path)
    text = capsys.readouterr().out
    assert len(text.splitlines()) < 1000
    assert "and 2,970 more, all in results.json" in text


def test_tests_that_did_not_run_for_one_reason_are_listed_under_it(tmp_path, capsys):
    Console().summarise(record(*(result(f"t{number}", note="shard 2 is missing") for number in range(900))), tmp_path)
    text = capsys.readouterr().out
    assert (text.count("shard 2 is missing"), text.count("and 895 more")) == (1, 1)


def test_a_terminal_is_redrawn_only_when_due_by_no_thread_and_gets_its_cursor_back(monkeypatch, clock):
    terminal, threads = on_terminal(monkeypatch), threading.active_count()
    test = result("[bold]x[/] :smile: \x1b[2J", passed())
    console = begin(test)
    console.started(job(1, 1, test))
    clock.now = 1
    console.ticked()
    drawn = terminal.getvalue()
    assert "0/1 after 1.00 s" in drawn
    assert "[bold]x[/] :smile: \\x1b[2J" in drawn
    console.ticked()
    assert terminal.getvalue() == drawn
    assert threading.active_count() <= threads
    console.finished()
    assert terminal.getvalue().rfind("\x1b[?25h") > terminal.getvalue().rfind("\x1b[?25l") > 0


def test_a_terminal_gets_a_long_command_in_one_piece(monkeypatch, tmp_path):
    terminal = on_terminal(monkeypatch)
    test = result("a very long name " * 20, failed())
    Console().summarise(record(test), tmp_path)
    assert test.reproduce in terminal.getvalue()


@pytest.mark.parametrize("environment", [{"CI": "true"}, {"TERM": "dumb"}])
def test_a_terminal_that_is_really_a_log_gets_plain_lines(monkeypatch, tmp_path, environment):
    terminal = on_terminal(monkeypatch, **environment)
    Console().summarise(record(result("a", failed())), tmp_path)
    assert "RED" in terminal.getvalue()
    assert "\x1b" not in terminal.getvalue()


def test_what_the_encoding_lacks_is_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", newline=""))
    Console().noticed("日")
    assert sys.stdout.buffer.getvalue() == b"note: \\u65e5\n"


def notice_many(stdout):
    script = "from jenkins_resilient.reports.console import Console\nc = Console()\n"
    script += "for n in range(200): c.noticed(f'{n} ' + 'x' * 5000)"
    return subprocess.Popen([sys.executable, "-c", script], stdout=stdout, stderr=subprocess.PIPE, cwd=REPOSITORY)


def test_a_closed_pipe_fails_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    process = notice_many(writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's device that is always full")
def test_a_full_disk_behind_the_output_fails_nothing():
    with open("/dev/full", "wb") as full:
        process = notice_many(full)
    assert (process.communicate()[1], process.returncode) == (b"", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a non-blocking pipe")
def test_a_pipe_that_was_left_non_blocking_loses_nothing():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    process = notice_many(writer)
    os.close(writer)
    with open(reader, "rb", buffering=64) as slowly:
        lines = sum(1 for _ in slowly)
    assert (lines, process.communicate()[1], process.returncode) == (200, b"", 0)
