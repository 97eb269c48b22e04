"""Tests can live in another environment, which has nothing but some version of pytest."""

import subprocess
import sys

import pytest

from tests.frameworks.pytest.test_endings import SUITE, check_endings, check_endings_in_shared_sessions
from tests.support import require, unavailable


def oldest_python():
    """A version manager may have a python3.9 on PATH that only says it is not installed."""
    python = require("python3.9")
    if subprocess.run([python, "-c", ""], capture_output=True).returncode:
        unavailable(f"{python} does not start")
    return python


def environment(base, folder, requirement):
    subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
    python = folder / "bin" / "python"
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", requirement], check=True)
    return python


@pytest.mark.parametrize("version", ["7.0.1", "8.4.2"])
def test_endings_are_the_same_with_older_pytests_on_the_oldest_python(project, tmp_path, version):
    check_pytest(project, environment(oldest_python(), tmp_path / "env", f"pytest=={version}"))


def test_endings_are_the_same_with_the_newest_pytest(project, tmp_path):
    """The plugin uses private names, which any release may change."""
    check_pytest(project, environment(sys.executable, tmp_path / "env", "pytest"))


@pytest.mark.parametrize("options", [["-j2"], ["--isolation", "test"]], ids=" ".join)
def test_an_older_pytest_cov_counts_the_lines_of_every_process(project, old_coverage, options):
    project.write("shop.py", "def one():\n    return 1\ndef two():\n    return 2")
    project.write("test_it.py", "import shop\ndef test_a(): shop.one()\ndef test_b(): shop.two()")
    args = ["-p", "pytest_cov", "--cov=shop", "--cov-fail-under=100"]
    ran = project.jr("run", *options, "--python", old_coverage, "--", *args)
    assert (ran.status, "Warning" in ran.text) == (0, False), ran.text


@pytest.fixture(scope="module")
def old_coverage(tmp_path_factory):
    return environment(sys.executable, tmp_path_factory.mktemp("env"), "pytest-cov==5.0.0")


def check_pytest(project, python):
    project.copy(SUITE)
    check_endings(project.jr("run", "-j4", "--isolation", "test", "--python", python))
    check_endings_in_shared_sessions(project, "--python", python)
    project.write(
        "test_waits.py", "from jenkins_resilient import wait_until\ndef test_a(): wait_until(lambda: 1, name='a')"
    )
    ran = project.jr("run", "test_waits.py", "--python", python)
    assert (ran.status, ran.tests["test_a"]["attempts"][0]["waits"][0][0]) == (0, "a")


def test_an_environment_without_pytest_is_named(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    ran = project.jr("run", "--python", tmp_path / "env/bin/python")
    assert (ran.status, "cannot import pytest" in ran.text) == (2, True)
