"""Who owns a file, by the rules that GitHub and GitLab give a CODEOWNERS file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
_SECTION = re.compile(r"\^?\[(?P<name>[^\]]+)\](?:\[\d+\])?(?P<rest>\s.*|)")
_ENTRY = re.compile(r"(?P<pattern>(?:\\.|\S)+)(?P<rest>.*)")


class _Entry(NamedTuple):
    globs: Sequence[str]
    owners: Sequence[str]
    excludes: bool = False


def _owners_in(text: str) -> list[str]:
    return [word for word in text.split() if "@" in word]


def _github_entry(pattern: str, rest: str) -> _Entry:
    """As in .gitignore, except that brackets are plain text and that `docs/*` stops at the folder's own files."""
    path = re.sub(r"(?<!\\)\[", r"\\[", pattern.strip("/")) or "**"
    if "/" not in pattern.rstrip("/"):
        path = f"**/{path}"
    itself = [] if pattern.endswith("/") else [path]
    inside = [] if pattern.endswith("/*") else [f"{path}/**/*"]
    return _Entry([*itself, *inside], _owners_in(rest.partition("#")[0]))


def _gitlab_entry(pattern: str, rest: str, usual: Sequence[str]) -> _Entry:
    """Only a leading slash ties a pattern to the top, and only a trailing one makes it a folder."""
    path = pattern.removeprefix("!")
    path = path[1:] if path.startswith("/") else f"**/{path}"
    if pattern.endswith("/"):
        path += "**/*"
    return _Entry([path], _owners_in(rest) or usual, excludes=pattern.startswith("!"))


class Owners:
    """Within a section the last entry that matches counts, and the sections add up. GitHub's files have only one."""

    def __init__(self, text: str, gitlab: bool) -> None:
        lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
        gitlab = gitlab or any(map(_SECTION.fullmatch, lines))
        self._sections: dict[str, list[_Entry]] = {"": []}
        entries = self._sections[""]
        usual: list[str] = []
        for line in lines:
            if heading := _SECTION.fullmatch(line):
                entries, usual = self._sections.setdefault(heading["name"].lower(), []), _owners_in(heading["rest"])
            elif entry := _ENTRY.match(line):
                pattern, rest = entry.groups()
                entries.append(_gitlab_entry(pattern, rest, usual) if gitlab else _github_entry(pattern, rest))

    def of(self, file: str) -> tuple[str, ...]:
        """`file` is relative to the top of the repository, with forward slashes."""
        owners: list[str] = []
        for entries in self._sections.values():
            matching = [entry for entry in entries if glob.globmatch(file, entry.globs, flags=_FLAGS)]
            if matching and not any(entry.excludes for entry in matching):
                owners += matching[-1].owners
        return tuple(dict.fromkeys(owners))
