"""From the user's paths to the packages to build, in each module."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Command, Tools
from jenkins_resilient.model import Value
from jenkins_resilient.store.files import MEGABYTE, excerpt, relative

_IGNORED = ("vendor", "testdata", "node_modules")


class Target(Value, frozen=True):
    cwd: Path
    pattern: str
    file: str = ""
    name: str = ""
    """With `file`: either narrows it to some of the package's tests."""


def ask_go(tools: Tools, cwd: Path, *words: str) -> list[str]:
    listing = tools.scratch / "go-answer"
    listing.unlink(missing_ok=True)
    ended = tools.run(Command(("go", *words), cwd), listing)
    if ended.status:
        raise UsageError(f"'go {words[0]}' failed: {excerpt(ended.output, 2000).strip()}", "check 'go env' and go.work")
    return excerpt(listing, MEGABYTE).splitlines()


def _above(folder: Path, name: str) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / name).is_file()), None)


def _modules_below(base: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(base):
        folders[:] = sorted(name for name in folders if name[0] not in "._" and name not in _IGNORED)
        if "go.mod" in files and parent != str(base):
            yield Path(parent)


def _workspace(base: Path, tools: Tools) -> set[Path] | None:
    """The modules of the workspace, if there is one."""
    chosen = tools.environment.get("GOWORK", "")
    if chosen == "off" or not (chosen or _above(base, "go.work")):
        return None
    return {Path(line).resolve() for line in ask_go(tools, base, "list", "-m", "-f", "{{.Dir}}")}


def _local(folder: Path, cwd: Path, reach: Collection[Path | None], ending: str = "", file: str = "") -> Target:
    """Go runs where the user is if it can reach the module, so that relative paths among its flags mean the same."""
    module = _above(folder, "go.mod")
    if module and module not in reach:
        cwd = module
    return Target(cwd, f"./{Path(relative(folder, cwd), ending).as_posix()}", file)


def _recursive(base: Path, tools: Tools) -> list[Path]:
    """`go test ./...` stops at each go.mod. That is kept where the pattern has a module, and no workspace says more."""
    owner, below = _above(base, "go.mod"), list(_modules_below(base))
    members = _workspace(base, tools) if below else None
    chosen = [module for module in below if (module in members if members is not None else not owner)]
    if others := [relative(module, tools.settings.cwd) for module in below if module not in chosen]:
        tools.notice(
            f"as under 'go test', separate modules run only if named, as in ./{others[0]}/...: {', '.join(others)}"
        )
    if owner and (members is None or owner in members):
        chosen.insert(0, base)
    if not chosen:
        raise UsageError(f"there is no Go module in or above {base}", "run jr in the folder that has go.mod")
    return chosen


def targets(tools: Tools) -> list[Target]:
    cwd = tools.settings.cwd.resolve()
    reach = {_above(cwd, "go.mod"), *(_workspace(cwd, tools) or ())}
    found = []
    for given in tools.settings.paths or ["./..."]:
        text, _, name = given.partition("::")
        path = tools.settings.cwd / text
        recursive = path.name == "..."
        path = (path.parent if recursive else path).resolve()
        if path.is_file():
            if not path.name.endswith("_test.go"):
                raise UsageError(f"{text} is no Go test file", "name a package, a pattern or a _test.go file")
            found.append(replace(_local(path.parent, cwd, reach, file=path.name), name=name))
        elif path.is_dir() and (recursive or not any(path.glob("*.go"))):
            found += (replace(_local(each, cwd, reach, "..."), name=name) for each in _recursive(path, tools))
        elif path.is_dir():
            found.append(replace(_local(path, cwd, reach), name=name))
        elif text.startswith(("-", "./", "../")) or os.path.isabs(text) or text.endswith(".go"):
            raise UsageError(f"{text} does not exist", "check the path")
        else:
            found.append(Target(cwd, text, name=name))
    return found
