"""Notes what is made at import time and must differ between sessions: random values, ports, folders, the slot.

Each of xdist's workers would make its own, while forks would all have the same. Python tells nobody of these calls, so
a few functions are wrapped until the suite is collected.
"""

from __future__ import annotations

import atexit
import os
import random
import socket
import sys
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import FrameType
from typing import Any

from jenkins_resilient.worker.messages import ARTIFACTS_VARIABLE
from jenkins_resilient.worker.plugin.origins import is_project

SLOT_VARIABLES = ("JR_SLOT", "PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID")
ATTEMPT_VARIABLE = "JR_ATTEMPT"
_PASSING_ON = {"os", "collections.abc", "_collections_abc", "random", "secrets", "socket", "tempfile", "uuid", __name__}
_HARMLESS_READERS = {"jenkins_resilient", "pytest_benchmark"}


class _Wrapped:
    """Not a function, which would become a method where a class keeps it."""

    def __init__(self, function: Callable[..., Any], note: Callable[[], None]) -> None:
        self.__wrapped__, self._note = function, note

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        self._note()
        return self.__wrapped__(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


def _caller() -> tuple[FrameType, bool]:
    """The frame that wanted it, and whether it wanted a UUID."""
    frame, for_uuid = sys._getframe(1), False
    while frame.f_back and frame.f_globals.get("__name__") in _PASSING_ON:
        for_uuid = for_uuid or frame.f_globals["__name__"] == "uuid"
        frame = frame.f_back
    return frame, for_uuid


class Draws:
    def __init__(self, several_slots: bool, artifacts: str) -> None:
        self._several_slots, self._artifacts = several_slots, artifacts
        self.file = ""
        """The test file that is being collected."""
        self.files: set[str] = set()
        """The test files that drew something for themselves."""
        self.shared = ""
        """What was drawn for any test to use."""
        self.bound = ""
        """What ties the suite to this very process or slot."""
        self.reads_attempt = False
        self._watching = False
        self._undo = ExitStack()
        self._generators: weakref.WeakKeyDictionary[random.Random, Any] = weakref.WeakKeyDictionary()
        """Those that were given no seed, each with its state when it was last looked at."""
        self._unseeded: list[random.Random] = []
        """The same, once the suite is collected."""
        self._seeded = False
        self._state = random.getstate()

    def start(self) -> None:
        self._watching = True
        for owner, name, note in (
            (os, "urandom", partial(self._drew, "a random value")),
            (random, "_urandom", partial(self._drew, "a random value")),
            (tempfile, "mkdtemp", partial(self._drew, "a temporary folder")),
            (tempfile, "mkstemp", partial(self._drew, "a temporary file")),
            (os, "getpid", partial(self._tied, "asks for its process id")),
            (atexit, "register", partial(self._tied, "registers an exit handler")),
            (random, "seed", partial(setattr, self, "_seeded", True)),
        ):
            self._replace(owner, name, _Wrapped(getattr(owner, name), note))
        seed, bind, finalize = random.Random.seed, socket.socket.bind, weakref.finalize.__init__

        def seed_noted(generator: random.Random, a: Any = None, *args: Any, **keywords: Any) -> None:
            seed(generator, a, *args, **keywords)
            self._generators.pop(generator, None)
            # tempfile's generator notices a fork by itself.
            if a is None and sys._getframe(2).f_globals.get("__name__") != "tempfile":
                self._generators[generator] = generator.getstate()
                self._drew("a random generator")

        def finalize_noted(*args: Any, **keywords: Any) -> None:
            if sys._getframe(1).f_globals.get("__name__") != "tempfile":
                self._tied("registers an exit handler")
            finalize(*args, **keywords)

        def bind_noted(bound: socket.socket, address: Any) -> None:
            self._drew("a port")
            bind(bound, address)

        self._replace(random.Random, "seed", seed_noted)
        self._replace(socket.socket, "bind", bind_noted)
        self._replace(weakref.finalize, "__init__", finalize_noted)
        self._watch_environment()

    def stop(self) -> None:
        self._watching = False
        self._undo.close()
        self._state, self._unseeded = random.getstate(), list(self._generators)

    def _replace(self, owner: Any, name: str, replacement: Any) -> None:
        original = getattr(owner, name)

        def undo() -> None:
            if vars(owner).get(name) is replacement:
                setattr(owner, name, original)

        setattr(owner, name, replacement)
        self._undo.callback(undo)

    def _watch_environment(self) -> None:
        original, read, artifacts = type(os.environ), self._read, self._artifacts

        class Watched(original):  # type: ignore[valid-type, misc]
            def __getitem__(self, key: str) -> str:
                if key == ARTIFACTS_VARIABLE:
                    # It differs from slot to slot, and from a first attempt to a retry.
                    read(key)
                    read(ATTEMPT_VARIABLE)
                    return artifacts
                if key in SLOT_VARIABLES or key == ATTEMPT_VARIABLE:
                    read(key)
                    if key.startswith("JR_"):
                        return "1"
                return str(super().__getitem__(key))

        os.environ.__class__ = Watched
        self._undo.callback(setattr, os.environ, "__class__", original)

    def _read(self, variable: str) -> None:
        frame = _caller()[0]
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _HARMLESS_READERS:
            return
        if variable == ATTEMPT_VARIABLE:
            self.reads_attempt = True
        elif self._several_slots:
            self.bound = self.bound or f"{os.path.basename(frame.f_code.co_filename)} reads {variable} at import time"

    def _tied(self, deed: str) -> None:
        if self._watching and is_project(file := _caller()[0].f_code.co_filename):
            self.bound = self.bound or f"{os.path.basename(file)} {deed} at import time"

    def _drew(self, what: str) -> None:
        if not self._watching:
            return
        frame, for_uuid = _caller()
        if not (for_uuid or is_project(frame.f_code.co_filename)):
            return
        name = frame.f_globals.get("__name__")
        while frame.f_back and frame.f_code.co_name not in ("<module>", "pytest_make_collect_report"):
            frame = frame.f_back
        if self.file and (frame.f_code.co_name != "<module>" or frame.f_code.co_filename == self.file):
            self.files.add(self.file)
        else:
            self.shared = self.shared or f"{name} makes {what} at import time"

    def turn_to(self, file: str, *, reseeded: bool) -> None:
        """`reseeded` says that a plugin gives `random` the same seed in every process."""
        state, self._state = self._state, random.getstate()
        used = state != self._state and not self._seeded
        for generator, state in list(self._generators.items()):
            self._generators[generator] = generator.getstate()
            used = used or state != self._generators[generator]
        if used and not reseeded:
            if self.file:
                self.files.add(self.file)
            else:
                self.shared = self.shared or "a random value is drawn at import time"
        self.file = file

    def renew_generators(self) -> None:
        """In a fork: seed afresh the generators that were given no seed, and only those."""
        for generator in self._unseeded:
            generator.seed()
        if self._seeded:
            random.setstate(self._state)
        numpy: Any = sys.modules.get("numpy.random")
        # numpy forgets its entropy once it is given a seed.
        if hasattr(numpy, "get_bit_generator") and getattr(numpy.get_bit_generator(), "seed_seq", True) is not None:
            numpy.seed()
