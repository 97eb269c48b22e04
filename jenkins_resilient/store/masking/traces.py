"""The byte strings that a secret leaves in output: escaped, encoded, and cut to pieces."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import combinations_with_replacement
from urllib.parse import quote, quote_plus

from jenkins_resilient.store.masking.finding import is_structured

PIECE = 8
"""The characters in a piece. Every run of so many in a secret is looked for."""
_SHORTEST_END = 4  # Fewer characters give little away, and match ordinary text.
_SHORTEST_BASE64 = 5
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+|[^\w\s./:-]")


class Trace(IntEnum):
    """What finding it proves, from the least to the most."""

    BEFORE_DOTS = 1
    """A secret's first few characters, and then three dots that are no part of it."""
    AFTER_DOTS = 2
    IN_FOLDER = 3
    """An underscore that is no part of it, and then a secret's first few characters as `tmp_path` spells them."""
    PLAIN_PIECE = 4
    """A piece that ordinary text may have too, such as the "Password" of "Password123"."""
    WORD = 5
    """A whole secret that is an ordinary word or number, such as "test" or "5432"."""
    SURE = 6


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _swapping(swaps: dict[str, str], escape: Callable[[str], str] = str) -> Callable[[str], str]:
    return lambda character: swaps.get(character) or escape(character)


def _json(character: str) -> str:
    return json.dumps(character, ensure_ascii=False)[1:-1]


def _percent(safe: str) -> Callable[[str], str]:
    return lambda character: quote(_bytes(character), safe=safe)


def _xml(character: str) -> str:
    return html.escape(character, quote=False)


