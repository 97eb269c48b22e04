"""Whether a process that had a failure has also shown that its other tests would have ended well.

A TestMain such as goleak's looks for leaks only if every test passed, and none looks after a crash. So a flaky test can
hide what a passing one left behind.
"""

import re
from enum import IntEnum

_COMMENT = re.compile(r"(?:^|[ \t]+)//.*", re.M)
_EXITS_AT_ONCE = re.compile(r"\bos\.Exit\(\w+\.Run\(\)\)")
_RUNS_THEN_EXITS = re.compile(r"^\t(\w+) :?= \w+\.Run\(\)$(.*)^\tos\.Exit\(\1\)\s*\}", re.M | re.S)
_DECIDES = r"\b(?:if|switch|Exit|{})\b"
_GO_S_OWN = re.compile(r"^(?:PASS|FAIL|coverage: .*)$", re.M)


class Ending(IntEnum):
    """What a TestMain does after the tests. Whatever is not plainly one of the first two is taken to judge."""

    EXITS = 1
    CLEANS_UP = 2
    JUDGES = 3


def ending_of(source: str) -> Ending:
    source = _COMMENT.sub("", source)
    if source.count(".Run()") != 1:
        return Ending.JUDGES
    if _EXITS_AT_ONCE.search(source):
        return Ending.EXITS
    plain = _RUNS_THEN_EXITS.search(source)
    return Ending.CLEANS_UP if plain and not re.search(_DECIDES.format(plain[1]), plain[2]) else Ending.JUDGES


def is_hidden(ending: Ending | None, status: int, last_words: str | None) -> bool:
    """For a process in which a test failed. `last_words` followed the tests; None if it never got that far."""
    if last_words is not None and status not in (0, 1):
        return True
    if ending is Ending.CLEANS_UP:
        # It ran whatever the tests did. Had it failed, it would have said so.
        return last_words is None or bool(_GO_S_OWN.sub("", last_words).strip())
    return ending is Ending.JUDGES
