"""The flags of `go test` that jr must act on itself, because it is jr that starts the test binaries."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import Value

_NO_TESTS = "jr runs tests; use go test for that"
_PER_PROCESS = "a package may run in several processes; profile with go test"
_REFUSED = {
    **dict.fromkeys(("c", "o", "n", "exec", "list", "bench", "fuzz"), _NO_TESTS),
    **dict.fromkeys(("cpuprofile", "memprofile", "blockprofile", "mutexprofile", "trace"), _PER_PROCESS),
    "json": "results.json and junit.xml have the results",
    **dict.fromkeys(("x", "work"), "look into the build with go test"),
}
_SWITCHES = {"c", "n", "failfast", "race", "json", "x", "work"}
_WITH_VALUE = {
    *("asmflags", "gcflags", "ldflags", "count", "coverprofile", "cpu", "outputdir", "p", "parallel", "run"),
    *("gocoverdir", "shuffle", "skip", "timeout", *(_REFUSED.keys() - _SWITCHES)),
}
_FALSE = ("0", "f", "F", "false", "FALSE", "False")
_FLAG = re.compile(r"--?(test\.)?([\w-]+)(?:=(.*))?", re.S)
# A word of GOFLAGS may be quoted as a whole, and has no escapes.
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")
_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}


class Flags(Value, frozen=True):
    words: tuple[str, ...]
    """The command line up to -args."""
    rest: tuple[str, ...]
    """From -args on."""
    values: dict[str, str]
    """Of the flags that matter to jr, from the command line or else GOFLAGS. A switch that is off is left out."""

    def number(self, name: str, default: int = 0) -> int:
        """What is no number is left for go to complain about."""
        value = self.values.get(name, "")
        return int(value) if re.fullmatch(r"\+?[0-9]{1,18}", value) else default

    @property
    def timeout(self) -> float:
        """In seconds; 0 for none."""
        value = self.values.get("timeout", "")
        parts = re.findall(r"(\d+\.?\d*|\.\d+)([^\d.]+)", value) if not value.startswith("-") else []
        return sum(float(amount) * _UNITS.get(unit, 0.0) for amount, unit in parts)

    @property
    def rounds(self) -> int:
        """How often a process runs each test."""
        return self.number("count", 1) * max(1, len(re.findall(r"\d+", self.values.get("cpu", ""))))


def _parsed(arguments: Sequence[str], for_binary: bool) -> Iterator[tuple[str, str, list[str]]]:
    """The name, value and words of each. A test binary knows Go's flags only as -test.NAME; others have no name."""
    words = iter(arguments)
    for word in words:
        flag = _FLAG.fullmatch(word)
        if not flag or (for_binary and not flag[1]):
            yield "", "", [word]
        elif flag[2] not in _WITH_VALUE:
            yield flag[2], "" if flag[3] in _FALSE else "true", [word]
        else:
            rest = list(islice(words, int(flag[3] is None)))
            yield flag[2], flag[3] or "".join(rest), [word, *rest]


def _values(arguments: Sequence[str], *, for_binary: bool = False) -> dict[str, str]:
    return {name: value for name, value, _ in _parsed(arguments, for_binary) if name in _WITH_VALUE | _SWITCHES}


def for_building(arguments: Sequence[str], goflags: str = "") -> Flags:
    split = next((at for at, word in enumerate(arguments) if word in ("-args", "--args")), len(arguments))
    words, rest = tuple(arguments[:split]), tuple(arguments[split:])
    given = _values(words) | _values(rest, for_binary=True)
    values = _values(["".join(groups) for groups in _WORD.findall(goflags)]) | given
    for name, remedy in _REFUSED.items():
        if values.get(name) or (name in given and name not in _SWITCHES):
            raise UsageError(f"-{name}{'' if name in given else ' in GOFLAGS'} cannot be used under jr", remedy)
    return Flags(words, rest, {name: value for name, value in values.items() if value})


def without(names: Collection[str], arguments: Sequence[str], *, for_binary: bool = False) -> list[str]:
    return [word for name, _, words in _parsed(arguments, for_binary) if name not in names for word in words]


def _alternatives(pattern: str) -> Iterator[list[str]]:
    """As package testing splits it: at | into alternatives, and at / into a pattern for each level of subtests."""
    levels, brackets, parentheses = [""], 0, 0
    for token in re.findall(r"\\.|.", pattern, re.S):
        brackets = max(0, brackets + (token == "[") - (token == "]"))
        parentheses += 0 if brackets else (token == "(") - (token == ")")
        if brackets or parentheses or token not in "/|":
            levels[-1] += token
        elif token == "/":
            levels.append("")
        else:
            yield levels
            levels = [""]
    yield levels


def _compiled(flag: str, pattern: str) -> list[tuple[re.Pattern[str], list[str]]]:
    try:
        if "[:" in pattern:
            raise re.error("jr does not read classes such as [:alpha:]")
        return [(re.compile(top, re.ASCII), below) for top, *below in _alternatives(pattern)] if pattern else []
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f"cannot read -{flag} {pattern}: {error}", "write the pattern more simply") from error


class NameFilter:
    """What -run and -skip leave, given the arguments that go passes to a test binary."""

    def __init__(self, arguments: Sequence[str]) -> None:
        given = _values(arguments, for_binary=True)
        self._run = _compiled("run", given.get("run", "")) or [(re.compile(""), [])]
        self._skip_pattern = given.get("skip", "")
        self._skip = _compiled("skip", self._skip_pattern)

    def wants(self, name: str) -> bool:
        skipped = next((not below for top, below in self._skip if top.search(name)), False)
        return not skipped and any(top.search(name) for top, _ in self._run)

    def pattern(self, names: Sequence[str]) -> str:
        """The -run for exactly these tests, and for those of their subtests that the user asked for."""
        chosen = (("|".join(re.escape(name) for name in names if top.search(name)), below) for top, below in self._run)
        return "|".join(
            "/".join([f"^({tops})$" if "|" in tops else f"^{tops}$", *below]) for tops, below in chosen if tops
        )

    def skipping(self, names: Iterable[str]) -> str:
        """The -skip for these subtests, given by their full names, and for what the user left out."""
        by_parent: dict[str, list[str]] = defaultdict(list)
        for name in names:
            parent, _, last = name.rpartition("/")
            by_parent[parent].append(re.escape(last))
        ours = (f"{exactly(parent)}/^({'|'.join(lasts)})$" for parent, lasts in by_parent.items())
        return "|".join(filter(None, [self._skip_pattern, *ours]))


def exactly(name: str) -> str:
    """The pattern for a test's or a subtest's full name."""
    return "/".join(f"^{re.escape(level)}$" for level in name.split("/"))
