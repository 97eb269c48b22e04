"""The flags of `go test` that change meaning when each test has a process of its own."""

import re
from collections.abc import Iterator, Sequence

from jenkins_resilient.errors import UsageError

_NO_TESTS = "jr runs tests; use go test for that"
_PER_PROCESS = "each test has its own process; profile with go test"
_REFUSED = {
    **dict.fromkeys(("c", "o", "n", "exec", "list", "bench", "fuzz"), _NO_TESTS),
    **dict.fromkeys(("cpuprofile", "memprofile", "blockprofile", "mutexprofile", "trace"), _PER_PROCESS),
}
_FLAG = re.compile(r"--?(?:test\.)?([\w-]+)(?:=(.*))?", re.S)


def for_building(arguments: Sequence[str]) -> tuple[list[str], str]:
    """The user's arguments for the build, and the file that -coverprofile names, which is written after the run."""
    kept, profile, words = [], "", iter(arguments)
    for word in words:
        flag = _FLAG.fullmatch(word)
        name = flag[1] if flag else ""
        if name == "args":
            kept += [word, *words]
        elif name in _REFUSED:
            raise UsageError(f"-{name} cannot be used under jr", _REFUSED[name])
        elif flag and name == "coverprofile":
            profile = flag[2] if flag[2] is not None else next(words, "")
        elif name != "json":
            kept.append(word)
    return kept, profile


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


class Selection:
    """What -run and -skip leave, given the arguments that go passes to a test binary."""

    def __init__(self, arguments: Sequence[str]) -> None:
        given = dict(word.partition("=")[::2] for word in arguments if word.startswith("-test."))
        self._run = _compiled("run", given.get("-test.run", "")) or [(re.compile(""), [])]
        self._skip = _compiled("skip", given.get("-test.skip", ""))

    def wants(self, name: str) -> bool:
        skipped = next((not below for top, below in self._skip if top.search(name)), False)
        return not skipped and any(top.search(name) for top, _ in self._run)

    def pattern(self, names: Sequence[str]) -> str:
        """The -run for exactly these tests, and for those of their subtests that the user asked for."""
        chosen = (("|".join(re.escape(name) for name in names if top.search(name)), below) for top, below in self._run)
        return "|".join(
            "/".join([f"^({tops})$" if "|" in tops else f"^{tops}$", *below]) for tops, below in chosen if tops
        )
