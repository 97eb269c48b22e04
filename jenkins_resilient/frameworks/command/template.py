"""A command as the user wrote it, split into words once, so that a job can only ever be one argument."""

import ntpath
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import Tools
from jenkins_resilient.worker import windows

JOB = "{}"
REPORT = "{junit}"
_PLACEHOLDER = re.compile(r"\{(junit)?\}")
_OPERATOR = re.compile(r"\|\|?|&&?|;|\d?[<>].*")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.S)
_SHELL = re.compile(r"(ba|da|a|k|z)?sh")
_CMD = re.compile(r"cmd(\.exe)?", re.I)
_THROUGH_A_SHELL = """for shell syntax, write sh -c 'COMMAND "$1"' sh {}"""


def _is_for_env(word: str) -> bool:
    return "=" in word or word.startswith("-")


def _exists(program: str, tools: Tools) -> bool:
    cwd, path = tools.settings.cwd, tools.environment.get("PATH")
    if sys.platform == "win32":
        return bool(windows.find_program(program, str(cwd), path or ""))
    return bool(shutil.which(str(cwd / program) if os.path.dirname(program) else program, path=path))


def split(text: str, option: str, tools: Tools) -> list[str]:
    """Split as a POSIX shell would, and check that the program exists."""
    try:
        words = shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError as error:
        raise UsageError(f"cannot read {option}: {str(error).lower()}", "balance its quotes") from error
    if not words:
        raise UsageError(f"{option} is empty", "name a program")
    if operator := next(filter(_OPERATOR.fullmatch, _QUOTED.sub("_", text).split()), None):
        remedy = _THROUGH_A_SHELL if option == "--command" else "for shell syntax, write sh -c 'COMMAND'"
        raise UsageError(f"{option} has '{operator}', but no shell reads it", remedy)
    program = words[0]
    if program == "env" and not any(word.startswith(("-", "PATH=")) for word in takewhile(_is_for_env, words[1:])):
        program = next(dropwhile(_is_for_env, words[1:]), program)
    if JOB not in program and not _exists(program, tools):
        remedy = "set variables with 'env NAME=VALUE PROGRAM'" if "=" in program else "install it, or check PATH"
        raise UsageError(f"cannot find the program '{program}' of {option}, or it is not executable", remedy)
    return words


class CommandTemplate:
    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        if not any(JOB in word for word in words):
            raise UsageError("--command has no {}, so every job would be the same", "put {} where the path goes")
        shell = next((at for at, word in enumerate(words) if _SHELL.fullmatch(os.path.basename(word))), len(words))
        for flag, script in zip(words[shell + 1 :], words[shell + 2 :], strict=False):
            if re.fullmatch(r"-[a-z]*c[a-z]*", flag) and JOB in script:
                raise UsageError("--command has {} inside a script, where a name would run as code", _THROUGH_A_SHELL)
        if _CMD.fullmatch(ntpath.basename(words[0])) and any(word.lower() in ("/c", "/k") for word in words):
            remedy = "leave out 'cmd /c': jr starts .cmd and .bat files itself"
            raise UsageError("--command gives {} to cmd.exe, where a name would run as code", remedy)
        self.reports = any(REPORT in word for word in words)
        options = words[: words.index("--")] if "--" in words else words
        self.misreads_dashes = any(word.startswith(JOB) for word in options)

    def fill(self, job: str, report: str) -> tuple[str, ...]:
        argv = [_PLACEHOLDER.sub(lambda match: report if match[1] else job, word) for word in self._words]
        if self._words[0] == JOB and not os.path.dirname(job):
            argv[0] = os.path.join(os.curdir, job)
        return tuple(argv)
