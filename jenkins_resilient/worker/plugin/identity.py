"""Tells whether a test in another process is the same test. Its id alone does not.

pytest numbers the parameters that it cannot name, so `test[case2]` over a set is another value under another hash
seed; and files outside the root folder can share an id. Retrying such a namesake could turn a real failure green.
An id that the user has named is trusted, whatever its value.
"""

from __future__ import annotations

import enum
import os
import zlib
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from string import digits
from types import BuiltinFunctionType, FunctionType
from typing import Any, cast

import pytest

from jenkins_resilient.worker.plugin.describing import addresses, selectors
from jenkins_resilient.worker.plugin.messages import Order, function_of

_PLAIN = {int, float, complex, bool, type(None), range}
_TRUSTED_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid"}
_PARAMETER_SET = type(pytest.param())
_DIGITS = b"0123456789, "
_MOST_VALUES = 300
_MOST_DEPTH = 5


class _Speller:
    """Spells out a value the same way in every process, without running any of the user's code."""

    def __init__(self, root: str, secrets: Sequence[str]) -> None:
        self._root = root
        # A checksum of a password could be guessed at.
        self._variables = {os.environ.get(name): f"${name}" for name in secrets}
        self.budget = 0
        self.is_complete = True
        """Whether nothing was left out, so that values that are spelled alike are alike."""

    def begin(self) -> None:
        self.budget, self.is_complete = _MOST_VALUES, True

    def spell(self, value: Any, depth: int = 0) -> str:
        kind = type(value)
        self.budget -= 1
        if issubclass(kind, (str, bytes)):
            text = str.__str__(value) if issubclass(kind, str) else bytes.__repr__(value)
            return self._variables.get(text) or text.replace(self._root, "")
        if kind in _PLAIN:
            return hex(value) if kind is int else repr(value)
        name = f"{kind.__module__}.{kind.__qualname__}"
        if name.partition(".")[0] in _TRUSTED_MODULES:
            return repr(value).replace(self._root, "")
        if self.budget < 0 or depth > _MOST_DEPTH:
            self.is_complete = False
            return name
        if issubclass(kind, (set, frozenset)):
            self.is_complete &= len(value) <= _MOST_VALUES
            return f"{name}{sorted(self._each(value, depth)) if len(value) <= _MOST_VALUES else len(value)}"
        if issubclass(kind, (tuple, list)):
            return f"{name}{self._each(value[:_MOST_VALUES], depth)}"
        if issubclass(kind, dict):
            return f"{name}{self._each(list(dict.items(value))[:_MOST_VALUES], depth)}"
        if issubclass(kind, enum.Enum):
            return f"{name}.{value.name}"
        if kind is FunctionType:
            code, held = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
            return self.spell([code.co_code, code.co_names, code.co_consts, value.__defaults__, held], depth + 1)
        if issubclass(kind, type) or kind is BuiltinFunctionType:
            self.is_complete &= "<locals>" not in value.__qualname__
            return f"{value.__module__}.{value.__qualname__}"
        with suppress(TypeError, ValueError, BufferError):
            return f"{name}:{zlib.crc32(memoryview(value).tobytes())}"  # An array.
        slots = (vars(base).get("__slots__", ()) for base in kind.__mro__)
        attributes = {}
        for attribute in ["__dict__", *(slot for some in slots for slot in some if slot != "__weakref__")]:
            with suppress(AttributeError):
                attributes[attribute] = object.__getattribute__(value, attribute)
        # An object that is made in another way, as in C, may have state that no attribute shows.
        self.is_complete &= bool(attributes) and cast(object, kind.__new__) is object.__new__
        return name + self.spell(attributes, depth + 1)

    def _each(self, values: Any, depth: int) -> list[str]:
        return [self.spell(value, depth + 1) for value in values]


