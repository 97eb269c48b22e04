"""The `jr` command: wiring and error display only."""

import gc
import os
import signal
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from itertools import pairwise, takewhile
from pathlib import Path

import click

from jenkins_resilient import __version__
from jenkins_resilient.errors import Aborted, ExitStatus, JrError, UsageError
from jenkins_resilient.store.files import read_text
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.trace import trace

# A command's module is imported only when used: `jr estimate` must not wait for scipy or lxml.
_COMMANDS = ("run", "why", "estimate", "plan", "merge", "history", "quarantine", "jenkins")
_MODULES = {"why": "experiments", "plan": "shards", "merge": "shards"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_MODULES.get(cmd_name, cmd_name)}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="jr %(version)s")
@click.option("--debug", is_flag=True, help="Log what each process does to a new file in this folder.")
def jr(debug: bool) -> None:
    """Run each test as an independent, retried job, and know the suite's chance of going green."""
    if debug:
        from jenkins_resilient.store.settings_file import load_settings

        with suppress(JrError):  # The trace needs its secrets, and the command reports what is wrong with the rest.
            load_settings()
        click.echo(f"jr: writing a trace to {trace.start(Path.cwd())}", err=True)
        trace.note("jr", f"version {__version__}, pid {os.getpid()}, Python {sys.version}, {sys.platform}, {sys.argv}")


def _complain(error: JrError) -> int:
    text = f"jr: error: {error.message}" + (f"\n  hint: {error.remedy}" if error.remedy else "")
    click.echo(Masker(os.environ).text(text), err=True)
    trace.note("jr", text)
    return error.status


def _arguments() -> list[str]:
    """`jr @FILE` takes them from a JSON list, which is the one way to get any text past cmd.exe."""
    arguments = sys.argv[1:]
    if len(arguments) != 1 or not arguments[0].startswith("@"):
        return arguments
    import msgspec

    file = Path(arguments[0][1:])
    try:
        return msgspec.json.decode(read_text(file, 16), type=list[str])
    except msgspec.DecodeError as error:
        raise UsageError(f"{file} does not hold arguments: {error}", "write a JSON list of strings") from error


def _guarding_reports(arguments: list[str]) -> AbstractContextManager[None]:
    """If a command that writes reports fails, withdraw the earlier ones, even where click refuses its arguments."""
    words = list(takewhile(lambda word: word != "--", arguments))
    names = [word for word in words if not word.startswith("-")]
    if names[:1] not in (["run"], ["merge"]) and names[:2] != ["jenkins", "run"]:
        return nullcontext()
    from jenkins_resilient.store.stale_reports import withdrawing_on_failure

    values = dict(pairwise(part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])))
    rescue = None
    if names[0] == "merge":
        from jenkins_resilient.runs.merge import keep_shard

        rescue = keep_shard
    return withdrawing_on_failure(Path.cwd(), values.get("--out"), values.get("--junit"), rescue)


def _status() -> int:
    try:
        arguments = _arguments()
        with _guarding_reports(arguments):
            status = jr.main(arguments, prog_name="jr", standalone_mode=False, windows_expand_args=False)
        return int(status or ExitStatus.GREEN)
    except click.ClickException as error:
        error.show()
        return ExitStatus.USAGE
    except JrError as error:
        return _complain(error)
    except click.Abort:
        return 128 + signal.SIGINT
    except Aborted as abort:
        return 128 + abort.signal
    except OSError as error:
        return _complain(JrError(str(error), "check the disk, the permissions and the limit on open files"))
    except Exception:
        import traceback

        remedy = "this is a fault in jr; run it again as 'jr --debug ...', and report it with the trace written"
        return _complain(JrError(f"internal error\n{traceback.format_exc()}", remedy))


def main() -> None:
    """A command returns its exit status, or None for 0."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    # jr makes many values and next to no cycles, so the collector's usual pace, and its pass at exit, only cost time.
    gc.set_threshold(100_000)
    status = _status()
    trace.note("jr", f"exits with status {status}")
    gc.freeze()
    sys.exit(status)
