"""How a session ends counts, and is laid to no test that did not cause it."""

from datetime import UTC, datetime

import pytest

POOL = """
    import os, pytest

    @pytest.fixture(scope="session")
    def pool():
        held = []
        yield held
        assert not any(held), "a connection was never returned"
"""
IN_MEMORY = """
    import pytest
    held = []

    @pytest.fixture
    def pool(): return held

    def pytest_sessionfinish(session, exitstatus):
        if exitstatus == 0 and any(held):
            session.exitstatus = 1
"""
WHOLE_SUITE = """
    import pytest
    ran = set()

    @pytest.fixture(scope="session")
    def seen():
        yield ran
        assert len(ran) == 3

    def pytest_sessionfinish(session):
        if len(ran) != 3:
            session.exitstatus = 1
"""
TODAY = datetime.now(UTC).date()
FIRST = "os.environ['JR_ATTEMPT'] == '1'"
ONCE = "not os.path.exists('seen') and open('seen', 'w').close() is None"


def suite(project, *tests):
    project.write("test_it.py", "import atexit, ctypes, os, pytest, threading\n" + "\n".join(tests))


@pytest.mark.parametrize(("leaks", "status", "verdict"), [("True", 1, "failed"), (ONCE, 0, "flaky")])
def test_a_wide_fixtures_teardown_is_retried_once_with_the_tests_that_used_it(project, leaks, status, verdict):
    project.write("conftest.py", POOL)
    suite(project, "def test_before(): pass", f"def test_leaks(pool): pool.append({leaks})", "def test_last(pool): 0")
    ran = project.jr("run", "-j1", "--attempts", "5")
    assert (ran.status, ran.verdicts["test_last (teardown of fixture pool)"]) == (status, verdict), ran.text
    assert [len(ran.tests[name].get("for_neighbours", ())) for name in ("test_before", "test_last")] == [0, 1]


@pytest.mark.parametrize("last", ["@pytest.mark.xfail\ndef test_last(pool): 1 / 0", "def test_last(pool): 1 / 0"])
def test_neither_xfail_nor_quarantine_excuses_another_tests_leak(project, last):
    project.write("conftest.py", POOL)
    entry = f'id = "test_it.py::test_last"\nreason = "known"\nadded = {TODAY}'
    project.write("jr-quarantine.toml", f"version = 1\n[[test]]\n{entry}")
    suite(project, "def test_leaks(pool): pool.append(True)", last)
    ran = project.jr("run", "-j1")
    assert (ran.status, "never returned" in ran.text) == (1, True)


@pytest.mark.parametrize("conftest", [POOL, IN_MEMORY], ids=["fixture", "hook"])
@pytest.mark.parametrize("mishap", [f"{FIRST} and os._exit(1)", f"assert not {FIRST}"], ids=["crash", "flake"])
@pytest.mark.parametrize("leaks", [True, False])
def test_a_mishap_in_another_test_hides_no_leak(project, conftest, mishap, leaks):
    project.write("conftest.py", conftest)
    suite(project, f"def test_a(pool): pool.append({leaks})", f"def test_b(): {mishap}", "def test_c(): pass")
    ran = project.jr("run", "-j1")
    assert (ran.status, ran.verdicts["test_b"], len(ran.verdicts)) == (int(leaks), "flaky", 3 + leaks), ran.text


@pytest.mark.parametrize("mishap", [f"{FIRST} and os._exit(1)", f"assert not {FIRST}"], ids=["crash", "flake"])
def test_a_check_that_needs_the_whole_suite_does_not_fail_a_retry(project, mishap):
    project.write("conftest.py", WHOLE_SUITE)
    suite(
        project,
        "def test_a(seen): seen.add(1)",
        f"def test_b(seen): seen.add(2); {mishap}",
        "def test_c(seen): seen.add(3)",
    )
    ran = project.jr("run", "-j1")
    assert (ran.status, ran.verdicts) == (0, {"test_a": "passed", "test_b": "flaky", "test_c": "passed"}), ran.text
    assert len(ran.tests["test_a"]["for_neighbours"]) == 1


def test_a_retry_that_leaks_is_red(project):
    project.write("conftest.py", POOL)
    suite(project, f"def test_a(pool): assert not {FIRST}; pool.append(True)", "def test_b(pool): pass")
    ran = project.jr("run", "-j1")
    assert (ran.status, ran.verdicts["test_a (checks of its session)"]) == (1, "failed"), ran.text


def test_failures_in_a_row_do_not_halve_what_a_check_sees(project):
    project.write("conftest.py", POOL.replace("not any(held)", "len(held) < 2"))
    entries = (f'[[test]]\nid = "test_it.py::test_b[{n}]"\nreason = "known"\nadded = {TODAY}\n' for n in range(6))
    project.write("jr-quarantine.toml", "version = 1\n" + "".join(entries))
    broken = "@pytest.mark.parametrize('n', range(6))\ndef test_b(n): assert False"
    suite(project, "def test_a(pool): pool.append(1)", broken, "def test_c(pool): pool.append(1)")
    ran = project.jr("run", "-j1")
    assert (ran.status, "never returned" in ran.text) == (1, True), ran.text


