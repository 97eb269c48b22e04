"""Collected items as plain data."""

from __future__ import annotations

import dis
import inspect
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

import pytest

from jenkins_resilient.worker.plugin.messages import function_of
from jenkins_resilient.worker.plugin.reruns import Reruns

_DEFINITION = re.compile(rb"(\s*)(async\s+)?def\s")
_JUNIT_FIXTURES = ("record_testsuite_property", "record_xml_attribute")


def plain(value: object) -> str:
    """As text that can be written as UTF-8: with no lone surrogate."""
    return str(value).encode(errors="backslashreplace").decode()


def selectors(items: Sequence[pytest.Item]) -> list[str]:
    """Node ids, made distinct where a plugin or a repeated argument has made them equal."""
    seen: Counter[str] = Counter()
    result = []
    for item in items:
        name = plain(item.nodeid)
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return result


def locate(items: Sequence[pytest.Item]) -> None:
    """Have pytest work out and remember where each test is, which in a fork costs a tenth of a quick test."""
    for item in items:
        with suppress(Exception):  # The test's own process will meet it again.
            _ = item.location


def addresses(names: Sequence[str]) -> list[str]:
    """For each parametrised test "position/count/function"; else ""."""
    functions = list(map(function_of, names))
    counts, seen = Counter(functions), Counter[str]()
    result = []
    for function in functions:
        seen[function] += 1
        result.append(function and f"{seen[function]}/{counts[function]}/{function}")
    return result


def code_of(item: pytest.Item) -> CodeType | None:
    function = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None) if function else None
    return code if isinstance(code, CodeType) else None


@lru_cache(maxsize=16)
def _lines(path: str) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            return file.read().splitlines()
    except OSError:
        return []


def _digest(lines: list[bytes]) -> str:
    return format(zlib.crc32(b"\n".join(lines).rstrip()), "08x") if lines else ""


@lru_cache(maxsize=16)
def _file_fingerprint(path: str) -> str:
    return _digest(_lines(path))


@lru_cache(maxsize=16)
def _function_fingerprint(path: str, code: CodeType) -> str:
    """Covers the decorators and the body. Parsing each file would take longer than collecting it."""
    lines, first = _lines(path), code.co_firstlineno - 1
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
    return _digest(lines[first:end])


def describe(items: Sequence[pytest.Item], names: Sequence[str], identities: Sequence[str]) -> list[list[Any]]:
    rows = []
    for item, name, address, identity in zip(items, names, addresses(names), identities):
        code = code_of(item)
        source = _function_fingerprint(code.co_filename, code) if code else _file_fingerprint(str(item.path))
        rows.append([name, source, address, identity, [plain(marker.name) for marker in item.iter_markers()]])
    return rows


def junit_fixtures(items: Sequence[pytest.Item]) -> list[str]:
    return [name for name in _JUNIT_FIXTURES if any(name in getattr(item, "fixturenames", ()) for item in items)]


def extras(
    items: Sequence[pytest.Item], rows: Sequence[list[Any]], reruns: Reruns, dist: str
) -> dict[str, dict[str, Any]]:
    """What markers and options say about retries, and about tests that cannot be run apart.

    pytest-dependency skips a test whose dependency ran in another process, which would turn failures into green.
    """
    files, across_files = set(), False
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for item, (name, *_, markers) in zip(items, rows):
        if terms := reruns.terms(item):
            found[name].update(terms)
        if "dependency" in markers or "order" in markers:
            files.add(name.partition("::")[0])
            scopes = (mark.kwargs.get("scope") for mark in item.iter_markers("dependency"))
            across_files = across_files or any(scope in ("session", "package") for scope in scopes)
        if "xdist_group" in markers:
            marks = item.iter_markers("xdist_group")
            groups = sorted({f"xdist_group {each.args[0] if each.args else each.kwargs.get('name')}" for each in marks})
            found[name].update({"group": " ".join(groups)} if dist == "loadgroup" else {"locks": groups})
        if dist == "loadfile":
            found[name]["group"] = name.partition("::")[0]
        elif dist == "loadscope":
            found[name]["group"] = (function_of(name) or name).rpartition("::")[0]
    for name, *_ in rows if files else ():
        if (file := name.partition("::")[0]) in files:
            found[name]["group"] = "dependency" if across_files else file
    return found
