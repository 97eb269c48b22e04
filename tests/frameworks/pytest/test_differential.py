"""Suites built at random from awkward ingredients have the same colour, results and order under jr and plain pytest."""

import os
import subprocess
import sys
from random import Random

import pytest
from lxml import etree

PRELUDE = """
import atexit, ctypes, io, logging, os, sys, threading, unittest, warnings, pytest
state, threads, go = [], [], threading.Event()
"""
CONFTEST = """
import os, pytest
marks = []

@pytest.fixture
def marked(): return marks

@pytest.fixture(scope="session")
def ids():
    issued = []
    yield issued
    assert len(issued) == len(set(issued))

@pytest.fixture(scope="module", params=[1, 2])
def balance(request):
    entries = []
    yield entries
    assert sum(entries) == 0

@pytest.fixture
def unclosed(): return open(__file__)

def note(*words):
    with open(f"order-{os.environ.get('PYTEST_XDIST_WORKER', 'plain')}", "a") as order:
        print(*words, file=order)

@pytest.fixture(scope="session", params=["postgres", "mysql"])
def server(request): note("starts", request.param)

def pytest_runtest_call(item): note(item.nodeid)
"""
HOOKS = [
    "",
    "",
    "def pytest_sessionfinish(session):\n    if marks: session.exitstatus = 1",
    "def pytest_unconfigure():\n    assert not marks",
    "def pytest_collection_modifyitems(items):\n    items.sort(key=lambda item: item.path.name, reverse=True)",
    "def pytest_collection_modifyitems(items):\n    items.sort(key=lambda item: item.name)",
    "def pytest_sessionfinish(session, exitstatus):\n    note('ends', int(exitstatus), session.testscollected)",
    "import sys\ncaptured = sys.stderr\ndef pytest_unconfigure():\n    print('late', file=captured)",
    "def pytest_terminal_summary(terminalreporter):\n    assert not terminalreporter.stats.get('skipped')",
    "import threading, time\nthreading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
]
HARMLESS = [
    "def test_{n}(): pass",
    "def test_{n}(capsys): print('x'); assert capsys.readouterr().out == 'x\\n'",
    "def test_{n}(caplog): logging.warning('x'); assert caplog.messages == ['x']",
    "def test_{n}(tmp_path): assert not list(tmp_path.iterdir())",
    "def test_{n}a(): state.append({n})\ndef test_{n}b(): assert {n} in state",
    "def test_{n}(ids): ids.append({n})",
    "def test_{n}(balance): balance += [1, -1]",
    "@pytest.mark.xfail\ndef test_{n}(): 1 / 0",
    "@pytest.mark.parametrize('v', [0, 'é', None])\ndef test_{n}(v): pass",
    "def test_{n}(): assert 'PYTEST_XDIST_WORKER' not in os.environ",
    "class Test{n}(unittest.TestCase):\n    def test_a(self): pass\n    @unittest.skip('no')\n    def test_b(self): 0",
    "def test_{n}(): pytest.skip()",
    "def test_{n}(): io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8').detach()",
    "def test_{n}(server): pass",
    "def test_{n}(server): pass",
    "@pytest.mark.parametrize('v', [os.urandom(8), object()], ids=['a', 'b'])\ndef test_{n}(v): pass",
    "PID = os.getpid()\ndef test_{n}(): assert PID == os.getpid()",
]
AWKWARD = [
    "def test_{n}(): assert False",
    "@pytest.mark.xfail(strict=True)\ndef test_{n}(): pass",
    "def test_{n}a(ids): ids.append(0)\ndef test_{n}b(ids): ids.append(0)",
    "def test_{n}a(balance): balance.append(1)\ndef test_{n}b(balance): pass",
    "def test_{n}(marked): marked.append(1)",
    "def test_{n}(unclosed): pass",
    "def test_{n}(): warnings.warn('old', DeprecationWarning)",
    "def test_{n}(request): request.config.add_cleanup(lambda: 1 / 0)",
    "def test_{n}(): atexit.register(ctypes.string_at, 0)",
    "def test_{n}(): sys.stdin.read()",
    "def test_{n}a(): threads.append(threading.Thread(target=lambda: go.wait() / 0)); threads[-1].start()\n"
    "def test_{n}b(): go.set(); [thread.join() for thread in threads]; go.clear()",
]


def results(file):
    cases = etree.parse(str(file)).iter("testcase")
    return {(case.get("classname"), case.get("name")): {child.tag for child in case} for case in cases}


def taken(project, worker):
    """What a process has noted, in order."""
    file = project.path / f"order-{worker}"
    lines = file.read_text().splitlines()
    file.unlink()
    return lines


def test_each_of_several_slots_keeps_pytests_order(project):
    project.write("conftest.py", CONFTEST)
    for file in range(8):
        project.write(f"test_{file}.py", "import time\ndef test_a(server): time.sleep(0.02)\ndef test_b(): pass")
    subprocess.run([sys.executable, "-m", "pytest"], cwd=project.path, env=project.env, capture_output=True, check=True)
    order = taken(project, "plain")
    assert project.jr("run", "-j2").status == 0
    slots = [taken(project, worker) for worker in ("gw0", "gw1")]
    assert all(lines == sorted(set(lines), key=order.index) for lines in slots)
    assert set(order) == {*slots[0], *slots[1]}


@pytest.mark.parametrize("seed", range(int(os.environ.get("JR_TEST_SUITES", "16"))))
def test_a_run_without_options_agrees_with_plain_pytest(project, seed):
    random = Random(seed)
    tests = random.choices(HARMLESS, k=6) + random.sample(AWKWARD, random.choice([0, 1, 1]))
    random.shuffle(tests)
    for file in range(2):
        bodies = (test.format(n=number) for number, test in enumerate(tests) if number % 2 == file)
        # pytest would let an xfail test that comes last swallow a failed teardown, which jr does not.
        project.write(f"test_{file}.py", PRELUDE + "\n".join(bodies) + "\ndef test_last(): pass")
    project.write("conftest.py", CONFTEST + random.choice(HOOKS))
    args = random.choice([[], ["-W", "error"], ["-W", "error"], ["--capture=sys"]])
    plain = [sys.executable, "-m", "pytest", "--junitxml=plain.xml", *args]
    status = subprocess.run(plain, cwd=project.path, env=project.env, capture_output=True).returncode
    order = taken(project, "plain")
    ran = project.jr("run", "--", *args)
    ours = taken(project, "plain")
    # Only after a failure may anything follow.
    assert (ours[: len(order)] if status else ours) == order
    assert ran.status == int(status != 0), ran.text
    if status == 0:
        ours = results(ran.out / "junit.xml")
        theirs = results(project.path / "plain.xml")
        assert {name: "skipped" in tags for name, tags in ours.items()} == {
            name: "skipped" in tags for name, tags in theirs.items()
        }
        assert "flaky" not in ran.verdicts.values()
