"""Packs sizes into bins so that the fullest bin is as empty as it can be."""

import heapq
from collections.abc import Sequence
from random import Random

TOLERANCE = 1.05
_CLOSE = 1.01
_RESOLUTION = 1 << 14
_MOST_EXCHANGES = 30_000
_EXCHANGES_FOR_A_PAIR = 20
_MOST_STEPS = 300_000

Bins = list[list[int]]
"""The indices of the sizes in each bin."""


def lower_bound(sizes: Sequence[float], count: int) -> float:
    """No packing has its fullest bin below this."""
    ordered = sorted(sizes, reverse=True)
    # Of the k * count + 1 largest, some bin holds k + 1.
    crowded = (sum(ordered[k * count - k : k * count + 1]) for k in range(20) if k * count < len(ordered))
    return max([sum(ordered) / count, *crowded])


def fullest(bins: Bins, sizes: Sequence[float]) -> float:
    return max(_loads(bins, sizes))


def _loads(bins: Bins, sizes: Sequence[float]) -> list[float]:
    return [sum(sizes[item] for item in items) for items in bins]


def _fill(bins: Bins, items: Sequence[int], sizes: Sequence[float]) -> None:
    """Put each item into the emptiest bin."""
    heap = sorted((load, index) for index, load in enumerate(_loads(bins, sizes)))
    for item in items:
        load, index = heap[0]
        bins[index].append(item)
        heapq.heapreplace(heap, (load + sizes[item], index))


def _divide(items: Sequence[int], sizes: Sequence[float], most: float) -> Bins:
    """The rest, and the heaviest subset up to about `most`. Bit n of a number says that some subset weighs n."""
    scale = _RESOLUTION / sum(sizes[item] for item in items)
    weights = [round(sizes[item] * scale) for item in items]
    reachable = [1]
    for weight in weights:
        reachable.append(reachable[-1] | reachable[-1] << weight)
    left = (reachable[-1] & (2 << min(sum(weights), int(most * scale))) - 1).bit_length() - 1
    parts: Bins = [[], []]
    for index in reversed(range(len(items))):
        needed = not reachable[index] >> left & 1
        parts[needed].append(items[index])
        left -= weights[index] * needed
    return parts


def _exchange(bins: Bins, sizes: Sequence[float], bound: float) -> None:
    """Share out the fullest bin with another, for as long as that helps."""
    loads, random = _loads(bins, sizes), Random(0)
    budget = min(_MOST_EXCHANGES, _EXCHANGES_FOR_A_PAIR * len(bins) ** 2)

    def redivide(one: int, other: int, most: float, below: float) -> bool:
        nonlocal budget
        budget -= 1
        items = bins[one] + bins[other]
        if not items or fullest(parts := _divide(items, sizes, most), sizes) >= below:
            return False
        bins[one], bins[other] = parts
        loads[one], loads[other] = _loads(parts, sizes)
        return True

    while budget > 0 and (top := max(loads)) > _CLOSE * bound:
        *others, worst = sorted(range(len(bins)), key=loads.__getitem__)
        if any(redivide(worst, other, (top + loads[other]) / 2, 0.9995 * top) for other in others):
            continue
        if top <= TOLERANCE * bound or len(others) < 2:
            return
        # Stuck, and not known to be good enough. Filling some bins up gathers the free room in others.
        for _ in others:
            one, other = random.sample(others, 2)
            redivide(one, other, random.uniform(bound, top), top)


def _search(items: Sequence[int], sizes: Sequence[float], count: int, capacity: float) -> Bins | None:
    """A packing of `items`, largest first, within `capacity`; None if there is none or the search takes too long."""
    loads = [0.0] * count
    placed: list[tuple[int, float]] = []
    smallest, spare = sizes[items[-1]], count * capacity - sum(sizes[item] for item in items)
    start = 0
    for _ in range(_MOST_STEPS // count + len(items)):
        size = sizes[items[len(placed)]]
        wasted = sum(capacity - load for load in loads if capacity - load < smallest)
        # Bins of equal load are alike, so only the first of them is tried.
        fits = (at for at in range(start, count) if loads[at] + size <= capacity and loads.index(loads[at]) == at)
        chosen = next(fits, None) if wasted <= spare else None
        if chosen is not None:
            placed.append((chosen, loads[chosen]))
            loads[chosen] += size
            start = 0
        elif placed:
            undone, loads[undone] = placed.pop()
            start = undone + 1
        else:
            return None
        if len(placed) == len(items):
            bins: Bins = [[] for _ in range(count)]
            for item, (at, _) in zip(items, placed, strict=True):
                bins[at].append(item)
            return bins
    return None


def pack(sizes: Sequence[float], count: int) -> Bins:
    """Sizes are above 0. Largest-first alone can be a third off the best, so the large ones are then rearranged."""
    bound = lower_bound(sizes, count)
    ordered = sorted(range(len(sizes)), key=lambda item: -sizes[item])
    large = [item for item in ordered if sizes[item] > (_CLOSE - 1) * bound]
    bins: Bins = [[] for _ in range(count)]
    _fill(bins, large, sizes)
    _exchange(bins, sizes, bound)
    while (capacity := fullest(bins, sizes) / TOLERANCE) > bound and (better := _search(large, sizes, count, capacity)):
        bins = better
        _exchange(bins, sizes, bound)
    _fill(bins, ordered[len(large) :], sizes)
    return bins
