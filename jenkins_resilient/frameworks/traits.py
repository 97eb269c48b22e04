"""What differs between frameworks and can be said as data. Each has it in the traits.toml of its package."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from jenkins_resilient.errors import UsageError

ENTRY_POINTS = "jenkins_resilient.frameworks"
_FILE = "traits.toml"


class Traits(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    title: str
    """The tool's name in messages."""
    package: str = ""
    """Where its `create` is. This is filled in, not declared."""
    signs: tuple[str, ...] = ()
    """Patterns for the files by which a project's folder is recognised."""
    mentions: dict[str, str] = {}
    """Files of that folder, each with a regular expression that is a sign if it matches there."""
    yields_to: tuple[str, ...] = ()
    """The frameworks that are chosen instead where a project has their signs too."""
    suffixes: tuple[str, ...] = ()
    """How the paths of its tests end."""
    imports: str = ""
    """A regular expression that its test files match. It lets the paths decide in a project with several tools."""
    refused: dict[str, str] = {}
    """The tool's options that cannot be honoured, each with a remedy."""
    stack_signal: str = ""
    """The signal that makes its processes print their stacks, sent before a hang is ended."""
    starts_in_turn: bool = False
    """Its processes keep a processor busy before their first test."""
    least_outside_seconds: float = 0.0
    """The least limit for a job's start and end, where those do not depend on the tests."""
    paths_are_jobs: bool = False
    """It cannot find its tests: each path is a job, which need not be a file, and each command a suite of its own."""
    options_variable: str = ""
    """The environment variable that holds further arguments."""
    filters: tuple[str, ...] = ()
    """The options whose value only selects tests, and which may therefore be sent to a worker build."""
    declares_groups: bool = False
    """Its tests may say that they build on each other, and then share a worker build."""
    lists_by_importing: bool = False
    """Finding its tests runs their files, so `jr why` looks at as few as it can."""
    runs_in_a_copy: bool = False
    """Its projects work in another folder, where `jr why` can set their files back between trials."""
    hash_seeds: bool = False
    """Its tests may be Python's, so `jr why` varies PYTHONHASHSEED."""

    def check_arguments(self, arguments: Sequence[str]) -> None:
        """Refuse options by name. Tools for JavaScript take --watchAll and --watch-all for the same."""
        remedies = {_spelling(option): remedy for option, remedy in self.refused.items()}
        for option in (word.partition("=")[0] for word in arguments if word.startswith("-")):
            if remedy := remedies.get(_spelling(option)):
                raise UsageError(f"{self.title}'s {option} cannot be used under jr", remedy)


def _spelling(option: str) -> str:
    return f"--{option.replace('-', '').lower()}" if option.startswith("--") else option


def _read(folder: Path, package: str) -> Traits:
    try:
        return msgspec.convert(tomllib.loads((folder / _FILE).read_text("utf-8")) | {"package": package}, Traits)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the {_FILE} of {package}: {error}", "mend or uninstall that package") from error


@cache
def built_in() -> dict[str, Traits]:
    folders = sorted(file.parent for file in Path(__file__).parent.glob(f"*/{_FILE}"))
    return {folder.name: _read(folder, f"{__package__}.{folder.name}") for folder in folders}


@cache
def installed() -> dict[str, Traits]:
    """The frameworks of other distributions. Listing them takes time, so ask only where ours do not serve."""
    from importlib.metadata import entry_points

    found = {}
    for entry in entry_points(group=ENTRY_POINTS):
        spec = find_spec(entry.module)
        if spec is None or not spec.submodule_search_locations:
            message = f"the framework '{entry.name}' names {entry.module}, which is no installed package"
            raise UsageError(message, "mend or uninstall the distribution that declares it")
        found[entry.name] = _read(Path(spec.submodule_search_locations[0]), entry.module)
    return found
