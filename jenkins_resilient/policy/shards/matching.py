"""Finds planned tests again in another process, where an id that holds a random value or an address has changed."""

from collections.abc import Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Case


def match(planned: Sequence[Case], found: Sequence[Case]) -> dict[str, Case]:
    """The found test for each planned id. None stands for two planned ones, or for another value.

    Parameters that are drawn at random have no value to keep. One shard has them all, and runs all that it has drawn.
    """
    matches: dict[str, Case] = {}
    for key in (_exactly, _by_value, _by_id, family):
        taken = {case.id for case in matches.values()}
        free: dict[object, list[Case]] = {}
        for case in reversed(found):
            if case.id not in taken and key(case):
                free.setdefault(key(case), []).append(case)
        for case in planned:
            if case.id not in matches and (case.drawn or key is not family) and (candidates := free.get(key(case))):
                matches[case.id] = candidates.pop()
        if len(matches) == len(planned):
            break
    return matches


def _exactly(case: Case) -> object:
    return case.id, case.identity


def _by_value(case: Case) -> object:
    return case.address and case.identity and (family(case), case.identity)


def _by_id(case: Case) -> object:
    """The id with the part of the identity that leaves numbers out, so that a time in a parameter may differ."""
    return not case.drawn and (case.id, case.identity.partition(".")[2])


def family(case: Case) -> str:
    """The parameters of one function, while there are as many of them."""
    return case.address.partition("/")[2]


def as_planned(found: Sequence[Case], located: Sequence[Case]) -> Sequence[Case]:
    """All that was found, in its order, with each id meaning what it means in the plan.

    `located` are planned cases with the selectors that they have here.
    """
    selectors = {case.id: case.selector for case in found}
    moved = {(case.file, case.selector): case for case in located if selectors.get(case.id) != case.selector}
    if not moved:
        return found
    taken = {case.id for case in moved.values()}
    return [
        moved.get((case.file, case.selector)) or (replace(case, id=f"{case.id} (here)") if case.id in taken else case)
        for case in found
    ]
