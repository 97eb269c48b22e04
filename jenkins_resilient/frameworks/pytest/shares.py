"""Deals the files of a huge suite out to the slots beforehand, so that each collects only its own.

Forks would between them copy all of the collected suite, and so need twice its memory.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Case

LEAST_TESTS = 50_000
_LEAST_FILES_FOR_A_SLOT = 10


def deal(cases: Sequence[Case], slots: int) -> tuple[tuple[Case, ...], dict[str, list[str]]]:
    """The cases, each with the lock of its share; and the files of each lock. Other suites are left as they are."""
    if slots == 1 or len(cases) < LEAST_TESTS or any(case.locks or case.group or case.drawn for case in cases):
        return tuple(cases), {}
    files = list(dict.fromkeys(case.file for case in cases))
    if len(files) < _LEAST_FILES_FOR_A_SLOT * slots:
        return tuple(cases), {}
    shares = {f"share {slot + 1}": files[slot::slots] for slot in range(slots)}
    locks = {file: lock for name, own in shares.items() for lock in [frozenset([name])] for file in own}
    return tuple(replace(case, locks=locks[case.file], pinned=False) for case in cases), shares
