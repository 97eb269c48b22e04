"""What happens to a run when something outside the tests goes wrong."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import JR, Project, eventually, is_running, require, unavailable

STALL = """
    import os, pathlib, subprocess, time

    def stall(stage):
        if os.environ.get("STALL") == stage:
            daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
            pathlib.Path("draft").write_text(f"{os.getpid()} {daemon.pid}")
            os.rename("draft", "stalled")
            while not os.path.exists("go"):
                time.sleep(0.02)

    if __name__ == "__main__":
        stall("setup")
"""
SUITE = """
    import os, pytest
    from stall import stall

    stall("collection")

    @pytest.fixture
    def resource():
        yield
        open("released", "w").close()

    def test_quick(): pass
    def test_stalls(resource): stall("test")
    def test_flaky():
        assert os.environ["JR_ATTEMPT"] != "1"
        stall("retry")
"""


@pytest.fixture
def project(project):
    project.write("stall.py", STALL)
    project.write("test_it.py", SUITE)
    project.write("conftest.py", "def pytest_sessionfinish(): open('finished', 'w').close()")
    project.write("jr.toml", f"jobs = 1\nsetup = '\"{sys.executable}\" stall.py'\nteardown = 'echo x >> torn-down'")
    (project.path / "tmp").mkdir()
    project.env["TMPDIR"] = str(project.path / "tmp")
    return project


def stalled(project, stage, *args):
    process = project.start("run", *args, env={"STALL": stage})
    eventually(lambda: (project.path / "stalled").exists() or process.poll() is not None)
    assert process.poll() is None, project.finish(process).text
    return process, psutil.Process(process.pid).children(recursive=True)


@pytest.mark.parametrize("stage", ["setup", "collection", "test", "retry"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_at_any_stage_leaves_nothing_behind(project, stage, number):
    process, descendants = stalled(project, stage)
    process.send_signal(number)
    ran = project.finish(process)
    if number == signal.SIGKILL:
        eventually(lambda: not any(is_running(child.pid) for child in descendants))
        assert not (ran.out / "results.json").exists()
    else:
        assert ran.status == ran.results["exit_status"] == 128 + number
        assert ran.junit.find(".//error") is not None
        assert not any(is_running(child.pid) for child in descendants)
    assert (project.path / "torn-down").read_text() == "x\n"
    assert not list((project.path / "tmp").iterdir())
    if stage == "test" and number != signal.SIGKILL:
        assert ran.verdicts == {"test_quick": "passed", "test_stalls": "not_run", "test_flaky": "not_run"}
        assert (project.path / "released").exists()
        assert (project.path / "finished").exists()
    if stage == "retry":
        assert project.jr("history", "show").status == 0


def test_when_jenkins_terminates_the_tests_first_none_is_blamed(project):
    process, descendants = stalled(project, "test")
    for child in reversed(descendants):
        if is_running(child.pid):
            child.terminate()
    eventually(lambda: not any(is_running(child.pid) for child in descendants))
    process.terminate()
    ran = project.finish(process)
    assert ran.status == 128 + signal.SIGTERM
    assert (ran.verdicts["test_stalls"], ran.outcomes("test_stalls")) == ("not_run", [])
    assert (project.path / "torn-down").read_text() == "x\n"


@pytest.mark.parametrize("generations", [1, 2], ids=["keeper", "template"])
def test_the_death_of_our_own_process_costs_no_test_an_attempt(project, generations):
    (project.path / "conftest.py").unlink()  # Its hook would keep the tests from being forked.
    process, _ = stalled(project, "test")
    test, daemon = map(int, (project.path / "stalled").read_text().split())
    psutil.Process(test).parents()[generations - 1].kill()
    eventually(lambda: not is_running(test) and not is_running(daemon))
    (project.path / "go").touch()
    ran = project.finish(process)
    assert (ran.status, ran.outcomes("test_stalls"), ran.verdicts["test_flaky"]) == (0, ["passed"], "flaky")


def test_a_test_that_always_kills_its_keeper_is_not_run_and_not_green(project):
    project.write("test_it.py", "import os, time\ndef test_a(): os.kill(os.getppid(), 9); time.sleep(600)")
    ran = project.jr("run")
    assert (ran.status, ran.verdicts) == (3, {"test_a": "not_run"})


def test_two_runs_share_a_workspace_but_not_an_output_folder(project):
    process, _ = stalled(project, "test")
    refused = project.jr("run")
    assert (refused.status, "give each run its own --out" in refused.text) == (2, True)
    assert project.jr("run", "--out", "other").status == 0
    (project.path / "go").touch()
    assert project.finish(process).status == 0
    assert '"runs":2' in project.jr("history", "show", "--json").stdout.replace(" ", "")


def test_a_closed_output_pipe_does_not_stop_the_run(project):
    reader, writer = os.pipe()
    os.close(reader)
    ran = project.jr("run", stdout=writer, stderr=writer)
    os.close(writer)
    assert (ran.status, ran.verdicts["test_flaky"]) == (0, "flaky")


def _on_small_disk(project, options, variable):
    """Run jr in a mount namespace of its own, where the folder `disk` is a tiny file system."""
    (project.path / "disk").mkdir()
    script = f'mount -t tmpfs -o {options} tmpfs disk && echo mounted && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *JR, "run"]
    env = project.env | ({"TMPDIR": str(project.path / "disk")} if variable else {})
    command += [] if variable else ["--out", "disk"]
    try:
        done = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True, timeout=300)
    except FileNotFoundError:
        unavailable("unshare is not installed")
    if "mounted" not in done.stdout:
        unavailable(f"cannot mount a small disk: {done.stderr}")
    assert "internal error" not in done.stderr
    return done


@pytest.mark.parametrize(("options", "cause"), [("size=64k", "No space left"), ("ro", "Read-only")])
def test_an_output_folder_that_cannot_be_written_is_named(project, options, cause):
    project.write("test_it.py", "def test_a(): print('x' * 1_000_000)")
    done = _on_small_disk(project, options, variable=False)
    assert done.returncode == 3
    assert cause in done.stdout + done.stderr


def test_a_full_temporary_disk_is_never_green(project):
    project.write("test_it.py", "def test_a():\n    while True: print('x' * 10_000)\ndef test_b(): assert False")
    assert _on_small_disk(project, "size=256k", variable=True).returncode in (1, 3)


def test_loopback_that_is_down_is_named(project):
    command = [require("unshare"), "--map-root-user", "--net", "sh", "-c", 'echo apart && exec "$@"', "sh", *JR, "run"]
    done = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True, timeout=300)
    if "apart" not in done.stdout:
        unavailable(f"cannot make a network namespace: {done.stderr}")
    assert done.returncode == 3
    assert "loopback" in done.stdout + done.stderr


def test_spaces_and_accents_work_in_the_c_locale(tmp_path):
    project = Project(tmp_path / "mon café $HOME")
    project.write("dé jà/test_é.py", "import os\ndef test_ü(): print('ß'); assert os.environ['JR_ATTEMPT'] == '2'")
    ran = project.jr("run", "dé jà", "--out", "ré sultats", env={"LC_ALL": "C", "LANG": "C"})
    assert (ran.status, ran.verdicts) == (0, {"test_ü": "flaky"}), ran.text
    assert "ß" in ran.log("test_ü")


def test_200_slots_fit_into_1024_open_files(project):
    import resource

    project.write(
        "test_it.py",
        """
        import fcntl, os, pytest

        @pytest.mark.parametrize("number", range(200))
        def test_meets_the_others(number):
            with open("gate") as gate:
                open(f"arrived/{number}", "w").close()
                fcntl.flock(gate, fcntl.LOCK_SH)
        """,
    )
    (project.path / "conftest.py").unlink()  # Its hook would have each slot start an interpreter.
    (project.path / "arrived").mkdir()
    with (project.path / "gate").open("w") as gate:
        import fcntl

        fcntl.flock(gate, fcntl.LOCK_EX)
        process = project.start(
            "run", "-j200", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        )
        eventually(lambda: len(os.listdir(project.path / "arrived")) == 200 or process.poll() is not None)
    ran = project.finish(process)
    assert (ran.status, set(ran.verdicts.values())) == (0, {"passed"})
