"""What this process holds that a fork would lose or share: threads, open files and child processes."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from contextlib import suppress

_TASKS, _DESCRIPTORS = "/proc/self/task", "/proc/self/fd"
# The allocator that pyarrow brings starts this thread again in a fork.
_HARMLESS_THREAD = "jemalloc_bg_thd"

if sys.platform == "linux":
    import fcntl

    class Resources:
        def __init__(self) -> None:
            self._targets = set(_open_files().values())
            self._threads = set(os.listdir(_TASKS))
            self._mapped = _shared_memory()

        def obstacle(self) -> str:
            """Why forking is unsafe now, or "" if it is safe."""
            for thread in threading.enumerate():
                if thread is not threading.current_thread():
                    return f"a thread ({thread.name}) is started at import time"
            for descriptor, target in _open_files().items():
                if target not in self._targets and _is_read(descriptor, target):
                    return f"{_describe(target)} is left open at import time"
            return self._native_threads()

        def _native_threads(self) -> str:
            if set(os.listdir(_TASKS)) <= self._threads:
                return ""
            # A pool that knows of forks, such as OpenBLAS's, stops before one and starts again when it is needed.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if (child := os.fork()) == 0:
                    os._exit(0)
            os.waitpid(child, 0)
            for task in set(os.listdir(_TASKS)) - self._threads:
                with suppress(OSError), open(f"{_TASKS}/{task}/comm") as file:
                    if (name := file.read().strip()) != _HARMLESS_THREAD:
                        return f"a native thread ({name}) is started at import time"
                self._threads.add(task)
            return ""

        def further_obstacle(self) -> str:
            """Those that take longer to look for."""
            if _shared_memory() - self._mapped:
                return "shared memory or a lock between processes is made at import time"
            try:
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return ""
            return "a process is started at import time"

    def _shared_memory() -> set[bytes]:
        with open("/proc/self/maps", "rb") as maps:
            return {line for line in maps if b" rw-s " in line}

    def _open_files() -> dict[int, str]:
        found = {}
        for name in os.listdir(_DESCRIPTORS):
            with suppress(OSError):
                found[int(name)] = os.readlink(f"{_DESCRIPTORS}/{name}")
        return found

    def _is_read(descriptor: int, target: str) -> bool:
        """Forks can share a device, or a log that is only written to."""
        if target.startswith("/dev/") and not target.startswith("/dev/shm/"):
            return False
        return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY

    def _describe(target: str) -> str:
        if target.startswith("/"):
            return os.path.basename(target)
        return "an event loop" if target.startswith("anon_inode") else f"a {target.partition(':')[0]}"

else:

    class Resources:
        def obstacle(self) -> str:
            return "forking is not safe on this system"

        def further_obstacle(self) -> str:
            return ""
