"""Finds the files that an attempt leaves: in JR_ARTIFACTS, in Playwright's output folder, and in `tmp_path`.

A process has one JR_ARTIFACTS folder, which is emptied after a test that has used it. So a test that does not use it
costs one look, and a path that a module or a wide fixture has remembered stays good.
"""

from __future__ import annotations

import os
from contextlib import suppress
from os import listdir, mkdir, rename
from os.path import islink, join
from typing import Any

import pytest

from jenkins_resilient.worker.channel import Channel
from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE
from jenkins_resilient.worker.plugin import internals
from jenkins_resilient.worker.plugin.messages import FromPytest, JobOrder, Source


class Artifacts:
    def __init__(self, job: JobOrder, channel: Channel) -> None:
        self._folder, self._channel = job["artifacts"], channel
        self._prefix = f"{self._folder}-{os.path.basename(job['basetemp'])}-"
        self._count = 0

    def begin(self) -> None:
        if os.environ.get(ARTIFACTS_VARIABLE) != self._folder:
            os.environ[ARTIFACTS_VARIABLE] = self._folder

    def notice_fixture(self, fixture: Any, request: pytest.FixtureRequest, outcome: Any) -> None:
        """jr is told at once, since the process may not live to see the test's end."""
        if fixture.argname not in ("tmp_path", "output_path") or outcome.excinfo:
            return
        folder, module = outcome.get_result(), str(getattr(fixture.func, "__module__", ""))
        if module == internals.TMP_PATH_MODULE and internals.keeps_temporary_folders(request.config):
            self._channel.send(FromPytest(source=Source(folder=str(folder), name="tmp_path", since=-1, if_failed=True)))
        elif fixture.argname == "output_path" and (
            module.startswith("pytest_playwright") or "_artifacts_recorder" in request.fixturenames
        ):
            source = Source(folder=os.path.abspath(folder), name="", since=_last_change(folder), if_failed=False)
            self._channel.send(FromPytest(source=source))

    def hand_over(self) -> str:
        """Move what the test has left to a new folder, and name that. Nothing is named if it has left nothing."""
        try:
            if not (names := listdir(self._folder)):
                return ""
        except OSError:
            names = []
        self._count += 1
        handed = f"{self._prefix}{self._count}"
        with suppress(OSError):
            if names and not islink(self._folder):
                mkdir(handed)
                for name in names:
                    with suppress(OSError):  # Windows does not move a file that is open.
                        rename(join(self._folder, name), join(handed, name))
                return handed
            # The test has removed the folder, or put something else in its place.
            with suppress(FileNotFoundError):
                rename(self._folder, handed)
            mkdir(self._folder)
        return handed


def _last_change(folder: str) -> int:
    """Playwright's folder is named after the test, so it may hold files of a namesake or of an earlier attempt."""
    try:
        return max((entry.stat().st_mtime_ns for entry in os.scandir(folder)), default=-1)
    except OSError:
        return -1
