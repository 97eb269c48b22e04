"""Where the experiments are made: in a copy of the project, which can be set back, or else in the project itself."""

import os
import stat
from enum import Enum, auto
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.model import RunRecord
from jenkins_resilient.processes.host import Host
from jenkins_resilient.settings import Settings
from jenkins_resilient.store import git
from jenkins_resilient.store.files import relative, upwards, writing
from jenkins_resilient.store.snapshots import MOST_FILES, MOST_MEGABYTES, Entries, Snapshot, copy_project, list_project

_SOURCES = (".py", ".pyc", ".ini", ".toml", ".cfg", ".sh")
_CHECKOUT_SECONDS = 0.2


class Where(Enum):
    """In the order in which they are tried. The next is tried if the test is broken in one, which may be its fault."""

    SWEPT_COPY = auto()
    COPY = auto()
    PROJECT = auto()


def _left_by_tests(top: Path, entries: Entries, last_run: RunRecord | None) -> list[str]:
    """The files that are not under version control, and were written during the last run or after the last edit."""
    files = {name: status.st_mtime for name, status in entries.items() if stat.S_ISREG(status.st_mode)}
    edited = max((written for name, written in files.items() if name.endswith(".py")), default=float("inf"))
    start, end = (last_run.started, last_run.started + last_run.seconds) if last_run else (0.0, 0.0)
    recent = [
        name for name, written in files.items() if start <= written <= end or written > edited + _CHECKOUT_SECONDS
    ]
    recent = [name for name in recent if not name.endswith(_SOURCES)]
    tracked = set(map(os.path.normpath, git.tracked_files(top))) if recent else set()
    return [name for name in recent if name not in tracked]


class Place:
    """Points the host at it. That must happen before the tests are collected."""

    def __init__(self, host: Host, framework: str, where: Where, last_run: RunRecord | None) -> None:
        self._host, self.settings = host, host.settings
        *_, highest = upwards(self.settings.cwd)
        self.top = highest if (highest / ".git").exists() else self.settings.root
        self.temporary = host.path("tmp")
        self.copy: Path | None = None
        self.snapshots: list[Snapshot] = []
        self.swept: list[str] = []
        """What the copy leaves out, as earlier tests seem to have written it."""
        self.obstacle = self._obstacle(framework, where)
        """Why there is no copy."""
        with writing(self.temporary):
            self.temporary.mkdir()
        host.environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temporary))
        if not self.obstacle:
            try:
                self._move(where, last_run)
            except OSError as error:
                self.obstacle = f"the project could not be copied: {error}"

    def _obstacle(self, framework: str, where: Where) -> str:
        if where is Where.PROJECT:
            return "the test does not work in a copy of the project"
        if framework not in ("pytest", "command"):
            return f"jr makes no copy of a {framework} project"
        return "what the setup command starts may use the project's files" if self.settings.setup else ""

    def _move(self, where: Where, last_run: RunRecord | None) -> None:
        entries = list_project(self.top, (self.settings.out, self._host.scratch))
        if entries is None:
            self.obstacle = f"the project has more than {MOST_FILES:,} files or {MOST_MEGABYTES} MB"
            return
        swept = _left_by_tests(self.top, entries, last_run) if where is Where.SWEPT_COPY else []
        for name in swept:
            del entries[name]
        copy = self._host.path("project") / (self.top.name or "top")
        copy_project(self.top, entries, copy)
        self.copy, self.swept = copy, swept
        self._host.settings = self._moved(self.settings, copy)

    def _moved(self, settings: Settings, copy: Path) -> Settings:
        def move(path: Path) -> Path:
            return copy / path.relative_to(self.top) if path.is_relative_to(self.top) else path

        paths = tuple(str(move(Path(path))) if os.path.isabs(path) else path for path in settings.paths)
        return replace(settings, cwd=move(settings.cwd), root=move(settings.root), out=move(settings.out), paths=paths)

    def take_snapshots(self) -> None:
        """Call it once the tests are collected, as importing them may write files that they need."""
        folders = [self.temporary, self.copy] if self.copy else [self.temporary]
        with writing(self._host.scratch):
            self.snapshots = [Snapshot(folder, self._host.path("snapshot")) for folder in folders]

    def wrote_temporary(self) -> bool:
        return bool(self.snapshots[0].changes())

    def written(self) -> list[str]:
        """What the last trial changed in the copy."""
        return self.snapshots[1].changes() if self.copy else []

    def near(self, names: list[str]) -> list[str]:
        """Files of the project, as the user would name them."""
        return [relative(self.top / name, self.settings.cwd) for name in names]

    def at_home(self, text: str) -> str:
        """The text with the project's paths for those of the copy."""
        return text.replace(str(self.copy), str(self.top)) if self.copy else text