SKIP_COUNTERS = {
    "at once": """
        skips = []
        def pytest_sessionstart(session): skips.append(session)
        def pytest_runtest_logreport(report):
            skips.extend([report] if report.skipped else [])
            skips[0].testsfailed += len(skips) > 2
    """,
    "at the end": """
        skips = []
        def pytest_runtest_logreport(report): skips.extend([report] if report.skipped else [])
        def pytest_sessionfinish(session):
            if len(skips) > 1:
                session.exitstatus = 1
    """,
}


@pytest.mark.parametrize(
    "settings",
    ["jobs = 2", 'isolation = "test"', 'isolation = "file"', '[[rule]]\ntests = "*::test_a"\nisolation = "test"'],
)
@pytest.mark.parametrize("counter", SKIP_COUNTERS)
def test_a_hook_that_counts_reports_hears_those_of_every_process(project, counter, settings):
    project.write("jr.toml", settings)
    project.write("conftest.py", SKIP_COUNTERS[counter])
    suite(project, "def test_a(): pytest.skip()", "def test_b(): pass")
    assert project.jr("run").status == 0
    project.write("test_other.py", "import pytest\ndef test_c(): pytest.skip()")
    assert project.jr("run").status == 1


@pytest.mark.parametrize(
    ("body", "check"),
    [
        ("atexit.register(ctypes.string_at, 0)", "exit"),
        ("request.config.add_cleanup(lambda: 1 / 0)", "exit"),
        ("cycle = [open(__file__)]; cycle.append(cycle)", "late errors"),
    ],
)
def test_what_a_test_leaves_for_the_end_is_red(project, body, check):
    suite(project, f"def test_a(request): {body}")
    ran = project.jr("run", "--", "-W", "error")
    assert (ran.status, ran.verdicts) == (1, {"test_a": "passed", f"test_a ({check})": "failed"}), ran.text


@pytest.mark.parametrize(
    "body",
    ["os.kept = Bomb()", "os.kept = Bomb(), ThreadPoolExecutor(); os.kept[1].submit(int)", "library.open.append(1)"],
)
def test_a_crash_as_the_interpreter_shuts_down_is_red(project, body):
    project.write(
        "site-packages/library.py", "import atexit, os\nopen = []\natexit.register(lambda: open and os.abort())"
    )
    project.env["PYTHONPATH"] = "site-packages"
    bomb = "class Bomb:\n    def __del__(self, crash=ctypes.string_at): crash(0)"
    imports = "import library; from concurrent.futures import ThreadPoolExecutor"
    suite(project, imports, bomb, f"def test_a(): {body}")
    assert project.jr("run").verdicts == {"test_a": "passed", "test_a (exit)": "failed"}


@pytest.mark.parametrize("mark", ["", "@pytest.mark.xfail"])
def test_an_earlier_tests_thread_cannot_be_retried_or_expected_away(project, mark):
    suite(
        project,
        "go, threads = threading.Event(), []",
        "def test_a(): threads.append(threading.Thread(target=lambda: go.wait() / 0)); threads[0].start()",
        f"{mark}\ndef test_b(): go.set(); [thread.join() for thread in threads]",
    )
    ran = project.jr("run", "-j1", "--", "-W", "error")
    assert (ran.status, ran.verdicts["test_b (late errors)"]) == (1, "failed"), ran.text


def test_a_tests_own_late_error_is_retried_alone(project):
    suite(project, "def test_a(): pass", "def test_b(): open(__file__)")
    ran = project.jr("run", "-j1", "--", "-W", "error")
    assert (ran.verdicts, ran.outcomes("test_a")) == ({"test_a": "passed", "test_b": "failed"}, ["passed"])


@pytest.mark.parametrize("stop", ["pytest.exit('wrong database', 0)", "request.session.shouldstop = 'wrong database'"])
def test_a_test_can_stop_the_run(project, stop):
    suite(project, f"def test_guard(request): {stop}", "def test_b(): open('ran', 'w')")
    for isolation in ("auto", "test"):
        ran = project.jr("run", "-j1", "--isolation", isolation)
        assert (ran.status, ran.verdicts["test_b"], len(ran.outcomes("test_guard"))) == (1, "not_run", 1)
        assert "wrong database" in ran.text
    assert not (project.path / "ran").exists()


def test_one_slot_is_plain_pytest(project):
    project.write(
        "conftest.py",
        """
        import os

        def note(*words):
            with open("notes", "a") as notes:
                print(os.getpid(), *words, file=notes)

        def pytest_sessionstart(session): note("start", hasattr(session.config, "workerinput"))
        def pytest_runtest_call(item): note(item.name, [name for name in os.environ if "XDIST" in name])
        def pytest_sessionfinish(exitstatus): note("finish", int(exitstatus))
        """,
    )
    suite(project, "def test_b(): pass", "def test_a(): assert False")
    project.write("test_later.py", "def test_c(): pass\ndef test_d(): pass\ndef test_e(): pass")
    project.jr("run", "-j1", "--attempts", "1")
    pids, notes = zip(*(line.split(" ", 1) for line in (project.path / "notes").read_text().splitlines()), strict=True)
    assert notes == ("start False", *(f"test_{letter} []" for letter in "bacde"), "finish 1")
    assert len(set(pids)) == 1


