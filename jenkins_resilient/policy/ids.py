"""Ids for tests that share a name: `ID`, `ID #2` and so on."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from jenkins_resilient.model import Case


def numbered(name: str, count: int) -> str:
    return name if count == 1 else f"{name} #{count}"


def with_distinct_ids(cases: Sequence[Case]) -> Iterator[Case]:
    """A number is passed over if another test has that id of its own."""
    taken = {case.id for case in cases}
    counts: Counter[str] = Counter()
    for case in cases:
        counts[case.id] += 1
        while counts[case.id] > 1 and numbered(case.id, counts[case.id]) in taken:
            counts[case.id] += 1
        yield case if counts[case.id] == 1 else replace(case, id=numbered(case.id, counts[case.id]))
