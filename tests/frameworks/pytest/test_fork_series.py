"""Under `--isolation test`, quick tests are forked one after another within a job. No test may notice that."""

import pytest

from tests.support import Project

HEAD = """
import atexit, os, pathlib, signal, subprocess, time, pytest

STATE = []

@pytest.fixture(autouse=True)
def trace(request, tmp_path_factory):
    assert not STATE
    STATE.append(tmp_path_factory.mktemp("data", numbered=False))
    with open("parents", "a") as file:
        print(os.getppid(), file=file)
    print(f"this is {request.node.name}.")

def first():
    return os.environ["JR_ATTEMPT"] == "1"
"""
BODIES = {
    "leaves_with_0": "first() and os._exit(0)",
    "segfaults": "first() and os.kill(os.getpid(), signal.SIGSEGV)",
    "hangs": "first() and time.sleep(600)",
    "fails": "assert not first()",
    "skips": "pytest.skip('not today')",
    "dies_at_exit": "first() and atexit.register(os._exit, 7)",
    "leaks": "subprocess.run('setsid sleep 600 & echo $! > daemon', shell=True)",
    "finds_no_leak": "assert not os.path.exists('/proc/' + open('daemon').read().strip())",
    "leaves_a_file": "pathlib.Path(os.environ['JR_ARTIFACTS'], 'one.txt').write_text('1')",
    "leaves_another": "pathlib.Path(os.environ['JR_ARTIFACTS'], 'two.txt').write_text('2')",
}
PASSING = [f"test_{place}_{name}" for place in ("before", "just_before") for name in BODIES]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Each of those tests comes after some that pass, so that it is in the middle of a series."""
    project = Project(tmp_path_factory.mktemp("series"))
    tests = (
        f"def test_before_{name}(): pass\ndef test_just_before_{name}(): pass\ndef test_{name}(): {body}\n"
        for name, body in BODIES.items()
    )
    project.write("test_it.py", HEAD + "".join(tests))
    project.write("jr.toml", "[[rule]]\ntests = '*::test_hangs'\ntimeout = 3")
    return project


@pytest.fixture(scope="module")
def ran(project):
    return project.jr("run", "-j1", "--isolation", "test")


def test_whatever_ends_a_fork_is_charged_to_its_own_test(ran):
    assert {name: ran.outcomes(name) for name in ran.tests if ran.outcomes(name) != ["passed"]} == {
        "test_leaves_with_0": ["crashed", "passed"],
        "test_segfaults": ["crashed", "passed"],
        "test_hangs": ["timed_out", "passed"],
        "test_fails": ["failed", "passed"],
        "test_skips": ["skipped"],
        "test_dies_at_exit": ["crashed", "passed"],
    }
    assert (ran.status, len(ran.tests)) == (0, 3 * len(BODIES))
    assert "SIGSEGV" in ran.tests["test_segfaults"]["attempts"][0]["message"]


def test_each_fork_has_its_own_output_and_files(ran):
    assert all(ran.log(name).count("this is") == ran.log(name).count(f"this is {name}.") == 1 for name in PASSING)
    assert [list(ran.files(name)) for name in ("test_leaves_a_file", "test_leaves_another")] == [
        ["one.txt"],
        ["two.txt"],
    ]


def test_tests_that_pass_do_share_a_job(project, ran):
    parents = (project.path / "parents").read_text().split()
    assert len(set(parents[:3])) == 1 < len(set(parents))
