"""Shares out the costliest part of collecting a fresh checkout: rewriting the test modules' assertions.

While pytest works through a folder from the front, forks rewrite its modules from the back. Nothing is imported there,
and whatever a fork has not finished, or had a warning about, pytest does itself.
"""

from __future__ import annotations

import marshal
import os
import signal
import sys
import threading
import warnings
import zlib
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from jenkins_resilient.worker.plugin import internals

_FILES_FOR_EACH_FORK = 4
_MOST_FORKS = 4


class Rewriters:
    """A pytest plugin, for Linux."""

    def __init__(self, folder: str, spare_cpus: int) -> None:
        self._folder = folder
        self._most_forks = min(spare_cpus, _MOST_FORKS)
        self._found: list[Path] = []
        self._forks: list[int] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Generator[None, Any, None]:
        os.makedirs(self._folder, exist_ok=True)
        with internals.rewriting_with(self._fetch) as self._rewrite:
            yield
        for pid in self._forks:
            with suppress(OSError):
                if sys.platform != "win32" and not os.waitpid(pid, os.WNOHANG)[0]:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)

    def pytest_pycollect_makemodule(self, module_path: Path) -> None:
        self._found.append(module_path)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if not (self._found and self._rewrite and isinstance(collector, pytest.File)):
            return
        found, self._found = self._found, []
        if (
            sys.platform == "win32"
            or threading.active_count() > 1
            or collector.config.getoption("assertmode") == "plain"
        ):
            return
        files = [file for file in reversed(found) if file != collector.path and not internals.is_rewritten(file)]
        forks = min(self._most_forks, len(files) // _FILES_FOR_EACH_FORK)
        for index in range(forks):
            with warnings.catch_warnings(record=True) as complaints, suppress(OSError):
                warnings.simplefilter("always")
                if pid := os.fork():
                    self._forks.append(pid)
                    continue
                try:
                    self._work(files[index::forks], collector.config, complaints)
                finally:
                    os._exit(0)

    def _place(self, file: Path) -> str:
        return os.path.join(self._folder, f"{zlib.crc32(os.fsencode(file)):x}")

    def _work(self, files: list[Path], config: pytest.Config, complaints: list[Any]) -> None:
        for file in files:
            place = self._place(file)
            if os.path.exists(place):
                return  # pytest has come this far.
            complaints.clear()
            stat, code = self._rewrite(file, config)
            if not complaints:
                Path(f"{place}.part").write_bytes(marshal.dumps((str(file), stat.st_mtime_ns, stat.st_size, code)))
                os.replace(f"{place}.part", place)

    def _fetch(self, file: Path, config: pytest.Config) -> Any:
        if self._forks:
            # Opening it for appending leaves an empty file if there was none, which tells the forks to stop here.
            with suppress(OSError, EOFError), open(self._place(file), "a+b") as ready:
                ready.seek(0)
                *identity, code = marshal.loads(ready.read())
                stat = os.stat(file)
                if identity == [str(file), stat.st_mtime_ns, stat.st_size]:
                    return stat, code
        return self._rewrite(file, config)
