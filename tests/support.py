"""What the tests share: a throwaway project in which the real `jr` runs."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from lxml import etree

REPOSITORY = Path(__file__).parent.parent
JR = [sys.executable, "-m", "jenkins_resilient"]


def unavailable(reason):
    """A missing toolchain skips the test, except in CI, where it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} never came true"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text(encoding="utf-8"))

    @property
    def tests(self):
        """By the part of the id after the last `::`."""
        return {test["id"].rpartition("::")[2]: test for test in self.results["tests"]}

    @property
    def verdicts(self):
        return {name: test["verdict"] for name, test in self.tests.items()}

    @property
    def junit(self):
        return etree.parse(str(self.out / "junit.xml"))

    def outcomes(self, name):
        return [attempt["outcome"] for attempt in self.tests[name]["attempts"]]

    def files(self, name, attempt=1):
        """The text of each file that an attempt left, or the note that stands in its place."""
        files = self.tests[name]["attempts"][attempt - 1].get("files", ())
        return {each["name"]: each.get("note") or (self.out / each["path"]).read_text() for each in files}

    def log(self, name, attempt=1):
        return (self.out / self.tests[name]["attempts"][attempt - 1]["log"]).read_text("utf-8", "replace")


class Project:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        ours = ("JR_", "JENKINS_", "PYTEST_", "BUILD_", "JOB_", "COV_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        # Loading the plugins installed for other tests would triple the time of every run; `-p NAME` loads one.
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        # So that its slots count from 1, whatever else runs on the machine.
        self.env["JR_SLOT_DIR"] = str(path.with_name(f"{path.name}-slots"))

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return file

    def copy(self, folder):
        shutil.copytree(folder, self.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        return self

    def start(self, *args, env=None, **popen):
        """Start `jr` and return the process."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.path}
        command = [*JR, *map(str, args)]
        return subprocess.Popen(command, env=self.env | (env or {}), encoding="utf-8", **pipes | popen)

    def finish(self, process):
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        args = process.args
        out = args[args.index("--out") + 1] if "--out" in args else "jr-results"
        return Ran(process.returncode, stdout or "", stderr or "", self.path / out)

    def jr(self, *args, env=None, **popen):
        return self.finish(self.start(*args, env=env, **popen))