def test_a_hook_sees_that_a_test_has_failed(project):
    project.write(
        "conftest.py",
        """
        def pytest_sessionfinish(session, exitstatus):
            print(int(exitstatus), session.testsfailed, file=open("seen", "a"))
            if exitstatus == 5:
                session.exitstatus = 0
        """,
    )
    suite(project, "def test_a(): pass", f"def test_b(): assert not {FIRST}")
    ran = project.jr("run")
    # It may have skipped a check for that, so the retry's session is followed by a whole one.
    assert (ran.status, (project.path / "seen").read_text()) == (0, "1 1\n0 0\n0 0\n")


GATES = {
    "installed helper": "def pytest_sessionfinish(session): leaked() and helper.fail(session)",
    "setattr": "def pytest_sessionfinish(session): leaked() and setattr(session, 'exit' + 'status', 1)",
    "argument": "def pytest_sessionfinish(exitstatus): assert exitstatus or not leaked()",
    "count": "def pytest_sessionfinish(session): session.testsfailed or leaked() and exit('leak', 1)",
    "pytest.exit": "def pytest_sessionfinish(): leaked() and exit('leak', 1)",
    "sys.exit": "def pytest_unconfigure(): leaked() and __import__('sys').exit(1)",
    "wrapper": "@pytest.hookimpl(hookwrapper=True)\n"
    "def pytest_cmdline_main(): outcome = yield; outcome.force_result(outcome.get_result() or int(leaked()))",
    "fixture": "@pytest.fixture(scope='session', autouse=True)\n"
    "def check(request): yield; assert request.session.testsfailed or not leaked()",
    "tallies": "def pytest_terminal_summary(terminalreporter):\n"
    "    assert terminalreporter.getreports('failed') or not leaked()",
    "reports": "def pytest_runtest_logreport(report): failed.append(report.failed)\n"
    "def pytest_sessionfinish(session): any(failed) or leaked() and helper.fail(session)",
}


@pytest.mark.parametrize("isolation", ["auto", "test"])
@pytest.mark.parametrize("gate", GATES)
def test_however_a_hook_fails_the_session_neither_a_flake_nor_a_fork_hides_it(project, gate, isolation):
    project.write("site-packages/helper.py", "def fail(session): session.exitstatus = 1")
    head = "import helper, os, pytest\nfrom pytest import exit\nfailed, leaked = [], lambda: hasattr(os, 'leak')\n"
    project.write("conftest.py", head + GATES[gate])
    suite(project, "def test_a(): os.leak = 1", f"def test_b(): assert not {FIRST}")
    ran = project.jr("run", "test_it.py", "--isolation", isolation, env={"PYTHONPATH": "site-packages"})
    assert (ran.status, ran.verdicts["test_a"], ran.verdicts["test_b"]) == (1, "passed", "flaky"), ran.text


@pytest.mark.parametrize("slots", ["-j1", "-j2"])
def test_hooks_that_take_no_notice_of_a_flake_have_no_other_test_run_again(project, slots):
    project.write(
        "conftest.py",
        """
        def pytest_sessionfinish(session, exitstatus): print(session.config.rootpath)
        def pytest_terminal_summary(terminalreporter, exitstatus, config): terminalreporter.write_line("done")
        def pytest_unconfigure(config): pass
        """,
    )
    suite(
        project, *(f"def test_{x}(): open('ran', 'a').write('{x}')" for x in "abc"), f"def test_d(): assert not {FIRST}"
    )
    ran = project.jr("run", slots, "--", "-p", "html", "-p", "metadata", "--html=all.html")
    assert (ran.status, sorted((project.path / "ran").read_text())) == (0, list("abc")), ran.text


def test_a_sessions_own_check_is_final_if_no_test_failed_there(project):
    project.write("conftest.py", IN_MEMORY)
    suite(project, f"def test_a(pool): pool.append({FIRST})")
    ran = project.jr("run")
    assert (ran.status, ran.outcomes("test_a (session hooks)")) == (1, ["failed"])


@pytest.mark.parametrize(("gate", "status"), [("os.environ.get('HUNG')", 0), ("True", 1)], ids=["struck", "broken"])
def test_hooks_that_fail_after_an_interrupted_test_are_checked_again(project, gate, status):
    project.write(
        "conftest.py",
        f"""
        import os

        def pytest_sessionfinish():
            if {gate}:
                raise KeyboardInterrupt
        """,
    )
    project.write(
        "test_it.py",
        """
        import os, pathlib, time

        def test_hangs_once():
            if not os.path.exists("seen"):
                pathlib.Path("seen").touch()
                os.environ["HUNG"] = "1"
                time.sleep(600)
        """,
    )
    ran = project.jr("run", "--attempts", "2", "--timeout", "1.5")
    assert (ran.status, ran.verdicts["test_hangs_once"]) == (status, "flaky"), ran.text
    assert list(ran.verdicts.values()) == ["flaky", *["failed"] * status]
