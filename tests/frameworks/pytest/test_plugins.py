"""Suites that use the common pytest plugins run unchanged."""

import json
import subprocess
import sys

import pytest

from tests.support import require


@pytest.fixture
def project(project):
    project.env["PYTEST_ADDOPTS"] = "-p xdist -p rerunfailures -p asyncio -p dependency -p pytest_cov"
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
    assert not (project.path / "theirs.xml").exists()


def test_tests_that_declare_a_dependency_are_kept_together_rather_than_skipped(project):
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.mark.dependency()
        def test_first(): pass
        @pytest.mark.dependency(depends=["test_first"])
        def test_second(): assert os.environ["JR_ATTEMPT"] != "1"
        """,
    )
    project.write("test_other.py", "import pytest\n@pytest.mark.xdist_group('db')\ndef test_apart(): pass")
    ran = project.jr("run", "-j2")
    assert ran.verdicts == {"test_first": "passed", "test_second": "flaky", "test_apart": "passed"}
    assert ran.tests["test_apart"]["case"]["locks"] == ["xdist_group db"]


@pytest.mark.parametrize("options", [["-j1"], ["-j2"], ["-j1", "--isolation", "test"]], ids=" ".join)
def test_coverage_has_plain_pytests_totals_and_its_gate(project, options):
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
    ran = project.jr("run", *options, "--", *args, "-n2", "--cov-fail-under=99")
    assert json.loads(report.read_text())["totals"] == plain
    assert (ran.status, "failed" in ran.verdicts.values()) == (1, False)
    assert "TOTAL" in ran.text
    assert [path.name for path in project.path.glob(".coverage*")] == [".coverage"]


def test_planning_writes_and_clears_no_plugins_output(project):
    project.write("test_it.py", "def test_a(): pass")
    kept = [project.write(name, "mine") for name in ("all.html", "coverage.xml", ".coverage", "allure/a-result.json")]
    project.env["PYTEST_ADDOPTS"] += " -p html -p metadata -p allure_pytest"
    args = ["--cov", "--cov-report=xml", "--html=all.html", "--alluredir=allure", "--clean-alluredir"]
    assert project.jr("plan", "--shards", "1", "--", *args).status == 0
    assert [file.read_text() for file in kept] == ["mine"] * 4


def test_only_the_folders_of_earlier_runs_are_removed_from_basetemp(project):
    project.write("test_it.py", "def test_a(tmp_path): (tmp_path / 'made').touch()")
    mine = project.write("base/jr-12345678/notes", "mine")
    assert [project.jr("run", "--", "--basetemp=base").status for _ in range(2)] == [0, 0]
    assert (mine.read_text(), len(list(project.path.glob("base/jr-*/slot*/test_a0/made")))) == ("mine", 1)


def test_a_retry_does_not_replace_a_report_that_only_the_first_session_can_write(project):
    project.write(
        "site-packages/writer.py",
        """
        names = {}

        class Writer:
            lines = []
            def pytest_runtest_logreport(self, report):
                self.lines += [names[report.nodeid]] if report.when == "call" and report.nodeid in names else []
            def pytest_sessionfinish(self): open("written", "w").write(" ".join(self.lines))

        def pytest_runtest_setup(item): names[item.nodeid] = item.name
        def pytest_configure(config): config.pluginmanager.register(Writer())
        """,
    )
    project.write("test_it.py", "import os\ndef test_a(): pass\ndef test_b(): assert os.environ['JR_ATTEMPT'] != '1'")
    ran = project.jr("run", "test_it.py", "--", "-p", "writer", env={"PYTHONPATH": "site-packages"})
    assert (ran.status, (project.path / "written").read_text()) == (0, "test_a test_b")


def test_a_suites_property_is_in_the_junit_xml_and_an_attribute_that_is_not_is_named(project):
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.fixture(scope="session")
        def stage(record_testsuite_property):
            record_testsuite_property("stage", 2)
            yield
            record_testsuite_property("calls", 7)

        def test_a(stage): pass
        def test_b(record_xml_attribute): record_xml_attribute("assertions", 1)
        """,
    )
    ran = project.jr("run")
    assert {each.get("name"): each.get("value") for each in ran.junit.iter("property")} == {"stage": "2", "calls": "7"}
    assert (ran.status, "what the fixture record_xml_attribute records" in ran.text) == (0, True)


MISHAPS = """
    import os

    def test_passes(): print("said" + "-passes")
    def test_crashes(): print("said" + "-crashes"); os._exit(1)
    def test_flaky():
        print("said" + "-flaky-" + os.environ["JR_ATTEMPT"])
        assert os.environ["JR_ATTEMPT"] != "1"
"""


@pytest.mark.parametrize("slots", ["-j1", "-j2"])
def test_reporting_plugins_keep_every_test_even_if_it_crashed_or_was_retried(project, slots):
    project.write("test_it.py", MISHAPS)
    project.write("allure/stale-result.json", "{}")
    project.env["PYTEST_ADDOPTS"] = "-p html -p metadata -p allure_pytest -p pytest-split"
    args = ["--html", "all.html", "--alluredir", "allure", "--clean-alluredir", "--store-durations"]
    ran = project.jr("run", slots, "--", *args)
    assert ran.verdicts == {"test_passes": "passed", "test_crashes": "failed", "test_flaky": "flaky"}, ran.text
    page = (project.path / "all.html").read_text()
    assert [word for word in ("passes", "crashes", "flaky-1", "flaky-2") if f"said-{word}" not in page] == []
    assert f"{sum(len(test['attempts']) - 1 for test in ran.results['tests'])} Reruns" in page
    results = [json.loads(file.read_text()) for file in project.path.glob("allure/*-result.json")]
    assert {(result["name"], result["status"]) for result in results} == {
        ("test_passes", "passed"),
        ("test_crashes", "broken"),
        ("test_flaky", "failed"),
        ("test_flaky", "passed"),
    }
    assert len(json.loads((project.path / ".test_durations").read_text())) == 3


@pytest.mark.parametrize("slots", ["-j1", "-j2"])
def test_an_unused_snapshot_is_red_and_one_that_another_session_used_is_not(project, slots):
    project.write(
        "test_it.py",
        "import os\ndef test_a(snapshot): assert snapshot == 1 and os.environ['JR_ATTEMPT'] != '1'\n"
        "def test_b(snapshot): assert snapshot == 1",
    )
    for names, status in (("ab", 0), ("abc", 1)):
        entries = "".join(f"# name: test_{name}\n  1\n# ---\n" for name in names)
        project.write("__snapshots__/test_it.ambr", f"# serializer version: 1\n{entries}")
        ran = project.jr("run", slots, env={"PYTEST_ADDOPTS": "-p syrupy"})
        assert ran.status == status, ran.text


def test_playwright_keeps_the_trace_of_each_failed_attempt(project):
    launch = {"executable_path": require("chromium"), "args": ["--host-resolver-rules=MAP * ~NOTFOUND"]}
    project.write(
        "conftest.py",
        f"import pytest\n@pytest.fixture(scope='session')\ndef browser_type_launch_args(): return {launch}",
    )
    project.write("test_it.py", "def test_a(page): assert page.title() == 'shop'")
    project.write("test-results/stale/trace.zip", "")
    project.jr("run", "--", "--tracing", "retain-on-failure", env={"PYTEST_ADDOPTS": "-p playwright"})
    traces = sorted(file.parent.name for file in project.path.glob("test-results/*/trace.zip"))
    assert traces == ["test-it-py-test-a-chromium", "test-it-py-test-a-chromium-retry1"]
