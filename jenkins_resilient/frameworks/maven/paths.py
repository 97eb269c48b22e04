"""Paths as they are shown in ids and commands."""

import os
from pathlib import Path


def relative(path: Path | str, start: Path | str) -> str:
    """On Windows, no relative path leads to another drive, so such a path stays whole."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path)
