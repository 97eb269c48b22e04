"""Which tests share a process, and how retries are kept apart from what went before."""

import json
from collections import defaultdict

import pytest

CONFTEST = """
    import json, os, pytest

    IMPORTED_IN = os.getpid()

    @pytest.fixture(autouse=True)
    def trace(request, tmp_path):
        facts = dict(test=request.node.name, pid=os.getpid(), fresh=IMPORTED_IN == os.getpid(), tmp=str(tmp_path))
        with open("trace", "a") as file:
            file.write(json.dumps(facts) + "\\n")
"""


def trace(project):
    return [json.loads(line) for line in (project.path / "trace").read_text().splitlines()]


def groups(project):
    by_process = defaultdict(list)
    for line in trace(project):
        by_process[line["pid"]].append(line["test"])
    return sorted(by_process.values())


@pytest.fixture
def project(project):
    project.write("conftest.py", CONFTEST)
    return project


@pytest.mark.parametrize(
    ("isolation", "expected"),
    [
        ("test", [["test_a"], ["test_b"], ["test_c"], ["test_d"]]),
        ("file", [["test_a", "test_b", "test_c"], ["test_d"]]),
        ("auto", [["test_a", "test_b", "test_c", "test_d"]]),
    ],
)
def test_each_mode_groups_tests_as_it_says(project, isolation, expected):
    project.write("test_one.py", "def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass")
    project.write("test_two.py", "def test_d(): pass")
    ran = project.jr("run", "-j1", "--isolation", isolation)
    assert ran.status == 0, ran.text
    assert groups(project) == expected
    assert {line["fresh"] for line in trace(project)} == {isolation != "test"}


def test_isolated_tests_are_forks_of_one_session_whose_hooks_run_once(project):
    hooks = "\n    def pytest_sessionstart(): print(1, file=open('starts', 'a'))\n"
    project.write("conftest.py", CONFTEST + hooks)
    project.write("test_it.py", "def test_a(): pass\ndef test_b(): assert False\ndef test_c(): pass")
    ran = project.jr("run", "--isolation", "test", "--attempts", "1")
    assert (ran.status, len(groups(project)), (project.path / "starts").read_text()) == (1, 3, "1\n")


def test_a_hook_that_gates_on_what_isolated_tests_did_sees_it(project):
    project.write("conftest.py", "import os\ndef pytest_sessionfinish(session): session.exitstatus = hasattr(os, 'x')")
    project.write("test_it.py", "import os\ndef test_a(): pass\ndef test_b(): os.x = 1")
    ran = project.jr("run", "--isolation", "test")
    assert (ran.status, "each test has a session of its own" in ran.text) == (1, True), ran.text


def test_a_rule_gives_single_tests_a_process(project):
    project.write("jr.toml", '[[rule]]\ntests = "*::test_b"\nisolation = "test"')
    project.write("test_it.py", "def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass")
    assert project.jr("run", "-j1").status == 0
    assert groups(project) == [["test_a", "test_c"], ["test_b"]]


def test_a_session_goes_on_after_failures_and_is_replaced_after_a_crash(project):
    project.write(
        "test_it.py",
        """
        import os, pytest
        first = lambda: os.environ["JR_ATTEMPT"] == "1"

        @pytest.fixture
        def bad_teardown():
            yield
            assert not first()

        def test_a(): assert not first()
        def test_b(bad_teardown): pass
        def test_c(): first() and os._exit(0)
        def test_d(): pass
        """,
    )
    project.write("jr.toml", "[[rule]]\nexamine = false")
    ran = project.jr("run", "-j1")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["flaky", "flaky", "flaky", "passed"]), ran.text
    assert {("test_a", "test_b", "test_c"), ("test_d",)} < set(map(tuple, groups(project)))


def test_each_retry_has_an_interpreter_and_new_folders(project):
    project.write(
        "test_it.py",
        """
        import os, pathlib, tempfile

        def test_a():
            litter = pathlib.Path(tempfile.gettempdir(), "litter")
            if litter.exists():
                os._exit(1)
            litter.touch()
            assert os.environ["JR_ATTEMPT"] == "4"
        """,
    )
    (project.path / "tmp").mkdir()
    ran = project.jr("run", "--attempts", "5", env={"TMPDIR": str(project.path / "tmp")})
    assert ran.outcomes("test_a") == ["failed", "failed", "failed", "passed"]
    assert [line["fresh"] for line in trace(project)] == [True] * 4
    assert len({line["tmp"] for line in trace(project)}) == 4
    assert [path.name for path in (project.path / "tmp").iterdir()] == ["litter"]


