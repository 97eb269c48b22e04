"""Pipeline jobs on the Jenkins in JR_TEST_JENKINS_URL, in a folder of their own. docs/jenkins.md says what it needs."""

import io
import os
import re
import shutil
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from jenkins_resilient.jenkins.access import job_path, sibling
from jenkins_resilient.store.history import load
from tests.jenkins.support import client, git
from tests.support import REPOSITORY, Project

LABEL = os.environ.get("JR_TEST_JENKINS_LABEL", "")
IMAGE = os.environ.get("JR_TEST_JENKINS_IMAGE", "")
EXPIRED = "no-longer-a-token"
"""The password of the credential jr-expired."""
MAY_COPY = "properties([copyArtifactPermission('*')])"
_PATIENCE = 900
_SCM = """<scm class="hudson.plugins.git.GitSCM">
  <configVersion>2</configVersion>
  <userRemoteConfigs><hudson.plugins.git.UserRemoteConfig><url>{}</url></hudson.plugins.git.UserRemoteConfig>
  </userRemoteConfigs>
  <branches><hudson.plugins.git.BranchSpec><name>*/main</name></hudson.plugins.git.BranchSpec></branches>
</scm>"""
_JOB = """<flow-definition><properties/>
  <definition class="org.jenkinsci.plugins.workflow.cps.CpsScmFlowDefinition">
    {}<scriptPath>Jenkinsfile</scriptPath><lightweight>true</lightweight>
  </definition>
</flow-definition>"""
_BRANCHES = """<org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject>
  <sources class="jenkins.branch.MultiBranchProject$BranchSourceList"><data><jenkins.branch.BranchSource>
    <source class="jenkins.plugins.git.GitSCMSource"><id>branches</id><remote>{}</remote>
      <traits><jenkins.plugins.git.traits.BranchDiscoveryTrait/></traits>
    </source>
  </jenkins.branch.BranchSource></data>
  <owner class="org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject" reference="../.."/></sources>
</org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject>"""
# A library on a folder runs in the sandbox.
_FOLDER = """<com.cloudbees.hudson.plugins.folder.Folder><properties>
  <org.jenkinsci.plugins.workflow.libs.FolderLibraries><libraries>
    <org.jenkinsci.plugins.workflow.libs.LibraryConfiguration>
      <name>jenkins-resilient</name><defaultVersion>main</defaultVersion>
      <retriever class="org.jenkinsci.plugins.workflow.libs.SCMSourceRetriever">
        <scm class="jenkins.plugins.git.GitSCMSource"><id>library</id><remote>{library}</remote>
          <traits><jenkins.plugins.git.traits.BranchDiscoveryTrait/></traits>
        </scm>
      </retriever>
    </org.jenkinsci.plugins.workflow.libs.LibraryConfiguration>
  </libraries></org.jenkinsci.plugins.workflow.libs.FolderLibraries>
  <com.cloudbees.hudson.plugins.folder.properties.FolderCredentialsProvider_-FolderCredentialsProperty>
    <domainCredentialsMap class="hudson.util.CopyOnWriteMap$Hash"><entry>
      <com.cloudbees.plugins.credentials.domains.Domain><specifications/>
      </com.cloudbees.plugins.credentials.domains.Domain>
      <java.util.concurrent.CopyOnWriteArrayList>
        <com.cloudbees.plugins.credentials.impl.UsernamePasswordCredentialsImpl>
          <id>jr-test</id><username>{user}</username><password>{token}</password>
        </com.cloudbees.plugins.credentials.impl.UsernamePasswordCredentialsImpl>
        <com.cloudbees.plugins.credentials.impl.UsernamePasswordCredentialsImpl>
          <id>jr-expired</id><username>{user}</username><password>{expired}</password>
        </com.cloudbees.plugins.credentials.impl.UsernamePasswordCredentialsImpl>
      </java.util.concurrent.CopyOnWriteArrayList>
    </entry></domainCredentialsMap>
  </com.cloudbees.hudson.plugins.folder.properties.FolderCredentialsProvider_-FolderCredentialsProperty>
</properties></com.cloudbees.hudson.plugins.folder.Folder>"""


def configured():
    """The variables with which jr reaches that Jenkins; None if none is named."""
    if not (url := os.environ.get("JR_TEST_JENKINS_URL")):
        return None
    names = ("JENKINS_USER_ID", "JENKINS_API_TOKEN")
    return {"JENKINS_URL": url} | {name: os.environ[f"JR_TEST_{name}"] for name in names}


