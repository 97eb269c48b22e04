"""The steps. Each takes the parameters that it has in Jenkins and no others, and does what it does there."""

import inspect
import json
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time

import psutil
from lxml import etree

from tests import aborting
from tests.support import REPOSITORY

REMOVED = "Agent was removed"
RESTARTED = "Resume after a restart not supported for non-blocking synchronous steps"
ABORT = "Aborted by a user"
PATIENCE = 240
SYMBOLS = {"agent", "nonresumable", "usernamePassword", "legacySCM", "buildDiscarder", "logRotator", "cron"}
SYMBOLS |= {"pipelineTriggers", "copyArtifactPermission"}
COPY_ARTIFACT = {"copyArtifacts", "specific", "lastWithArtifacts"}
ANYWHERE = {"node", "parallel", "retry", "echo", "error", "unstable", "catchError", "withEnv", "stage"}
ANYWHERE |= {"timeout", "library", "properties", "sleep", "getContext", "libraryResource"}


class Thrown(Exception):
    """A Java exception."""

    def __init__(self, type, message):
        self.type, self.message = type, message


def failure(message):
    return Thrown("AbortException", message)


def matching(folder, patterns, excludes="", default_excludes=True):
    """The files that Ant patterns name. By default Ant leaves out those of git and of editors."""

    def named(text):
        each = (f"{pattern}/*" if pattern.endswith("**") else pattern for pattern in text.split(",") if pattern)
        return {path.relative_to(folder) for pattern in each for path in folder.glob(pattern) if path.is_file()}

    return sorted(named(patterns) - named(excludes) - named("**/.gitignore,**/*~" if default_excludes else ""))


def jr_arguments(script, cwd):
    """On Windows they are in a file."""
    words = shlex.split(re.split(r'"\$\{?JR_PROGRAM}?"(?: -P -m jenkins_resilient)?', script, maxsplit=1)[1])
    return json.loads((cwd / words[0][1:]).read_text()) if words[0].startswith("@") else words


def copy(files, source, target):
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / file, target / file)


