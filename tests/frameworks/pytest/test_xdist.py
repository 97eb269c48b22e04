"""With several slots, conftest files and plugins find what they would find under xdist, or jr says what is missing."""

import re

import pytest

WITH_AND_WITHOUT_XDIST = pytest.mark.parametrize("xdist", [[], ["-p", "xdist"]], ids=["without xdist", "with xdist"])


def properties(ran):
    return [dict(test["attempts"][0]["properties"]) for test in ran.results["tests"]]


def test_each_slot_imports_the_suite_for_itself(project):
    project.write(
        "test_it.py",
        """
        import os, random, time, pytest
        DRAWN, WORKER, PID = (time.time_ns(), random.random()), os.environ["PYTEST_XDIST_WORKER"], os.getpid()

        @pytest.mark.parametrize("number", range(2))
        def test_a(number, worker_id, record_property):
            record_property("drawn", DRAWN)
            assert (WORKER, PID) == (worker_id, os.getpid())
        """,
    )
    ran = project.jr("run", "-j2")
    first, second = properties(ran)
    assert (ran.status, set(ran.verdicts.values()), first != second) == (0, {"passed"}, True), ran.text


@WITH_AND_WITHOUT_XDIST
def test_the_node_hooks_are_called_as_by_xdists_controller(project, xdist):
    project.write(
        "conftest.py",
        """
        import os, pytest
        heard = []

        class NodeHooks:
            def pytest_configure_node(self, node): node.workerinput["handed"] = {1, 2}
            def pytest_testnodeready(self, node): heard.append(f"{node.gateway.id} ready")
            def pytest_testnodedown(self, node, error):
                heard.append(f"{node.gateway.id} {node.workeroutput['ran']} {error}")

        def pytest_configure(config):
            if config.pluginmanager.hasplugin("xdist"):
                config.pluginmanager.register(NodeHooks())
            role = config.option.numprocesses, config.getoption("dist"), config.pluginmanager.hasplugin("dsession")
            if hasattr(config, "workerinput"):
                assert (config.workerinput["handed"], os.environ["INHERITED"]) == ({1, 2}, "yes")
                assert role == (None, "no", False)
            else:
                os.environ["INHERITED"] = "yes"
                assert role == (2, "load", True)

        def pytest_runtest_logreport(report):
            if report.when == "call" and hasattr(report, "node"):
                heard.append(f"{report.node.gateway.id} {report.outcome}")

        def pytest_sessionfinish(session):
            if hasattr(session.config, "workeroutput"):
                session.config.workeroutput["ran"] = session.config.ran
            else:
                print("heard:", sorted(heard))
        """,
    )
    project.write("test_it.py", "\n".join(f"def test_{x}(pytestconfig): pytestconfig.ran = '{x}'" for x in "ab"))
    ran = project.jr("run", "-j2", "--", *xdist)
    assert ran.status == 0, ran.text
    assert "['gw0 a None', 'gw0 passed', 'gw0 ready', 'gw1 b None', 'gw1 passed', 'gw1 ready']" in ran.text


def test_a_variable_that_python_reads_as_it_starts_reaches_the_workers(project):
    project.write("elsewhere/library.py", "")
    project.write("conftest.py", "import os\nos.environ['PYTHONPATH'] = 'elsewhere'")
    project.write("test_it.py", "def test_a(): import library")
    assert project.jr("run", "-j2").verdicts == {"test_a": "passed"}


@pytest.mark.parametrize(
    ("args", "env", "workers"),
    [
        ([], {}, None),
        (["--", "-n0"], {}, None),
        (["--", "-n1"], {}, "1"),
        (["--", "-n9", "--maxprocesses=3"], {}, "3"),
        (["--", "-nauto"], {"PYTEST_XDIST_AUTO_NUM_WORKERS": "5"}, "5"),
        (["--", "-nlogical", "-p", "four"], {"PYTHONPATH": "."}, "4"),
        (["-j2", "--", "-n3"], {}, "2"),
        (["-j1", "--", "-n3"], {}, None),
    ],
)
def test_the_slots_are_xdists_unless_they_are_given(project, args, env, workers):
    project.write("four.py", "def pytest_xdist_auto_num_workers(): return 4")
    project.write(
        "test_it.py", f"import os\ndef test_a(): assert os.getenv('PYTEST_XDIST_WORKER_COUNT') == {workers!r}"
    )
    ran = project.jr("run", *args, env={"PYTEST_ADDOPTS": "-p xdist", **env})
    assert (ran.verdicts, ran.results.get("slots", 1)) == ({"test_a": "passed"}, int(workers or 1)), ran.text


