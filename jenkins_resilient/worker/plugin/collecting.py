"""Tells jr what pytest has collected, and finds those tests again in another process. An id alone cannot do that.

pytest numbers the parameters that it cannot name, so `test[case2]` over a set is another value under another hash
seed; and files outside the root folder can share an id. Retrying such a namesake could turn a real failure green.
An id that the user has named is trusted, whatever its value.
"""

from __future__ import annotations

import dis
import enum
import itertools
import os
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Container, Generator, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from string import digits
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any, cast

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.plugin import outcomes
from jenkins_resilient.worker.plugin.messages import FromPytest, Launch, Order, function_of
from jenkins_resilient.worker.plugin.outcomes import code_of, plain, relative
from jenkins_resilient.worker.plugin.reruns import Reruns

_DEFINITION = re.compile(rb"(\s*)(async\s+)?def\s")
_PLAIN = {int, float, complex, bool, type(None), range}
_TRUSTED_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid"}
_PARAMETER_SET = type(pytest.param())
_DIGITS = b"0123456789, "
# They bound the time that a parameter with a large graph of objects adds to collection.
_MOST_VALUES, _MOST_DEPTH = 300, 5


class Collecting:
    def __init__(self, channel: Channel, launch: Launch) -> None:
        self._channel, self._describes = channel, launch["tells"] == "collected"
        self._only, self._deadly = set(launch["only"]), launch["deadly"]

    def _tell_of(self, file: str) -> None:
        if self._describes:
            self._channel.send(FromPytest(collecting=file))

    def pytest_load_initial_conftests(self) -> None:
        self._tell_of("")

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        unwanted = self._only and str(collection_path) not in self._only and collection_path.name != "__init__.py"
        return True if unwanted and collection_path.is_file() else None

    def pytest_collectstart(self, collector: Any) -> None:
        if not isinstance(collector, pytest.File):
            return
        name = plain(collector.nodeid)
        if name in self._deadly:

            def refuse() -> None:
                raise collector.CollectError(self._deadly[name])

            collector.collect = refuse  # type: ignore[assignment, method-assign]
        else:
            self._tell_of(name)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, None]:
        self._tell_of("")
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and self._describes:
            attempt = {"outcome": report.outcome, "seconds": 0, "phase": "collect", **outcomes.explain(report)}
            self._channel.send(FromPytest(settled=plain(report.nodeid), attempt=attempt))


@lru_cache(maxsize=16)
def _lines(path: str) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            return file.read().splitlines()
    except OSError:
        return []


@lru_cache(maxsize=16)
def _fingerprint(path: str, code: CodeType | None) -> str:
    """Of a function's decorators and body, or else of the whole file."""
    lines = _lines(path)[_span(_lines(path), code)] if code else _lines(path)
    return format(zlib.crc32(b"\n".join(lines).rstrip()), "08x") if lines else ""


def _span(lines: list[bytes], code: CodeType) -> slice:
    """Found by indentation, since parsing each file would take longer than collecting it."""
    first = code.co_firstlineno - 1
    starts = code.co_lines() if sys.version_info >= (3, 10) else dis.findlinestarts(code)
    end = max([entry[-1] or 0 for entry in starts], default=0)
    for index in range(first, len(lines)):
        if definition := _DEFINITION.match(lines[index]):
            end, deeper = max(end, index + 1), definition[1]
            while end < len(lines) and lines[end][len(deeper) : len(deeper) + 1] in b" \t)]}":
                if lines[end][: len(deeper)].strip():
                    break
                end += 1
            break
    return slice(first, end)


def describe(items: Sequence[pytest.Item], finder: Finder, reruns: Reruns, dist: str) -> list[list[Any]]:
    """The rows of the message `collected`."""
    rows: list[list[Any]] = []
    bound, scopes = set[str](), set[object]()
    for item, name, address, identity in zip(items, finder.names, finder.addresses, finder.identities):
        code = code_of(item)
        source = _fingerprint(code.co_filename if code else str(item.path), code)
        markers, terms = [plain(marker.name) for marker in item.iter_markers()], reruns.terms(item)
        file = name.partition("::")[0]
        if "xdist_group" in markers:
            marks = item.iter_markers("xdist_group")
            groups = sorted({f"xdist_group {each.args[0] if each.args else each.kwargs.get('name')}" for each in marks})
            terms.update({"group": " ".join(groups)} if dist == "loadgroup" else {"locks": groups})
        if dist in ("loadfile", "loadscope"):
            terms["group"] = file if dist == "loadfile" else (function_of(name) or name).rpartition("::")[0]
        if "dependency" in markers or "order" in markers:
            bound.add(file)
            scopes.update(mark.kwargs.get("scope") for mark in item.iter_markers("dependency"))
        rows.append([name, source, address, identity, markers, terms])
    # pytest-dependency skips a test whose dependency ran in another process, which would turn failures into green.
    for name, *_, terms in rows if bound else ():
        if (file := name.partition("::")[0]) in bound:
            terms["group"] = "dependency" if scopes & {"session", "package"} else file
    return rows


