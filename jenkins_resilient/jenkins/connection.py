"""HTTP to one Jenkins through python-jenkins, with true statuses, verified TLS, and redirects that carry no secret.

Only its `jenkins_request` is used. The convenience methods report a 503 as "does not exist" and a 500 as bad
credentials, put parameters in the URL, and damage binary artifacts.
"""

import io
import ssl
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import urljoin, urlsplit

import jenkins
import msgspec
import requests
from requests.adapters import HTTPAdapter

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.jenkins.access import Access
from jenkins_resilient.store.files import MEGABYTE
from jenkins_resilient.store.masking import Masker

T = TypeVar("T")
_CONNECT_SECONDS = 5.0  # Long enough to send a lost packet twice more.
_READ_SECONDS = 20.0  # A busy controller pauses for seconds to collect its garbage.
_MOST_REPLY_MEGABYTES = 256  # Holds the test report of a million cases.
_MOST_REDIRECTS = 5  # A proxy and a store of artifacts need two; more is a loop.
_REDIRECTS = (301, 302, 303, 307, 308)
_LOGIN = "the credentialsId of resilientTests, or else in JENKINS_USER_ID and JENKINS_API_TOKEN"
# By the last part of the request's path. Any other request only reads.
_PERMISSIONS = {
    "buildWithParameters": "Job/Build",
    "cancelItem": "Job/Cancel",
    "stop": "Job/Cancel",
    "submitDescription": "Run/Update",
    "createItem": "Job/Create",
    "config.xml": "Job/Configure",
}
_REMEDIES = {
    401: f"check the user name and the API token in {_LOGIN}",
    404: "check the name, and that this user may read it",
}


