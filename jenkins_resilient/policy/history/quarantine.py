"""The bounds of the quarantine: few tests, and none for long."""

from collections.abc import Sequence
from datetime import date

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import Problem, QuarantineEntry


def _is_in_the_future(added: date, today: date) -> bool:
    """Whether it is more than the one day ahead that a time zone explains."""
    return (added - today).days > 1


def days_left(added: date, today: date, days: int) -> int:
    """The days until an entry expires. A date in the future would stretch the stay, so it has none."""
    return 0 if _is_in_the_future(added, today) else days - max((today - added).days, 0)


def in_quarantine(entries: Sequence[QuarantineEntry]) -> set[str]:
    """The ids whose failure does not gate. A container's entry does not reach the tests in it."""
    return {entry.id for entry in entries if not entry.expired}


def problems(entries: Sequence[QuarantineEntry], today: date, limit: int) -> list[Problem]:
    found = [
        Problem(f"{entry.id} is quarantined from {entry.added}, which is in the future", "give the day it was added")
        for entry in entries
        if _is_in_the_future(entry.added, today)
    ]
    if len(entries) > limit:
        message = f"the quarantine holds {len(entries)} tests, over its limit of {limit}"
        found.append(Problem(message, "release some with 'jr quarantine remove ID', or raise quarantine-limit"))
    return found


def expiry_notices(entries: Sequence[QuarantineEntry]) -> list[str]:
    return [
        f"the quarantine of {entry.id} (added {entry.added}) has expired, so it gates again; remove its entry"
        for entry in entries
        if entry.expired
    ]


def check_admission(entries: Sequence[QuarantineEntry], test: str, limit: int) -> None:
    for entry in entries:
        if entry.id == test:
            raise UsageError(f"{test} has been in quarantine since {entry.added}", "fix it, or remove it first")
    if len(entries) >= limit:
        remedy = "raise quarantine-limit in jr.toml"
        if entries:
            oldest = min(entries, key=lambda entry: entry.added)
            remedy = f"fix and remove {oldest.id}, which has been there longest, or {remedy}"
        raise UsageError(f"cannot quarantine {test}: the limit of {limit} is reached", remedy)
