"""Finds the traces of all secrets in one pass, and tells them from ordinary text by what stands around them."""

import re
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from jenkins_resilient.store.masking.traces import Trace, traces

Span = tuple[int, int]

_ALONE = re.compile(rb"(?<!\w)|(?<=\\[nrt])|(?<=\\x\w\w)|(?<=\\u\w{4})|(?<=%\w\w)|(?<=%25\w\w)|(?<=[\d[]m)")
_WORD_CHARACTER = re.compile(rb"\w")
_CUT = re.compile(rb"\.\.\.|\xe2\x80\xa6|\[\d+ chars\]|(?<=\.\.\.)|(?<=\xe2\x80\xa6)|(?<= chars\])")
_COMPARISON = re.compile(rb"(?:\s|\x1b\[[\d;]*m)*(?:E\s|[-+] |assert |AssertionError|Expected|Received)")
_FOLDER = re.compile(rb"[/\\]\w{1,30}\d{1,4}(?![\w.])")
_LONG = re.compile(rb".{24}|.*[A-Za-z0-9]{16}", re.DOTALL)
_SHORTEST_COMPARED = 10  # Shorter pieces are often ordinary words.
_NEAR = 1000  # How far back a line's start is looked for, so that a huge line stays cheap.
_WORD = 4
"""The bytes in a word. Wherever a trace of seven bytes lies, one of the data's words starts within its first four."""
_BLOCK = 4096
"""A block is searched only for the traces that share a word with it. Small ones cost calls, large ones share more."""


def _joined(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if not result or start >= result[-1][1]:
            result.append((start, end))
        elif end > result[-1][1]:
            result[-1] = result[-1][0], end
    return result


def _is_part_of_secret(data: bytes, start: int, end: int) -> bool:
    """Plain pieces count where a test framework has cut or compared a value, and when they are too long for chance."""
    if _LONG.match(data, start, end) or _CUT.match(data, start) or _CUT.match(data, end):
        return True
    if end - start < _SHORTEST_COMPARED:
        return False
    return bool(_COMPARISON.match(data, data.rfind(b"\n", max(0, start - _NEAR), start) + 1))


def _in_folder(data: bytes, start: int, end: int) -> bool:
    """The secret ends where its parameter does, or where the name was cut."""
    slash = max(data.rfind(each, max(0, start - 30), start) for each in (b"/", b"\\"))
    folder = _FOLDER.match(data, slash) if slash >= 0 else None
    return bool(folder and end < folder.end() and (end - slash == 31 or data[end : end + 1] == b"_"))


def _proven(data: bytes, hits: Mapping[Trace, list[Span]]) -> Iterator[Span]:
    """The hits that their surroundings show to be of a secret, without the dots or the underscore of their traces."""
    sure = _joined(hits[Trace.SURE])
    yield from sure
    for start, end in _joined(hits[Trace.PLAIN_PIECE]):
        before = bisect_left(sure, (end,)) - 1
        if (before >= 0 and sure[before][1] > start) or _is_part_of_secret(data, start, end):
            yield start, end
    for start, end in hits[Trace.WORD]:
        if _ALONE.match(data, start) and not _WORD_CHARACTER.match(data, end):
            yield start, end
    yield from ((start + 1, end) for start, end in hits[Trace.IN_FOLDER] if _in_folder(data, start, end))
    yield from ((start + 3, end) for start, end in hits[Trace.AFTER_DOTS])
    # Dots that end a line or a word only say "please wait".
    yield from ((start, end - 3) for start, end in hits[Trace.BEFORE_DOTS] if data[end : end + 1].strip())


class Search:
    def __init__(self, secrets: Iterable[str]) -> None:
        found = {each for secret in secrets for each in traces(secret)}
        self.longest = max(len(text) for text, _ in found)
        self._short = {(text, trace) for text, trace in found if len(text) < 2 * _WORD - 1}
        self._by_word: dict[int, list[tuple[bytes, Trace]]] = {}
        for text, trace in found - self._short:
            for lead in range(_WORD):
                word = int.from_bytes(text[lead : lead + _WORD], sys.byteorder)
                self._by_word.setdefault(word, []).append((text, trace))
        self._words = frozenset(self._by_word)

    def _candidates(self, data: bytes) -> Iterator[tuple[bytes, Trace, int, int]]:
        """The traces that may be in the data, each with the stretch in which to look."""
        yield from ((text, trace, 0, len(data)) for text, trace in self._short)
        words = memoryview(data)[: len(data) - len(data) % _WORD].cast("I")
        for start in range(0, len(data), _BLOCK):
            shared = self._words.intersection(words[start // _WORD : (start + _BLOCK) // _WORD])
            for text, trace in {each for word in shared for each in self._by_word[word]}:
                yield text, trace, max(0, start - _WORD), start + _BLOCK + len(text)

    def spans(self, data: bytes) -> list[Span]:
        """What to hide, in order."""
        hits: dict[Trace, list[Span]] = defaultdict(list)
        for text, trace, start, end in self._candidates(data):
            while (found := data.find(text, start, end)) >= 0:
                hits[trace].append((found, found + len(text)))
                start = found + 1
        return _joined(_proven(data, hits)) if hits else []