class Unavailable(InfrastructureError):
    """Asking again may help. A request that changes something may have been carried out all the same."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "check that Jenkins is up, and that JENKINS_URL reaches it from here")


class Refused(InfrastructureError):
    """Jenkins has answered, and would answer so again."""

    def __init__(self, code: int, message: str, remedy: str) -> None:
        super().__init__(message, remedy)
        self.code = code


class _Crumb(msgspec.Struct, rename="camel"):
    crumb_request_field: str
    crumb: str


class _Trust(HTTPAdapter):
    """Trusts the system's authorities and the user's, beside the bundle that requests brings."""

    def __init__(self, ca_file: Path | None) -> None:
        self._context = ssl.create_default_context()
        try:
            if ca_file:
                self._context.load_verify_locations(ca_file)
        except OSError as error:
            message = f"cannot read certificates from {ca_file}: {error.strerror or error}"
            raise UsageError(message, "name a file of certificates in PEM format") from None
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, ssl_context=self._context, **options)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, ssl_context=self._context, **options)


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower()


class Connection:
    """Each method asks once; `persist` asks again."""

    def __init__(self, access: Access, ca_file: Path | None = None) -> None:
        self.url = access.url
        self.deadline: float | None = None
        """No request waits for an answer much beyond this moment of the monotonic clock."""
        self.secrets = access.secrets
        self._mask = Masker(self.secrets).text
        self._trust = _Trust(ca_file) if ca_file or self.url.lower().startswith("https") else None
        self._access = access
        self._local = threading.local()

    @property
    def _server(self) -> Any:
        """One for each thread, since python-jenkins guards neither its cookies nor its crumb."""
        if not hasattr(self._local, "server"):
            access = self._access
            server = self._local.server = self._open(self.url)
            server._session.headers.update(access.headers)
            if access.token:
                server._session.auth = (access.user.encode(), access.token.encode())
        return self._local.server

    def _open(self, url: str) -> Any:
        server = jenkins.Jenkins(url)
        session = server._session
        # These undo PYTHONHTTPSVERIFY=0, the search of ~/.netrc, and the following of redirects.
        # ~/.netrc would replace our own header: https://github.com/psf/requests/issues/3929
        session.verify = True
        session.auth = lambda request: request
        session.get_redirect_target = lambda response: None
        if self._trust:
            session.mount("https://", self._trust)
        return server

    @contextmanager
    def _translating(self, url: str) -> Iterator[None]:
        try:
            yield
        except (requests.RequestException, jenkins.JenkinsException) as error:
            cause = _root_cause(error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                message = f"the certificate of {_origin(url)} is not trusted: {cause.verify_message}"
                raise InfrastructureError(message, "name your CA's PEM file with --ca-file or ca-file") from None
            said = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            raise Unavailable(self._mask(f"no answer from {_origin(url)}: {said[:200]}")) from None

    def _exchange(self, server: Any, method: str, url: str, **parts: Any) -> requests.Response:
        """The response, whatever its status, with its body unread."""
        left = _READ_SECONDS if self.deadline is None else max(1.0, self.deadline - time.monotonic())
        server.timeout = (min(left, _CONNECT_SECONDS), min(left, _READ_SECONDS))
        heard: list[requests.Response] = []
        request = requests.Request(method, url, hooks={"response": lambda reply, **_: heard.append(reply)}, **parts)
        with self._translating(url):
            try:
                server.jenkins_request(request, add_crumb=False, resolve_auth=False, stream=True)
            except (requests.HTTPError, jenkins.JenkinsException):
                if not heard:
                    raise
        return heard[0]

    def _drain(self, response: requests.Response, file: IO[bytes], most_megabytes: int) -> None:
        with response, self._translating(response.url):
            size = 0
            for chunk in response.iter_content(MEGABYTE):
                size += len(chunk)
                if size > most_megabytes * MEGABYTE:
                    message = f"{urlsplit(response.url).path} is larger than the limit of {most_megabytes} MB"
                    raise Refused(response.status_code, message, "check that it is the right file")
                file.write(chunk)

    def _body(self, response: requests.Response) -> bytes:
        """Reading to the end also frees the connection for the next request."""
        body = io.BytesIO()
        self._drain(response, body, _MOST_REPLY_MEGABYTES)
        return body.getvalue()

    def _permission_remedy(self, path: str) -> str:
        needed = _PERMISSIONS.get(path.rpartition("/")[2], "Overall/Read and Job/Read")
        if user := self._access.user:
            return self._mask(f"grant {needed} to {user}, or name a user who has that in {_LOGIN}")
        return f"no user is given; name one who has {needed}, with an API token, in {_LOGIN}"

    def _error(self, response: requests.Response, method: str, path: str) -> InfrastructureError:
        """Never quotes the page, which may be huge and may repeat our headers."""
        code = response.status_code
        status = f"{code} {response.reason or ''}".strip()
        message = f"{_origin(response.url)} answered {status} to {method} {urlsplit(self.url + path).path}"
        if said := response.headers.get("X-Error"):
            message += f": {said}"
        if code >= 500 or code in (408, 429):
            return Unavailable(self._mask(message))
        remedy = _REMEDIES.get(code, "see Jenkins' log")
        if code == 403:
            remedy = self._permission_remedy(path)
        if code in _REDIRECTS:
            target = urljoin(response.url, response.headers.get("Location", ""))
            message += f", which leads to {_origin(target)}{urlsplit(target).path}"
            remedy = "set JENKINS_URL to the address at which Jenkins itself answers, and check the credentials"
        return Refused(code, self._mask(message), remedy)

    def read(self, path: str, kind: type[T], tree: str) -> T:
        """The fields that `tree` names, of the object at `path`."""
        path += "api/json"
        response = self._exchange(self._server, "GET", self.url + path, params={"tree": tree})
        body = self._body(response)
        if response.status_code != 200:
            raise self._error(response, "GET", path)
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Unavailable(self._mask(f"{self.url}{path} did not answer as Jenkins does: {error}")) from None

    def find(self, path: str, kind: type[T], tree: str) -> T | None:
        """As `read`, but None if there is no such object."""
        try:
            return self.read(path, kind, tree)
        except Refused as error:
            if error.code != 404:
                raise
        return None

    def download(self, path: str, file: IO[bytes], most_megabytes: int) -> bool:
        """Say whether it exists. A redirect to another host, such as a store of artifacts, is followed anonymously."""
        url = self.url + path
        for _ in range(_MOST_REDIRECTS):
            server = self._server if _origin(url) == _origin(self.url) else self._open(url)
            response = self._exchange(server, "GET", url)
            if response.status_code == 200:
                file.seek(0)
                file.truncate()
                self._drain(response, file, most_megabytes)
                file.flush()
                return True
            self._body(response)
            if response.status_code == 404:
                return False
            secure = url.lower().startswith("https:")
            url = urljoin(url, response.headers.get("Location", ""))
            allowed = ("https:",) if secure else ("https:", "http:")
            if response.status_code not in _REDIRECTS or not url.lower().startswith(allowed):
                break
        raise self._error(response, "GET", path)

    def post(self, path: str, accepted: Collection[int], body: Mapping[str, str] | bytes = b"", **query: str) -> str:
        """Send a form, or XML. Return where the answer points to."""
        headers = {"Content-Type": "application/xml; charset=utf-8"} if body and isinstance(body, bytes) else {}
        for last in (False, True):
            response = self._exchange(self._server, "POST", self.url + path, params=query, data=body, headers=headers)
            self._body(response)
            if response.status_code != 403 or last or not self._renew_crumb():
                break
        if response.status_code not in accepted:
            raise self._error(response, "POST", path)
        return urljoin(response.url, response.headers.get("Location", ""))

    def _renew_crumb(self) -> bool:
        """A token needs none. A password needs one, which dies with its session."""
        try:
            crumb = self.read("crumbIssuer/", _Crumb, "crumb,crumbRequestField")
        except Refused:
            return False
        self._server._session.headers[crumb.crumb_request_field] = crumb.crumb
        return True

    def persist(self, ask: Callable[[], T], seconds: float = 10.0) -> T:
        """Ask again for so long while Jenkins is unavailable. Even if it never answers, this ends about 12 s later."""
        enough, pause = time.monotonic() + seconds, 0.2
        self.deadline = enough + 12
        try:
            while True:
                try:
                    return ask()
                except Unavailable:
                    if time.monotonic() + pause > enough:
                        raise
                time.sleep(pause)
                pause = min(2 * pause, 2.0)
        finally:
            self.deadline = None
