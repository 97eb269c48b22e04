"""Reads the settings from jr.toml and from the caller, and checks them."""

import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import MOST_ATTEMPTS, WINDOW, Isolation, Rule, Tier
from jenkins_resilient.policy.chance.probability import check_count
from jenkins_resilient.settings import FILE_NAME, Settings
from jenkins_resilient.store.files import read_text, relative, upwards
from jenkins_resilient.store.masking import declare_secrets

DEFAULT_OUT = "jr-results"
MOST_JOBS = 1000
_CHOICES: dict[str, Collection[str]] = {"isolation": list(Isolation), "tier": list(Tier)}
_DEFAULT_PATHS = {"out": DEFAULT_OUT, "history": ".jr/history.db", "quarantine-file": "jr-quarantine.toml"}
_PATHS = (*_DEFAULT_PATHS, "junit", "ca-file")
_COUNTS = {"attempts": MOST_ATTEMPTS, "jobs": MOST_JOBS, "nightly-streak": WINDOW, "quarantine-days": 36_500}
"""The most that each may be. The least is 1."""
_LIMIT = (lambda seconds: 0 < seconds < math.inf, "a number of seconds above 0")
_WAIT = (lambda seconds: 0 <= seconds <= 86_400, "from 0 to 86400 seconds")
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    **dict.fromkeys(("timeout", "queue-timeout"), _LIMIT),
    **dict.fromkeys(("abort-timeout", "repeat-time", "retry-delay"), _WAIT),
    "max-failures": (lambda count: count >= 0, "1 or more, or 0 for no limit"),
    "quarantine-limit": (lambda count: count >= 0, "0 or more"),
    "target": (lambda chance: 0 < chance < 1, "a probability between 0 and 1, such as 0.999"),
}


def parse_probability(name: str, text: str) -> float:
    """Read "0.01" or "1%"."""
    from decimal import Decimal

    number = text.strip()
    try:
        value = float(Decimal(number[:-1]) / 100 if number.endswith("%") else Decimal(number))
    except (ArithmeticError, ValueError):
        value = math.nan
    if not 0 <= value <= 1:
        raise UsageError(f"{name} is {text!r}", "give a probability from 0 to 1, or a percentage such as 1%")
    return value


def _parse_jobs(text: str, where: str) -> int | str:
    word = text.strip().lower()
    if not re.fullmatch(r"auto|-?[0-9]{1,9}", word):
        raise UsageError(f"jobs in {where} is {text!r}", "give a number of slots, or auto")
    return word if word == "auto" else int(word)


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}", "correct that line") from error
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path} is nested too deeply or holds a huge number", "simplify it") from error


