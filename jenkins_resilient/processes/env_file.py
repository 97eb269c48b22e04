"""The variables that the setup command writes to $JR_ENV."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dotenv.parser import parse_stream

_NAME = re.compile(r"[A-Za-z_]\w*")
_VERBATIM = re.compile(r"\s*(?:export\s+)?([A-Za-z_]\w*)=([\"']?)(.*)\2")
# Scripts write passwords and Windows paths between quotes without escaping them, so dotenv must not see a backslash.
_BACKSLASH = "\ud800"
_LOOSE = re.compile(r"\s#|=\s|\s$|\n")
_NO_TEXT = re.compile("[\0\udc80-\udcff]")


@dataclass
class Handed:
    variables: dict[str, str] = field(default_factory=dict)
    bad_lines: list[int] = field(default_factory=list)
    reshaped: list[str] = field(default_factory=list)
    """The variables whose value is not all that stood after the = of their line, though it has no quotes of its own."""
    leftovers: list[tuple[str, str]] = field(default_factory=list)
    """Text that is in no value, with the variable that it may have been meant for. It is as secret as that is."""


def _statements(text: str) -> Iterator[tuple[int, str, str | None, str | None]]:
    """The line number, text, name and value of each statement but the comments."""
    number = 1
    while text:
        used = 0
        for binding in parse_stream(io.StringIO(text)):
            written = binding.original.string
            start = len(written) - len(written.lstrip())
            # A quote that is never closed must not take the next lines with it.
            swallowed = binding.error and "\n" in written.strip()
            if swallowed:
                written = written[: written.index("\n", start) + 1]
            if binding.key or binding.error:
                line = number + written.count("\n", 0, start)
                yield line, written[start:].removesuffix("\n"), binding.key, binding.value
            number += written.count("\n")
            used += len(written)
            if swallowed:
                break
        text = text[used:] if used else ""


def _is_quoted(text: str, value: str) -> bool:
    return text.lstrip().startswith((f'"{value}"', f"'{value}'"))


def parse(data: bytes) -> Handed:
    """Read the format of a .env file, with nothing expanded and no escapes. A bad line costs only itself."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\\", _BACKSLASH)
    handed, latest = Handed(), ""
    for number, written, name, value in _statements(text):
        lines = [_VERBATIM.fullmatch(line) for line in written.split("\n")]
        verbatim = lines[0] if all(lines) else None
        if verbatim and (value is None or not _LOOSE.search(written)):
            # A password may have quotes in it, and a # after one.
            name, value = verbatim[1], verbatim[3]
        if name is None or value is None or not _NAME.fullmatch(name) or _NO_TEXT.search(value):
            handed.bad_lines.append(number)
            if not _NO_TEXT.search(written):
                handed.leftovers.append((latest, written.replace(_BACKSLASH, "\\")))
            continue
        handed.variables[name], latest = value.replace(_BACKSLASH, "\\"), name
        if verbatim and verbatim[3] != value and not _is_quoted(verbatim[3], value):
            handed.reshaped.append(name)
            handed.leftovers.append((name, verbatim[3].replace(_BACKSLASH, "\\")))
    return handed
