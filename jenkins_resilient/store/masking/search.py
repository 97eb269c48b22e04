"""Finds the traces of all secrets in one pass, and tells them from ordinary text by what stands around them."""

import re
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import compress, count

from jenkins_resilient.store.masking.traces import Trace, traces

Span = tuple[int, int]

_ALONE = re.compile(rb"(?<!\w)|(?<=\\[nrt])|(?<=\\x\w\w)|(?<=\\u\w{4})|(?<=%\w\w)|(?<=%25\w\w)|(?<=[\d[]m)")
_WORD_CHARACTER = re.compile(rb"\w")
_CUT = re.compile(rb"\.\.\.|\xe2\x80\xa6|\[\d+ chars\]|(?<=\.\.\.)|(?<=\xe2\x80\xa6)|(?<= chars\])")
_COMPARISON = re.compile(rb"(?:\s|\x1b\[[\d;]*m)*(?:E\s|[-+] |assert |AssertionError|Expected|Received)")
_FOLDER = re.compile(rb"[/\\]\w{1,30}\d{1,4}(?![\w.])")
_LONG = re.compile(rb".{24}|.*[A-Za-z0-9]{16}", re.DOTALL)
_SHORTEST_COMPARED = 10
_NEAR = 1000
_WORD = 4
"""The bytes in a word. Data is looked through a word at a time, which is four times as fast as byte by byte."""


def _words(data: bytes) -> memoryview:
    return memoryview(data)[: len(data) - len(data) % _WORD].cast("I")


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


class Search:
    def __init__(self, secrets: Iterable[str]) -> None:
        found = {each for secret in secrets for each in traces(secret)}
        self.longest = max(len(text) for text, _ in found)
        self._short: list[tuple[bytes, Trace]] = []
        self._by_word: dict[int, list[tuple[int, bytes, Trace]]] = {}
        """Wherever a longer text lies, one of the data's words starts within its first four bytes."""
        for text, trace in found:
            if len(text) < 2 * _WORD - 1:
                self._short.append((text, trace))
                continue
            for lead in range(_WORD):
                word = int.from_bytes(text[lead : lead + _WORD], sys.byteorder)
                self._by_word.setdefault(word, []).append((lead, text, trace))

    def _hits(self, data: bytes) -> Iterator[tuple[Trace, int, int]]:
        """Every place at which a trace lies, overlapping ones included."""
        words = _words(data)
        for index in compress(count(), map(self._by_word.__contains__, words)):
            for lead, text, trace in self._by_word[words[index]]:
                start = index * _WORD - lead
                if start >= 0 and data.startswith(text, start):
                    yield trace, start, start + len(text)
        for text, trace in self._short:
            start = -1
            while (start := data.find(text, start + 1)) >= 0:
                yield trace, start, start + len(text)

    def _judged(self, data: bytes, hits: Iterable[tuple[Trace, int, int]]) -> Iterator[Span]:
        for trace, start, end in hits:
            if trace is Trace.WORD:
                if not _WORD_CHARACTER.match(data, end) and _ALONE.match(data, start):
                    yield start, end
            elif trace is Trace.IN_FOLDER:
                if _in_folder(data, start, end):
                    yield start + 1, end
            elif trace is Trace.AFTER_DOTS:
                yield start + 3, end
            elif data[end : end + 1].strip():  # Dots that end a line or a word only say "please wait".
                yield start, end - 3

    def spans(self, data: bytes) -> list[Span]:
        """What to hide, in order."""
        sure, plain, others = [], [], []
        for trace, start, end in self._hits(data):
            if trace is Trace.SURE:
                sure.append((start, end))
            elif trace is Trace.PLAIN_PIECE:
                plain.append((start, end))
            else:
                others.append((trace, start, end))
        sure = _joined(sure)
        starts = [start for start, _ in sure]
        for start, end in _joined(plain):
            before = bisect_left(starts, end) - 1
            if (before >= 0 and sure[before][1] > start) or _is_part_of_secret(data, start, end):
                sure.append((start, end))
        return _joined([*sure, *self._judged(data, others)])
