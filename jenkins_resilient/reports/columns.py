"""Plain tables for commands that must answer faster than rich can be imported."""

from collections.abc import Iterator, Sequence


def columns(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    """`alignments` has a `<` or `>` for each column but the last, which is not padded, so it may be of any length."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    for row in rows:
        cells = (f"{cell:{alignment}{width}}" for cell, alignment, width in zip(row, alignments, widths, strict=False))
        yield "  ".join([*cells, row[-1]]).rstrip()