class _Ids:
    def __init__(self, names: Container[str]) -> None:
        self._names = names
        self._given: dict[int, set[str]] = {}

    def _is_given(self, item: pytest.Item, part: str) -> bool:
        """Whether a marker gives this id to one of its values, and to no other."""
        for mark in item.iter_markers("parametrize"):
            if id(mark) not in self._given:
                ids, values = mark.kwargs.get("ids"), mark.args[1] if len(mark.args) > 1 else mark.kwargs["argvalues"]
                given = [*ids] if isinstance(ids, (list, tuple)) else []
                if isinstance(values, (list, tuple)):
                    given += [value.id for value in values if type(value) is _PARAMETER_SET]
                self._given[id(mark)] = {str(each).rpartition("-")[2] for each in given}
            if part in self._given[id(mark)]:
                return True
        return False

    def with_values(self, item: Any, name: str) -> list[Any] | None:
        """The parts of its id, with values in place of those that pytest has numbered; None if it has no such part.

        pytest adds a number to the argument's name if it cannot name a value, and to ids that would be equal.
        """
        function, parameters = function_of(name), item.callspec.params
        parts = name[len(function) + 1 : -1].split("-")
        values: dict[int, Any] = {}
        for index, part in enumerate(parts):
            if (stem := part.rstrip(digits)) in (part, "") or self._is_given(item, part):
                continue
            twins = ("-".join([*parts[:index], stem + number, *parts[index + 1 :]]) for number in "01")
            own = {argument: value for argument, value in parameters.items() if argument.rstrip(digits) == stem}
            if own or all(f"{function}[{twin}]" in self._names for twin in twins):
                values[index] = own or parameters
        return [values.get(index, part) for index, part in enumerate(parts)] if values else None


def identities(items: Sequence[pytest.Item], names: Sequence[str], root: str, secrets: Sequence[str]) -> list[str]:
    """A checksum of what each id leaves unsaid; "" where it says all.

    After a dot follows one that leaves numbers out, and so survives a parameter such as `datetime.now()`.
    """
    speller, ids, opaque = _Speller(root, secrets), _Ids(set(names)), []
    result: list[str] = []
    for item, name in zip(items, names):
        file = str(item.path)
        text = "" if file[len(root) + 1 :] == name.partition("::")[0] else _relative(file, root)
        if hasattr(item, "callspec") and (parts := ids.with_values(item, name)):
            speller.begin()
            try:
                text += "-".join(map(speller.spell, parts))
            except Exception:
                text, speller.is_complete = f"{text}?", False
            if not speller.is_complete or speller.budget < 0:
                opaque.append(len(result))
        data = text.encode(errors="backslashreplace")
        result.append(text and f"{zlib.crc32(data):x}.{zlib.crc32(data.translate(None, _DIGITS)) >> 16:x}")
    counts = Counter(zip(map(function_of, names), result))
    for index in opaque:
        if counts[function_of(names[index]), result[index]] > 1:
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


class Finder:
    def __init__(self, items: Sequence[pytest.Item], root: str, secrets: Sequence[str]) -> None:
        self.names = selectors(items)
        self.identities = identities(items, self.names, root, secrets)
        self._by_name = dict(zip(self.names, zip(items, self.identities)))
        self._by_address = dict(zip(addresses(self.names), items))
        self._by_identity: dict[tuple[str, str], pytest.Item | None] = {}
        """Also by outline. None stands for several."""
        for item, name, identity in zip(items, self.names, self.identities):
            for key in [(function_of(name), identity), (function_of(name), outline(identity))] if identity else ():
                self._by_identity[key] = None if key in self._by_identity else item

    def _with_its_value(self, order: Order) -> pytest.Item | None:
        """Its numbers may differ, as a time does, if no sibling differs from it only by numbers."""
        item, identity = self._by_name.get(order["test"], (None, None))
        if identity == order["identity"]:
            return item
        function, wanted = function_of(order["test"]), order["identity"]
        return self._by_identity.get((function, wanted)) or self._by_identity.get((function, outline(wanted)))

    def is_exactly(self, item: pytest.Item, order: Order) -> bool:
        return item is self._with_its_value(order)

    def find(self, order: Order, *, exactly: bool) -> pytest.Item | None:
        """The test with this very value.

        If it need not be exact, a time in it may differ. Drawn parameters go by position, since one process has all.
        """
        if order["address"] and not exactly:
            return self._by_address.get(order["address"])
        if (item := self._with_its_value(order)) or exactly:
            return item
        item, identity = self._by_name.get(order["test"], (None, ""))
        return item if outline(identity) == outline(order["identity"]) else None
