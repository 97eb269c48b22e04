"""Starts an adapter's scripts under the project's Node.js."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Command, Tools
from jenkins_resilient.store.files import relative, writing

_Found = TypeVar("_Found")
MOST_SAID = 20_000


class Node:
    def __init__(self, tools: Tools, scripts: Path) -> None:
        """`scripts` is the adapter's folder."""
        program = shutil.which("node", path=tools.environment.get("PATH"))
        if not program:
            raise UsageError("cannot find the program 'node'", "install Node.js, or check PATH")
        self._program, self._tools = program, tools
        self.root = tools.settings.root.resolve()
        # The tools put whatever is outside of a node_modules through the project's transformers.
        self.home = tools.scratch / "node_modules" / "jenkins-resilient"
        with writing(self.home):
            self.home.mkdir(parents=True, exist_ok=True)
            for script in (*Path(__file__).parent.glob("*.cjs"), *scripts.glob("*.[cm]js")):
                shutil.copyfile(script, self.home / script.name)

    def command(self, folder: Path, order: Mapping[str, Any]) -> Command:
        """The command for main.cjs, whose processes all find their `order` through JR_ORDER."""
        settings, file = self._tools.settings, folder / "order.json"
        with writing(file):
            file.write_text(json.dumps({"root": str(self.root), "args": settings.args, **order}))
        return Command((self._program, str(self.home / "main.cjs")), settings.cwd, {"JR_ORDER": str(file)})

    def answer(self, kind: type[_Found]) -> _Found | None:
        """What main.cjs has found, if it got so far."""
        file = self.home / "answer.json"
        return msgspec.json.decode(file.read_bytes(), type=kind) if file.exists() else None

    def paths(self) -> list[Path]:
        """The files and folders that the user has named."""
        settings = self._tools.settings
        if missing := next((given for given in settings.paths if not (settings.cwd / given).exists()), None):
            raise UsageError(f"{missing} does not exist", "name files or folders; the tool's own filters go after --")
        return [(settings.cwd / path).resolve() for path in settings.paths]

    def from_cwd(self, file: str) -> str:
        """A path from the root, as an argument that no tool takes for an option."""
        return f"./{Path(relative(self.root / file, self._tools.settings.cwd)).as_posix()}"
