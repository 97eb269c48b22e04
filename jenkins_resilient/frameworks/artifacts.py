"""Says whose the files are that a job has left in JR_ARTIFACTS, where it may have run many tests."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient.frameworks.reading import Reading
from jenkins_resilient.store.artifacts.offers import Offer, offers_in
from jenkins_resilient.store.files import writing


def _entries(folder: Path) -> list[Path]:
    try:
        return [] if folder.is_symlink() else [folder / name for name in sorted(os.listdir(folder))]
    except OSError:
        return []


class JobFiles:
    """A runner that sees a test end moves its files to a new folder beside `folder`, and names that in `Reading`."""

    def __init__(self, home: Path) -> None:
        self.home, self.folder = home, home / "artifacts"
        self._shares: dict[int, list[tuple[Path, str]]] = defaultdict(list)
        self._dealt: set[Path] = set()
        with writing(home):
            self.folder.mkdir(parents=True)

    def deal(self, readings: Sequence[Reading], *, at_end: bool) -> None:
        """An entry that is named after a test is that test's. The rest go to each failure, or else to the last test."""
        self._shares.clear()
        moved = [path for path in _entries(self.home) if path != self.folder and path not in self._dealt]
        left = [path for path in _entries(self.folder) if path not in self._dealt]
        if not readings or not (moved or left):
            return
        everyone = [each for reading in readings for each in (reading, *reading.parts)]
        failures = [each for each in everyone if each.attempt.failed]
        fallback = failures or everyone[-1:] * at_end
        by_folder = {each.files: [each] for each in everyone}
        by_name = defaultdict(list)
        for each in everyone:
            by_name[each.case.name].append(each)
        if at_end and len(readings) == 1 and not readings[0].case.container:
            fallback = list(readings)
        for path in moved:
            self._give(path, "", by_folder.get(path.name), fallback * at_end)
        for path in left:
            self._give(path, path.name, by_name.get(path.name) or by_name.get(path.stem), fallback)

    def _give(self, path: Path, name: str, owners: list[Reading] | None, fallback: list[Reading]) -> None:
        if owners:
            self._dealt.add(path)
        for owner in owners or fallback:
            self._shares[id(owner)].append((path, name))

    def offers(self, reading: Reading) -> list[Iterator[Offer]]:
        """Give what was dealt to it, and what its tool has attached."""
        attached = [(path, path.name) for path in map(Path, reading.attachments)]
        return [offers_in(path, name) for path, name in (*self._shares.get(id(reading), ()), *attached)]
