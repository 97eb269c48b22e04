"""How numbers and users' text are written in every report."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from jenkins_resilient.store.clipping import COLOUR, clip

# Controls, line separators, marks that reorder text, surrogates, and the two characters that XML forbids besides.
_UNSEEN = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"


def percent(share: float) -> str:
    """Only all is 100% and only none is 0%."""
    if 0.9999 < share < 1:
        return ">99.99%"
    if 0 < share < 1e-9:
        return "<0.0000001%"
    digits = f"{share * 100:.2f}" if share >= 0.01 else f"{share * 100:.2g}"
    return f"{Decimal(digits).normalize():f}%"


def chance(probability: float) -> str:
    """A prediction is never certain, even where floating point has rounded it to 1."""
    return percent(min(probability, 0.99999))


def estimated(probability: float, low: float, high: float) -> str:
    """A chance with no more digits than its interval supports, and never as a certainty."""
    decimals = sum(high - low < width for width in (0.1, 0.01))
    rounded, step = round(100 * probability, decimals), 10**-decimals
    if not step <= rounded <= 100 - step / 2:
        return f"<{step:g}%" if rounded < step else f">{100 - step:g}%"
    return f"{rounded:g}%"


def between(low: float, high: float) -> str:
    """An interval's ends, with no more digits than its width supports."""
    start, end = estimated(low, low, high) if low else "0%", estimated(high, low, high)
    return f"{start} to {end}" if start != end else f"all {start}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.2f} s" if seconds < 9.995 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def inline(text: str) -> str:
    """Text for one line, with whatever would steer a terminal or break the line spelled out."""
    return text if text.isprintable() else re.sub(f"[\t\n{_UNSEEN}]", _escape, text)


def uncoloured(text: str) -> str:
    return re.sub(COLOUR, "", text)


def block(text: str) -> str:
    """A program's output, without its colours and with other controls spelled out."""
    return re.sub(f"[{_UNSEEN}]", _escape, uncoloured(text).replace("\r\n", "\n"))


def first_line(text: str, most: int = 200) -> str:
    return clip(inline(block(text.strip().partition("\n")[0].rstrip())), most)


def who_leaves_out(last_failed: bool) -> str:
    return "--last-failed" if last_failed else "the daily tier"


def moment(started: float) -> str:
    return f"{datetime.fromtimestamp(started, UTC):%Y-%m-%d %H:%M}"


def columns(rows: Sequence[Sequence[str]], alignments: str, most: int = 0, option: str = "--json") -> Iterator[str]:
    """A plain table, for commands that must answer faster than rich can be imported.

    `alignments` has a `<` or `>` for each column but the last, which is not padded, so it may be of any length.
    Past `most` rows below the headings, it names the option that lists them all.
    """
    shown = rows[: most + 1] if most else rows
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)][:-1]
    for row in shown:
        cells = (f"{cell:{alignment}{width}}" for cell, alignment, width in zip(row, alignments, widths, strict=False))
        yield "  ".join([*cells, row[-1]]).rstrip()
    if len(shown) < len(rows):
        yield f"and {len(rows) - len(shown):,} more, which {option} lists"