def test_the_runs_uid_is_the_one_that_was_given(project):
    body = "assert testrun_uid == os.environ['PYTEST_XDIST_TESTRUNUID'] == 'build7'"
    project.write("test_it.py", f"import os\ndef test_a(testrun_uid): {body}")
    assert project.jr("run", "--", "-p", "xdist", "-n2", "--testrunuid=build7").verdicts == {"test_a": "passed"}


@pytest.mark.parametrize(("most", "status"), [(0, 1), (1, 0)])
def test_the_run_stops_when_more_workers_have_crashed_than_may_be_replaced(project, most, status):
    project.write("test_it.py", "import os\ndef test_a(): os.environ['JR_ATTEMPT'] == '1' and os._exit(1)")
    ran = project.jr("run", "--", "-p", "xdist", "-n2", f"--max-worker-restart={most}")
    assert (ran.status, "--max-worker-restart=0" in ran.text) == (status, bool(status)), ran.text


def test_no_worker_asks_for_more_tests_at_once_than_it_may(project):
    project.write(
        "test_it.py", "import pytest\n@pytest.mark.parametrize('number', range(60))\ndef test_a(number): pass"
    )
    ran = project.jr("--debug", "run", "--", "-p", "xdist", "-n2", "--maxschedchunk=1")
    (log,) = project.path.glob("jr-debug-*.log")
    assert (ran.status, set(re.findall(r'"most": (\d+)', log.read_text()))) == (0, {"1"})


@pytest.mark.parametrize("dist", ["loadfile", "loadscope", "loadgroup"])
def test_what_xdist_would_keep_in_one_worker_stays_in_one(project, dist):
    test = "def test_a(number, worker_id, record_property): time.sleep(0.1); record_property('worker', worker_id)"
    marks = "@pytest.mark.xdist_group('db')\n@pytest.mark.parametrize('number', range(8))"
    project.write("test_it.py", f"import time, pytest\n{marks}\n{test}")
    ran = project.jr("run", "--", "-p", "xdist", "-n2", f"--dist={dist}")
    assert len({each["worker"] for each in properties(ran)}) == 1


def test_a_projects_own_scheduler_is_named_and_gives_one_slot(project):
    project.write("conftest.py", "def pytest_xdist_make_scheduler(): pass")
    project.write("test_it.py", "def test_a(worker_id): assert worker_id == 'master'")
    ran = project.jr("run", "-j2", "--", "-p", "xdist")
    assert (ran.status, ran.results.get("slots", 1), "pytest_xdist_make_scheduler" in ran.text) == (0, 1, True)


def test_a_syrupy_that_cannot_find_unused_snapshots_across_workers_is_named_and_gives_one_slot(project):
    project.write("conftest.py", "import syrupy\ndel syrupy.DeferXDist")
    project.write("test_it.py", "def test_a(snapshot): assert snapshot == 1")
    entries = "".join(f"# name: test_{name}\n  1\n# ---\n" for name in "ab")
    project.write("__snapshots__/test_it.ambr", f"# serializer version: 1\n{entries}")
    ran = project.jr("run", "-j2", "--", "-p", "syrupy")
    assert (ran.status, "syrupy before" in ran.text) == (1, True), ran.text


def test_a_run_whose_controller_is_killed_is_not_green(project):
    project.write("conftest.py", "import os\nos.environ.setdefault('CONTROLLER', str(os.getpid()))")
    project.write("test_it.py", "import os\ndef test_a(): os.kill(int(os.environ['CONTROLLER']), 9)")
    ran = project.jr("run", "-j2")
    assert (ran.status, ran.verdicts) == (3, {"test_a": "passed"}), ran.text