def toml_string(text: str) -> str:
    """A JSON string is a TOML one too, as long as it has no raw DEL and spells no character as two surrogates."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def suggest(word: str, known: Collection[str]) -> str:
    """The remedy for a mistyped word."""
    import difflib

    close = difflib.get_close_matches(word, known, 1)
    return f"did you mean '{close[0]}'?" if close else f"use one of {', '.join(sorted(known))}"


def _normalise(table: Mapping[str, Any], kind: type[msgspec.Struct], where: str) -> dict[str, Any]:
    known = set(kind.__struct_encode_fields__) - {"cwd", "root"}
    result: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lower().replace("_", "-")
        if key not in known:
            misplaced = kind is Rule and key in Settings.__struct_encode_fields__
            remedy = "move it above the first [[rule]]" if misplaced else suggest(key, known)
            raise UsageError(f"unknown key '{written}' in {where}", remedy)
        if key in result:
            raise UsageError(f"'{key}' is given twice in {where}", "keep one")
        if key in _CHOICES and isinstance(value, str):
            value = value.strip().lower()
            if value not in _CHOICES[key]:
                raise UsageError(f"unknown {key} '{value}' in {where}", suggest(value, list(map(str, _CHOICES[key]))))
        result[key] = value
    return result


def _check_values(terms: Settings | Rule, where: str) -> None:
    """Refuse a number that is out of its range, and a pattern that is no regular expression."""
    for key, value in zip(terms.__struct_encode_fields__, msgspec.structs.astuple(terms), strict=True):
        if key in _COUNTS and isinstance(value, int):
            check_count(f"{key} in {where}", value, _COUNTS[key])
        elif key in _RANGES and value is not None:
            holds, wanted = _RANGES[key]
            if not holds(value):
                raise UsageError(f"{key} in {where} is {value}", f"give {wanted}")
        elif key.endswith("-output") and value:
            try:
                re.compile(value)
            except (re.error, RecursionError, OverflowError) as error:
                message = f"{key} in {where} is no regular expression: {error}"
                raise UsageError(message, "put a backslash before special characters") from error


def _check_rule(rule: Rule, where: str) -> None:
    if "" in (rule.tests, rule.marker):
        raise UsageError(f"tests or marker in {where} is empty", "fill it in, or leave it out")
    if rule.isolation not in (None, Isolation.TEST):
        remedy = "a rule can only ask for 'test'; set the others above the first [[rule]]"
        raise UsageError(f"isolation in {where} is '{rule.isolation}'", remedy)
    _check_values(rule, where)


def _check(settings: Settings, where: str) -> None:
    _check_values(settings, where)
    if not all(re.fullmatch(r"[\w.-]+", name) for name in settings.secrets):
        # It may be a value, so it is not quoted.
        raise UsageError(f"an entry of secrets in {where} is no variable's name", 'list names, as in ["LICENCE"]')
    if settings.target is not None and settings.attempts is not None:
        raise UsageError(f"both attempts and target are given in {where}", "keep one")
    for key in _PATHS:
        path = getattr(settings, key.replace("-", "_"))
        if path and "\0" in str(path):
            raise UsageError(f"{key} in {where} holds a NUL character", "give a path")
        if key in ("out", "junit") and path and os.path.exists(path) and path.is_dir() != (key == "out"):
            raise UsageError(f"{key} is {path}, which is {'no' if key == 'out' else 'a'} folder", "choose another path")
    for number, rule in enumerate(settings.rule, 1):
        _check_rule(rule, f"rule {number} of {where}")


def _read(table: Mapping[str, Any], base: Path, cwd: Path, where: str) -> dict[str, Any]:
    """Normalise one source of settings, whose relative paths start from `base`."""
    values = _normalise(table, Settings, where)
    for key, value in values.items():
        if key in _PATHS and isinstance(value, str | os.PathLike):
            values[key] = base / Path(value).expanduser()
        elif key == "python" and isinstance(value, str | os.PathLike):
            values[key] = str(base / Path(value).expanduser()) if os.path.dirname(value) else os.fspath(value)
        elif key == "jobs" and isinstance(value, str):
            values[key] = _parse_jobs(value, where)
        elif key == "target" and isinstance(value, str):
            values[key] = parse_probability(f"target in {where}", value)
        elif key == "paths":
            paths = value if isinstance(value, list | tuple) else [value]
            paths = [os.fspath(path) if isinstance(path, os.PathLike) else path for path in paths]
            moved = base != cwd and all(isinstance(path, str) for path in paths)
            values[key] = [os.path.join(relative(base, cwd), path) for path in paths] if moved else paths
        elif key == "rule" and isinstance(value, list | tuple):
            values[key] = [
                _normalise(rule, Rule, f"rule {number} of {where}") if isinstance(rule, dict) else rule
                for number, rule in enumerate(value, 1)
            ]
    return values


def _convert(values: Mapping[str, Any], where: str) -> Settings:
    try:
        settings = msgspec.convert(values, Settings)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        raise UsageError(
            f"wrong value for '{key.rstrip('`')}' in {where}", cause.lower().replace("`", "").replace(" | null", "")
        ) from error
    declare_secrets(settings.secrets)
    _check(settings, where)
    return settings


def find_settings(cwd: Path) -> Path | None:
    return next(filter(Path.exists, (folder / FILE_NAME for folder in upwards(cwd))), None)


def load_settings(cwd: Path | None = None, **options: Any) -> Settings:
    """Read the nearest jr.toml, up to the repository's top. Options override it, unless they are None or ().

    Every masker that is built afterwards knows the variables that `secrets` names.
    """
    cwd = (cwd or Path.cwd()).absolute()
    if not cwd.is_dir():
        raise UsageError(f"{cwd} is not a folder", "name the folder in which to run")
    file = find_settings(cwd)
    root = file.parent if file else cwd
    values: dict[str, Any] = {"cwd": cwd, "root": root, **{key: root / path for key, path in _DEFAULT_PATHS.items()}}
    if file:
        values |= _read(parse_toml(file, read_text(file, 1)), root, cwd, str(file))
        _convert(values, str(file))
    given = _read({key: value for key, value in options.items() if value not in (None, ())}, cwd, cwd, "the options")
    if given.keys() & {"attempts", "target"}:
        values |= {"attempts": None, "target": None}
    return _convert(values | given, "the options")
