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


@pytest.fixture(params=["forked", "spawned"])
def either(request, project):
    """Both ways of starting a job; a live thread forces the one that Windows and macOS use."""
    if request.param == "spawned":
        thread = "\n    import threading, time; threading.Thread(target=time.sleep, args=(600,)).start()\n"
        project.write("conftest.py", CONFTEST + thread)
    project.spawned = request.param == "spawned"
    return project


@pytest.mark.parametrize(
    ("isolation", "expected"),
    [
        ("test", [["test_a"], ["test_b"], ["test_c"], ["test_d"]]),
        ("auto", [["test_a", "test_c"], ["test_b"], ["test_d"]]),
        ("file", [["test_a", "test_b", "test_c"], ["test_d"]]),
        ("worker", [["test_a", "test_b", "test_c", "test_d"]]),
    ],
)
def test_each_mode_groups_tests_as_it_says(either, isolation, expected):
    either.write(
        "test_one.py",
        """
        import time, pytest

        @pytest.fixture(scope="module")
        def costly():
            time.sleep(0.1)

        def test_a(costly): pass
        def test_b(): pass
        def test_c(costly): pass
        """,
    )
    either.write("test_two.py", "def test_d(): pass")
    # Without tmp_path, whose factory is a shared fixture that a busy machine could make look costly.
    conftest = either.path / "conftest.py"
    conftest.write_text(conftest.read_text().replace(", tmp_path)", ")").replace("str(tmp_path)", "None"))
    ran = either.jr("run", "-j1", "--isolation", isolation)
    assert ran.status == 0, ran.text
    assert groups(either) == expected
    assert ran.text.count("starting an interpreter for each job") == either.spawned


def test_a_failure_ends_the_sharing_of_a_process(project):
    project.write(
        "test_it.py",
        """
        import os, time, pytest

        @pytest.fixture(scope="session")
        def costly():
            time.sleep(0.1)
            yield
            with open("torn-down", "a") as file:
                file.write("x")

        @pytest.fixture
        def bad_teardown():
            yield
            assert os.environ["JR_ATTEMPT"] != "1"

        def test_a(costly): pass
        def test_b(costly): assert os.environ["JR_ATTEMPT"] != "1"
        def test_c(costly, bad_teardown): pass
        def test_d(costly): pass
        def test_e(request): request.getfixturevalue("costly")
        def test_f(request): request.getfixturevalue("costly")
        """,
    )
    ran = project.jr("run", "-j1")
    assert (ran.status, ran.verdicts["test_b"], ran.verdicts["test_c"]) == (0, "flaky", "flaky")
    assert groups(project) == [
        ["test_a", "test_b"],
        ["test_b"],
        ["test_c"],
        ["test_c"],
        ["test_d"],
        ["test_e", "test_f"],
    ]
    assert (project.path / "torn-down").read_text() == "x" * 6


def test_later_retries_start_an_interpreter_and_each_has_new_folders(project):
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
    assert [line["fresh"] for line in trace(project)] == [False, False, True, True]
    assert len({line["tmp"] for line in trace(project)}) == 4
    assert [path.name for path in (project.path / "tmp").iterdir()] == ["litter"]


def test_an_attempt_number_read_at_import_time_is_the_attempts_own(project):
    project.write("test_it.py", "import os\nATTEMPT = os.environ['JR_ATTEMPT']\ndef test_a(): assert ATTEMPT == '2'")
    assert project.jr("run", "--attempts", "3").outcomes("test_a") == ["failed", "passed"]


def test_a_test_whose_id_does_not_reappear_is_retried_in_a_fork(project):
    project.write(
        "test_it.py",
        """
        import os, uuid, pytest

        @pytest.mark.parametrize("token", [uuid.uuid4().hex])
        def test_a(token): assert os.environ["JR_ATTEMPT"] == "2"
        """,
    )
    ran = project.jr("run")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["flaky"])
    assert len({line["test"] for line in trace(project)}) == 1


def test_without_forking_another_random_parameter_is_no_retry(project):
    project.write(
        "test_it.py",
        """
        import os, threading, time, uuid, pytest
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()

        @pytest.mark.parametrize("token", [uuid.uuid4().hex])
        def test_a(token): assert os.environ["JR_ATTEMPT"] == "2"
        """,
    )
    ran = project.jr("run")
    (test,) = ran.results["tests"]
    assert (ran.status, test["verdict"], len(test["attempts"])) == (1, "failed", 1)
    assert "could not be retried" in test["note"]


def test_under_file_isolation_the_whole_file_is_retried(either):
    either.write(
        "test_it.py",
        """
        import os
        steps = []

        def test_a(): steps.append("a")
        def test_b(): assert steps == ["a"] and os.environ["JR_ATTEMPT"] == "2"
        """,
    )
    ran = either.jr("run", "--isolation", "file")
    assert (ran.status, ran.verdicts) == (0, {"test_a": "passed", "test_b": "flaky"})
    assert groups(either) == [["test_a", "test_b"]] * 2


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


def test_a_connection_opened_at_import_is_not_shared(project):
    project.write(
        "test_it.py",
        """
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(server.getsockname())

        def test_a(): pass
        """,
    )
    ran = project.jr("run")
    assert (ran.status, trace(project)[0]["fresh"]) == (0, True)
    assert "left a connection open" in ran.text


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


def test_what_is_set_up_at_import_time_does_not_disturb_forks(project):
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
    ran = project.jr("run", "-j2", "--isolation", "worker")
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
            assert threading.current_thread().native_id == threading.get_native_id()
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
