"""Where Jenkins and its jobs are, and who we are there."""

import base64
import re
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from jenkins_resilient.errors import UsageError

TOKEN = "JENKINS_API_TOKEN"
_HEADERS = "JENKINS_API_EXTRA_HEADERS"
_HEADER = re.compile(r"\s*([\w-]+)\s*:\s*([ -~]*?)\s*", re.ASCII)
# A shorter value may be a part of any other by chance.
_DISTINCTIVE = 12


@dataclass(frozen=True)
class Access:
    url: str
    """Ends in a slash."""
    user: str = ""
    token: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def secrets(self) -> dict[str, str]:
        """For a `Masker`."""
        basic = base64.b64encode(f"{self.user}:{self.token}".encode()).decode() if self.token else ""
        return {TOKEN: self.token, "BASIC_AUTH": basic}


def hide_token(environment: MutableMapping[str, str]) -> None:
    """Remove the token, and the copies of it that a credentials binding makes, so that no child inherits it."""
    token = environment.pop(TOKEN, "").strip()
    environment.pop(_HEADERS, None)
    if len(token) >= _DISTINCTIVE:
        for name in [name for name, value in environment.items() if token in value]:
            del environment[name]


def _root(url: str) -> str:
    remedy = "set JENKINS_URL to the address of Jenkins' front page, such as https://ci.example.com/"
    if not url:
        raise UsageError("JENKINS_URL is not set", remedy)
    # Neither message repeats the value, which may hold a password.
    if "@" in url:
        raise UsageError("JENKINS_URL holds a user name", f"move the credentials to JENKINS_USER_ID and {TOKEN}")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s?#]", url):
        raise UsageError("JENKINS_URL is not a plain http or https address", remedy)
    return url.rstrip("/") + "/"


def take_access(environment: MutableMapping[str, str]) -> Access:
    """Read the variables, and remove those that are secret."""
    url, user, token = (environment.get(name, "").strip() for name in ("JENKINS_URL", "JENKINS_USER_ID", TOKEN))
    headers = [_HEADER.fullmatch(line) for line in environment.get(_HEADERS, "").splitlines() if line.strip()]
    hide_token(environment)
    url = _root(url)
    if bool(user) != bool(token):
        missing = TOKEN if user else "JENKINS_USER_ID"
        raise UsageError(f"{missing} is not set", f"set both JENKINS_USER_ID and {TOKEN}, or neither")
    if not (user + token).isprintable():
        raise UsageError(f"JENKINS_USER_ID or {TOKEN} holds a character that cannot be sent", "copy it again")
    if not all(headers):
        raise UsageError(f"a line of {_HEADERS} is not a header", "write 'Name: value', one to a line")
    return Access(url, user, token, {header[1]: header[2] for header in headers if header})


def full_name(given: str) -> str:
    """`folder/job`, as in JOB_NAME."""
    parts = given.strip().strip("/").split("/")
    if not given.strip().isprintable() or any(part.strip() in ("", ".", "..") for part in parts):
        raise UsageError(f"{given!r} is not the name of a job", "give its full name, such as team/shop-tests")
    return "/".join(parts)


def job_path(name: str) -> str:
    """Relative to Jenkins' root, which is also the folder of the empty name."""
    return "".join(f"job/{quote(part, safe='')}/" for part in name.split("/") if part)


def sibling(job: str, branch: str) -> str:
    """The job of another branch of the same multibranch project, named by the rule of Jenkins' NameEncoder."""
    encoded = "".join(f"%{ord(letter):02X}" if letter in "#%/?[]\\" else letter for letter in branch)
    folder, slash, _ = job.rpartition("/")
    return folder + slash + encoded