class _Speller:
    """Spells out a value the same way in every process, without running any of the user's code."""

    def __init__(self, root: str, secrets: Sequence[str]) -> None:
        self._root = root
        # A checksum of a password could be guessed at.
        self._variables = {os.environ.get(name): f"${name}" for name in secrets}

    def spell_all(self, values: Sequence[Any]) -> tuple[str, bool]:
        """The text, and whether nothing was left out of it, so that values that are spelled alike are alike."""
        self._budget, self._is_complete = _MOST_VALUES, True
        try:
            return "-".join(map(self._spell, values)), self._is_complete and self._budget >= 0
        except Exception:
            return "?", False

    def _spell(self, value: Any, depth: int = 0) -> str:
        kind = type(value)
        self._budget -= 1
        if issubclass(kind, (str, bytes)):
            text = str.__str__(value) if issubclass(kind, str) else bytes.__repr__(value)
            return self._variables.get(text) or text.replace(self._root, "")
        if kind in _PLAIN:
            return hex(value) if kind is int else repr(value)
        name = f"{kind.__module__}.{kind.__qualname__}"
        if name.partition(".")[0] in _TRUSTED_MODULES:
            return repr(value).replace(self._root, "")
        if self._budget < 0 or depth > _MOST_DEPTH:
            self._is_complete = False
            return name
        if issubclass(kind, (set, frozenset)):
            self._is_complete &= len(value) <= _MOST_VALUES
            return f"{name}{sorted(self._each(value, depth)) if len(value) <= _MOST_VALUES else len(value)}"
        if issubclass(kind, (tuple, list)):
            return f"{name}{self._each(value[:_MOST_VALUES], depth)}"
        if issubclass(kind, dict):
            return f"{name}{self._each(list(dict.items(value))[:_MOST_VALUES], depth)}"
        if issubclass(kind, enum.Enum):
            return f"{name}.{value.name}"
        if kind is FunctionType:
            code, held = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
            return self._spell([code.co_code, code.co_names, code.co_consts, value.__defaults__, held], depth + 1)
        if issubclass(kind, type) or kind is BuiltinFunctionType:
            self._is_complete &= "<locals>" not in value.__qualname__
            return f"{value.__module__}.{value.__qualname__}"
        with suppress(TypeError, ValueError, BufferError):
            return f"{name}:{zlib.crc32(memoryview(value).tobytes())}"  # An array.
        slots = (vars(base).get("__slots__", ()) for base in kind.__mro__)
        attributes = {}
        for attribute in ["__dict__", *(slot for some in slots for slot in some if slot != "__weakref__")]:
            with suppress(AttributeError):
                attributes[attribute] = object.__getattribute__(value, attribute)
        # An object that is made in another way, as in C, may have state that no attribute shows.
        self._is_complete &= bool(attributes) and cast(object, kind.__new__) is object.__new__
        return name + self._spell(attributes, depth + 1)

    def _each(self, values: Any, depth: int) -> list[str]:
        return [self._spell(value, depth + 1) for value in values]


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


def _identities(items: Sequence[pytest.Item], names: Sequence[str], root: str, secrets: Sequence[str]) -> list[str]:
    """A checksum of what each id leaves unsaid; "" where it says all.

    After a dot follows one that leaves numbers out, and so survives a parameter such as `datetime.now()`.
    """
    speller, ids, opaque = _Speller(root, secrets), _Ids(set(names)), []
    result: list[str] = []
    for item, name in zip(items, names):
        file = str(item.path)
        text = "" if file[len(root) + 1 :] == name.partition("::")[0] else relative(file, root)
        if hasattr(item, "callspec") and (parts := ids.with_values(item, name)):
            spelled, is_complete = speller.spell_all(parts)
            text += spelled
            if not is_complete:
                opaque.append(len(result))
        data = text.encode(errors="backslashreplace")
        result.append(text and f"{zlib.crc32(data):x}.{zlib.crc32(data.translate(None, _DIGITS)) >> 16:x}")
    counts = Counter(zip(map(function_of, names), result))
    for index in opaque:
        if counts[function_of(names[index]), result[index]] > 1:
            # Nothing tells it from its siblings but being in this very process.
            result[index] = f"{os.urandom(4).hex()}.{_outline(result[index])}"
    return result


def _outline(identity: str) -> str:
    return identity.partition(".")[2]


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """Each name with how often it has come so far."""
    counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    return [(name, next(counters[name])) for name in names]


class Finder:
    def __init__(self, items: Sequence[pytest.Item], root: str, secrets: Sequence[str]) -> None:
        # A plugin or a repeated argument can make node ids equal.
        ids = _numbered([plain(item.nodeid) for item in items])
        self.names = [name if number == 1 else f"{name} #{number}" for name, number in ids]
        counts = Counter(functions := list(map(function_of, self.names)))
        self.addresses = [name and f"{number}/{counts[name]}/{name}" for name, number in _numbered(functions)]
        """For each parametrised test "position/count/function"; else ""."""
        self.identities = _identities(items, self.names, root, secrets)
        self._by_name = dict(zip(self.names, zip(items, self.identities)))
        self._by_address = dict(zip(self.addresses, items))
        self._by_identity: dict[tuple[str, str], pytest.Item | None] = {}
        """Also by outline. None stands for several."""
        for item, function, identity in zip(items, functions, self.identities):
            for key in [(function, identity), (function, _outline(identity))] if identity else ():
                self._by_identity[key] = None if key in self._by_identity else item

    def _with_its_value(self, order: Order) -> pytest.Item | None:
        """Its numbers may differ, as a time does, if no sibling differs from it only by numbers."""
        item, identity = self._by_name.get(order["test"], (None, None))
        if identity == order["identity"]:
            return item
        function, wanted = function_of(order["test"]), order["identity"]
        return self._by_identity.get((function, wanted)) or self._by_identity.get((function, _outline(wanted)))

    def find(self, order: Order, *, exactly: bool) -> pytest.Item | None:
        """The test with this very value.

        If it need not be exact, a time in it may differ. Drawn parameters go by position, since one process has all.
        """
        if order["address"] and not exactly:
            return self._by_address.get(order["address"])
        if (item := self._with_its_value(order)) or exactly:
            return item
        item, identity = self._by_name.get(order["test"], (None, ""))
        return item if _outline(identity) == _outline(order["identity"]) else None
