"""Finds planned tests again in another process, where an id that holds a random value or an address has changed."""

from collections.abc import Sequence

from jenkins_resilient.model import Case


def match(planned: Sequence[Case], found: Sequence[Case]) -> dict[str, Case]:
    """By planned id. No found test stands for two planned ones."""
    by_id = {case.id: case for case in found}
    matches = {case.id: by_id.pop(case.id) for case in planned if case.id in by_id}
    strangers: dict[str, list[Case]] = {}
    for case in reversed(by_id.values()):
        if case.address:
            strangers.setdefault(_family(case), []).append(case)
    for case in planned:
        if case.id not in matches and (family := strangers.get(_family(case))):
            matches[case.id] = family.pop()
    return matches


def _family(case: Case) -> str:
    """An address is "position/count/function": the parameters of one function, while there are as many of them."""
    return case.address.partition("/")[2]
