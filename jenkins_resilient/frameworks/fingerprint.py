"""`Case.source` for a job that is a whole file."""

import hashlib
import os
from contextlib import suppress


def fingerprint(path: str) -> str:
    """Empty for what is no readable file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return ""
