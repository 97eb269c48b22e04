"""Builds each package's test binary once.

`go test` itself does it, with a stand-in for running the binaries. So the flags, GOFLAGS and vet mean just what they
usually do, and two packages may have one name, which `go test -c` refuses.
"""

import hashlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.frameworks.adapter import Command, Tools, unloadable
from jenkins_resilient.frameworks.go.flags import Flags, without
from jenkins_resilient.model import Case, TestResult, Value
from jenkins_resilient.store.files import MEGABYTE, excerpt, read_bytes

MAIN = "TestMain"
_MOST_SOURCE_MEGABYTES = 256  # Generated tests can be huge, and each file is held in memory.
_LIST = re.compile(r"^var (?:tests|fuzzTargets|examples) = .*\{\n((?:.*\n)*?)\}", re.M)
_ENTRY = re.compile(r'^\t\{"([^"]+)", ', re.M)
_IMPORT_PATH = re.compile(r'^\ttestdeps\.ImportPath = "(.*)"$', re.M)
_FUNCTION = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.M)
_FUNCTION_END = re.compile(r"^(?:\}|(?=func\b))", re.M)
# The only use of its *testing.M is the last statement, os.Exit(m.Run()). No code can then come after the tests.
_EXITS_AT_ONCE = re.compile(r"func TestMain\((\w+) (?:(?!\b\1\b).)*\sos\.Exit\(\1\.Run\(\)\)\s*\}", re.S)
_BROKEN = re.compile(r"^FAIL\t(.+) \[(?:build|setup) failed\]$", re.M)
_RAN = re.compile(r"^(?:ok  \t|FAIL\t)\S+\t", re.M)
_WRONG_USAGE = 2


class Source(Value, frozen=True):
    file: str
    lines: range
    digest: str


class Package(Value, frozen=True):
    path: str
    folder: Path
    binary: Path
    arguments: tuple[str, ...]
    search_path: str
    """PATH, as go gives it to tests."""
    tests: tuple[str, ...]
    has_main: bool
    main_goes_on: bool
    """Its TestMain may do something after the tests, such as a check that it leaves out once a test has failed."""
    sources: dict[str, Source]
    reads_deadline: bool

    @property
    def covered(self) -> bool:
        return any(word.startswith("-test.gocoverdir=") for word in self.arguments)


def _sources(texts: Mapping[str, str]) -> tuple[dict[str, Source], list[str]]:
    """With the text of each TestMain. Which tests there are is not read here, but from the file that go generates."""
    found: dict[str, Source] = {}
    mains = []
    for file, text in texts.items():
        line, counted = 1, 0
        for start in _FUNCTION.finditer(text):
            end = _FUNCTION_END.search(text, start.end())
            body = text[start.start() : end.end() if end else None].rstrip()
            line, counted = line + text.count("\n", counted, start.start()), start.start()
            # Files with different build tags may each have a test of this name.
            twin = found[start[1]].digest if start[1] in found else ""
            digest = hashlib.sha256((twin + body).encode()).hexdigest()[:16]
            found[start[1]] = Source(file, range(line, line + body.count("\n") + 1), digest)
            if start[1] == MAIN:
                mains.append(body)
    return found, mains


def _package(kept: Path) -> Package:
    binary, folder, search_path, *arguments = map(os.fsdecode, (kept / "facts").read_bytes().split(b"\0"))
    main = (kept / "main.txt").read_text("utf-8")
    lists, path = _LIST.findall(main), _IMPORT_PATH.search(main)
    if len(lists) != 3 or not path:
        raise UsageError("jr cannot read the list of tests that this version of Go makes", "use Go 1.20 or newer")
    tests = tuple(name for entries in lists for name in _ENTRY.findall(entries))
    texts = {
        file.name: read_bytes(file, _MOST_SOURCE_MEGABYTES).decode(errors="replace").replace("\r\n", "\n")
        for file in sorted(filter(Path.is_file, Path(folder).glob("*_test.go")))
    }
    sources, mains = _sources(texts)
    deadline = any(".Deadline()" in text for text in texts.values())
    has_main = ".TestMain(m)" in main
    goes_on = has_main and not (mains and all(_EXITS_AT_ONCE.fullmatch(each) for each in mains))
    started = (Path(folder), kept / binary, tuple(arguments), search_path)
    return Package(path[1] or folder, *started, tests, has_main, goes_on, sources, deadline)


def _broken(listing: str, errors: str) -> list[TestResult]:
    blocks: dict[str, str] = {}
    for block in re.split(r"^(?=# )", errors, flags=re.M):
        if header := re.match(r"# \[?([^\s\]]+)", block):
            path = header[1].removesuffix("_test")
            blocks[path] = blocks.get(path, "") + block
    results = []
    for path in _BROKEN.findall(listing):
        # A package that has no errors of its own imports one that has.
        detail = blocks.get(path) or errors[: MEGABYTE // 16]
        cause = next((line for line in detail.splitlines() if not line.startswith(("#", "go: downloading"))), "")
        results.append(unloadable(Case(path, path, path, "[build failed]", path), f"build failed: {cause}", detail))
    return results


def _word(text: str) -> str:
    """Go splits -exec at spaces, and knows quotes but no escapes."""
    return f'"{text}"' if "'" in text else f"'{text}'"


def build(
    cwd: Path, patterns: Sequence[str], flags: Flags, store: Path, tools: Tools
) -> tuple[list[Package], list[TestResult]]:
    """The packages that have tests, and the failures of those that did not compile or pass vet."""
    store.mkdir()
    stand_in = (sys.executable, "-I", "-S", str(Path(__file__).with_name("capture.py")), str(store))
    ours = ["-exec", " ".join(map(_word, stand_in))]
    ours += [f"-{name}={value}" for name, value in (("count", 1), ("timeout", 0)) if name not in flags.values]
    if "coverprofile" in flags.values:
        # Go lists in it the packages that have no tests.
        ours.append(f"-coverprofile={store}.out")
    theirs = [*without(["coverprofile"], flags.words), *flags.rest]
    listing = store.with_suffix(".log")
    # The binaries must be built on the store's file system, to be linked into it.
    env = {"GOTMPDIR": str(store.parent), "PWD": str(cwd)}
    ended = tools.run(Command(("go", "test", *ours, *patterns, *theirs), cwd, env), listing)
    said, errors = excerpt(listing, 64 * MEGABYTE), excerpt(ended.output, 16 * MEGABYTE)
    kept = [facts.parent for facts in store.glob("*/facts")]
    if len(kept) != len(_RAN.findall(said)):
        raise InfrastructureError(f"cannot keep Go's test binaries: {said[-2000:]}", "check the temporary folder")
    broken = _broken(said, errors)
    if ended.status and not broken:
        if ended.status == _WRONG_USAGE and not kept:
            raise UsageError(f"go test refused to start: {errors.strip()[:1000]}", "check the arguments after --")
        if kept or "no packages to test" not in errors:
            message = errors.strip().partition("\n")[0] or f"go test exited with status {ended.status}"
            broken = [unloadable(Case(f"go test {' '.join(patterns)}"), message, errors + said)]
    return sorted(map(_package, kept), key=lambda package: package.path), broken
