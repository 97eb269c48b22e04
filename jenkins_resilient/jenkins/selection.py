"""Which of a run's options may travel to a worker. Both ends check, since anyone who may build can send parameters.

Whatever is executed, or could name something to execute, is taken from the commit's jr.toml and never from here.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.jenkins.orders import Selection
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.store.settings_file import load_settings

_COMMIT_IT = "in jr.toml and commit it: a build's parameters never carry a command"


def _check(selection: Selection, top: Path) -> None:
    cwd, traits = top / selection.folder, traits_of(selection.framework)
    for path in (".", *selection.paths):
        place = cwd / path.partition("::")[0]
        # A tool may read further arguments from @FILE.
        if path.startswith(("-", "@")) or "\0" in f"{place}{path}" or not place.resolve().is_relative_to(top):
            raise UsageError(f"worker builds cannot be given the path {path}", "name a path inside the checkout")
        if traits.paths_are_jobs and not ({"*", "?"} & set(path) or (cwd / path).exists()):
            raise UsageError(f"the job '{path}' is not a file of the commit", f"set paths {_COMMIT_IT}")
    for flag, expression in selection.filters:
        if flag not in traits.filters or expression.startswith(("-", "@")):
            message = f"worker builds cannot be given the argument {flag} {expression}".strip()
            travel = f"only {traits.title}'s {' and '.join(traits.filters)} travel; " if traits.filters else ""
            raise UsageError(message, f"{travel}set args {_COMMIT_IT}")


def _filters(args: Sequence[str], known: Sequence[str]) -> tuple[tuple[str, str], ...]:
    words = iter(args)
    return tuple(
        (word[:2], word[2:].removeprefix("=") or next(words, "")) if word[:2] in known else (word, "") for word in words
    )


def _relative(path: str, cwd: Path) -> str:
    file, separator, rest = path.partition("::")
    return (relative(file, cwd) if os.path.isabs(file) else file).replace(os.sep, "/") + separator + rest


def selection_for(settings: Settings, framework: str, slots: int, top: Path) -> Selection:
    """Refuse what a worker could not honour, since it would silently test something else."""
    committed = load_settings(settings.cwd)
    for key in ("command", "list_command", "python"):
        if getattr(settings, key) != getattr(committed, key):
            option = key.replace("_", "-")
            raise UsageError(f"worker builds cannot be given --{option}", f"set {option} {_COMMIT_IT}")
    paths = () if settings.paths == committed.paths else tuple(_relative(path, settings.cwd) for path in settings.paths)
    filters = () if settings.args == committed.args else _filters(settings.args, traits_of(framework).filters)
    folder = settings.cwd.resolve().relative_to(top).as_posix()
    selection = Selection(framework, settings.isolation, slots, folder, paths, filters)
    _check(selection, top)
    return selection


def worker_settings(selection: Selection, top: Path, out: Path) -> Settings:
    _check(selection, top)
    options: dict[str, Any] = {
        "framework": selection.framework,
        "isolation": selection.isolation,
        "jobs": selection.slots,
        "paths": selection.paths,
        "last_failed": False,
        "args": tuple(word for pair in selection.filters for word in pair),
    }
    return load_settings((top / selection.folder).resolve(), out=out, **options)
