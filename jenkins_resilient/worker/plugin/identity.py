"""Tells whether a test in another process is the same test. Its id alone does not.

pytest numbers the parameters that it cannot name, so `test[case2]` over a set is another value under another hash
seed; and files outside the root folder can share an id. Retrying such a namesake could turn a real failure green.
"""

from __future__ import annotations

import enum
import os
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pytest

from jenkins_resilient.worker.plugin.describing import function_of
from jenkins_resilient.worker.plugin.messages import Order

_PLAIN = {int, float, complex, bool, type(None), range}
_TRUSTED_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid"}
_DIGITS = b"0123456789, "
_MOST_VALUES = 300
_MOST_DEPTH = 5
_MOST_CHARACTERS = 2000


class _Speller:
    """Spells out a value the same way in every process, without running any of the user's code."""

    def __init__(self, root: str, secrets: Sequence[str]) -> None:
        self._root = root
        # A checksum of a password could be guessed at.
        self._variables = {os.environ.get(name): f"${name}" for name in secrets}
        self.budget = 0

    def spell(self, value: Any, depth: int = 0) -> str:
        kind = type(value)
        self.budget -= 1
        if kind is str:
            return self._variables.get(value) or value[:_MOST_CHARACTERS].replace(self._root, "")
        if kind is bytes:
            return repr(value[:_MOST_CHARACTERS])
        if kind in _PLAIN:
            return hex(value) if kind is int else repr(value)
        name = f"{kind.__module__}.{kind.__qualname__}"
        if name.partition(".")[0] in _TRUSTED_MODULES:
            return repr(value).replace(self._root, "")
        if self.budget < 0 or depth > _MOST_DEPTH:
            return name
        if issubclass(kind, (set, frozenset)):
            return f"{name}{sorted(self._each(value, depth)) if len(value) <= _MOST_VALUES else len(value)}"
        if issubclass(kind, (tuple, list)):
            return f"{name}{self._each(value[:_MOST_VALUES], depth)}"
        if issubclass(kind, dict):
            return f"{name}{self._each(list(dict.items(value))[:_MOST_VALUES], depth)}"
        if issubclass(kind, enum.Enum):
            return f"{name}.{value.name}"
        if issubclass(kind, type) or name in ("builtins.function", "builtins.builtin_function_or_method"):
            return f"{value.__qualname__}:{getattr(getattr(value, '__code__', None), 'co_firstlineno', '')}"
        slots = (vars(base).get("__slots__", ()) for base in kind.__mro__)
        attributes = {}
        for attribute in ["__dict__", *(slot for some in slots for slot in some if slot != "__weakref__")]:
            with suppress(AttributeError):
                attributes[attribute] = object.__getattribute__(value, attribute)
        return name + self.spell(attributes, depth + 1)

    def _each(self, values: Any, depth: int) -> list[str]:
        return [self.spell(value, depth + 1) for value in values]


def identities(items: Sequence[pytest.Item], names: Sequence[str], root: str, secrets: Sequence[str]) -> list[str]:
    """A checksum of what each id leaves unsaid; "" where it says all.

    After a dot follows one that leaves numbers out, and so survives a parameter such as `datetime.now()`.
    """
    speller, result = _Speller(root, secrets), []
    for item, name in zip(items, names):
        file = str(item.path)
        text = "" if file[len(root) + 1 :] == name.partition("::")[0] else _relative(file, root)
        if callspec := getattr(item, "callspec", None):
            speller.budget = _MOST_VALUES
            try:
                text += speller.spell(callspec.params)
            except Exception:
                text += "?"
        data = text.encode(errors="backslashreplace")
        result.append(text and f"{zlib.crc32(data):x}.{zlib.crc32(data.translate(None, _DIGITS)) >> 16:x}")
    counts = Counter(zip(map(function_of, names), result))
    for index, (item, name) in enumerate(zip(items, names)):
        if result[index] and counts[function_of(name), result[index]] > 1 and _is_numbered(item):
            # Nothing tells it from its siblings but being in this very process.
            result[index] = f"{os.urandom(4).hex()}.{outline(result[index])}"
    return result


def _relative(file: str, root: str) -> str:
    try:
        return os.path.relpath(file, root)
    except ValueError:
        return file  # It is on another drive.


def outline(identity: str) -> str:
    return identity.partition(".")[2]


def _is_numbered(item: Any) -> bool:
    callspec = getattr(item, "callspec", None)
    return callspec is not None and bool(re.search(r"\d($|-)", callspec.id))


class Finder:
    def __init__(self, items: Sequence[pytest.Item], names: Sequence[str], root: str, secrets: Sequence[str]) -> None:
        self.identities = identities(items, names, root, secrets)
        self._by_name = dict(zip(names, zip(items, self.identities)))
        self._by_identity: dict[tuple[str, str], pytest.Item | None] = {}
        for item, name, identity in zip(items, names, self.identities):
            if identity:
                key = function_of(name), identity
                self._by_identity[key] = None if key in self._by_identity else item

    def find(self, order: Order) -> pytest.Item | None:
        """The test with this very value. A first attempt also takes the same test where only a time in it differs."""
        item, identity = self._by_name.get(order["test"], (None, ""))
        if identity == order["identity"]:
            return item
        if same := self._by_identity.get((function_of(order["test"]), order["identity"])):
            return same
        return item if not order["retry"] and outline(identity) == outline(order["identity"]) else None
