"""Jobs, queue items and builds, and what the remote API shows of each."""

import itertools
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from lxml import etree

# Fields of the XML that jr writes, as Jenkins' classes name them. Jenkins would silently drop a misspelt one.
_FIELDS = {
    "project": "description properties scm assignedNode canRoam disabled triggers concurrentBuild builders publishers"
    " buildWrappers quietPeriod actions keepDependencies",
    "hudson.model.StringParameterDefinition": "name description defaultValue trim",
    "hudson.tasks.Shell": "command",
    "hudson.tasks.ArtifactArchiver": "artifacts excludes allowEmptyArchive onlyIfSuccessful fingerprint",
    "strategy": "daysToKeep numToKeep artifactDaysToKeep artifactNumToKeep",
}
# The root URL that an administrator has configured need not be one that the client can reach.
CONFIGURED_ROOT = "http://configured.invalid/"


def _actions(values):
    parameters = [{"_class": "hudson.model.StringParameterValue", "name": n, "value": v} for n, v in values.items()]
    causes = {"_class": "hudson.model.CauseAction", "causes": [{"shortDescription": "Started by user"}]}
    return [causes, {}, {"_class": "hudson.model.ParametersAction", "parameters": parameters}, None]


@dataclass(eq=False)
class Item:
    id: int
    job: "Job"
    values: dict
    due: float
    why: str = "Waiting for next available executor"

    def api(self):
        task = {"name": self.job.name.rpartition("/")[2], "url": CONFIGURED_ROOT + self.job.path}
        return {"id": self.id, "why": self.why, "stuck": False, "task": task, "actions": _actions(self.values)}


@dataclass(eq=False)
class Build:
    job: "Job"
    number: int
    values: dict = field(default_factory=dict)
    queue_id: int = 0
    result: str | None = None
    building: bool = True
    in_progress: bool = True
    started: float = field(default_factory=time.time)
    ended: float = 0.0
    description: str | None = None
    artifacts: dict = field(default_factory=dict)
    report: dict | None = None
    console: bytes = b""
    interrupted: threading.Event = field(default_factory=threading.Event)
    agent_died: bool = False
    workspace: object = None

    def kill_agent(self):
        """Its processes die unwarned, and nothing is archived."""
        self.agent_died = True
        self.interrupted.set()

    def api(self):
        return {
            "_class": "hudson.model.FreeStyleBuild",
            "number": self.number,
            "queueId": self.queue_id,
            "building": self.building,
            "inProgress": self.in_progress,
            "result": self.result,
            "timestamp": int(self.started * 1000),
            "duration": int(max(0, self.ended - self.started) * 1000),
            "description": self.description,
            "url": f"{CONFIGURED_ROOT}{self.job.path}{self.number}/",
            "artifacts": [{"relativePath": path, "fileName": path.rpartition("/")[2]} for path in self.artifacts],
            "actions": _actions(self.values),
        }


class Job:
    def __init__(self, name, config):
        self.name = name
        self.path = "".join(f"job/{quote(part, safe='')}/" for part in name.split("/"))
        self.builds = {}
        self.next_number = 1
        self.configure(config)

    def configure(self, config):
        project = etree.fromstring(config)
        for element in project.iter(*_FIELDS):
            if unknown := {child.tag for child in element} - set(_FIELDS[element.tag].split()):
                raise ValueError(f"{element.tag} has no field {unknown}")
        self.project = project
        self.disabled = project.findtext("disabled") == "true"
        self.concurrent = project.findtext("concurrentBuild") == "true"
        self.label = project.findtext("assignedNode") if project.findtext("canRoam") != "true" else None
        self.scripts = project.xpath("builders/hudson.tasks.Shell/command/text()")
        self.archived = project.findtext("publishers/hudson.tasks.ArtifactArchiver/artifacts") or ""
        definitions = project.xpath("properties/hudson.model.ParametersDefinitionProperty/parameterDefinitions/*")
        self.defaults = {each.findtext("name"): each.findtext("defaultValue") or "" for each in definitions}

    @property
    def config(self):
        return b'<?xml version="1.1" encoding="UTF-8"?>' + etree.tostring(self.project, encoding="utf-8")

    def new_build(self, **facts):
        build = self.builds[self.next_number] = Build(self, self.next_number, **facts)
        self.next_number += 1
        return build

    def add_build(self, result="SUCCESS", building=False, **facts):
        """A build from before the test. `artifacts` maps paths to bytes; `report` is the JSON of its testReport."""
        facts.setdefault("ended", facts.setdefault("started", time.time()))
        return self.new_build(result=None if building else result, building=building, in_progress=building, **facts)

    def api(self):
        parameters = {
            "_class": "hudson.model.ParametersDefinitionProperty",
            "parameterDefinitions": [{"name": name} for name in self.defaults],
        }
        return {
            "_class": "hudson.model.FreeStyleProject",
            "name": self.name.rpartition("/")[2],
            "buildable": not self.disabled,
            "concurrentBuild": self.concurrent,
            "nextBuildNumber": self.next_number,
            "property": [{"_class": "jenkins.model.BuildDiscarderProperty"}, *[parameters] * bool(self.defaults)],
            "builds": itertools.islice(map(Build.api, reversed(self.builds.values())), 100),
            "allBuilds": map(Build.api, reversed(self.builds.values())),
        }
