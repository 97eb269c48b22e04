"""Which texts in the environment are secrets: whole variables by their names, and the secret parts of any variable."""

import base64
import html
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote, unquote_plus

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|WEBHOOK"
    r"|((^|_)(PSW|PW|PAT|KEY|JWT|AUTH|AUTHORIZATION|CREDS?|DSN)|_PWD|(?<!BY)(?<!COM)PASS)(_?(B64|BASE64|JSON|PEM))?$",
    re.IGNORECASE,
)
_HOLDS_NO_SECRET = re.compile(r"_(FILE|PATH|DIR|HELPER|ENABLED|TTL|TIMEOUT)$|^GIT_CONFIG_KEY", re.IGNORECASE)
_PASSWORD_FIELD = re.compile(r"(PASSW(OR)?D|PASSPHRASE|SECRET|(^|_)(PASS|PWD|PSW)|(API|PRIVATE)_?KEY|TOKEN)$", re.I)
# These name ordinary things too, as in sort_key=name or token_type=bearer, so the value must look like a token.
_TOKEN_FIELD = re.compile(rf"{_SECRET_NAME.pattern}|KEY$|(^|_)(KEY|PASS|AUTH)_|(^|_)SIG$|SIGNATURE$", re.IGNORECASE)

_USER_AND_PASSWORD = re.compile(r"://([^/\s:@]*)(?::((?:(?!://)\S)*))?@")
_MAIL_AND_PASSWORD = re.compile(r"://([^/\s:@]+@[^/\s:@]+):([^/\s]+)@")
_PORT_AND_PATH = re.compile(r"\d{1,5}/(.*[/?=])?")
# The drivers for MySQL in Go and for Oracle have no "://".
_DRIVER_PASSWORD = re.compile(r"(?:^[\w.-]+:|(?:^|\bjdbc:oracle:\w+:)\w+/)(\S+)@(?:tcp\(|unix\(|//|[\w.-]+:\d+\b)")
_FIELD = re.compile(r"""(?<![\w.-])([\w.-]+)["']?[ \t]*(?:=|:[ \t])[ \t]*|(?<!\S)(--[\w-]+)[ \t]+(?!-)""")
_ELEMENT = re.compile(r"<([\w.-]+)>([^<]+)</")
_QUOTED = re.compile(r""""((?:[^"]|"")*)"|'((?:[^']|'')*)'|\{((?:[^}]|\}\})*)\}""")
# Where a value ends depends on the format: a connection string, a query or a command line. Each reading is masked.
_UNQUOTED = re.compile(r".*?(?=[;&,\s]\s*[\w .-]+=|\s+-|[;\s]*$)", re.MULTILINE), re.compile(r"[^\s;&]*")
_AUTHORIZATION = re.compile(r"\b(?:Bearer|Basic|Token) +([\w.~+/=-]+)", re.IGNORECASE)
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----([\w\s+/=]+)-----END")
_STRUCTURE = re.compile(r"://|\n|^[{\[]\s*[\"{]|\w=[^=].*[;&\s]\w+=|@tcp\(")
_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]{8,}={0,2}")
_NO_VALUES = {"true", "false", "none", "null"}
_SHORTEST = 4  # A shorter one would match all over ordinary text.
_SHORTEST_LINE = 8  # A shorter line of a secret is likely to be punctuation or a word.
_DEEPEST = 8  # Formats within formats, as base64 in JSON; this only ends the recursion.
_declared: set[str] = set()


def _is_token(text: str) -> bool:
    """Whether it looks drawn at random, unlike the name of a user, a host or a project."""
    if not re.fullmatch(r"[\w.~+/=%-]{12,}", text) or text.startswith("/"):
        return False
    return bool(re.search(r"\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]{2}|[a-z][A-Z]{2}|[A-Za-z0-9]{20}", text))


def is_structured(secret: str) -> bool:
    """A URL, a document or a connection string is ordinary text around its secret parts."""
    return bool(_STRUCTURE.search(secret))


def _is_secret(name: str, value: str, sure_names: re.Pattern[str] = _PASSWORD_FIELD) -> bool:
    name = re.sub(r"[.-]", "_", name)
    if _HOLDS_NO_SECRET.search(name):
        return False
    return bool(sure_names.search(name) or (_TOKEN_FIELD.search(name) and _is_token(value)))


def _findable(password: str, label: str) -> str:
    """One that is too short to be told from ordinary text is known by what stands before it."""
    return label + password if 0 < len(password) < _SHORTEST else password


