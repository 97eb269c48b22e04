"""Every way in which a test can end.

>>> 1 + 1
2
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
import unittest
import uuid
from pathlib import Path

import pytest

FIRST = lambda: os.environ["JR_ATTEMPT"] == "1"  # noqa: E731


def test_passes():
    assert os.environ["JR_SLOT"].isdigit()


def test_segfaults():
    ctypes.string_at(0)


def test_is_killed():
    os.kill(os.getpid(), signal.SIGKILL)


def test_exits_with_zero():
    os._exit(0)


def test_calls_sys_exit():
    sys.exit(0)


def test_raises_keyboard_interrupt():
    raise KeyboardInterrupt


def test_forks_a_child_that_passes_while_it_fails():
    if child := os.fork():
        os.waitpid(child, 0)
        pytest.fail("the parent fails")


@pytest.mark.hangs
def test_hangs(request):
    request.addfinalizer(Path("torn-down").touch)
    time.sleep(600)


@pytest.mark.hangs
def test_hangs_with_signals_blocked():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(600)


def test_leaks_children():
    stubborn = "trap '' TERM; exec sleep 600"
    children = [subprocess.Popen(["sh", "-c", stubborn], start_new_session=new, env={}) for new in (False, True)]
    Path("leaked").write_text(" ".join(str(child.pid) for child in children))


def test_leaks_a_thread():
    threading.Thread(target=time.sleep, args=(600,)).start()


def _fixtures(scope):
    @pytest.fixture(scope=scope, name=f"bad_setup_{scope}")
    def bad_setup():
        raise RuntimeError("setup")

    @pytest.fixture(scope=scope, name=f"bad_teardown_{scope}")
    def bad_teardown():
        yield
        raise RuntimeError("teardown")

    return bad_setup, bad_teardown


SCOPES = ["function", "class", "module", "session"]
for _scope in SCOPES:
    globals()[f"setup_{_scope}_fixture"], globals()[f"teardown_{_scope}_fixture"] = _fixtures(_scope)


class TestScopes:
    @pytest.fixture
    def bad_setup(self, request, scope):
        request.getfixturevalue(f"bad_setup_{scope}")

    @pytest.mark.parametrize("scope", SCOPES)
    def test_setup_error(self, bad_setup, scope):
        pass

    @pytest.mark.parametrize("scope", SCOPES)
    def test_teardown_error(self, request, scope):
        request.getfixturevalue(f"bad_teardown_{scope}")


class Classic(unittest.TestCase):
    def test_subtest_fails(self):
        for number in range(3):
            with self.subTest(number):
                self.assertNotEqual(number, 1)

    @unittest.expectedFailure
    def test_unexpected_success(self):
        pass


class Asynchronous(unittest.IsolatedAsyncioTestCase):
    async def test_awaits(self):
        self.assertIsNotNone(self)


@pytest.mark.xfail(reason="known")
def test_xfails():
    raise ValueError


@pytest.mark.xfail
def test_xpasses():
    pass


@pytest.mark.xfail(strict=True)
def test_xpasses_strictly():
    pass


@pytest.mark.skip(reason="not today")
def test_skipped():
    pass


def test_skips_on_retry():
    assert not FIRST()
    pytest.skip("gone")


def test_races():
    if FIRST():
        print("WARNING: DATA RACE")
        pytest.fail("raced")


@pytest.mark.parametrize("text", ['it\'s "quoted"', "two\nlines", "$(touch pwned)", "a::b]", "é ☃"])
def test_odd_id(text):
    pass


@pytest.mark.parametrize("token", [uuid.uuid4().hex])
def test_random_id(token):
    pass


def test_writes_much():
    for _ in range(100):
        os.write(1, (b"x" * 1023 + b"\n") * 1024)


def test_writes_garbage():
    os.write(1, b"nul \0 colour \x1b[31m invalid \xff\xfe ]]>\n")
    print("surrogate \ud800")
    raise ValueError("nul \0 colour \x1b[31m surrogate \ud800")


def test_reads_stdin():
    sys.stdin.read()


def test_captures(capsys, caplog):
    print("heard")
    assert capsys.readouterr().out == "heard\n"


def test_captures_descriptors(capfd):
    os.write(1, b"heard")
    assert capfd.readouterr().out == "heard"
