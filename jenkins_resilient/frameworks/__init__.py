"""What to run and what came of it, for each kind of suite."""

import re
from importlib import import_module
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.protocol import Framework, Tools
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import upwards

_SIGNS = {
    "pytest": ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "test_*.py", "*_test.py", "test*/test_*.py"),
    "maven": ("pom.xml",),
    "go": ("go.mod", "go.work"),
    "jest": ("jest.config.*",),
}
# Whole words for Jest, since Vitest projects use @testing-library/jest-dom.
_MENTIONS = {
    "pytest": (rb"pytest", ("pyproject.toml", "setup.cfg", "tox.ini")),
    "jest": (rb"(?<![\w@-])(ts-|babel-)?jest(?![\w-])", ("package.json",)),
}
_SCRIPTS = (".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts")
_SUFFIXES = {".py": "pytest", ".java": "maven", ".go": "go"} | dict.fromkeys(_SCRIPTS, "jest")
_FOREIGN_SUFFIXES = {".rb", ".sh", ".bash", ".bats", ".php", ".pl", ".t", ".exs"}


def _in_folder(folder: Path) -> set[str]:
    found = {name for name, signs in _SIGNS.items() if any(any(folder.glob(sign)) for sign in signs)}
    for name, (word, files) in _MENTIONS.items():
        if any((folder / file).is_file() and re.search(word, (folder / file).read_bytes()) for file in files):
            found.add(name)
    return found


def _nearest(start: Path) -> set[str]:
    return next(filter(None, map(_in_folder, upwards(start))), set())


def recognise(settings: Settings) -> str:
    """Name the framework: the one chosen, else the one that the paths or the nearest project files point to."""
    if settings.framework:
        return settings.framework
    if settings.command or settings.list_command:
        return "command"
    if settings.python:
        return "pytest"
    paths = [settings.cwd / path.partition("::")[0] for path in settings.paths]
    found = {_SUFFIXES[path.suffix] for path in paths if path.suffix in _SUFFIXES}
    found |= {"go" for path in paths if path.name == "..."}
    if not found and paths and all(path.suffix in _FOREIGN_SUFFIXES for path in paths):
        raise UsageError(f"cannot tell what runs {settings.paths[0]}", "say so, as in --command 'PROGRAM {}'")
    found = found or _nearest(settings.cwd) or {name for path in paths if path.is_dir() for name in _nearest(path)}
    if len(found) > 1:
        raise UsageError(
            f"this looks like a project for {' and for '.join(sorted(found))}",
            "choose with --framework, or set framework in jr.toml",
        )
    return found.pop() if found else "pytest"


def load(name: str, tools: Tools) -> Framework:
    """Each framework but pytest, whose processes converse with us, is a module with a function `create`."""
    framework: Framework = import_module(f"{__name__}.{name}").create(tools)
    return framework
