"""The variables that the setup command writes to $JR_ENV."""

import re
from dataclasses import dataclass, field

_STATEMENT = re.compile(
    r"""
    [ \t]*(?:
        (?:export[ \t]+)?(?P<name>[A-Za-z_]\w*)=(?:
            (?P<quote>["'])(?P<in_line>.*)(?P=quote)
            | "(?P<in_double>[^"]*)" | '(?P<in_single>[^']*)'
            | (?P<bare>.*?)
        )
        | \#.*
        | (?P<other>.*?)
    )[ \t]*(?:\n|\Z)
    """,
    re.VERBOSE,
)
_NO_TEXT = re.compile("[\0\udc80-\udcff]")


@dataclass
class Handed:
    variables: dict[str, str] = field(default_factory=dict)
    bad_lines: list[int] = field(default_factory=list)
    leftovers: list[tuple[str, str]] = field(default_factory=list)
    """Each bad line with the variable before it. It may be the rest of that value, and is as secret as that is."""


def parse(data: bytes) -> Handed:
    """Read NAME=value lines. A value in quotes may span lines, and nothing is expanded or escaped."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    handed, latest, number = Handed(), "", 1
    for found in _STATEMENT.finditer(text):
        if _NO_TEXT.search(found[0]):
            handed.bad_lines.append(number)
        elif found["other"]:
            handed.bad_lines.append(number)
            handed.leftovers.append((latest, found["other"]))
        elif found["name"]:
            latest = found["name"]
            handed.variables[latest] = "".join(filter(None, found.group("in_line", "in_double", "in_single", "bare")))
        number += found[0].count("\n")
    return handed
