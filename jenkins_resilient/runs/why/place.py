"""Where the experiments are made: in a copy of the project, which can be set back, or else in the project itself."""

import os
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.processes.host import Host
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative, upwards, writing
from jenkins_resilient.store.snapshots import NoCopy, Snapshot, copy_project


class Place:
    """Makes the copy and points the host at it, which must happen before the tests are collected."""

    def __init__(self, host: Host, framework: str, *, may_copy: bool) -> None:
        self._host, self.settings = host, host.settings
        *_, highest = upwards(self.settings.cwd)
        self.top = highest if (highest / ".git").exists() else self.settings.root
        self.temporary = host.path("tmp")
        self.copy: Path | None = None
        self._mirror = host.path("project")
        self.snapshots: list[Snapshot] = []
        self.obstacle = self._obstacle(framework) if may_copy else "the test does not work in a copy of the project"
        """Why there is no copy."""
        with writing(self.temporary):
            self.temporary.mkdir()
        host.environment |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.temporary))
        if not self.obstacle:
            try:
                self.copy = copy_project(self.top.resolve(), host.scratch, self._mirror)
                host.settings = self._moved(self.settings, self.copy)
            except NoCopy as reason:
                self.obstacle = f"the project cannot be copied: {reason}"

    def _obstacle(self, framework: str) -> str:
        if not traits_of(framework).runs_in_a_copy:
            return f"jr makes no copy of a {framework} project"
        return "what the setup command starts may use the project's files" if self.settings.setup else ""

    def _moved(self, settings: Settings, copy: Path) -> Settings:
        def move(path: Path) -> Path:
            return copy / path.relative_to(self.top) if path.is_relative_to(self.top) else path

        paths = tuple(str(move(Path(path))) if os.path.isabs(path) else path for path in settings.paths)
        return replace(settings, cwd=move(settings.cwd), root=move(settings.root), out=move(settings.out), paths=paths)

    def take_snapshots(self) -> None:
        """Note the state to go back to. Call it once the tests are collected, which may write files that they need."""
        folders = [self.temporary, self.copy] if self.copy else [self.temporary]
        with writing(self._host.scratch):
            self.snapshots = [Snapshot(folder, self._host.path("snapshot")) for folder in folders]

    def wrote_temporary(self) -> bool:
        return bool(self.snapshots[0].changes())

    def written(self) -> list[str]:
        """The files that the last trial changed in the copy, as the user would name them."""
        names = self.snapshots[1].changes() if self.copy else []
        return [relative(self.top / name, self.settings.cwd) for name in names]

    def at_home(self, text: str) -> str:
        """The text with the project's paths for those of the copy."""
        return text.replace(str(self._mirror), self.top.drive)
