"""Why an attempt failed, in words that are the same whenever it fails in that way."""

import re

from jenkins_resilient.model import Attempt, Outcome

_MOST_CHARACTERS = 120
_VARYING = re.compile(
    r"""
    (?:/tmp|/var/folders|/private/var|[A-Z]:\\\S*\\Temp)[/\\][^\s'":,)]*   # a temporary file
    | \b0x[0-9a-f]+
    | (?<![0-9a-z])(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{6,}[0-9a-f](?![0-9a-z])  # a hash or a UUID
    | (?<![a-z\d])\d+(?:[.:]\d+)*
    """,
    re.VERBOSE | re.IGNORECASE,
)


def cause_of(attempt: Attempt) -> str:
    """The first line of its message, with # for numbers, addresses and the like. Empty if it did not fail."""
    if not attempt.failed:
        return ""
    line = attempt.message.strip().partition("\n")[0]
    if attempt.outcome is Outcome.TIMED_OUT or not line:
        return attempt.outcome.replace("_", " ")
    return " ".join(_VARYING.sub("#", line).split())[:_MOST_CHARACTERS]
