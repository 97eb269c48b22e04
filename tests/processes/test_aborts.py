"""An abort as Jenkins makes it: SIGTERM for one process after another, in no fixed order."""

import signal

import psutil
import pytest

from tests import aborting
from tests.support import eventually, is_running

SERVED = """
    import os, pathlib, subprocess, time

    def serve_until_aborted():
        server = subprocess.Popen(["sleep", "600"])
        pathlib.Path("draft").write_text(str(server.pid))
        os.rename("draft", "server")
        assert server.wait() == 0

    def test_quick(): pass
    def test_served(): serve_until_aborted()
"""


def started(project, marker, *args, **env):
    process = project.start("run", *args, env=env)
    eventually(lambda: (project.path / marker).exists() or process.poll() is not None)
    assert process.poll() is None, project.finish(process).text
    return process


def depth(process):
    """A slot that got no test may be leaving just now."""
    try:
        return len(process.parents())
    except psutil.NoSuchProcess:
        return 0


def children_first(processes):
    return sorted(processes, key=depth, reverse=True)


def jr_last(process):
    return lambda processes: sorted(processes, key=lambda each: each.pid == process.pid)


@pytest.mark.parametrize("seed", [None, *range(5)])
def test_no_order_of_signals_meets_a_zombie_blames_a_test_or_skips_teardown(project, seed):
    project.write("jr.toml", "jobs = 2\nsetup = 'sleep 600 &'\nteardown = 'echo x >> torn-down'")
    project.write("test_it.py", SERVED)
    process = started(project, "server", JENKINS_SERVER_COOKIE="durable-1")
    descendants = psutil.Process(process.pid).children(recursive=True)
    zombies = aborting.abort(process, seed, children_first if seed is None else list)
    ran = project.finish(process)
    assert (zombies, ran.status) == ([], 128 + signal.SIGTERM), ran.text
    # Its server may have ended so early that the failure was recorded before any sign of the abort.
    assert ran.verdicts["test_served"] == "not_run" or ran.tests["test_served"]["unconfirmed"]
    assert (project.path / "torn-down").read_text() == "x\n"
    assert not any(is_running(child.pid) for child in descendants)


def test_a_terminated_nursery_reaps_its_keepers_before_it_leaves(project):
    project.write("test_it.py", SERVED)
    process = started(project, "server")
    (nursery,) = psutil.Process(process.pid).children()
    keepers = nursery.children()
    nursery.terminate()
    eventually(lambda: not nursery.is_running())
    left = [keeper for keeper in keepers if keeper.is_running()]
    process.terminate()
    assert (project.finish(process).status, left) == (128 + signal.SIGTERM, [])


def test_a_failure_that_an_abort_keeps_from_running_alone_is_unconfirmed_and_stays_off_the_record(project):
    project.write("test_it.py", SERVED)
    process = started(project, "server", "-j1")
    first = (project.path / "server").read_text()
    psutil.Process(int(first)).terminate()
    eventually(lambda: (project.path / "server").read_text() != first)
    process.terminate()
    ran = project.finish(process)
    assert ran.verdicts == {"test_quick": "passed", "test_served": "failed"}
    assert ran.tests["test_served"]["unconfirmed"] and "test_served" not in project.jr("history", "show").stdout


def test_an_abort_during_collection_blames_no_file(project):
    project.write("test_it.py", f"{SERVED}\n    if not os.path.exists('server'): serve_until_aborted()")
    process = started(project, "server")
    server = psutil.Process(int((project.path / "server").read_text()))
    first = [server.parent()]
    assert aborting.abort(process, 0, lambda rest: first + children_first(rest)) == []
    ran = project.finish(process)
    assert (ran.status, ran.results["tests"]) == (128 + signal.SIGTERM, [])


@pytest.fixture
def tearing_down(project):
    project.write("jr.toml", "teardown = 'echo $$ >> began; until [ -e go ]; do sleep 0.02; done; touch done'")
    project.write("test_it.py", "def test_a(): pass")
    process = started(project, "began")
    return process, psutil.Process(int(eventually((project.path / "began").read_text)))