def test_an_attempt_number_read_at_import_time_is_the_attempts_own(project):
    project.write("test_it.py", "import os\nATTEMPT = os.environ['JR_ATTEMPT']\ndef test_a(): assert ATTEMPT == '2'")
    assert project.jr("run", "--attempts", "3").outcomes("test_a") == ["failed", "passed"]


RANDOM_PARAMETERS = """
    import os, uuid, pytest

    @pytest.mark.parametrize("token", [uuid.uuid4().hex for _ in range(4)])
    def test_a(token): assert os.environ["JR_ATTEMPT"] == "2"
"""


@pytest.mark.parametrize("slots", ["-j1", "-j2"])
def test_random_parameters_all_run_in_one_process_and_no_other_stands_in_for_them(project, slots):
    project.write("test_it.py", RANDOM_PARAMETERS)
    ran = project.jr("run", slots)
    assert (ran.status, list(map(len, groups(project))), list(ran.verdicts.values())) == (1, [4], ["failed"] * 4)


@pytest.mark.parametrize("ids", ["['alice', 'bob']", "['user0', 'user1']", "lambda user: user[0]"])
def test_an_id_that_the_user_named_is_trusted_whatever_its_value(project, ids):
    project.write(
        "test_it.py",
        f"""
        import os, uuid, pytest

        @pytest.mark.parametrize("user", [(name, uuid.uuid4()) for name in ("alice", "bob")], ids={ids})
        def test_a(user): assert os.environ["JR_ATTEMPT"] == "2"
        """,
    )
    ran = project.jr("run", "-j2")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["flaky"] * 2), ran.text


@pytest.mark.parametrize(
    "values",
    ["[(name, datetime.now()) for name in 'ab']", "[lambda: min, lambda: max]", "[(1,), (1,)]"],
    ids=["times", "lambdas", "equals"],
)
def test_numbered_parameters_that_are_hard_to_tell_apart_are_still_retried(project, values):
    project.write(
        "test_it.py",
        f"""
        import os, pytest
        from datetime import datetime

        @pytest.mark.parametrize("value", {values})
        def test_a(value): assert os.environ["JR_ATTEMPT"] != "1"
        """,
    )
    assert list(project.jr("run", "-j2").verdicts.values()) == ["flaky"] * 2


def test_under_file_isolation_the_whole_file_is_retried(project):
    project.write(
        "test_it.py",
        """
        import os
        steps = []

        def test_a(): steps.append("a")
        def test_b(): assert steps == ["a"] and os.environ["JR_ATTEMPT"] == "2"
        """,
    )
    ran = project.jr("run", "--isolation", "file")
    assert (ran.status, ran.verdicts) == (0, {"test_a": "passed", "test_b": "flaky"})
    assert groups(project) == [["test_a", "test_b"]] * 2


BUILDING = """
    import os
    steps = []

    def test_a(): steps.append("a")
    def test_b(): assert steps == ["a"]; steps.append("b")
    def test_c():
        assert steps == ["a", "b"]
        assert not os.environ.get("FLAKE") or os.environ["JR_ATTEMPT"] != "1"
"""


def test_tests_that_need_earlier_ones_pass_with_their_file_which_then_stays_together(project):
    project.write("test_it.py", BUILDING)
    ran = project.jr("run", "-j3")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["passed", "flaky", "flaky"]), ran.text
    (project.path / "trace").unlink()
    assert project.jr("run", "-j3").status == 0
    assert groups(project) == [["test_a", "test_b", "test_c"]]


def test_a_flake_that_needs_earlier_tests_is_retried_after_them(project):
    project.write("test_it.py", BUILDING)
    ran = project.jr("run", "-j1", env={"FLAKE": "1"})
    assert (ran.status, ran.verdicts) == (0, {"test_a": "passed", "test_b": "passed", "test_c": "flaky"})


def test_a_shard_borrows_the_earlier_tests_that_another_shard_has(project):
    project.write("test_it.py", BUILDING)
    project.jr("plan", "--shards", "3")
    for shard in "123":
        assert project.jr("run", "--plan", "plan.json", "--shard", shard, "--out", shard).status == 0
    assert project.jr("merge", "--plan", "plan.json", *"123").status == 0


