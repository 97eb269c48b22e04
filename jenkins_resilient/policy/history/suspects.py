"""Which commits may have brought a test's regression."""

import math

from jenkins_resilient.model import Conclusion, Suspects
from jenkins_resilient.policy.history.examined import MOST_EXAMINED, unpacked
from jenkins_resilient.policy.history.past import FAILED, FLAKY, PASSED, REGRESSED, History, Past, keys_in
from jenkins_resilient.policy.regression.gate import LEAST_SHARE

_LUCK = 0.05
"""A bug is taken to have been there for as many clean runs as it would survive one time in twenty."""


def _first_failure(letters: bytes) -> int:
    """The run in which the latest failures began. A longer pause than evidence adds up over parts them from others."""
    first = len(letters) - 1
    for index in reversed(range(first)):
        if first - index <= MOST_EXAMINED and letters[index] in FLAKY + REGRESSED + FAILED:
            first = index
    return first


def suspects_of(past: Past, history: History) -> Suspects | None:
    """For a test that has regressed in its latest run. None if history does not know the commits."""
    examinations = (each.tally for each in unpacked(past.examined) if each.conclusion is Conclusion.REGRESSED)
    rate = min(1 - _LUCK, max([LEAST_SHARE, *(tally.share for tally in examinations)]))
    letters = past.letters
    start = first = _first_failure(letters)
    lucky = int(math.log(_LUCK) / math.log1p(-rate))
    while start and letters.count(PASSED, start - 1, first) <= lucky:
        start -= 1
    details = (history.details.get(key) for key in keys_in(past.runs)[: first + 1])
    commits = [each.revision.commit if each else "" for each in details]
    cleared = [commit for commit in commits[:start] if commit]
    suspects = [commit for commit in dict.fromkeys(commits[start:]) if commit and commit not in cleared]
    return Suspects(tuple(suspects), cleared[-1] if cleared else "") if commits[-1] else None