def handled(process, number):
    """Send a signal, and wait until it is no longer pending."""
    process.send_signal(number)
    with open(f"/proc/{process.pid}/status") as status:
        eventually(lambda: status.seek(0) or "ShdPnd:\t0000000000000000" in status.read())


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_the_first_signal_and_any_sigterm_let_teardown_finish(project, tearing_down, first):
    process, shell = tearing_down
    handled(process, first)
    for each in (shell.parent(), process, shell.parent()):
        handled(each, signal.SIGTERM)
    with pytest.raises(psutil.TimeoutExpired):
        shell.wait(0.5)
    (project.path / "go").touch()
    ran = project.finish(process)
    assert (ran.status, ran.results.get("problems", [])) == (128 + first, [])
    assert (project.path / "done").exists()
    assert (project.path / "began").read_text() == f"{shell.pid}\n"


def test_a_second_ctrl_c_cuts_teardown_short(project, tearing_down):
    process, shell = tearing_down
    # Two signals in quick succession can arrive as one.
    eventually(lambda: not is_running(shell.pid) or process.send_signal(signal.SIGINT))
    assert project.finish(process).status != 0
    assert not (project.path / "done").exists()


def test_a_teardown_that_the_abort_itself_terminates_runs_again(project, tearing_down):
    process, shell = tearing_down
    shell.terminate()
    eventually(lambda: not is_running(shell.pid))
    (project.path / "go").touch()
    assert aborting.abort(process, 0, jr_last(process)) == []
    ran = project.finish(process)
    assert (ran.status, ran.results.get("problems", [])) == (128 + signal.SIGTERM, [])
    assert (project.path / "done").exists()


@pytest.mark.parametrize(("allowed", "needed"), [(60, 4.5), (0.1, 2.5)])
def test_abort_timeout_is_the_time_that_a_test_has_to_clean_up(project, allowed, needed):
    project.write("jr.toml", f"abort-timeout = {allowed}")
    project.write(
        "test_it.py",
        f"""
        import time

        def test_a():
            try:
                open("began", "w").close()
                time.sleep(600)
            finally:
                time.sleep({needed})
                open("cleaned", "w").close()
        """,
    )
    process = started(project, "began")
    process.terminate()
    assert project.finish(process).status == 128 + signal.SIGTERM
    assert (project.path / "cleaned").exists() == (allowed > needed)


CLEANING = """
    import pathlib, subprocess, pytest

    def clean_up():
        subprocess.run("touch began; until [ -e go ]; do sleep 0.02; done; echo x >> cleaned", shell=True, check=True)

    @pytest.fixture(scope="session", autouse=True)
    def service():
        yield
        pathlib.Path("stopped").touch()
"""
FIXTURE = """
    @pytest.fixture(scope="{}", autouse=True)
    def database(service):
        yield
        clean_up()
"""
HOOK = """
    def pytest_sessionfinish(session):
        if not hasattr(session.config, "workerinput"):
            clean_up()
"""


@pytest.mark.parametrize(
    ("ending", "slots"),
    [(FIXTURE.format("function"), 1), (FIXTURE.format("module"), 1), (HOOK, 1), (HOOK, 2)],
    ids=["function", "module", "hook", "last word"],
)
def test_an_abort_lets_pytest_finish_a_teardown_and_start_no_further_test(project, ending, slots):
    project.write("jr.toml", f"abort-timeout = 60\njobs = {slots}")
    project.write("conftest.py", CLEANING + ending)
    project.write("test_a.py", "def test_a(): pass")
    project.write("test_b.py", "def test_b(): pass")
    process = project.start("--debug", "run")

    def has_traced(text):
        return any(text in log.read_text() for log in project.path.glob("jr-debug-*.log"))

    eventually((project.path / "began").exists)
    eventually(lambda: has_traced('test_b.py::test_b", "sizes' if ending == HOOK else '"cleaning"'))
    process.terminate()
    eventually(lambda: has_traced("got SIGTERM" if slots == 2 else '"end"'))
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(process.pid).wait(0.5)
    (project.path / "go").touch()
    assert project.finish(process).status == 128 + signal.SIGTERM
    assert (project.path / "cleaned").read_text() == "x\n"
    assert (project.path / "stopped").exists()
