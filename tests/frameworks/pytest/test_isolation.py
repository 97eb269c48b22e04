"""Which tests share a process, and how retries are kept apart from what went before."""

import json
from collections import defaultdict

import pytest

CONFTEST = """
    import json, os, pytest

    with open("/proc/self/stat") as stat:
        IMPORTED_IN = int(stat.read().split()[0])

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
        thread = "\n    import threading, time; threading.Thread(target=time.sleep, args=(600,), daemon=True).start()\n"
        project.write("conftest.py", CONFTEST + thread)
    project.spawned = request.param == "spawned"
    return project


@pytest.mark.parametrize(
    ("isolation", "expected"),
    [
        ("test", [["test_a"], ["test_b"], ["test_c"], ["test_d"]]),
        ("file", [["test_a", "test_b", "test_c"], ["test_d"]]),
        ("auto", [["test_a", "test_b", "test_c", "test_d"]]),
    ],
)
def test_each_mode_groups_tests_as_it_says(either, isolation, expected):
    either.write("test_one.py", "def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass")
    either.write("test_two.py", "def test_d(): pass")
    ran = either.jr("run", "-j1", "--isolation", isolation)
    assert ran.status == 0, ran.text
    assert groups(either) == expected
    assert {line["fresh"] for line in trace(either)} == {either.spawned}
    assert ran.text.count("starting an interpreter for each job") == (either.spawned and isolation != "auto")


def test_a_rule_gives_single_tests_a_process(project):
    project.write("jr.toml", '[[rule]]\ntests = "*::test_b"\nisolation = "test"')
    project.write("test_it.py", "def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass")
    assert project.jr("run", "-j1").status == 0
    assert groups(project) == [["test_a", "test_c"], ["test_b"]]


def test_a_session_goes_on_after_failures_and_is_replaced_after_a_crash(either):
    either.write(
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
    either.write("jr.toml", "[[rule]]\nexamine = false")
    ran = either.jr("run", "-j1")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["flaky", "flaky", "flaky", "passed"]), ran.text
    assert groups(either) == [["test_a"], ["test_a", "test_b", "test_c"], ["test_b"], ["test_c"], ["test_d"]]


SPOILING = """
    import os, socket, pytest
    spoiled = []

    @pytest.fixture(scope="session", autouse=True)
    def port():
        with socket.socket(socket.AF_UNIX) as held:
            held.bind("\\0" + os.getcwd()[-90:] + os.environ["JR_SLOT"])
            yield

    def test_spoils(): spoiled.append(True)

    @pytest.mark.parametrize("number", range(30))
    def test_later(number): assert not ({})
"""


def test_a_spoiled_session_is_replaced(either):
    either.write("test_it.py", SPOILING.format("spoiled"))
    ran = either.jr("run", "-j1")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["passed", *["flaky"] * 5, *["passed"] * 25]), ran.text
    assert "seems spoiled" in ran.text
    assert all(test["attempts"][0]["spoiled"] for test in ran.tests.values() if test["verdict"] == "flaky")


def test_a_session_in_which_tests_really_fail_is_kept(project):
    project.write("test_it.py", SPOILING.format("True"))
    ran = project.jr("run", "-j1")
    assert (ran.status, "seems spoiled" in ran.text) == (1, False)
    assert max(map(len, groups(project))) == 31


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


RANDOM_PARAMETERS = """
    import os, uuid, pytest

    @pytest.mark.parametrize("token", [uuid.uuid4().hex for _ in range(4)])
    def test_a(token): assert os.environ["JR_ATTEMPT"] == "2"
"""


def test_a_test_whose_id_does_not_reappear_runs_and_is_retried_in_a_fork(project):
    project.write("test_it.py", RANDOM_PARAMETERS)
    ran = project.jr("run", "-j2")
    assert (ran.status, list(ran.verdicts.values())) == (0, ["flaky"] * 4), ran.text
    assert {line["test"] for line in trace(project)} == set(ran.verdicts)


@pytest.mark.parametrize("either", ["spawned"], indirect=True)
def test_without_forking_a_random_parameter_runs_where_it_was_drawn_and_is_not_retried(either):
    either.write("test_it.py", RANDOM_PARAMETERS)
    ran = either.jr("run", "-j2")
    assert (ran.status, groups(either)) == (1, [list(ran.verdicts)])
    assert all("could not be retried" in test["note"] for test in ran.results["tests"])


def test_a_parameter_that_holds_the_time_runs_in_any_session(either):
    either.write(
        "test_it.py",
        """
        import datetime, pytest

        @pytest.mark.parametrize("event", [(name, datetime.datetime.now()) for name in "abcd"])
        def test_a(event): pass
        """,
    )
    assert list(either.jr("run", "-j2").verdicts.values()) == ["passed"] * 4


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


BUILDING = """
    import os
    steps = []

    def test_a(): steps.append("a")
    def test_b(): assert steps == ["a"]; steps.append("b")
    def test_c():
        assert steps == ["a", "b"]
        assert not os.environ.get("FLAKE") or os.environ["JR_ATTEMPT"] != "1"
"""


def test_tests_that_need_earlier_ones_pass_and_their_file_stays_together(either):
    either.write("test_it.py", BUILDING)
    ran = either.jr("run", "-j3", "--fail-on-flaky")
    assert (ran.status, set(ran.verdicts.values())) == (0, {"passed"}), ran.text
    assert "test_it.py::test_c: it needs the earlier tests of its file" in ran.text
    (either.path / "trace").unlink()
    assert either.jr("run", "-j3").status == 0
    assert groups(either) == [["test_a", "test_b", "test_c"]]


def test_a_flake_that_needs_earlier_tests_is_retried_after_them(project):
    project.write("test_it.py", BUILDING)
    ran = project.jr("run", "-j1", env={"FLAKE": "1"})
    assert (ran.status, ran.verdicts) == (0, {"test_a": "passed", "test_b": "passed", "test_c": "flaky"})


def test_a_flake_at_the_head_of_a_chain_fails_none_of_its_followers(project):
    project.write(
        "test_it.py", BUILDING.replace("def test_a():", "def test_a(): assert os.environ['JR_ATTEMPT'] != '1';")
    )
    ran = project.jr("run", "-j1")
    assert (ran.status, ran.verdicts) == (0, {"test_a": "flaky", "test_b": "passed", "test_c": "passed"}), ran.text


def test_a_test_that_needs_an_earlier_file_passes_and_then_stays_with_it(project):
    project.write("units.py", "known = {}")
    project.write("test_1.py", "import units\ndef test_a(): units.known['foot'] = 0.3048")
    project.write("test_2.py", "import units\ndef test_b(): units.known['foot']")
    ran = project.jr("run", "-j2")
    assert (ran.status, ran.verdicts) == (0, {"test_a": "passed", "test_b": "passed"}), ran.text
    assert "it needs tests in earlier files" in ran.text
    (project.path / "trace").unlink()
    assert (project.jr("run", "-j2").status, groups(project)) == (0, [["test_a", "test_b"]])


def test_a_shard_borrows_the_earlier_tests_that_another_shard_has(project):
    project.write("test_it.py", BUILDING)
    project.jr("plan", "--shards", "3")
    for shard in "123":
        assert project.jr("run", "--plan", "plan.json", "--shard", shard, "--out", shard).status == 0
    assert set(project.jr("merge", "--plan", "plan.json", *"123").verdicts.values()) == {"passed"}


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
