"""npm packages for the tests and the benchmarks, installed once outside the repository."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path

from tests.support import require, unavailable

JEST = ("jest@30.5.2", "jest-junit@16.0.0")
OLDEST_JEST = ("jest@29.7.0", "jest-junit@16.0.0")
PLAYWRIGHT = ("@playwright/test@1.66.1",)
OLDEST_PLAYWRIGHT = ("@playwright/test@1.48.2",)
VITEST = ("vitest@4.1.12", "@vitest/coverage-v8@4.1.12")
OLDEST_VITEST = ("vitest@3.2.7", "@vitest/coverage-istanbul@3.2.7")
MOCHA = ("mocha@11.7.1",)
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jenkins-resilient-tests")


def link_packages(project_folder, packages):
    """Give a project a node_modules that has these."""
    npm = require("npm")
    folder = _CACHE / f"npm-{hashlib.sha256(repr(packages).encode()).hexdigest()[:10]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            (folder / "package.json").write_text('{"private": true}')
            options = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--save-exact"]
            ended = subprocess.run([npm, "install", *options, *packages], cwd=folder, capture_output=True, text=True)
            if ended.returncode:
                unavailable(f"npm cannot install {' '.join(packages)}: {ended.stderr[-1000:]}")
            (folder / "complete").touch()
    (project_folder / "node_modules").symlink_to(folder / "node_modules")
