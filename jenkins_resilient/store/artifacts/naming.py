"""Paths in the output folder that are safe on any file system, in a URL, and in Jenkins' stashes and archives."""

import hashlib
import re

ARTIFACTS = "artifacts"
_OURS = re.compile(rf"{ARTIFACTS}(/[\w-][\w.-]*){{2,}}", re.ASCII)
_MOST_PART = 80
# The output folder is in the project, where pytest, Go and Jest look for tests, packages and snapshots.
_SOURCE = re.compile(r"(\.(py|go|[cm]?[jt]sx?|snap)|/go\.(mod|work)|/package\.json)$", re.IGNORECASE)
_MAY_HOLD_DOCTESTS = (".txt", ".rst", ".md")


def attempt_name(test: str, number: int) -> str:
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", test)[-60:].strip("-")
    return f"{slug}.{hashlib.sha256(test.encode()).hexdigest()[:12]}.{number}"


def plain_path(name: str) -> str:
    return "/".join(re.sub(r"[^\w.-]|^\.|\.$|^$", "_", part[-_MOST_PART:], flags=re.ASCII) for part in name.split("/"))


def artifact_path(folder: str, name: str, data: bytes) -> str:
    path = f"{ARTIFACTS}/{re.sub('[._]', '-', folder)}/{plain_path(name)}"
    if _SOURCE.search(path) or (path.endswith(_MAY_HOLD_DOCTESTS) and b">>>" in data):
        return f"{path}.log"
    return path


def is_artifact(path: str) -> bool:
    return bool(_OURS.fullmatch(path))
