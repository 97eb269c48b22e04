"""Slots are forked from one collection only where they would share nothing that xdist's workers make for themselves."""

import os

import pytest

import jenkins_resilient
from jenkins_resilient.frameworks.pytest import shares

SUITE = """
import os, pytest
{prelude}
with open("/proc/self/stat") as stat:
    IMPORTED_IN = int(stat.read().split()[0])

@pytest.mark.parametrize("number", range(2))
def test_a(number, record_property):
    record_property("forked", IMPORTED_IN != os.getpid())
    record_property("value", {value})
"""
NATIVE_THREAD = """
import ctypes
libc = ctypes.CDLL(None)
libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
"""
PORT = "import socket\nwith socket.create_server(('127.0.0.1', 0)) as probe: PORT = probe.getsockname()[1]"


def seen(project, prelude, value):
    project.write("test_it.py", SUITE.format(prelude=prelude, value=value))
    ran = project.jr("run", "-j2")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["passed"] * 2), ran.text
    properties = [dict(test["attempts"][0]["properties"]) for test in ran.results["tests"]]
    return ran, [each["forked"] == "True" for each in properties], [each["value"] for each in properties]


@pytest.mark.parametrize(
    ("prelude", "cause"),
    [
        (NATIVE_THREAD, "a native thread"),
        ("DATA = open(__file__)", "test_it.py is left open"),
        ("import asyncio; LOOP = asyncio.new_event_loop()", "an event loop"),
        ("import socket; PAIR = socket.socketpair()", "a socket"),
        ("import subprocess; SERVER = subprocess.Popen(['sleep', '600'])", "a process is started"),
        ("import atexit; atexit.register(print)", "registers an exit handler"),
        ("import multiprocessing; LOCK = multiprocessing.Lock()", "shared memory"),
        ("SLOT = os.environ['JR_SLOT']", "reads JR_SLOT"),
    ],
)
def test_what_a_fork_would_lose_or_share_gives_each_slot_an_interpreter(project, prelude, cause):
    ran, forked, _ = seen(project, prelude, "None")
    assert (forked, cause in ran.text) == ([False, False], True), ran.text


@pytest.mark.parametrize(
    ("prelude", "value"),
    [
        ("import uuid; RUN = uuid.uuid4()", "RUN"),
        ("import random; NAME = random.random()", "NAME"),
        ("import random; DICE = random.Random()", "DICE.random()"),
        ("import numpy.random; DICE = numpy.random.default_rng()", "DICE.random()"),
        ("import tempfile; FOLDER = tempfile.TemporaryDirectory()", "FOLDER.name"),
        ("from library import SESSION", "SESSION"),
        ("from dice import DICE; NAME = DICE.random()", "NAME"),
    ],
)
def test_no_two_slots_have_the_same_random_value(project, prelude, value):
    project.write("site-packages/library.py", "import uuid; SESSION = str(uuid.uuid4())")
    project.write("site-packages/dice.py", "import random; DICE = random.Random()")
    project.env["PYTHONPATH"] = "site-packages"
    assert len(set(seen(project, prelude, value)[2])) == 2


def test_a_port_chosen_at_import_time_is_chosen_again_for_another_slot(project):
    assert seen(project, PORT, "PORT")[1] == [True, False]


@pytest.mark.parametrize(
    ("prelude", "value", "different"),
    [
        ("import numpy.random, scipy.linalg", "numpy.random.random()", 2),
        ("import numpy.random; numpy.random.seed(1)", "numpy.random.random()", 1),
        ("import random; random.seed(1)", "random.random()", 1),
        ("from library import DICE", "DICE.random()", 2),
        ("import logging; logging.basicConfig(filename='log')", "None", 1),
        ("import socket; socket.socket = None", "None", 1),
    ],
)
def test_forks_draw_afresh_unless_a_seed_was_given(project, prelude, value, different):
    project.write("site-packages/library.py", "import random; DICE = random.Random()")
    project.env["PYTHONPATH"] = "site-packages"
    ran, forked, values = seen(project, prelude, value)
    assert (forked, len(set(values))) == ([True, True], different), ran.text


def test_a_small_file_that_draws_at_import_time_stays_in_one_fork(project):
    project.write("test_many.py", "import pytest\n@pytest.mark.parametrize('n', range(9))\ndef test_b(n): pass")
    project.write("test_it.py", SUITE.format(prelude="import uuid; RUN = uuid.uuid4()", value="os.getpid()"))
    ran = project.jr("run", "-j2")
    first, second = (ran.tests[f"test_a[{number}]"]["attempts"][0]["properties"] for number in range(2))
    assert (first == second, dict(first)["forked"], "starts an interpreter" in ran.text) == (True, "True", False)


def test_session_hooks_stop_only_what_their_own_session_started(project):
    project.write(
        "conftest.py",
        """
        import os

        def pytest_sessionstart(session):
            session.home = "home-" + os.environ.get("PYTEST_XDIST_WORKER", "main")
            os.mkdir(session.home)

        def pytest_sessionfinish(session):
            os.rmdir(session.home)
        """,
    )
    assert seen(project, "", "None")[1] == [False, False]
    assert not list(project.path.glob("home-*"))


def test_the_slots_of_a_huge_suite_collect_only_their_own_files(project, monkeypatch):
    for number in range(20):
        test = f"def test_a(): assert os.environ['JR_ATTEMPT'] != '{int(number == 7)}'"
        project.write(f"test_{number}.py", f"import os\nos.system('printf x >> imported')\n{test}")
    monkeypatch.setattr(shares, "LEAST_TESTS", 20)
    monkeypatch.setattr(os, "environ", project.env)
    record = jenkins_resilient.run(cwd=project.path, jobs=2)
    assert (record.green, record.counts) == (True, {"passed": 19, "flaky": 1})
    # Once to list them, once for the first attempts, and one for its retry.
    assert len((project.path / "imported").read_text()) == 41
