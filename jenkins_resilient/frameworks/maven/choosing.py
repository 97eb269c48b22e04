"""Which classes and methods the paths on the command line name."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.maven.holders import Holder
from jenkins_resilient.model import Isolation
from jenkins_resilient.settings import Settings

Choice = tuple[str, str, str]
"""A holder's id, then the class and name of a method in it; these two are empty for all of it."""


def _named(holders: Sequence[Holder], cwd: Path, place: str) -> Iterator[Holder]:
    path = (cwd / place).resolve()
    for holder in holders:
        home = holder.path or Path(holder.fork.execution.module)
        names = (holder.id, holder.classname, holder.classname.rpartition(".")[2])
        if place in names or home.resolve().is_relative_to(path):
            yield holder


def choose(holders: Sequence[Holder], settings: Settings) -> list[Choice]:
    """A path is a folder, a source file or a class, or one of the last two followed by `::METHOD`."""
    cwd, paths = settings.cwd, settings.paths
    if not paths:
        return [(holder.id, "", "") for holder in holders]
    choices: list[Choice] = []
    for path in paths:
        place = path.partition("::")[0]
        inside = re.split(r"[\[({ ]", path.partition("::")[2])[0].split("::") if "::" in path else []
        found = list(_named(holders, cwd, place))
        if not found and (inside or not (cwd / place).exists()):
            raise UsageError(f"no test class matches {path}", "give a folder, a test's source file or its class name")
        for holder in found:
            if inside and not holder.tied and settings.isolation is not Isolation.FILE:
                choices.append((holder.id, "$".join([holder.classname, *inside[:-1]]), inside[-1]))
            else:
                choices.append((holder.id, "", ""))
    whole = {holder for holder, owner, _ in choices if not owner}
    return [choice for choice in dict.fromkeys(choices) if not (choice[1] and choice[0] in whole)]
