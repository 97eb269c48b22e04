"""A command that fails, however early, takes away the earlier reports that Jenkins would publish as its result."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jenkins_resilient.errors import JrError
from jenkins_resilient.store.files import MEGABYTE, excerpt
from jenkins_resilient.store.outputs import folder_lock, remove_ours, report_files
from jenkins_resilient.store.settings_file import DEFAULT_OUT, find_settings, load_settings

_Given = str | os.PathLike[str] | None


def _configured(cwd: Path) -> tuple[Path, Path | None]:
    """`out` and `junit` as jr.toml has them, even if it is broken."""
    with suppress(JrError, OSError, RuntimeError):
        settings = load_settings(cwd)
        return settings.out, settings.junit
    file = find_settings(cwd)
    text, root = (excerpt(file, MEGABYTE), file.parent) if file else ("", cwd)

    def path(key: str) -> Path | None:
        line = re.search(
            rf"""^\W*{key}["']?[ \t]*=[ \t]*(?:"+([^"\r\n]*)|'+([^'\r\n]*)|([^#\s]*))""", text, re.I | re.M
        )
        return root / Path(line[1] or line[2] or line[3] or "").expanduser() if line else None

    return path("out") or root / DEFAULT_OUT, path("junit")


def _version(file: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = file.stat()
        return status.st_ino, status.st_mtime_ns
    return None


@contextmanager
def withdrawing_on_failure(
    cwd: Path, out: _Given, junit: _Given, rescue: Callable[[Path], object] | None = None
) -> Iterator[None]:
    """`out` and `junit` are the options, if given. `rescue` gets the output folder before its reports go."""
    folder, files = cwd, {}
    # The command itself says what is wrong with a path.
    with suppress(OSError, ValueError, TypeError, RuntimeError):
        folder, copy = _configured(cwd.absolute())
        folder = cwd / Path(out).expanduser() if out else folder
        files = report_files(folder, cwd / Path(junit).expanduser() if junit else copy)
    earlier = {file: version for file in files if (version := _version(file))}
    try:
        yield
    except BaseException:
        # What has been written since is this command's own account of its failure, or the result of another run.
        stale = {file: files[file] for file, version in earlier.items() if _version(file) == version}
        with suppress(JrError):
            remove_ours({file: kind for file, kind in stale.items() if file.parent != folder})
        if any(file.parent == folder for file in stale):
            with suppress(JrError, OSError), folder_lock(folder):
                if rescue:
                    rescue(folder)
                remove_ours({file: kind for file, kind in stale.items() if _version(file) == earlier[file]})
        raise
