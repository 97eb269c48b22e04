"""What is remembered of a test's examinations for a regression, packed like the rest of its past."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jenkins_resilient.model import Conclusion, Suspicion, Tally

MOST_EXAMINED = 10
_ENTRY = struct.Struct("<IBBBB?")
# Their places here are what is stored, so a new one goes at the end.
_SUSPICIONS = (Suspicion.FLAKED, Suspicion.NEW, Suspicion.EDITED, Suspicion.REGRESSED)
_CONCLUSIONS = (
    Conclusion.WAITING,
    Conclusion.CLEARED,
    Conclusion.UNCLEAR,
    Conclusion.UNREPEATABLE,
    Conclusion.REGRESSED,
)


class Examined(NamedTuple):
    """A run's `Examination`."""

    run: int
    suspicion: Suspicion
    conclusion: Conclusion
    tally: Tally
    first_failed: bool

    def packed(self) -> bytes:
        counts = min(self.tally.failed, 255), min(self.tally.passed, 255)
        kinds = _SUSPICIONS.index(self.suspicion), _CONCLUSIONS.index(self.conclusion)
        return _ENTRY.pack(self.run, *counts, *kinds, self.first_failed)


def unpacked(data: bytes) -> list[Examined]:
    return [
        Examined(run, _SUSPICIONS[suspicion], _CONCLUSIONS[conclusion], Tally(failed, passed), first_failed)
        for run, failed, passed, suspicion, conclusion, first_failed in _ENTRY.iter_unpack(data)
    ]


def latest_examined(accounts: Iterable[bytes], runs: Sequence[int]) -> bytes:
    """The union, in the order of `runs`. Of two accounts of one run, either order picks the same."""
    by_run = {entry[0]: entry for entry in sorted(_ENTRY.iter_unpack(b"".join(accounts)))}
    return b"".join(_ENTRY.pack(*by_run[run]) for run in [run for run in runs if run in by_run][-MOST_EXAMINED:])