def _in_urls(text: str) -> Iterator[str]:
    for user, password in _USER_AND_PASSWORD.findall(text) + _MAIL_AND_PASSWORD.findall(text):
        if _is_token(user):
            yield user
        # As in https://registry:4873/@scope/name.
        if not _PORT_AND_PATH.fullmatch(password):
            yield _findable(password, f"{user}:")
            yield password.partition("/")[0].rpartition("@")[0]
            # A parser cuts the password at these signs, and its error then quotes a part as the port or the host.
            yield from re.split(r"[/?#@]", password)
    if "://" not in text:
        yield from _DRIVER_PASSWORD.findall(text)


def _in_fields(text: str) -> Iterator[str]:
    for field in _FIELD.finditer(text):
        name = field[1] or field[2]
        if quoted := _QUOTED.match(text, field.end()):
            inside, closer = quoted[0][1:-1], quoted[0][-1]
            values = [inside, inside.replace(closer * 2, closer)]
        else:
            values = [found[0] for reading in _UNQUOTED if (found := reading.match(text, field.end()))]
        label = field[0] + (quoted[0][0] if quoted else "")
        yield from (_findable(value, label) for value in values if _is_secret(name, value))
    yield from (html.unescape(value) for name, value in _ELEMENT.findall(text) if _is_secret(name, value))
    yield from filter(_is_token, _AUTHORIZATION.findall(text))


def _in_json(value: object, name: str, in_secret: bool, depth: int) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _in_json(each, key, in_secret, depth)
    elif isinstance(value, list):
        for each in value:
            yield from _in_json(each, name, in_secret, depth)
    elif isinstance(value, str):
        secret = _is_secret(name, value) or (in_secret and _is_token(value))
        yield from _secrets_in(value, secret, depth + 1)


def _parts_of_secret(text: str) -> Iterator[str]:
    if "\n" in text:
        lines = map(str.strip, text.splitlines())
        yield from (line for line in lines if len(line) >= _SHORTEST_LINE and not line.startswith("-----"))
    elif "://" in text:
        yield from filter(_is_token, re.split(r"[/?&=#]", text)[3:])
    elif pair := re.fullmatch(r"[\w.@\\-]+:(.+)", text):
        # Jenkins binds a user name and a password as one such value.
        yield pair[1]


def _decoded(text: str) -> str:
    """Empty unless it is text in base64."""
    with suppress(ValueError):
        decoded = base64.b64decode(text).decode() if _BASE64.fullmatch(text) else ""
        if re.sub(r"\s", "", decoded).isprintable():
            return decoded
    return ""


def _secrets_in(text: str, secret: bool, depth: int = 0) -> Iterator[str]:
    text = text.strip()
    if secret:
        yield text
    if depth == _DEEPEST:
        return
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            yield from _in_json(json.loads(text, parse_int=str), "", secret, depth)
            return
    for part in {*_in_urls(text), *_in_fields(text)}:
        yield from (part, unquote(part), unquote_plus(part))
        if _BASE64.fullmatch(part):
            yield from _secrets_in(part, True, depth + 1)
    for part in _parts_of_secret(text) if secret else _PRIVATE_KEY.findall(text):
        yield from _secrets_in(part, True, depth + 1)
    if decoded := _decoded(text):
        yield from _secrets_in(decoded, secret, depth + 1)


def declare_secrets(names: Iterable[str]) -> None:
    """Have every masker that this process builds from now on take these variables for secrets."""
    _declared.update(name.upper() for name in names)


def _is_secret_variable(name: str, value: str) -> bool:
    """Jenkins and Windows ignore the case of a variable's name, so a declared name matches in any."""
    if name == "JR_SECRETS":
        return False
    listed = os.environ.get("JR_SECRETS", "").upper().replace(",", " ").split()
    return name.upper() in _declared or name.upper() in listed or _is_secret(name, value, _SECRET_NAME)


def secrets_of(environment: Mapping[str, str]) -> set[str]:
    found: set[str] = set()
    for name, value in environment.items():
        found.update(_secrets_in(value, _is_secret_variable(name, value)))
    return {secret for secret in found if len(secret) >= _SHORTEST and secret.lower() not in _NO_VALUES}


def secret_names(environment: Mapping[str, str]) -> list[str]:
    """The variables that are, or hold, a secret."""
    variables = environment.items()
    return [name for name, value in variables if _is_secret_variable(name, value) or secrets_of({name: value})]
