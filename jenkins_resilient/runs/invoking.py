"""How a run was invoked: its selection for the record, and commands for a user to paste into a shell."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from jenkins_resilient.errors import JrError
from jenkins_resilient.model import Selection
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.settings_file import load_settings


def _quote(argument: str) -> str:
    if argument.isprintable():
        return shlex.quote(argument)
    # Reports cannot hold control characters as they are; bash, zsh and POSIX.1-2024 shells read this form.
    raw = argument.encode(errors="surrogateescape")
    return (
        "$'" + "".join(chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\{byte:03o}" for byte in raw) + "'"
    )


def _is_on_agent() -> bool:
    """Whether this is a Jenkins build, whose commands are read on other machines."""
    return os.environ.get("BUILD_TAG", "").startswith("jenkins-")


def _on_any_machine(word: str) -> str:
    """Make a path in the workspace relative, and one of a Python elsewhere just `python`."""
    if not os.path.isabs(word):
        return word
    if Path(word).is_relative_to(os.environ.get("WORKSPACE") or Path.cwd()):
        return os.path.join(os.curdir, os.path.relpath(word))
    return "python" if re.fullmatch(r"python[\d.]*(\.exe)?", os.path.basename(word)) else word


def command_line(argv: Iterable[str]) -> str:
    argv = map(_on_any_machine, argv) if _is_on_agent() else argv
    return subprocess.list2cmdline(argv) if sys.platform == "win32" else " ".join(map(_quote, argv))


def _program() -> list[str]:
    """The words that start this very jr. One on PATH may be another, or missing."""
    ours, found = shutil.which("jr", path=os.path.dirname(sys.executable)), shutil.which("jr")
    if _is_on_agent() or (ours and found and os.path.samefile(ours, found)):
        return ["jr"]
    is_script = os.path.basename(sys.argv[0]) == "jr"
    return [os.path.abspath(sys.argv[0])] if is_script else [sys.executable, "-m", "jenkins_resilient"]


class Invocation:
    """Composes commands that run jr again on the same suite, with the settings that jr.toml does not give."""

    def __init__(self, settings: Settings) -> None:
        self._settings = self._usual = settings
        with suppress(JrError):  # The file may have changed during the run, which must not cost that its reports.
            self._usual = load_settings(settings.cwd)

    def argv(self, words: Sequence[str], also: Sequence[str] = ()) -> list[str]:
        """A command with the options that say what runs the tests, and the settings named in `also`."""
        settings, options = self._settings, []
        for name in ("python", "framework", "command", *also):
            if (value := getattr(settings, name)) != getattr(self._usual, name):
                text = relative(value, settings.cwd) if isinstance(value, Path) else str(value)
                options += [f"--{name.replace('_', '-')}", text]
        return [*_program(), *words, *options, *(["--", *settings.args] if settings.args != self._usual.args else [])]

    def why(self, test: str, *, of_a_shard: bool) -> list[str]:
        """The `jr why` command. It names no results or history that lie on an agent, where it will not be run."""
        paths = self._settings.paths
        # The command framework's jobs, which may be thousands, are in the results.
        is_narrowed = paths != self._usual.paths and not self._settings.command
        also = ["list_command"] if of_a_shard or _is_on_agent() else ["list_command", "out", "history"]
        return self.argv(["why", test, *(paths if is_narrowed else ())], also)


def selection_of(settings: Settings, masker: Masker) -> Selection:
    """The selection for the record, with relative paths that hold in another checkout. A command's are left out."""
    paths = (relative(path, settings.cwd) if os.path.isabs(path) else path for path in settings.paths)
    return Selection(
        folder=relative(settings.cwd, settings.root).replace(os.sep, "/"),
        paths=() if settings.command else tuple(map(masker.text, paths)),
        args=tuple(map(masker.text, settings.args)),
    )
