"""The HTTP server, and the faults of the network and of proxies."""

import gzip
import os
import re
import ssl
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.jenkins.standin.controller import Controller
from tests.jenkins.standin.routes import TOKEN, USER, Reply, Request, Routes, page

_PREFIX = "/jenkins/"
_MOST_HEAD = 8192


@dataclass
class Fault:
    pattern: str
    reply: Reply | None
    times: float
    carried_out: bool


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path.removeprefix(_PREFIX), url.query, self.headers, body, time.time())
        too_long = len(self.requestline) + len(str(self.headers)) > _MOST_HEAD
        reply = page(414) if too_long else self.server.jenkins.answer(request)
        if reply is None:
            self.close_connection = True
            return
        body, headers = reply.body, dict(reply.headers)
        if len(body) > 32 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def service_actions(self):
        self.jenkins.dispatch()

    def handle_error(self, request, address):
        self.jenkins.note_error()


class StandIn(Controller):
    """`certificate` is a PEM file with a key, for https."""

    def __init__(self, folder, executors=2, certificate=None):
        super().__init__(folder, executors)
        self.requests = []
        self.anonymous = False
        """Whether reading needs no credentials."""
        self.latency = 0.0
        self.artifact_store = None
        """Another stand-in, to which downloads of artifacts are redirected."""
        self._faults = []
        self._shared = {}
        self._errors = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.jenkins = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self._server.server_port}{_PREFIX}"
        self.env = {"JENKINS_URL": self.url, "JENKINS_USER_ID": USER, "JENKINS_API_TOKEN": TOKEN}
        self.env["no_proxy"] = "127.0.0.1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.end_builds()
        if self._errors:
            raise self._errors[0]

    def note_error(self):
        if not isinstance(error := sys.exception(), OSError):
            self._errors.append(error)

    def fail(self, pattern, reply=None, *, times=1, carried_out=False):
        """Answer the next requests whose "METHOD path" has the pattern with a status, a Reply, or by hanging up."""
        self._faults.append(Fault(pattern, page(reply) if isinstance(reply, int) else reply, times, carried_out))

    def asked(self, pattern):
        return [request for request in self.requests if re.search(pattern, f"{request.method} {request.path}")]

    def share(self, data):
        path = f"static-files/{os.urandom(8).hex()}"
        self._shared[path] = data
        return f"{self.url}{path}?signature=presigned"

    def answer(self, request):
        time.sleep(self.latency)
        with self.lock:
            self.requests.append(request)
            if request.path in self._shared:
                return page(400) if "Authorization" in request.headers else Reply(200, self._shared[request.path])
            for fault in self._faults:
                if fault.times and re.search(fault.pattern, f"{request.method} {request.path}"):
                    fault.times -= 1
                    if fault.carried_out:
                        Routes(self, request).answer()
                    return fault.reply
            return Routes(self, request).answer()
