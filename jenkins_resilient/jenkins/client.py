"""The few things that jr asks of one Jenkins job, as typed values. Of a `url` from the server, nothing is used."""

import io
import re
from collections.abc import Mapping
from typing import IO
from urllib.parse import quote, urlsplit

import msgspec

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.jenkins.access import full_name, job_path
from jenkins_resilient.jenkins.connection import Connection, Refused

CHEAP_LISTING = 100
"""`builds` stops there. For `allBuilds`, Jenkins loads every build of the job, however few are asked for."""
_MOST_WRITES = 3  # Each lost race means that another writer has finished, and builds have few.
_CASES = "suites[name,cases[className,name,status,duration,flakyFailures[type]]]"


class _Reply(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Parameter(_Reply, frozen=True):
    name: str = ""
    value: object = None


class _Action(_Reply, frozen=True):
    parameters: tuple[_Parameter, ...] = ()


class _Parameterised(_Reply, frozen=True, kw_only=True):
    actions: tuple[_Action | None, ...] = ()

    def parameter(self, name: str) -> str:
        given = (each for action in self.actions if action for each in action.parameters)
        return next((str(each.value) for each in given if each.name == name), "")


class Build(_Parameterised, frozen=True):
    number: int
    building: bool = False
    in_progress: bool = False
    result: str | None = None
    timestamp: int = 0

    @property
    def finished(self) -> bool:
        """`result` is set, and `building` cleared, before the last phase of a build has ended."""
        return not (self.building or self.in_progress)


class Builds(_Reply, frozen=True):
    next_build_number: int = 1
    builds: tuple[Build, ...] = ()
    all_builds: tuple[Build, ...] = ()

    @property
    def newest_first(self) -> tuple[Build, ...]:
        return self.builds or self.all_builds


class _Task(_Reply, frozen=True):
    name: str = ""


class Item(_Parameterised, frozen=True):
    id: int
    why: str | None = None
    task: _Task | None = None


class _BuildQueue(_Reply, frozen=True):
    items: tuple[Item, ...]


class _Property(_Reply, frozen=True):
    parameter_definitions: tuple[_Parameter, ...] = ()


class About(_Reply, frozen=True):
    buildable: bool = False
    concurrent_build: bool = False
    next_build_number: int = 1
    properties: tuple[_Property | None, ...] = msgspec.field(name="property", default=())

    @property
    def parameters(self) -> list[str]:
        return [each.name for holder in self.properties if holder for each in holder.parameter_definitions]


class ReportedCase(_Reply, frozen=True):
    class_name: str | None = None
    name: str | None = None
    status: str = ""
    duration: float = 0.0
    flaky_failures: tuple[object, ...] | None = None


class ReportedSuite(_Reply, frozen=True):
    name: str | None = None
    cases: tuple[ReportedCase, ...] = ()


class _Child(_Reply, frozen=True):
    result: "_Report | None" = None


class _Report(_Reply, frozen=True):
    suites: tuple[ReportedSuite, ...] = ()
    child_reports: tuple[_Child, ...] = ()


class _Facts(_Reply, frozen=True):
    description: str | None = None
    java_class: str = msgspec.field(name="_class", default="")


def _actions(parameters: int) -> str:
    return f"actions[parameters[name,value]{{0,{parameters}}}]"


def with_line(description: str, name: str, summary: str) -> str:
    """Replace the line that has this name's tag, or add one."""
    # Where an administrator allows HTML in descriptions, the name must still be text.
    name = re.sub(r"[^\w./ -]", "_", name.strip())
    tag = f"[jr {name}] " if name else "[jr] "
    ours = re.compile(rf"^{re.escape(tag)}[^\r\n]*", re.MULTILINE)
    if ours.search(description):
        return ours.sub(lambda _: tag + summary, description, count=1)
    return description + ("\n" if description and not description.endswith("\n") else "") + tag + summary


class JobClient:
    """Where a method takes `parameters`, that many of each build's or item's first parameters are fetched."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.name = full_name(name)
        self._folder, _, self._short_name = self.name.rpartition("/")
        self._path = job_path(self.name)

    def url(self, number: int | None = None) -> str:
        return self.connection.url + self._path + (f"{number}/" if number else "")

    def about(self) -> About:
        tree = "buildable,concurrentBuild,nextBuildNumber,property[parameterDefinitions[name]]"
        return self.connection.read(self._path, About, tree)

    def builds(self, count: int, parameters: int = 0) -> Builds:
        listing = "builds" if count <= CHEAP_LISTING else "allBuilds"
        fields = "number,building,inProgress,result," + (_actions(parameters) if parameters else "timestamp")
        return self.connection.read(self._path, Builds, f"nextBuildNumber,{listing}[{fields}]{{0,{count}}}")

    def build(self, number: int) -> Build | None:
        """None if it has been deleted."""
        return self.connection.find(f"{self._path}{number}/", Build, "number,building,inProgress")

    def queued(self, parameters: int) -> list[Item]:
        """The waiting items of the jobs that have this short name, in any folder and, as for Jenkins, any case."""
        queue = self.connection.read("queue/", _BuildQueue, f"items[id,why,task[name],{_actions(parameters)}]")
        return [item for item in queue.items if item.task and item.task.name.lower() == self._short_name.lower()]

    def trigger(self, values: Mapping[str, str]) -> None:
        try:
            # 303 points to an item with equal values, which can only be an earlier copy of this request.
            self.connection.post(f"{self._path}buildWithParameters", (201, 303), values, delay="0sec")
        except Refused as error:
            remedies = {302: "a queue plugin has vetoed the build; see Jenkins' log", 409: "enable the job"}
            raise Refused(error.code, error.message, remedies.get(error.code, error.remedy)) from None

    def cancel(self, item: int) -> None:
        """404 and 500 mean that it has left the queue."""
        self.connection.post("queue/cancelItem", (200, 204, 302, 404, 500), id=str(item))

    def stop(self, number: int) -> None:
        self.connection.post(f"{self._path}{number}/stop", (200, 302, 404))

    def artifact(self, number: int, path: str, file: IO[bytes], most_megabytes: int) -> bool:
        return self.connection.download(f"{self._path}{number}/artifact/{quote(path)}", file, most_megabytes)

    def console(self, number: int, file: IO[bytes], most_megabytes: int) -> bool:
        return self.connection.download(f"{self._path}{number}/consoleText", file, most_megabytes)

    def test_report(self, number: int) -> list[ReportedSuite]:
        tree = f"{_CASES},childReports[result[{_CASES}]]"
        report = self.connection.find(f"{self._path}{number}/testReport/", _Report, tree) or _Report()
        parts = [report, *(child.result for child in report.child_reports if child.result)]
        return [suite for part in parts for suite in part.suites]

    def description(self, number: int) -> str:
        return self.connection.read(f"{self._path}{number}/", _Facts, "description").description or ""

    def describe(self, number: int, text: str) -> None:
        target = self.connection.post(f"{self._path}{number}/submitDescription", (200, 302), {"description": text})
        if f"/{number}/" not in urlsplit(target).path:
            raise Refused(302, f"Jenkins did not take the description of {self.url(number)}", "check the credentials")

    def publish(self, number: int, name: str, summary: str) -> None:
        """Keep one line of a build's description, among whatever other people and tools have written there."""

        def settled() -> bool:
            present = self.description(number)
            if (wanted := with_line(present, name, summary)) != present:
                self.describe(number, wanted)
            return wanted == present

        # Jenkins replaces a description whole, so a writer in a parallel branch may have undone ours.
        if not any(self.connection.persist(settled) for _ in range(_MOST_WRITES + 1)):
            raise InfrastructureError(f"the description of {self.url(number)} keeps changing", "publish again")

    def config(self) -> bytes | None:
        file = io.BytesIO()
        return file.getvalue() if self.connection.download(f"{self._path}config.xml", file, 16) else None

    def create(self, config: bytes) -> None:
        folder = self.connection.find(job_path(self._folder), _Facts, "_class") if self._folder else _Facts()
        if folder is None:
            raise Refused(404, f"Jenkins has no folder {self._folder}", "create it, or check the name")
        # Jenkins would answer with success, but such a folder holds only the jobs that it has made for branches.
        if folder.java_class.endswith(("MultiBranchProject", "OrganizationFolder")):
            message = f"{self._folder} is a multibranch project or an organization folder, which can hold no other job"
            raise UsageError(message, "put the worker job in a plain folder, or at the top")
        self.connection.post(f"{job_path(self._folder)}createItem", (200,), config, name=self._short_name)

    def reconfigure(self, config: bytes) -> None:
        self.connection.post(f"{self._path}config.xml", (200,), config)
