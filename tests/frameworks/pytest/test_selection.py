"""Choosing tests, and the exit status when there is nothing sound to run."""

import subprocess
import sys

import pytest

SUITE = """
    import os, pytest

    @pytest.mark.slow
    def test_slow(): pass
    def test_login(): pass
    @pytest.mark.parametrize("text", ["it's $(a) b"])
    def test_flaky(text): assert os.environ.get("JR_ATTEMPT") != "1"
"""


@pytest.fixture
def project(project):
    project.write("tests/test_it.py", SUITE)
    return project


def test_arguments_after_the_dashes_go_to_pytest(project):
    assert project.jr("run", "tests", "--", "-k", "login or slow", "-m", "not slow").verdicts == {
        "test_login": "passed"
    }


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        (["--", "-k", "nothing"], 5, "no test was found"),
        (["missing"], 2, "not found"),
        (["tests/test_it.py::test_missing"], 2, "not found"),
        (["--", "--no-such-option"], 2, "unrecognized arguments"),
        (["--", "--collect-only"], 2, "--collect-only cannot be used"),
        (["--", "--setup-only"], 2, "--setup-only cannot be used"),
        (["--", "--help"], 2, "--help cannot be used"),
        (["--python", "no-such-python"], 2, "cannot find the interpreter"),
        (["--python", "true"], 2, "without collecting"),
        (["-k", "login"], 2, "go after '--'"),
        (["-j", "0"], 2, "jobs"),
    ],
)
def test_a_run_of_nothing_is_never_green(project, args, status, said):
    ran = project.jr("run", *args)
    assert (ran.status, said in ran.text, "Traceback" in ran.text) == (status, True, False), ran.text


@pytest.mark.parametrize(
    "conftest",
    [
        "import missing_module",
        "import os; os._exit(0)",
        "import pytest\ndef pytest_collection_modifyitems(): pytest.exit('early', returncode=0)",
    ],
)
def test_a_conftest_that_prevents_collection_is_red(project, conftest):
    project.write("tests/conftest.py", conftest)
    ran = project.jr("run", "tests")
    assert (ran.status, set(ran.verdicts.values())) == (1, {"failed"}), ran.text


def test_a_conftest_can_fail_the_session(project):
    project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    assert project.jr("run", "--", "-k", "login").status == 1


def test_a_flaky_test_can_be_made_to_gate_and_comes_with_a_command_that_reproduces_it(project):
    ran = project.jr("run", "--fail-on-flaky")
    assert ran.status == 1
    command = ran.tests["test_flaky[it's $(a) b]"]["reproduce"]
    assert command in ran.text
    again = subprocess.run(command, shell=True, cwd=project.path, env=project.env, capture_output=True, text=True)
    assert "1 passed" in again.stdout


def test_junit_names_are_pytests_own(project):
    project.write("pytest.ini", "[pytest]\njunit_suite_name = ours\naddopts = --doctest-modules --junit-prefix=p")
    project.write("tests/deep.er/test_broken.py", "syntax error")
    project.write("tests/deep.er/test_skipped.py", "import pytest\npytest.skip(allow_module_level=True)")
    project.write(
        "tests/deep.er/test_more.py",
        '''
        """
        >>> 1
        1
        """
        import pytest

        class TestOuter:
            class TestInner:
                @pytest.mark.parametrize("text", ["a::b", "c/d.py", "[é]"])
                def test_it(self, text): pass
        ''',
    )
    plain = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", "--junitxml=plain/junit.xml"]
    subprocess.run(plain, cwd=project.path, env=project.env, capture_output=True)
    ran = project.jr("run")

    def names(tree):
        return sorted(
            (case.getparent().get("name"), case.get("classname"), case.get("name")) for case in tree.iter("testcase")
        )

    ours = names(ran.junit)
    ran.out = project.path / "plain"
    assert ours == sorted(set(names(ran.junit)))
    assert len(ours) == 9


def test_failed_first_learns_of_the_failures_of_a_run(project):
    project.write(
        "test_it.py",
        """
        def note(name):
            with open("order", "a") as file:
                file.write(name)

        def test_a(): note("a")
        def test_b(): note("b"); assert False
        """,
    )
    for _ in range(2):
        assert project.jr("run", "--attempts", "1", "--", "--ff").status == 1
    assert (project.path / "order").read_text() == "abba"
