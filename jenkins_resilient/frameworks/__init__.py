"""What to run and what came of it, for each kind of suite."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.traits import Traits, built_in, installed
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import upwards
from jenkins_resilient.store.settings_file import suggest

_TEST_FILE = re.compile(r"\.(test|spec)\.\w+$")
_ANY_TOOL = "say what runs one test file, as in --command 'PROGRAM {}', or choose with --framework"


def traits_of(name: str) -> Traits:
    if traits := built_in().get(name) or installed().get(name):
        return traits
    raise UsageError(f"unknown framework '{name}'", suggest(name, [*built_in(), *installed()]))


def _shows(traits: Traits, folder: Path) -> bool:
    mentions = ((folder / file, word) for file, word in traits.mentions.items())
    return any(any(folder.glob(sign)) for sign in traits.signs) or any(
        file.is_file() and re.search(word.encode(), file.read_bytes()) for file, word in mentions
    )


def _nearest(start: Path, known: Mapping[str, Traits]) -> set[str]:
    found = ({name for name, traits in known.items() if _shows(traits, folder)} for folder in upwards(start))
    return next(filter(None, found), set())


def _candidates(cwd: Path, paths: Sequence[Path], known: Mapping[str, Traits]) -> set[str]:
    """Those that the paths point to, or else the nearest project files."""
    fitting = {name: each for name, each in known.items() if any(path.name.endswith(each.suffixes) for path in paths)}
    if len(fitting) == 1:
        return set(fitting)
    among = fitting or known
    found = _nearest(cwd, among) or {name for path in paths for name in _nearest(path, among)}
    return {name for name in found if len(found) > 1 and _all_import(known[name], paths)} or found


def _all_import(traits: Traits, paths: Sequence[Path]) -> bool:
    """Whether each test file at these paths imports the tool."""
    files = (file for path in paths for file in ([path] if path.is_file() else path.rglob("*.*.*")))
    tests = [file for file in files if file in paths or (_TEST_FILE.search(file.name) and file.is_file())]
    return bool(traits.imports and tests) and all(
        re.search(traits.imports.encode(), each.read_bytes()) for each in tests
    )


def _may_be_for_pytest(path: Path) -> bool:
    """It needs no project file, and finds its tests at any depth. It also says so if there is nothing at all."""
    if not path.is_dir():
        return not path.exists()
    return any(path.rglob("*test*.py")) or all(entry.name.startswith((".", "jr")) for entry in path.iterdir())


def recognise(settings: Settings) -> str:
    """Name the framework: the one chosen, else the one that the paths or the nearest project files point to."""
    if settings.framework:
        name = settings.framework.strip().lower()
        traits_of(name)
        return name
    if settings.command or settings.list_command:
        return "command"
    if settings.python:
        return "pytest"
    paths = [settings.cwd / path.partition("::")[0] for path in settings.paths]
    found = _candidates(settings.cwd, paths, built_in()) or _candidates(settings.cwd, paths, installed())
    found = {name for name in found if found.isdisjoint(traits_of(name).yields_to)}
    if len(found) > 1:
        raise UsageError(
            f"this looks like a project for {' and for '.join(sorted(found))}",
            "choose with --framework, or set framework in jr.toml",
        )
    if found:
        return found.pop()
    if any(map(_may_be_for_pytest, paths or [settings.cwd])):
        return "pytest"
    raise UsageError(f"cannot tell what runs {settings.paths[0] if paths else 'the tests of this project'}", _ANY_TOOL)
