"""Finds the few items of a sequence that have the effect of the whole."""

from collections.abc import Callable

Items = tuple[str, ...]


def single(items: Items, has_effect: Callable[[Items], bool]) -> Items | None:
    """The one item that has the effect by itself, if there is such. It costs half of what `narrow` does."""
    while len(items) > 1:
        early, late = items[: len(items) // 2], items[len(items) // 2 :]
        items = late if has_effect(late) else early
    return items if has_effect(items) else None


def narrow(items: Items, has_effect: Callable[[Items], bool]) -> Items:
    """`items` have the effect, and none at all do not. Their order is kept.

    The later half is tried first: what comes last has the last word where one item undoes the work of another.
    """

    def between(start: Items, part: Items, end: Items) -> Items:
        if len(part) == 1:
            return part
        early, late = part[: len(part) // 2], part[len(part) // 2 :]
        for half in (late, early):
            if has_effect(start + half + end):
                return between(start, half, end)
        early = between(start, early, late + end)
        return early + between(start + early, late, end)

    found = between((), items, ())
    # An item may have been needed only to make up for another, which has since been dropped.
    for item in found if len(found) > 2 else ():
        rest = tuple(each for each in found if each != item)
        if rest and has_effect(rest):
            found = rest
    return found
