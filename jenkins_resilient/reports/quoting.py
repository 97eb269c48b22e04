"""Commands for a user to paste into a shell."""

import shlex
import subprocess
import sys
from collections.abc import Sequence


def _quote(argument: str) -> str:
    if argument.isprintable():
        return shlex.quote(argument)
    # Reports cannot hold control characters as they are; bash, zsh and POSIX.1-2024 shells read this form.
    raw = argument.encode(errors="surrogateescape")
    return (
        "$'" + "".join(chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\{byte:03o}" for byte in raw) + "'"
    )


def command_line(argv: Sequence[str]) -> str:
    return subprocess.list2cmdline(argv) if sys.platform == "win32" else " ".join(map(_quote, argv))