COLLIDING = """
    import os, pathlib, time, pytest

    @pytest.mark.port
    @pytest.mark.parametrize("me, other", [("a", "b"), ("b", "a")], ids=["a", "b"])
    def test_uses(me, other):
        pathlib.Path(me).touch()
        try:
            deadline = time.monotonic() + float(os.environ["PATIENCE"]) * (os.environ["JR_ATTEMPT"] == "1")
            while not pathlib.Path(other).exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            if pathlib.Path(other).exists():
                pathlib.Path(f"{me} saw").touch()
                while not pathlib.Path(f"{other} saw").exists():
                    time.sleep(0.01)
                pytest.fail("collided")
        finally:
            pathlib.Path(me).unlink()
"""


def test_tests_that_collide_only_in_parallel_pass_when_retried_alone(project):
    project.write("test_it.py", COLLIDING)
    ran = project.jr("run", "-j2", env={"PATIENCE": "100"})
    assert (ran.status, list(ran.verdicts.values())) == (0, ["flaky", "flaky"])


def test_a_lock_keeps_tests_from_overlapping(project):
    project.write("test_it.py", COLLIDING)
    project.write("jr.toml", '[[rule]]\nmarker = "port"\nlock = "port"\n[[rule]]\ntests = "typo"')
    ran = project.jr("run", "-j2", env={"PATIENCE": "0.3"})
    assert (ran.status, list(ran.verdicts.values())) == (0, ["passed", "passed"])
    assert "rule 2 of jr.toml matches no test" in ran.text


def test_the_furthest_failure_is_reported_and_differing_ones_are_marked(project):
    project.write(
        "test_it.py",
        """
        import os

        def test_a():
            assert os.environ["JR_ATTEMPT"] == "2", "early"
            assert False, "late"
        """,
    )
    ran = project.jr("run", "--attempts", "3")
    assert "late" in ran.junit.find(".//failure").get("message")
    assert len(ran.junit.findall(".//rerunFailure")) == 2
    assert "different points" in ran.text
    assert ["AssertionError: early" in ran.log("test_a", number) for number in (1, 2, 3)] == [True, False, True]


def test_what_is_set_up_at_import_time_does_not_disturb_jr(project):
    project.write(
        "test_it.py",
        """
        import socket, tempfile
        socket.setdefaulttimeout(0.001)
        kept = [tempfile.TemporaryDirectory()]

        def test_a(): kept.append(tempfile.TemporaryDirectory())
        """,
    )
    (project.path / "tmp").mkdir()
    assert project.jr("run", env={"TMPDIR": str(project.path / "tmp")}).status == 0
    assert not list((project.path / "tmp").iterdir())


def test_quick_tests_taken_in_a_batch_each_run_once_whatever_happens_among_them(project):
    project.write(
        "test_it.py",
        """
        import os, time, pytest

        @pytest.mark.parametrize("number", range(400))
        def test_a(number):
            if os.environ["JR_ATTEMPT"] == "1":
                time.sleep(0.15 * (number % 90 == 50))
                assert number != 130
                if number == 270:
                    os._exit(0)
        """,
    )
    project.write("jr.toml", "[[rule]]\nexamine = false")
    ran = project.jr("run", "-j2")
    flaky = [name for name, verdict in ran.verdicts.items() if verdict != "passed"]
    assert (ran.status, flaky) == (0, ["test_a[130]", "test_a[270]"])
    assert sorted(line["test"] for line in trace(project)) == sorted([*ran.verdicts, *flaky])


def test_a_forked_test_can_itself_fork_beside_threads(project):
    project.write(
        "test_it.py",
        """
        import multiprocessing, threading, pytest

        def child():
            assert threading.active_count() == 1

        @pytest.mark.parametrize("number", range(60))
        def test_a(number):
            if number % 20 == 19:
                threading.Thread(target=threading.Event().wait).start()
                process = multiprocessing.get_context("fork").Process(target=child)
                process.start()
                process.join()
                assert process.exitcode == 0
        """,
    )
    ran = project.jr("run", "-j1", "--isolation", "test")
    assert (ran.status, set(ran.verdicts.values())) == (0, {"passed"})
    assert len(trace(project)) == 60
