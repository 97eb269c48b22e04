"""Tests can live in another environment, which has nothing but some version of pytest."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.frameworks.pytest.test_endings import SUITE, check_endings, check_endings_in_shared_sessions


def oldest_python():
    """Python 3.9 if this machine has it, else ours."""
    found = [*Path("/usr/bin").glob("python3.9"), *Path.home().glob(".pyenv/versions/3.9.*/bin/python")]
    return found[0] if found else sys.executable


def environment(folder, *requirements):
    subprocess.run([oldest_python(), "-m", "venv", folder], check=True)
    python = folder / "bin" / "python"
    if requirements:
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
    return python


@pytest.mark.parametrize("version", ["7.0.1", "8.4.2"])
def test_endings_are_the_same_with_older_pytests(project, tmp_path, version):
    python = environment(tmp_path / "env", f"pytest=={version}")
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
