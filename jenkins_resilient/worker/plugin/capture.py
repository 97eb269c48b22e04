"""Points pytest's capture at files that jr can read.

pytest's own files would be lost in a crash, and emptied by a write to /dev/stderr.
"""

from __future__ import annotations

import io
import os
from functools import partial

import pytest

from jenkins_resilient.worker.plugin import internals, listeners, messages
from jenkins_resilient.worker.spool import Spool

# Of one phase's output, pytest's report holds at most this much. The attempt's log has all of it.
_MOST_BYTES = 8 << 20


class Capture:
    def __init__(self, config: pytest.Config, output: str) -> None:
        paths = messages.spools(output)
        self.spools = [Spool(path) for path in paths]
        self._readers = [io.FileIO(path) for path in paths[:2]]
        self._read = [0, 0]
        self.redirected = False
        # Unless a plugin may want to tell the two streams apart, they stay in the order in which they were written.
        apart = listeners.reads_output(config)
        for index, capture in enumerate(internals.descriptor_captures(config)):
            writer = self.spools[index if apart else 0].writer()
            internals.redirect_capture(capture, writer, partial(self._news, index) if apart or index == 0 else str)
            os.close(writer)
            self.redirected = True

    def restart(self) -> list[int]:
        """Pass over what has been written so far."""
        self._read = [spool.drain() for spool in self.spools[:2]]
        return self.sizes()

    def sizes(self) -> list[int]:
        """Where each file ends for the test that has just run."""
        return [*self._read, self.spools[2].drain()]

    def _news(self, index: int) -> str:
        start, end = self._read[index], self.spools[index].drain()
        if end <= start:
            return ""
        self._read[index], reader = end, self._readers[index]
        reader.seek(start)
        if end - start <= _MOST_BYTES:
            return reader.read(end - start).decode(errors="replace")
        head = reader.read(_MOST_BYTES // 2)
        reader.seek(end - _MOST_BYTES // 2)
        return (head + b"\n[...]\n" + reader.read(_MOST_BYTES // 2)).decode(errors="replace")

    def close(self) -> None:
        for reader in self._readers:
            reader.close()
