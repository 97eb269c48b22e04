"""Why an attempt failed, in words that are the same whenever it fails in that way."""

import re
from collections.abc import Iterable

from jenkins_resilient.model import Attempt, Outcome, TestResult, Value

_MOST_CHARACTERS = 120  # A cause is shown on one line.
_VARYING = re.compile(
    r"""
    (?:/tmp|/var/folders|/private/var|[A-Z]:\\\S*\\Temp)[/\\][^\s'":,)]*   # a temporary file
    | \b0x[0-9a-f]+
    | (?<![0-9a-z])(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{6,}[0-9a-f](?![0-9a-z])  # a hash or a UUID
    | (?<![a-z\d])\d+(?:[.:]\d+)*
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ASSERTION = re.compile(r"assert|expect", re.IGNORECASE)
_TIMEOUT = "timeout"
_DISTURBANCES = {
    "connection refused": r"connection[ _]?refused|ECONNREFUSED|actively refused|ConnectException|ConnectError"
    r"|(could ?n[o']t|can ?n?[o']t|failed to|unable to) (connect|establish a new connection)",
    "connection reset": r"connection[ _]?(was )?(reset|aborted|closed)|ECONNRESET|broken ?pipe|socket hang up"
    r"|RemoteDisconnected|ERR_EMPTY_RESPONSE|NS_ERROR_NET_RESET"
    r"|closed the connection unexpectedly|ConnectionError",
    "host not reachable": r"(network|host) is unreachable|no route to host|E(HOST|NET)UNREACH|EAI_AGAIN|ENOTFOUND"
    r"|ERR_(NAME_NOT_RESOLVED|ADDRESS_UNREACHABLE|INTERNET_DISCONNECTED|NETWORK_CHANGED)|NS_ERROR_UNKNOWN_HOST"
    r"|UnknownHostException|in name resolution|name or service not known|no such host|could not resolve host",
    "service unavailable": r"service ?(temporarily )?unavailable|bad ?gateway|gateway time-?out|code = Unavailable"
    r"|(status|http|code|error|response)[^\d\n]{0,20}[ <\[(=]50[234]\b(?![.:]\d)"
    r"|\b50[234]\D{1,20}\b20[0-4]\b|\b20[0-4]\D{1,20}\b50[234]\b",
    _TIMEOUT: r"timed[ _]out|Timeout(Error|Exception)|(Read|Connect|Pool)Timeout\b|ETIMEDOUT|i/o timeout"
    r"|deadline.exceeded|exceeded timeout|timeout (of \S+ )?(exceeded|expired)",
}
_PATTERNS = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _DISTURBANCES.items()}
# The rest of a stack is source code, which may name any error.
_ERROR_LINE = re.compile(r"^(?:E  |\s*Caused by:|\s*\[cause\]:).*", re.MULTILINE)


class FailureGroup(Value, frozen=True):
    """The tests of a run that have failed by one cause."""

    text: str
    outage: bool
    tests: tuple[str, ...]


def cause_of(attempt: Attempt) -> str:
    """The first line of its message, with # for numbers, addresses and the like. Empty if it did not fail."""
    if not attempt.failed:
        return ""
    line = attempt.message.strip().partition("\n")[0]
    if attempt.outcome is Outcome.TIMED_OUT or not line:
        return attempt.outcome.replace("_", " ")
    return " ".join(_VARYING.sub("#", line).split())[:_MOST_CHARACTERS]


def disturbance_in(attempt: Attempt) -> str:
    """The fault of the environment that its failure looks like, if any."""
    if not attempt.failed or attempt.final:
        return ""
    if attempt.outcome is Outcome.TIMED_OUT:
        return _TIMEOUT
    text = "\n".join([attempt.message, *_ERROR_LINE.findall(attempt.detail)])
    return next((name for name, pattern in _PATTERNS.items() if pattern.search(text)), "")


def _shared_cause(test: TestResult, attempt: Attempt) -> str:
    """The cause to group it under. Assertions read alike once their numbers are gone, so theirs has its place."""
    cause = cause_of(attempt)
    if not (attempt.position and _ASSERTION.search(f"{attempt.error} {cause}")):
        return cause
    return f"{cause} (line {attempt.position} of {test.case.file or test.case.parent or test.id})"


def by_cause(tests: Iterable[TestResult]) -> list[FailureGroup]:
    """Each test that had a failure, under the cause of the one that is reported. The commonest cause comes first."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for test in tests:
        if attempt := test.furthest:
            outage = disturbance_in(attempt) if test.met_outage else ""
            groups.setdefault((outage or _shared_cause(test, attempt), bool(outage)), []).append(test.id)
    causes = (FailureGroup(text, outage, tuple(ids)) for (text, outage), ids in groups.items())
    return sorted(causes, key=lambda cause: -len(cause.tests))
