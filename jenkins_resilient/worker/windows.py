"""Starting and ending a job on Windows. Nothing here needs Windows to be tested."""

from __future__ import annotations

import ntpath
import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence

LINE_VARIABLE = "JR_BATCH_LINE"
_BATCH = (".bat", ".cmd")
_STARTABLE = (".com", ".exe", *_BATCH)
_LONGEST_LINE = 8000


def find_program(name: str, cwd: str, path: str, is_file: Callable[[str], bool] = os.path.isfile) -> str | None:
    """Where the shell would find it. CreateProcess tries only .exe, and looks in our folder and our PATH."""
    # Beside npx.cmd stands npx, a script for sh.
    endings = ("",) if name.lower().endswith(_STARTABLE) else _STARTABLE
    folders = [""] if ntpath.dirname(name) else ["", *(folder.strip('"') for folder in path.split(";"))]
    places = (ntpath.normpath(ntpath.join(cwd, folder, name + ending)) for folder in folders for ending in endings)
    return next(filter(is_file, places), None)


def _quote(word: str) -> str:
    """For cmd.exe, which knows no \\", and then for the program to which the batch file passes it on."""
    if "\n" in word or "\r" in word:
        raise ValueError("a batch file cannot be given an argument with a line break")
    if re.fullmatch(r"[\w\-+./:@\\]+", word):
        return word
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def launch(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], is_file: Callable[[str], bool] = os.path.isfile
) -> tuple[list[str] | str, dict[str, str]]:
    """The arguments and the environment to give to Popen."""
    program = find_program(argv[0], cwd, env.get("PATH", ""), is_file) or argv[0]
    if not program.lower().endswith(_BATCH):
        return [program, *argv[1:]], dict(env)
    line = " ".join([f'"{program}"', *map(_quote, argv[1:])])
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"a batch file cannot be given more than {_LONGEST_LINE} characters of arguments")
    # No quoting hides a % from cmd.exe, but it does not expand what came out of a variable.
    return f'"{env.get("COMSPEC", "cmd.exe")}" /d /v:off /s /c "%{LINE_VARIABLE}%"', {**env, LINE_VARIABLE: line}


def kill_tree(process: subprocess.Popen[bytes]) -> None:
    """If taskkill is missing or fails, end the first process. jr then finds the rest, as it does strays."""
    try:
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        process.kill()
