"""What Jenkins answers to each request."""

import base64
import json
import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from lxml import etree

from tests.jenkins.standin import tree

USER, TOKEN, PASSWORD = "ci", "11c0ffee5eed0123456789abcdef012345", "correct-horse-battery"
_FOLDER = "com.cloudbees.hudson.plugins.folder.Folder"
_MULTIBRANCH = "org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject"
_QUIET_PERIOD = 5.0


@dataclass
class Request:
    method: str
    path: str
    """Below Jenkins' root, and still quoted."""
    query: str
    headers: object
    body: bytes
    at: float

    @property
    def fields(self):
        form = self.headers.get("Content-Type", "").startswith("application/x-www-form-urlencoded")
        return parse_qsl(self.query, True) + (parse_qsl(self.body.decode(), True) if form else [])

    def field(self, name):
        return next((value for key, value in self.fields if key == name), None)


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def page(status, text="", **headers):
    return Reply(status, f"<html><body>{text}</body></html>".encode(), {"Content-Type": "text/html", **headers})


class Routes:
    def __init__(self, jenkins, request):
        self.jenkins = jenkins
        self.request = request
        self.post = request.method == "POST"

    def _api(self, value):
        wanted = self.request.field("tree")
        body = json.dumps(tree.prune(value, wanted and tree.parse(wanted))).encode()
        known = {"X-Jenkins": "2.528.1", "X-Jenkins-Session": self.jenkins.session}
        return Reply(200, body, {"Content-Type": "application/json;charset=utf-8", **known})

    def _redirect(self, status, path):
        return Reply(status, headers={"Location": self.jenkins.url + path})

    def _refusal(self):
        headers = self.request.headers
        given = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if not given:
            return None if self.jenkins.anonymous and not self.post else page(403, "Authentication required")
        if given not in (f"{USER}:{TOKEN}", f"{USER}:{PASSWORD}"):
            return page(401, f"Invalid password/token: {headers['Authorization']}")
        crumb = self.jenkins.crumbs.get(headers.get("Cookie"))
        if self.post and given != f"{USER}:{TOKEN}" and not (crumb and headers.get("Jenkins-Crumb") == crumb):
            return page(403, "No valid crumb was included in the request")
        return None

    def answer(self):
        if self.jenkins.down:
            return page(503, "Please wait while Jenkins is getting ready to work")
        try:
            return self._refusal() or self._root(self.request.path)
        except (ValueError, etree.XMLSyntaxError) as error:
            return page(500, f"A problem occurred while processing the request: {error}")

    def _root(self, path):
        jenkins = self.jenkins
        if path == "crumbIssuer/api/json":
            cookie = f"JSESSIONID={os.urandom(8).hex()}"
            jenkins.crumbs[cookie] = os.urandom(16).hex()
            reply = self._api({"crumbRequestField": "Jenkins-Crumb", "crumb": jenkins.crumbs[cookie]})
            reply.headers["Set-Cookie"] = f"{cookie}; Path=/"
            return reply
        if path == "queue/api/json":
            return self._api({"_class": "hudson.model.Queue", "items": [item.api() for item in jenkins.queue]})
        if path == "queue/cancelItem" and self.post:
            return self._cancel(int(self.request.field("id")))
        items, rest = re.fullmatch(r"((?:job/[^/]+/)*)(.*)", path).groups()
        name = "/".join(map(unquote, items.split("/")[1::2]))
        if name in jenkins.jobs:
            return self._job(jenkins.jobs[name], rest)
        return self._folder(name, rest) if name in jenkins.folders else page(404)

    def _cancel(self, number):
        for item in self.jenkins.queue:
            if item.id == number:
                self.jenkins.queue.remove(item)
                self.jenkins.cancelled.append(item)
                return Reply(204)
        left = any(build.queue_id == number for job in self.jenkins.jobs.values() for build in job.builds.values())
        return page(500 if left else 404)

    def _folder(self, folder, rest):
        if rest == "api/json":
            return self._api({"_class": _MULTIBRANCH if folder in self.jenkins.multibranch else _FOLDER})
        if rest == "config.xml" and not self.post:
            return Reply(200, b"<com.cloudbees.hudson.plugins.folder.Folder/>")
        if rest != "createItem" or not self.post:
            return page(404)
        given = self.request.field("name")
        name = f"{folder}/{given}".lstrip("/")
        if not self.request.headers.get("Content-Type", "").startswith(("application/xml", "text/xml")):
            return page(400, **{"X-Error": "No mode given"})
        if unsafe := set(given) & set("?*/\\%!@#$^&|<>[]:;"):
            return page(400, **{"X-Error": f"'{unsafe.pop()}' is an unsafe character"})
        if name in self.jenkins.jobs or name in self.jenkins.folders:
            return page(400, **{"X-Error": "A job already exists with that name"})
        if folder not in self.jenkins.multibranch:
            self.jenkins.add_job(name, self.request.body)
        return Reply()

    def _job(self, job, rest):
        number, _, inside = rest.partition("/")
        if number.isdigit():
            return self._build(job.builds[int(number)], inside) if int(number) in job.builds else page(404)
        match rest, self.post:
            case "api/json", _:
                return self._api(job.api())
            case "config.xml", False:
                return Reply(200, job.config, {"Content-Type": "application/xml"})
            case "config.xml", True:
                job.configure(self.request.body)
                return Reply()
            case "buildWithParameters", True:
                return self._trigger(job)
            case "disable" | "enable", True:
                job.disabled = rest == "disable"
                return self._redirect(302, job.path)
            case "doDelete", True:
                del self.jenkins.jobs[job.name]
                self.jenkins.queue = [item for item in self.jenkins.queue if item.job is not job]
                return self._redirect(302, "")
        return page(404)

    def _trigger(self, job):
        if job.disabled or not job.defaults:
            return page(409 if job.disabled else 400)
        given = [(name, value) for name, value in self.request.fields if name in job.defaults]
        if len(dict(given)) < len(given):
            raise ValueError("Illegal number of parameter values")
        if self.jenkins.vetoes:
            return self._redirect(302, job.path)
        delay = self.request.field("delay")
        seconds = _QUIET_PERIOD if delay is None else int(delay[:-3]) if delay.endswith("sec") else int(delay) / 1000
        item, new = self.jenkins.enqueue(job, job.defaults | dict(given), seconds)
        return self._redirect(201 if new else 303, f"queue/item/{item.id}/")

    def _build(self, build, rest):
        back = self._redirect(302, f"{build.job.path}{build.number}/")
        match rest, self.post:
            case "api/json", _:
                return self._api(build.api())
            case "testReport/api/json", _ if build.report:
                return self._api(build.report)
            case "consoleText", _:
                return Reply(200, build.console, {"Content-Type": "text/plain;charset=utf-8"})
            case "stop", True:
                build.interrupted.set()
                return back
            case "submitDescription", True:
                build.description = self.request.field("description")
                return back
        data = build.artifacts.get(unquote(rest.removeprefix("artifact/"))) if rest.startswith("artifact/") else None
        if data is None:
            return page(404)
        if store := self.jenkins.artifact_store:
            return Reply(302, headers={"Location": store.share(data)})
        return Reply(200, data, {"Content-Type": "application/octet-stream"})
