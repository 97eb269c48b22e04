"""Repositories to test, and quick runs whose builds only pretend."""

import io
import subprocess
import sys
import zipfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jenkins_resilient.events import AttemptFinished, Progress
from jenkins_resilient.jenkins import orders
from jenkins_resilient.jenkins.access import take_access
from jenkins_resilient.jenkins.build_results import Collector
from jenkins_resilient.jenkins.builds import BuildExecutor, Pace
from jenkins_resilient.jenkins.client import JobClient
from jenkins_resilient.jenkins.connection import Connection
from jenkins_resilient.jenkins.worker_job import Blueprint, job_xml
from jenkins_resilient.model import Attempt, Case, Isolation, Outcome, Plan
from jenkins_resilient.runs.lifecycle import conduct
from jenkins_resilient.store.settings_file import load_settings
from tests.support import REPOSITORY, require

COMMIT = "c0ffee" * 6 + "c0de"
# Waits that end things are long, unless a test is about them, so that a loaded machine cannot trip them.
QUICK = Pace(poll=0.01, missing=0.3, patience=60, abort=60)


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    command = [require("git"), *identity, *map(str, args)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(project, *, push=True):
    """Commit all of the project, whose origin is a bare repository beside it."""
    if not (project.path / ".git").exists():
        origin = project.path.with_name("origin $HOME's.git")
        git(project.path, "init", "--bare", origin)
        git(project.path, "init")
        git(project.path, "remote", "add", "origin", origin)
        project.write(".gitignore", "__pycache__\n")
    git(project.path, "add", "--all")
    git(project.path, "commit", "--allow-empty", "-m", "Change")
    if push:
        git(project.path, "push", "origin", "HEAD:refs/heads/main")
    return git(project.path, "rev-parse", "HEAD")


def path_without_jr(folder):
    """A PATH with an old jr, a python3 that can install nothing, and a python that has no jr."""
    programs = {
        "jr": "echo jr 0.0.1",
        "python3": 'case $1 in -c) echo /usr/bin/bare-python ;; *) echo "this Python has no venv" >&2; exit 1 ;; esac',
        "python": f'exec "{sys._base_executable}" -s "$@"',
    }
    folder.mkdir()
    for name, text in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}")
        (folder / name).chmod(0o755)
    return f"{folder}:/usr/bin:/bin"


def pointer_wheel(folder):
    """It only points to this checkout and its dependencies, which saves a download."""
    wheel = folder / "pointer-1-py3-none-any.whl"
    folder.mkdir()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("pointer.pth", f"{REPOSITORY}\n{Path(msgspec.__file__).parents[1]}\n")
        archive.writestr("pointer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: pointer\nVersion: 1\n")
        archive.writestr("pointer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("pointer-1.dist-info/RECORD", "")
    return wheel


def client(env, name, ca_file=None):
    return JobClient(Connection(take_access(dict(env)), ca_file), name)


def assignment_of(build):
    return orders.read_order(build.values[orders.ORDER]).job.assignments[0]


def deliver(build, outcome=Outcome.PASSED, **changes):
    """Archive what a worker would."""
    event = AttemptFinished(0, assignment_of(build).case.id, Attempt(outcome, 0.1))
    result = orders.Result(orders.FORMAT, build.values[orders.TICKET], build.values[orders.COMMIT], (event,))
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("result.json", msgspec.json.encode(replace(result, **changes)))
    build.artifacts[orders.RESULT] = data.getvalue()
    return outcome is Outcome.PASSED


class Notices(Progress):
    def __init__(self):
        self.lines = []

    def noticed(self, text):
        self.lines.append(text)


class Pretence:
    """The real scheduler, executor and client, with tests named t1, t2 and so on whose builds start no process."""

    def __init__(self, jenkins, folder: Path, executors=100):
        self.jenkins = jenkins
        self.folder = folder
        self.job = jenkins.add_job("team/worker", job_xml(Blueprint("unused")))
        self.progress = Notices()
        self.env = jenkins.env
        jenkins.runner, jenkins.executors = deliver, executors

    def run(self, tests, pace=QUICK, timeout=1800, **options):
        settings, job = load_settings(self.folder, **{"jobs": 4} | options), client(self.env, self.job.name)
        cases = tuple(Case(f"t{number}") for number in range(1, tests + 1))
        plan = Plan("run", "pytest", cases, 3, isolation=Isolation.TEST, timeout=timeout)
        selection = orders.Selection("pytest", Isolation.TEST, settings.jobs)

        def body(run):
            collector = Collector(job, COMMIT, run.out, run.problems, lambda _: None)
            run.execute(plan, BuildExecutor(run.host, job, job.about(), selection, collector, pace))

        return conduct(settings, self.progress, body)