def wait_for(condition):
    """Unlike `eventually`, it leaves the controller some time between two requests."""
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "Jenkins is stuck"
        time.sleep(0.3)
    return value


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Build:
    def __init__(self, connection, path):
        self.connection, self.path = connection, path

    def read(self, tree, below=""):
        return self.connection.read(self.path + below, dict, tree)

    def post(self, action):
        # Pausing a build that has not begun, or has just ended, is refused.
        self.connection.post(self.path + action, (200, 302, 404, 500))

    def data(self, below):
        file = io.BytesIO()
        assert self.connection.download(self.path + below, file, 16), below
        return file.getvalue()

    def text(self, below):
        return self.data(below).decode()

    @property
    def log(self):
        return self.text("consoleText")

    @property
    def running(self):
        return any(self.read("building,inProgress").get(key) for key in ("building", "inProgress"))

    def finish(self):
        # An aborted Pipeline can read as finished, and UNSTABLE, just before it gets its last result.
        wait_for(lambda: not self.running and "\nFinished: " in self.log)
        facts = self.read("result,description,duration,artifacts[relativePath]")
        self.result, self.description, self.seconds = facts["result"], facts["description"], facts["duration"] / 1000
        self.artifacts = [each["relativePath"] for each in facts["artifacts"]]
        print(self.log)
        return self

    def history(self, folder, artifact=".jr/history.db"):
        (file := folder / "archived.db").write_bytes(self.data(f"artifact/{artifact}"))
        return load(file)

    @property
    def steps(self):
        """How often each step has run."""
        return Counter(re.findall(r"(?m)^\[Pipeline] (\w+)(?: \(.*\))?$", self.log))

    @property
    def counts(self):
        report = self.read("passCount,failCount,skipCount", "testReport/")
        return report["passCount"], report["failCount"], report["skipCount"]

    @property
    def nodes(self):
        return sum(len((action or {}).get("nodes", ())) for action in self.read("actions[nodes[id]]")["actions"])


class Pipeline:
    """A job that reads its Jenkinsfile from a repository of its own."""

    def __init__(self, controller, name):
        self._controller, self._name = controller, name
        self.project = Project(controller.served / name)
        self.job = client(controller.env, f"{controller.folder.name}/{name}")
        self.job.create(_JOB.format(_SCM.format(controller.address(name))).encode())

    def commit(self, script):
        # This is how the agents get this checkout's jr. An assignment adds no node to the graph.
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables = f"env.PATH = {path!r}\nenv.PYTEST_DISABLE_PLUGIN_AUTOLOAD = '1'"
        self.project.write("Jenkinsfile", f"@Library('jenkins-resilient') _\n{variables}\n{script}")
        self._controller.commit(self.project.path)

    def start(self, action="build", **query):
        number, path = self.job.builds(1).next_build_number, job_path(self.job.name)
        self.job.connection.post(path + action, (200, 201), delay="0sec", **query)
        wait_for(lambda: any(build.number == number for build in self.job.builds(1).newest_first))
        return Build(self.job.connection, f"{path}{number}/")

    def build(self):
        return self.start().finish()

    def first_build_of(self, branch):
        """In a multibranch project on the same repository, which is made at the first call."""
        project = client(self._controller.env, f"{self.job.name}-branches")
        git(self.project.path, "update-ref", f"refs/heads/{branch}", "HEAD")
        git(self.project.path, "update-server-info")
        if project.config() is None:
            project.create(_BRANCHES.format(self._controller.address(self._name)).encode())
        project.connection.post(f"{job_path(project.name)}build", (200, 201, 302), delay="0sec")
        job = client(self._controller.env, sibling(f"{project.name}/", branch))
        wait_for(lambda: job.build(1))
        return Build(job.connection, f"{job_path(job.name)}1/").finish()

    def restart(self, build, stage):
        return self.start(f"{build.path.split('/')[-2]}/restart/restartPipeline", stageName=stage).finish()


class Controller:
    def __init__(self, env, served, port):
        self.env, self.served, self._port = env, served, port
        parent = os.environ.get("JR_TEST_JENKINS_FOLDER", "")
        self.folder = client(env, f"{parent}/jr-pipelines-{os.urandom(4).hex()}")
        plugins = self.folder.connection.read("pluginManager/", dict, "plugins[shortName,active]")["plugins"]
        self.plugins = {plugin["shortName"] for plugin in plugins if plugin["active"]}
        for part in ("vars", "resources"):
            shutil.copytree(REPOSITORY / part, served / "library" / part)
        self.commit(served / "library")
        user, token = (escape(env[name]) for name in ("JENKINS_USER_ID", "JENKINS_API_TOKEN"))
        self.folder.create(
            _FOLDER.format(library=self.address("library"), user=user, token=token, expired=EXPIRED).encode()
        )

    def require(self, *plugins):
        if missing := set(plugins) - self.plugins:
            pytest.skip(f"this Jenkins lacks {', '.join(missing)}")

    def address(self, name):
        return f"http://127.0.0.1:{self._port}/{name}/.git"

    def commit(self, folder):
        for command in (["init", "-b", "main"], ["add", "--all"], ["commit", "-m", "Change"], ["update-server-info"]):
            git(folder, *command)


@contextmanager
def controller(env, served):
    """The repositories are served over HTTP, since the Git plugin refuses a local path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        made = Controller(env, served, server.server_port)
        try:
            yield made
        finally:
            server.shutdown()
            made.folder.connection.post(job_path(made.folder.name) + "doDelete", (200, 302))
