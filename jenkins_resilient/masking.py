"""Hides the values of secret-looking environment variables in whatever jr writes."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

MASK = b"****"
_SECRET_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY"
    r"|(^|_)(PASS|PSW|PAT|KEY|AUTH|AUTHORIZATION|CREDS?|DSN)$|_PWD$|WEBHOOK",
    re.IGNORECASE,
)
_HOLDS_NO_SECRET = re.compile(r"_(FILE|PATH|DIR|HELPER|ENABLED|TTL|TIMEOUT)$|^GIT_CONFIG_KEY", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_SWITCHES = {"true", "false", "none", "null"}
_AFTER_AN_ESCAPE = rb"(?<=\\[nrt])|(?<=\\x\w\w)|(?<=%\w\w)|(?<=[\d[]m)"
_SHORTEST = 4
_FRAGMENT = 8
_LONGEST_LINE = 1 << 22


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) and not _HOLDS_NO_SECRET.search(name))


def secret_names(environment: Mapping[str, str]) -> list[str]:
    """The variables that are, or hold, a secret."""
    return [name for name, value in environment.items() if _is_secret(name) or _URL_PASSWORD.search(value)]


def _values(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        for password in _URL_PASSWORD.findall(value):
            yield from (password, unquote(password))
        if _is_secret(name):
            yield value.strip()
            if "\n" in value:
                yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= _FRAGMENT)


def _spellings(value: str) -> set[bytes]:
    """The forms in which programs commonly print a value."""
    raw = value.encode(errors="surrogateescape")
    printed = (ascii(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1], quote(raw, safe=""))
    return {raw, base64.b64encode(raw).rstrip(b"="), *(text.encode() for text in printed)}


def _pattern(secret: bytes) -> bytes:
    whole = re.escape(secret)
    # A password such as "test" or "5432" is also a part of ordinary text, so it is masked only where it stands alone.
    if len(secret) < 12 and (secret.isdigit() or (secret.isalpha() and secret.islower())):
        return rb"(?:(?<!\w)|%b)%b(?!\w)" % (_AFTER_AN_ESCAPE, whole)
    if len(secret) <= _FRAGMENT:
        return whole
    # Test frameworks cut long values short: to 'the start...the end', or to the part where two values differ.
    most = max(_FRAGMENT, 2 * len(secret) // 3)
    forms = [whole]
    for kept, before, after in ((most, b"", b""), (_FRAGMENT, rb"(?<=\.\.\.)", rb"(?=\.\.\.)")):
        rest = rb"[^\s'\"]{0,%d}" % (len(secret) - kept)
        forms += [re.escape(secret[:kept]) + rest + after, before + rest * bool(before) + re.escape(secret[-kept:])]
    return b"|".join(forms)


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._secrets: list[bytes] = []
        self.add(environment)

    def add(self, environment: Mapping[str, str]) -> None:
        values = {value for value in _values(environment) if len(value) >= _SHORTEST}
        spellings = {form for value in values if value.lower() not in _SWITCHES for form in _spellings(value)}
        self._secrets = sorted(spellings.union(self._secrets), key=len, reverse=True)

    def data(self, data: bytes) -> bytes:
        for secret in self._secrets:
            if secret[:_FRAGMENT] in data or secret[-_FRAGMENT:] in data:
                data = re.sub(_pattern(secret), MASK, data)
        return data

    def text(self, text: str) -> str:
        """Also escapes lone surrogates, so that the result can be written as UTF-8."""
        return self.data(text.encode(errors="backslashreplace")).decode(errors="replace")

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Mask data of any size in bounded memory. Pieces end at a line's end, unless the line is huge."""
        held = b""
        for chunk in chunks:
            held += chunk
            cut = held.rfind(b"\n") + 1
            if cut:
                yield self.data(held[:cut])
            elif len(held) > _LONGEST_LINE:
                held = self.data(held)
                cut = max(0, len(held) - max(map(len, self._secrets), default=0))
                yield held[:cut]
            held = held[cut:]
        yield self.data(held)
