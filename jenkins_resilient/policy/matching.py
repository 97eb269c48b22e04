"""Finds planned tests again in another process, where an id that holds a random value or an address has changed."""

from collections.abc import Sequence

from jenkins_resilient.model import Case


def match(planned: Sequence[Case], found: Sequence[Case]) -> dict[str, Case]:
    """By planned id. No found test stands for two planned ones."""
    matches: dict[str, Case] = {}
    for key in (_exactly, _by_value, _by_id, _family):
        taken = {case.id for case in matches.values()}
        free: dict[object, list[Case]] = {}
        for case in reversed(found):
            if case.id not in taken and key(case):
                free.setdefault(key(case), []).append(case)
        for case in planned:
            if case.id not in matches and (candidates := free.get(key(case))):
                matches[case.id] = candidates.pop()
        if len(matches) == len(planned):
            break
    return matches


def _exactly(case: Case) -> object:
    return case.id, case.identity


def _by_value(case: Case) -> object:
    return case.address and case.identity and (_family(case), case.identity)


def _by_id(case: Case) -> object:
    return case.id


def _family(case: Case) -> object:
    """An address is "position/count/function": the parameters of one function, while there are as many of them."""
    return case.address.partition("/")[2]