_QUOTE = {"'": "\\'"}
# Each spells one character, so that a piece of a secret is spelled as it is within the whole.
_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    lambda character: repr(character)[1:-1],
    lambda character: ascii(character)[1:-1],
    lambda character: repr(_bytes(character))[2:-1],
    _swapping(_QUOTE, lambda character: repr(character)[1:-1]),
    _swapping(_QUOTE, lambda character: ascii(character)[1:-1]),
    _swapping(_QUOTE, lambda character: repr(_bytes(character))[2:-1]),
    lambda character: character.encode(errors="backslashreplace").decode(),
    _json,
    lambda character: json.dumps(character)[1:-1],
    _swapping({"/": "\\/"}, lambda character: json.dumps(character)[1:-1]),  # PHP
    _swapping({each: f"\\u{ord(each):04x}" for each in "<>&"}, _json),  # Go
    _swapping({each: f"\\u{ord(each):04x}" for each in "<>&='"}, _json),  # Gson
    _percent(""),
    _percent("/"),
    _percent("!*'()"),  # encodeURIComponent
    _percent("!*'();/?:@&=+$,#"),  # encodeURI
    lambda character: quote_plus(_bytes(character)),
    _swapping({" ": "+", "~": "%7E"}, _percent("*")),  # Java and browsers' forms
    lambda character: re.sub("%..", lambda code: code[0].lower(), quote(_bytes(character), safe="")),
    html.escape,
    _xml,
    _swapping({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"}, _xml),
    _swapping({'"': "&quot;", "'": "&apos;"}, _xml),
    _swapping({'"': "&quot;", "'": "&#39;"}, _xml),
    _swapping({'"': "&#34;", "'": "&#39;"}, _xml),  # Jinja and Go
    lambda character: _xml(character).encode("ascii", "xmlcharrefreplace").decode(),
    _swapping({"'": "'\"'\"'"}),  # shlex
    _swapping({"'": "'\\''"}),  # set -x
    _swapping({"'": "''"}),  # SQL, YAML and PowerShell
    _swapping({'"': '""'}),  # CSV
    _swapping({each: f"\\{each}" for each in '"\\$`'}),  # A shell's double quotes
    _swapping({each: f"\\{each}" for each in " !\"$&'()*,;<>?[\\]^`{|}"}),  # printf %q
    re.escape,
)


@lru_cache(maxsize=64)
def _spellings(special: frozenset[str], twice: bool) -> list[dict[int, str]]:
    """Translation tables. An escaped text is often escaped again, as when a message shows the repr of some JSON."""
    spelled = {tuple(map(escape, special)) for escape in _ESCAPES}
    if twice:
        used = {character for spelling in spelled for character in "".join(spelling)}
        tables = {tuple((ord(character), escape(character)) for character in used) for escape in _ESCAPES}
        spelled = {tuple(each.translate(table) for each in once) for table in map(dict, tables) for once in spelled}
    return [dict(zip(map(ord, special), spelling, strict=True)) for spelling in spelled]


def _in_base64(secret: bytes) -> Iterator[bytes]:
    """At each of the three alignments: in the middle of the encoded text, and at its end, as in Basic auth."""
    for lead in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            encoded = encode(bytes(lead) + secret).rstrip(b"=")
            first, last = (4 * lead + 2) // 3, 4 * (lead + len(secret)) // 3
            yield from (form for form in (encoded[first:last], encoded[first:]) if len(form) >= _SHORTEST_BASE64)


def _pieces(secret: str) -> Iterator[tuple[str, Trace]]:
    """A piece whose letters, digits and signs change often is no ordinary text."""
    random = len(secret) >= 12 and 3 * len(_SYLLABLE.findall(secret)) >= len(secret)
    for start in range(len(secret) - PIECE + 1):
        piece = secret[start : start + PIECE]
        if piece.strip(piece[0]):
            telling = len(_SYLLABLE.findall(piece)) >= (2 if random else 4)
            yield piece, Trace.SURE if telling else Trace.PLAIN_PIECE


def _cut_up(secret: str, tables: list[dict[int, str]]) -> Iterator[tuple[bytes, Trace]]:
    def spell(text: str) -> set[bytes]:
        return {text.encode()} if text.isascii() and text.isalnum() else {_bytes(text.translate(t)) for t in tables}

    for piece, trace in _pieces(secret):
        yield from ((form, trace) for form in spell(piece))
    for kept in range(_SHORTEST_END, min(PIECE, len(secret))):
        yield from ((form + b"...", Trace.BEFORE_DOTS) for form in spell(secret[:kept]))
        yield from ((b"..." + form, Trace.AFTER_DOTS) for form in spell(secret[-kept:]))
    if len(secret) < 3 * PIECE:
        # JUnit 4 puts brackets around the place where two strings differ, which may leave no piece whole.
        for start, end in combinations_with_replacement(range(len(secret) + 1), 2):
            if end - start < len(secret):
                yield _bytes(f"{secret[:start]}[{secret[start:end]}]{secret[end:]}"), Trace.SURE
    for form in _in_base64(_bytes(secret)):
        yield from ((form[start : start + 12], Trace.SURE) for start in range(len(form) - 11))


def _in_folder_names(secret: str) -> Iterator[tuple[bytes, Trace]]:
    """pytest names `tmp_path` after the test and its parameters: 30 characters of them, with "_" for every sign."""
    for shown in (secret, secret.encode("unicode_escape").decode()):
        name = re.sub(r"\W", "_", shown)[:30]
        yield from ((_bytes(f"_{name[:kept]}"), Trace.IN_FOLDER) for kept in range(_SHORTEST_END, len(name) + 1))


def traces(secret: str) -> Iterator[tuple[bytes, Trace]]:
    raw = _bytes(secret)
    yield from ((form, Trace.SURE) for form in (raw.hex().encode(), raw.hex().upper().encode(), *_in_base64(raw)))
    special = frozenset(re.findall(r"[^A-Za-z0-9]", secret))
    if is_structured(secret):
        yield from ((_bytes(secret.translate(table)), Trace.SURE) for table in _spellings(special, twice=False))
        return
    yield from _in_folder_names(secret)
    if len(raw) < 12 and (raw.isdigit() or (raw.isalpha() and raw.islower())):
        yield raw, Trace.WORD
        return
    tables = _spellings(special, twice=True)
    yield from ((_bytes(secret.translate(table)), Trace.SURE) for table in tables)
    yield from _cut_up(secret, tables)
    # Go names a subtest so, and then drops most signs from the name for t.TempDir().
    subtest = secret.replace(" ", "_")
    names = (subtest, re.sub(r"[^\w!#$%&()+,.=@^{}~-]", "", subtest))
    yield from ((_bytes(name), Trace.SURE) for name in names if len(name) >= PIECE)
