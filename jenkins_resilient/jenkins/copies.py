"""Copies of the history files that one job's builds have archived, whether they came by REST or by Copy Artifact."""

from collections.abc import Callable
from pathlib import Path

from jenkins_resilient.errors import UsageError
from jenkins_resilient.reports.history import added_line
from jenkins_resilient.store.history import load, merge_files
from jenkins_resilient.store.history.database import Pulled, read_pulled


class Copies:
    """Add them newest first. The first that has a note says which older builds are still lacking."""

    def __init__(self, job: str, artifact: str, say: Callable[[str], None]) -> None:
        self._job, self._artifact, self._say = job, artifact, say
        self.files: dict[int, Path] = {}
        self.pulled: Pulled | None = None

    def lacks(self, build: int) -> bool:
        return self.pulled is None or self.pulled.lacks(build)

    def add(self, build: int, path: Path) -> None:
        """Take this build's file, unless it is empty or damaged."""
        try:
            if not load(path).tests:
                return
            pulled = read_pulled(path)
        except UsageError as error:
            self._say(f"passing over {self._job} #{build}: {error.message.replace(str(path), self._artifact)}")
            return
        self.files[build] = path
        # A note that claims the very build which archived it is of a deleted job with this name, left in a workspace.
        if not self.pulled and pulled and pulled.job == self._job and pulled.lacks(build):
            self.pulled = pulled

    def merge_into(self, history: Path) -> None:
        if self.files:
            added = merge_files(history, self.files.values())
            self._say(f"pulled {self._job} {', '.join(f'#{build}' for build in self.files)}: {added_line(added)}")
