"""The files that attempts leave, kept in the output folder: masked, bounded, and under names of our own making."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from jenkins_resilient.model import Artifact, Attempt
from jenkins_resilient.store.artifacts.offers import MOST_FILE_BYTES, LeftOut, Offer, refusing
from jenkins_resilient.store.artifacts.written import WrittenFiles, artifact_path, attempt_name, is_artifact
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.files import MEGABYTE
from jenkins_resilient.store.masking import Masker

MOST_FILES = 200  # With the sizes below, this keeps a runaway test from filling Jenkins' archive.
MOST_ATTEMPT_BYTES = 2 * MOST_FILE_BYTES
MOST_RUN_BYTES = 2000 * MEGABYTE
_MOST_TEXT = 300


@dataclass(slots=True)
class _Room:
    left: int
    limit: str

    def check(self, size: int) -> None:
        if size > self.left:
            raise LeftOut(f"left out: past the limit of {self.limit}")


class Artifacts:
    """Several threads may keep files at once."""

    def __init__(self, written: WrittenFiles, masker: Masker) -> None:
        self._written, self._masker = written, masker
        self._lock = threading.Lock()
        self._run = _Room(MOST_RUN_BYTES, f"{MOST_RUN_BYTES // MEGABYTE:,} MB for a run")
        # So that there is always room for the files of a failure.
        self._passes = _Room(MOST_RUN_BYTES // 2, f"{MOST_RUN_BYTES // 2 // MEGABYTE:,} MB for a run's passes")

    def keep(self, test: str, number: int, attempt: Attempt, offers: Iterable[Offer]) -> Attempt:
        """Return the attempt with a list of what was kept, and of what was not and why."""
        own = _Room(MOST_ATTEMPT_BYTES, f"{MOST_ATTEMPT_BYTES // MEGABYTE} MB for an attempt")
        rooms = [own, self._run] if attempt.failed else [own, self._run, self._passes]
        folder, waiting = attempt_name(test, number), iter(offers)
        with self._lock:
            files = [self._keep(folder, offer, rooms) for offer in itertools.islice(waiting, MOST_FILES)]
        if next(waiting, None):
            files.append(Artifact("further files", note=f"left out: past the limit of {MOST_FILES} for an attempt"))
        return replace(attempt, files=tuple(files))

    def carry(self, test: str, number: int, attempt: Attempt, offer: Callable[[str], Offer]) -> Attempt:
        """Keep the files that another machine has listed. `offer` is asked only for paths that jr could have made."""
        if not attempt.files:
            return attempt

        def offers() -> Iterator[Offer]:
            for file in attempt.files:
                if is_artifact(file.path):
                    yield offer(file.path)._replace(name=file.name)
                else:
                    yield Offer(file.name, file.size, partial(refusing, file.note or "left out: its path is not valid"))

        return self.keep(test, number, attempt, offers())

    def _keep(self, folder: str, offer: Offer, rooms: list[_Room]) -> Artifact:
        from jenkins_resilient.store.artifacts.screening import screened

        name = clip(self._masker.text(offer.name), _MOST_TEXT)
        try:
            if offer.size > MOST_FILE_BYTES:
                raise LeftOut(f"left out: past the limit of {MOST_FILE_BYTES // MEGABYTE} MB for a file")
            for room in rooms:
                room.check(offer.size)
            data = screened(offer.read(), self._masker)
            path = self._written.add(artifact_path(folder, name, data), data)
        except LeftOut as reason:
            return Artifact(name, size=offer.size, note=clip(self._masker.text(str(reason)), _MOST_TEXT))
        except OSError as error:
            return Artifact(name, size=offer.size, note=f"left out: it could not be copied ({error.strerror})")
        for room in rooms:
            room.left -= len(data)
        return Artifact(name, path, len(data))
