"""A stand-in for Jenkins that runs a pipeline's steps for real, on agents that are folders."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.pipeline import sandbox
from tests.pipeline.steps import Steps, Thrown
from tests.pipeline.turns import Turns
from tests.support import Project

# Any other exception that ends a build is a bug in the pipeline.
EXPECTED = ("AbortException", "AgentOfflineException", "FlowInterruptedException")


@dataclass(eq=False)
class Agent:
    """It has one executor."""

    name: str
    labels: str = "linux"
    unix: bool = True
    busy: bool = False
    lost: bool = False


@dataclass(eq=False)
class Branch:
    """A line of execution. An interruption strikes the innermost ones, at their next step that waits."""

    children: list = field(default_factory=list)
    interruption: Thrown | None = None

    def interrupt(self, cause):
        for child in self.children:
            child.interrupt(cause)
        if not self.children:
            self.interruption = Thrown("FlowInterruptedException", cause)


@dataclass(frozen=True)
class Context:
    branch: Branch
    env: dict
    agent: Agent | None = None
    cwd: Path | None = None
    container: Agent | None = None
    """The agent whose container takes the commands. As in Jenkins, a nested `node` inherits it."""


class Build:
    def __init__(self, jenkins, job, number, causes):
        self.jenkins, self.job, self.number, self.causes = jenkins, job, number, causes
        self.folder = jenkins.home / "jobs" / job / str(number)
        self.artifacts = self.folder / "artifacts"
        self.artifacts.mkdir(parents=True)
        self.result, self.description, self.value, self.error = "SUCCESS", None, None, ""
        self.lines, self.steps, self.commands, self.reports, self.faults = [], [], [], [], []
        self.scripts, self.side_bar = [], {}
        self.nodes = 2
        """Those of the flow graph: its start and end, one for a step, and two each for a block and for its bodies."""
        self.trunk, self.variables = Branch(), {}
        self.running = True
        self.turns = Turns(jenkins.seed, self.trunk)

    @property
    def log(self):
        return "\n".join([*self.lines, self.error])

    def results(self, folder="jr-results"):
        return json.loads((self.artifacts / folder / "results.json").read_text())

    def verdicts(self, folder="jr-results"):
        return {test["id"].rpartition("::")[2]: test["verdict"] for test in self.results(folder)["tests"]}

    def ran(self, command):
        """The context and the arguments of each call of this jr command."""
        return [(context, args) for context, args in self.commands if args[0] == command]

    def worsen(self, result):
        self.result = max(self.result, result, key=["SUCCESS", "UNSTABLE", "FAILURE", "ABORTED"].index)

    def run(self, context, **start):
        """Run a script or a closure to its end."""
        builds = [
            {"number": build.number, "running": build.running, "variables": build.variables}
            for build in self.jenkins.builds[self.job]
        ]
        command = start | {"env": context.env, "number": self.number, "causes": self.causes, "builds": builds}
        while True:
            self.turns.switch(context.branch)
            reply = self.jenkins.groovy.ask(**command)
            self.variables = reply["variables"]
            self.description = reply["description"] or self.description
            if "type" in reply:
                raise Thrown(reply["type"], reply["message"])
            if "safepoint" in reply:
                command = {"fibre": reply["fibre"]}
                continue
            if "step" not in reply:
                return reply["value"]
            try:
                command = {"value": self.jenkins.steps(self, context).perform(reply["step"], reply["args"])}
            except Thrown as thrown:
                command = {"type": thrown.type, "message": thrown.message}
            command["fibre"] = reply["fibre"]

    def within(self, context, body, **changes):
        return self.run(replace(context, **changes), **body)


class Jenkins:
    def __init__(self, groovy, home, agents=2):
        self.groovy, self.home = groovy, home
        self.agents = [Agent(f"agent{number}") for number in range(1, agents + 1)]
        self.repository = Project(home / "repository")
        self.credentials, self.builds = {}, {}
        self.copy_artifact, self.may_copy, self.html_publisher = False, True, False
        self.steps, self.seed = Steps, 0
        self.before = lambda build, context, step, arguments: None
        """Called before each step, and again and again while a command runs, with the step "running"."""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = {name: value for name, value in self.repository.env.items() if not name.startswith("GIT_")}
        for name in ("NODE_NAME", "WORKSPACE", "BRANCH_NAME", "CHANGE_TARGET", "STAGE_NAME"):
            self.env.pop(name, None)
        self.env |= {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, "MEETING": str(home)}

    def git(self, *args, cwd=None):
        who = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        done = subprocess.run(["git", *who, *args], cwd=cwd or self.repository.path, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit(self):
        self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Change")

    def workspace(self, agent, job="shop/main"):
        # A space, as in many real jobs' names.
        return self.home / "agents" / agent.name / "with space/workspace" / job.replace("/", "_")

    def build(self, script, job="shop/main", causes=(), restarting=None, **env):
        """Like "Restart from stage", `restarting` copies that build's variables, artifacts and stashes."""
        earlier = self.builds.setdefault(job, [])
        build = Build(self, job, len(earlier) + 1, list(causes))
        earlier.append(build)
        env = self.env | {"JOB_NAME": job, "BUILD_NUMBER": str(build.number), "BUILD_TAG": "jenkins-shop"} | env
        if restarting:
            shutil.copytree(restarting.folder, build.folder, dirs_exist_ok=True)
            build.variables = restarting.variables
        try:
            build.value = build.run(Context(build.trunk, env), script=script, variables=build.variables)
        except Thrown as thrown:
            assert thrown.type in EXPECTED, thrown.message
            build.error = thrown.message
            build.worsen("ABORTED" if thrown.type == "FlowInterruptedException" else "FAILURE")
        finally:
            build.running = False
            print(build.log)
        assert not build.faults
        assert not any(agent.busy for agent in self.agents)
        assert not sandbox.refused(self.groovy.ask(calls=True)["calls"])
        return build
