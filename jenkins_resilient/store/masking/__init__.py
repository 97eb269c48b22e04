"""Hides the secrets of the environment in whatever jr writes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from jenkins_resilient.store.masking.finding import declare_secrets, secret_names, secrets_of

if TYPE_CHECKING:
    from jenkins_resilient.store.masking.search import Search, Span

__all__ = ["MASK", "Masker", "declare_secrets", "secret_names"]

MASK = b"****"
_LONGEST_LINE = 1 << 22  # A longer one is cut, so that memory stays bounded.
_SURROUNDINGS = 64  # The bytes after a trace that may decide whether it counts.
_ONE_WORD = re.compile(r"[^\s/\\:;]+")


@lru_cache(maxsize=4)
def _search(secrets: frozenset[str]) -> "Search":
    from jenkins_resilient.store.masking.search import Search

    return Search(secrets)


def _hide(data: bytes, spans: Iterable["Span"]) -> bytes:
    kept, position = [], 0
    for start, end in spans:
        kept.append(data[position:start])
        position = end
    return MASK.join([*kept, data[position:]])


@lru_cache(maxsize=4)
def _with_overlapping(secrets: frozenset[str], values: frozenset[str]) -> frozenset[str]:
    """Add the values that would else be masked only in part, which also hides them from Jenkins' own masking.

    A path, a URL or a list is ordinary text around its secret, unless it starts with that.
    """

    def overlaps(value: str) -> bool:
        spans = _search(secrets).spans(value.encode(errors="surrogateescape"))
        return bool(spans) and (spans[0][0] == 0 or bool(_ONE_WORD.fullmatch(value)))

    return secrets | frozenset(filter(overlaps, values))


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._secrets: frozenset[str] = frozenset()
        self._values: frozenset[str] = frozenset()
        self.add(environment)

    def add(self, environment: Mapping[str, str]) -> None:
        self._secrets |= secrets_of(environment)
        self._values |= {value.strip() for value in environment.values()}

    def _searcher(self) -> "Search":
        return _search(_with_overlapping(self._secrets, self._values))

    @property
    def knows_secrets(self) -> bool:
        return bool(self._secrets)

    def data(self, data: bytes) -> bytes:
        return _hide(data, self._searcher().spans(data)) if self._secrets else data

    def text(self, text: str) -> str:
        """Also escapes lone surrogates, so that the result can be written as UTF-8."""
        return self.data(text.encode(errors="backslashreplace")).decode(errors="replace")

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Mask data of any size in bounded memory. Pieces end at a line's end, unless the line is huge."""
        search = self._searcher() if self._secrets else None
        held = b""
        for chunk in chunks:
            held += chunk
            # A secret that starts before this place is here in full, even one of several lines.
            settled = max(0, len(held) - (search.longest + _SURROUNDINGS if search else 0))
            cut = held.rfind(b"\n", 0, settled) + 1 or (settled if settled > _LONGEST_LINE else 0)
            if not cut:
                continue
            spans = [span for span in search.spans(held) if span[0] < cut] if search else []
            if spans and spans[-1][1] > cut:
                cut = spans.pop()[0] if spans[-1][0] else spans[-1][1]
            yield _hide(held[:cut], spans)
            held = held[cut:]
        yield self.data(held)
