"""Installs jr on an agent, for resilientTests. It needs only the standard library.

Its arguments are the version, pip's address of it, the folder that the agent's workspaces share, and this one's own.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

_LOCK_SECONDS = 3600  # Another build's install may have to compile scipy.


def _python(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _works(folder: Path, version: str) -> bool:
    try:
        ran = subprocess.run([_python(folder), "-P", "-m", "jenkins_resilient", "--version"], capture_output=True)
    except OSError:
        return False
    return ran.stdout.strip() == f"jr {version}".encode()


def _lock(folder: Path) -> closing[sqlite3.Connection]:
    """Wait for the right to install there. SQLite's lock works on every system, and ends with its process."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    held = sqlite3.connect(f"{folder}.lock", timeout=_LOCK_SECONDS)
    held.execute("BEGIN EXCLUSIVE")
    return closing(held)


def _install(folder: Path, version: str, source: str) -> None:
    """Other builds look for jr without the lock, so the folder gets its name only once it is whole."""
    print(f"resilientTests: installing jr {version} in {folder} with {sys.executable}", flush=True)
    draft = f"{folder}.draft"
    pip = [str(_python(Path(draft))), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--", source]
    if subprocess.call([sys.executable, "-P", "-m", "venv", "--clear", draft]) or subprocess.call(pip):
        sys.exit(1)
    if not _works(Path(draft), version):
        sys.exit(f"resilientTests: that address does not hold jr {version}, which is this library's version")
    shutil.rmtree(folder, ignore_errors=True)
    os.rename(draft, folder)


def main(version: str, source: str, shared: Path, own: Path) -> None:
    with ExitStack() as held:
        try:
            held.enter_context(_lock(shared))
            # A container that sees only its workspace would take the shared folder with it when it ends.
            lasts = shared.parent.stat().st_dev == os.stat(".").st_dev
        except (OSError, sqlite3.Error):
            lasts = False
        if lasts and not shared.exists():
            _install(shared, version, source)
    # Builds in another container may be using the shared one, so it is never replaced.
    if not _works(shared, version):
        with _lock(own):
            if not _works(own, version):
                _install(own, version, source)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
