"""Suites that use the common pytest plugins run unchanged."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def project(project):
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    return project


def test_distributing_and_rerunning_plugins_neither_fight_us_nor_hide_attempts(project):
    project.write("pytest.ini", "[pytest]\naddopts = -n 3 --reruns 5 -x --strict-markers --junitxml=theirs.xml")
    project.write(
        "conftest.py",
        """
        def pytest_configure_node(node):
            node.workerinput["handed"] = "over"
        """,
    )
    project.write(
        "test_it.py",
        """
        import asyncio, os, pytest

        @pytest.mark.flaky(reruns=5)
        def test_flaky(request):
            with open("calls", "a") as calls:
                calls.write("x")
            assert request.config.workerinput["handed"] == "over"
            assert os.environ["JR_ATTEMPT"] == "3"

        def test_worker_id(worker_id, testrun_uid):
            assert worker_id == os.environ["PYTEST_XDIST_WORKER"] == f"gw{int(os.environ['JR_SLOT']) - 1}"

        @pytest.mark.asyncio
        async def test_asyncio():
            await asyncio.sleep(0)

        def test_subtests(subtests):
            with subtests.test():
                assert os.environ["JR_ATTEMPT"] == "2"
            with subtests.test():
                pytest.skip()
        """,
    )
    ran = project.jr("run", "-j2", "--attempts", "3")
    expected = {"test_flaky": "flaky", "test_worker_id": "passed", "test_asyncio": "passed", "test_subtests": "flaky"}
    assert (ran.status, ran.verdicts) == (0, expected), ran.text
    assert (project.path / "calls").read_text() == "xxx"
    assert "starting an interpreter" not in ran.text
    assert not (project.path / "theirs.xml").exists()


def test_tests_that_declare_a_dependency_are_kept_together_rather_than_skipped(project):
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.mark.dependency()
        def test_first(): pass
        @pytest.mark.dependency(depends=["test_first"])
        def test_second(): assert os.environ["JR_ATTEMPT"] == "2"
        """,
    )
    project.write("test_other.py", "import pytest\n@pytest.mark.xdist_group('db')\ndef test_apart(): pass")
    ran = project.jr("run", "-j2")
    assert ran.verdicts == {"test_first": "passed", "test_second": "flaky", "test_apart": "passed"}
    assert ran.tests["test_apart"]["case"]["locks"] == ["xdist_group db"]


def test_a_worker_name_read_at_import_time_is_the_slots_own(project):
    project.write(
        "test_it.py",
        """
        import os, pytest
        WORKER = os.environ.get("PYTEST_XDIST_WORKER", "master")

        @pytest.mark.parametrize("number", range(4))
        def test_a(number, worker_id): assert WORKER == worker_id
        """,
    )
    ran = project.jr("run", "-j2", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert (ran.status, set(ran.verdicts.values())) == (0, {"passed"}), ran.text
    assert {test["attempts"][0]["slot"] for test in ran.results["tests"]} == {1, 2}


def test_coverage_has_plain_pytests_totals_and_its_gate(project):
    project.write("app/__init__.py", "")
    project.write("app/unused.py", "x = 1")
    project.write(
        "app/code.py", "".join(f"def f{n}(x):\n    if x:\n        return 1\n    return 2\n" for n in range(4))
    )
    project.write(
        "test_it.py",
        """
        import os
        from app import code

        def test_a(): code.f0(1)
        def test_b(tmp_path): os.chdir(tmp_path); code.f0(0); code.f1(0)
        def test_only_in_a_new_interpreter():
            assert os.environ.get("JR_ATTEMPT") != "1"
            code.f2(1)
        """,
    )
    args = ["--cov=app", "--cov-branch", "--cov-report=term", "--cov-report=json"]
    report = project.path / "coverage.json"
    subprocess.run([sys.executable, "-m", "pytest", *args], cwd=project.path, env=project.env, check=True)
    plain = json.loads(report.read_text())["totals"]
    report.unlink()
    ran = project.jr("run", "-j2", "--", *args, "-n2", "--cov-fail-under=99")
    assert json.loads(report.read_text())["totals"] == plain
    assert (ran.status, "failed" in ran.verdicts.values()) == (1, False)
    assert "TOTAL" in ran.text
    assert [path.name for path in project.path.glob(".coverage*")] == [".coverage"]
