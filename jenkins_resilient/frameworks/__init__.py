"""What to run and what came of it, for each kind of suite."""

from importlib import import_module

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.protocol import Framework, Tools
from jenkins_resilient.settings import Settings

_SIGNS = {
    "pytest": ("pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py", "tox.ini", "test_*.py", "test*/test_*.py"),
    "maven": ("pom.xml",),
    "go": ("go.mod", "go.work"),
    "jest": ("jest.config.*",),
}
_MENTIONS = {"pytest": ("pyproject.toml", "setup.cfg"), "jest": ("package.json",)}
_SUFFIXES = {".py": "pytest", ".java": "maven", ".go": "go"} | dict.fromkeys((".js", ".jsx", ".ts", ".tsx"), "jest")


def recognise(settings: Settings) -> str:
    """Name the framework: the one chosen, else the one that the paths or the nearest project files point to."""
    if settings.framework:
        return settings.framework
    if settings.command:
        return "command"
    if settings.python:
        return "pytest"
    paths = [settings.cwd / path.partition("::")[0] for path in settings.paths]
    found = {_SUFFIXES[path.suffix] for path in paths if path.suffix in _SUFFIXES}
    for folder in (settings.cwd, *settings.cwd.parents):
        if found:
            break
        found = {name for name, signs in _SIGNS.items() if any(any(folder.glob(sign)) for sign in signs)}
        for name, files in _MENTIONS.items():
            if any((folder / file).is_file() and name.encode() in (folder / file).read_bytes() for file in files):
                found.add(name)
        if (folder / ".git").exists():
            break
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