class Steps:
    def __init__(self, build, context):
        self._build, self._context, self._jenkins = build, context, build.jenkins

    def perform(self, name, args):
        absent = set() if self._jenkins.copy_artifact else COPY_ARTIFACT
        absent = absent if self._jenkins.html_publisher else absent | {"publishHTML"}
        if name in absent or not (name in SYMBOLS | COPY_ARTIFACT or hasattr(self, name)):
            raise Thrown("NoSuchMethodError", f"No such DSL method '{name}'")
        if not hasattr(self, name):
            return {"symbol": name, "given": args[0] if args else None}
        block = {"body": args.pop()} if "body" in inspect.signature(getattr(self, name)).parameters else {}
        named = args.pop() if args and isinstance(args[0], dict) else {}
        self._build.steps.append(name)
        if (pending := self._context.branch.interruption) and pending.message == ABORT:
            # Jenkins aborts the steps that were running. One that has ended meanwhile takes the abort with it.
            self._context.branch.interruption = None
        self._build.nodes += 2 if block or name == "parallel" else 1
        with self._outside_groovy():
            self._jenkins.before(self._build, self._context, name, named or args)
        if name not in ANYWHERE:
            assert self._context.agent, f"{name} needs an agent"
            if self._context.agent.lost:
                raise Thrown("AgentOfflineException", f"{self._context.agent.name} is offline")
        return getattr(self, name)(*args, **named, **block)

    def _outside_groovy(self):
        return self._build.turns.aside(self._context.branch)

    def _pause(self, seconds):
        with self._outside_groovy():
            time.sleep(seconds)

    def _wait(self, condition, pause=0.02):
        deadline, branch, agent = time.monotonic() + PATIENCE, self._context.branch, self._context.agent
        while True:
            if thrown := branch.interruption:
                branch.interruption = None
                raise thrown
            if agent and agent.lost:
                raise Thrown("FlowInterruptedException", REMOVED)
            if value := condition():
                return value
            assert time.monotonic() < deadline, "the build is stuck"
            self._pause(pause)

    def _within(self, body, **changes):
        self._build.nodes += 2
        return self._build.within(self._context, body, **changes)

    def node(self, label, *, body):
        def take():
            for agent in self._jenkins.agents:
                if not (agent.busy or agent.lost) and (not label or label in agent.labels.split()):
                    agent.busy = True
                    return agent
            return None

        agent = self._wait(take)
        workspace = self._jenkins.workspace(agent, self._build.job)
        workspace.mkdir(parents=True, exist_ok=True)
        env = {"NODE_NAME": agent.name, "NODE_LABELS": f"{agent.name} {agent.labels}", "WORKSPACE": str(workspace)}
        env |= {"WORKSPACE_TMP": f"{workspace}@tmp"} | ({} if agent.unix else {"SystemRoot": "C:\\Windows"})
        try:
            return self._within(body, agent=agent, cwd=workspace, env=self._context.env | env)
        finally:
            agent.busy = False

    def parallel(self, failFast=False, **bodies):
        parent, failures, turns, ended = self._context.branch, [], self._build.turns, []

        def follow(name, branch):
            turns.wait(branch)
            try:
                self._within(bodies[name], branch=branch)
            except Thrown as thrown:
                failures.append(thrown)
                if failFast and len(failures) == 1:
                    parent.interrupt(f"Failed in branch {name}")
            except BaseException as fault:
                self._build.faults.append(fault)
                parent.interrupt("the harness failed")
            ended.append(branch)
            if len(ended) == len(bodies):
                turns.enter(parent)
            turns.leave()

        parent.children = [type(parent)() for _ in bodies]
        threads = [threading.Thread(target=follow, args=each) for each in zip(bodies, parent.children, strict=True)]
        for thread in threads:
            thread.start()
        turns.enter(*parent.children)
        turns.leave()
        turns.wait(parent)
        for thread in threads:
            thread.join()
        parent.children = []
        assert not self._build.faults, self._build.faults
        if failures:
            raise failures[0]

    def retry(self, count, conditions=(), *, body):
        wanted = {condition["symbol"] for condition in conditions}
        for _ in range(count - 1):
            try:
                return self._within(body)
            except Thrown as thrown:
                lost = thrown.type == "AgentOfflineException" or thrown.message == REMOVED
                met = (lost and "agent" in wanted) or (thrown.message == RESTARTED and "nonresumable" in wanted)
                if not (met if wanted else thrown.type != "FlowInterruptedException"):
                    raise
        return self._within(body)

    def sleep(self, **how):
        assert how == {"time": 1, "unit": "SECONDS"} or how["unit"] == "MILLISECONDS"
        self._build.lines.append("Sleeping")
        end = time.monotonic() + 0.2
        self._wait(lambda: time.monotonic() > end)

    def catchError(self, buildResult, stageResult, catchInterruptions, *, body):
        try:
            self._within(body)
        except Thrown as thrown:
            if thrown.type == "FlowInterruptedException" and not catchInterruptions:
                raise
            self._build.worsen(buildResult)

    def stage(self, name, *, body):
        return self._within(body, env=self._context.env | {"STAGE_NAME": name})

    def timeout(self, time, unit, *, body):
        return self._within(body)

    def library(self, identifier, retriever):
        assert "@" in identifier

    def properties(self, properties):
        assert all(each["symbol"] in SYMBOLS for each in properties)

    def dir(self, path, *, body):
        return self._within(body, cwd=self._context.cwd / path)

    def withEnv(self, overrides, *, body):
        return self._within(body, env=self._context.env | dict(each.split("=", 1) for each in overrides))

    def withCredentials(self, bindings, *, body):
        (names,) = (binding["given"] for binding in bindings)
        if names["credentialsId"] not in self._jenkins.credentials:
            raise failure(f"Could not find credentials entry with ID '{names['credentialsId']}'")
        user, token = self._jenkins.credentials[names["credentialsId"]]
        bound = {names["usernameVariable"]: user, names["passwordVariable"]: token}
        return self._within(body, env=self._context.env | bound)

    def withDockerContainer(self, image, *, body):
        return self._within(body, container=self._context.agent)

    def getContext(self, type):
        decorator = "a container's" if self._context.container else None
        return {"hudson.EnvVars": self._build.variables | self._context.env, "hudson.LauncherDecorator": decorator}[
            type
        ]

    def libraryResource(self, resource):
        return (REPOSITORY / "resources" / resource).read_text("utf-8")

    def echo(self, message):
        self._build.lines.append(message)

    def error(self, message):
        raise failure(message)

    def unstable(self, message):
        self._build.worsen("UNSTABLE")

    def isUnix(self):
        return self._context.agent.unix

    def pwd(self):
        return str(self._context.cwd)

    def checkout(self, scm, changelog=True, poll=True):
        """Like a job that is not multibranch, it takes whatever the branch holds now."""
        git, here = self._jenkins.git, self._context.cwd
        git("init", "-q", cwd=here)
        git("fetch", "-q", str(self._jenkins.repository.path), "main", cwd=here)
        git("checkout", "-q", "-f", "FETCH_HEAD", cwd=here)

    def sh(self, script, **how):
        assert self._context.agent.unix
        return self._shell(script, [] if script.startswith("#!") else ["-xe"], **how)

    def bat(self, script, **how):
        """There is no cmd.exe here. The few forms that mean the same in sh are translated; any other is refused."""
        assert not self._context.agent.unix and not re.search(r"[$']|/dev/null", script)
        translated = re.sub(r"%(\w+)%", r"${\1}", re.sub("(?m)^@", "", script)).replace("2>nul", "2>/dev/null")
        return self._shell(translated, [], **how)

    def _shell(self, script, flags, returnStatus=False, returnStdout=False, label="", encoding=""):
        context, build = self._context, self._build
        assert context.container in (None, context.agent), "the command went into another agent's container"
        context.cwd.mkdir(parents=True, exist_ok=True)
        build.scripts.append(script)
        if label.startswith("jr "):
            build.commands.append((context, jr_arguments(script, context.cwd)))
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
            env = context.env | {"JENKINS_SERVER_COOKIE": "durable-1"}
            process = psutil.Popen(["sh", *flags, "-c", script], cwd=context.cwd, env=env, **streams)
            try:
                self._wait(
                    lambda: self._jenkins.before(build, context, "running", process) or process.poll() is not None
                )
            except BaseException:
                self._end(process)
                raise
            finally:
                output.seek(0), errors.seek(0)
                said = output.read()
                build.lines += [*([] if returnStdout else said.splitlines()), *errors.read().splitlines()]
        status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        if status and not returnStatus:
            raise failure(f"script returned exit code {status}")
        return status if returnStatus else said if returnStdout else None

    def _end(self, process):
        if self._context.agent.lost:
            aborting.lose(process)
        else:
            zombies = aborting.abort(process)
            assert not zombies, f"Jenkins would wait 5 s for each of these zombies: {zombies}"
        process.wait()

    def fileExists(self, file):
        return (self._context.cwd / file).exists()

    def readFile(self, file, encoding):
        return (self._context.cwd / file).read_text(encoding)

    def writeFile(self, file, text, encoding):
        (self._context.cwd / file).parent.mkdir(parents=True, exist_ok=True)
        (self._context.cwd / file).write_text(text, encoding)

    def deleteDir(self):
        shutil.rmtree(self._context.cwd, ignore_errors=True)

    def stash(self, name, includes, allowEmpty=False, useDefaultExcludes=True):
        assert not re.search(r"[?*/\\%!@#$^&|<>\[\]:;]|\.$", name)
        files, target = (
            matching(self._context.cwd, includes, "", useDefaultExcludes),
            self._build.folder / "stashes" / name,
        )
        if not (files or allowEmpty):
            raise failure(f"No files included in stash '{name}'")
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir(parents=True)
        copy(files, self._context.cwd, target)

    def unstash(self, name):
        if not (source := self._build.folder / "stashes" / name).exists():
            raise failure(f"No such saved stash '{name}'")
        copy(matching(source, "**", "", False), source, self._context.cwd)

    def archiveArtifacts(
        self, artifacts, excludes="", allowEmptyArchive=False, followSymlinks=True, defaultExcludes=True
    ):
        if not ((files := matching(self._context.cwd, artifacts, excludes, defaultExcludes)) or allowEmptyArchive):
            raise failure(f"No artifacts found that match the file pattern '{artifacts}'")
        copy(files, self._context.cwd, self._build.artifacts)

    def unarchive(self, mapping):
        for artifact, target in mapping.items():
            if not (self._build.artifacts / artifact).is_file():
                raise failure(f"no artifacts to unarchive in {artifact}")
            (self._context.cwd / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._build.artifacts / artifact, self._context.cwd / target)

    def publishHTML(self, target):
        assert set(target) == {
            "reportName",
            "reportDir",
            "reportFiles",
            "keepAll",
            "alwaysLinkToLastBuild",
            "allowMissing",
        }
        folder = self._context.cwd / target["reportDir"]
        self._build.side_bar[target["reportName"]] = (folder / target["reportFiles"]).read_text("utf-8")

    def junit(self, testResults, allowEmptyResults=False, keepProperties=False, keepTestNames=False, checksName=""):
        files = matching(self._context.cwd, testResults)
        cases = [case for file in files for case in etree.parse(str(self._context.cwd / file)).iter("testcase")]
        if not (cases or allowEmptyResults):
            raise failure("No test report files were found")
        self._build.reports.append([case.get("name") for case in cases])
        if any(case.xpath("(failure|error)[not(../skipped)]") for case in cases):
            self._build.worsen("UNSTABLE")

    def copyArtifacts(
        self, projectName, selector, filter, target, includeBuildNumberInTargetPath, optional, fingerprintArtifacts
    ):
        assert includeBuildNumberInTargetPath and optional
        if (job := projectName.removeprefix("/")) not in self._jenkins.builds or not self._jenkins.may_copy:
            raise failure(f"Unable to find project for artifact copy: {projectName}\nThis may be due to incorrect...")
        builds = self._jenkins.builds[job]
        if selector["symbol"] == "lastWithArtifacts":
            builds = [build for build in builds if not build.running and any(build.artifacts.iterdir())]
        elif selector["given"] != "lastBuild":
            builds = [build for build in builds if build.number == int(selector["given"])]
        if builds and any((source := builds[-1].artifacts).iterdir()):
            folder = self._context.cwd / target / str(builds[-1].number)
            folder.mkdir(parents=True, exist_ok=True)
            copy(matching(source, filter), source, folder)
