"""`jr jenkins step`: what resilientTests asks of jr besides running tests. It changes together with vars/."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from jenkins_resilient.cli.options import say
from jenkins_resilient.errors import UsageError
from jenkins_resilient.jenkins.copies import Copies
from jenkins_resilient.store.history.database import Pulled, write_pulled
from jenkins_resilient.store.outputs import SUMMARY
from jenkins_resilient.store.ownership import SUMMARY_FILE, is_ours
from jenkins_resilient.store.settings_file import load_settings


@click.group("step", hidden=True)
def step_command() -> None:
    """Serve the step resilientTests."""


def _builds_in(folder: Path) -> list[int]:
    """Copy Artifact makes a folder for each build, named by its number. The newest comes first."""
    return sorted((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), reverse=True)


def _copies_in(folder: Path, job: str, artifact: str, say: Callable[[str], None]) -> Copies:
    copies = Copies(job, artifact, say)
    for build in _builds_in(folder):
        copies.add(build, folder / str(build) / artifact)
    return copies


@step_command.command()
@click.argument("folder", type=Path)
def newest(folder: Path) -> None:
    """Print the number of the newest build that was copied from, or 0."""
    click.echo(max(_builds_in(folder), default=0))


@step_command.command()
@click.option("--job", required=True)
@click.option("--artifact", required=True)
@click.argument("folder", type=Path)
def lacking(job: str, artifact: str, folder: Path) -> None:
    """Print the first build that the copies know nothing of, and then the older ones that they lack. Without a note
    in any copy, print nothing."""
    if pulled := _copies_in(folder, job, artifact, lambda _: None).pulled:
        click.echo(" ".join(map(str, (pulled.below, *sorted(pulled.running, reverse=True)))))


@step_command.command()
@click.option("--history", type=Path, required=True)
@click.option("--copies", type=(str, Path), multiple=True, help="A job, and the folder of its copies.")
@click.option("--below", type=int, help="Note that the history now holds JOB_NAME's builds under this number,")
@click.option("--running", type=int, multiple=True, help="but for these.")
def take(history: Path, copies: Sequence[tuple[str, Path]], below: int | None, running: tuple[int, ...]) -> None:
    """Merge the copies into the history."""
    for job, folder in copies:
        _copies_in(folder, job, history.as_posix(), say).merge_into(history)
    if below and history.exists():
        write_pulled(history, Pulled(os.environ["JOB_NAME"], below, running))


def _is_path(value: str) -> bool:
    """Whether it exists, lies in the workspace or lists a path that exists. A key may start with a slash too."""
    paths = [value, *(value.split(os.pathsep) if os.path.isabs(value) else ())]
    return any(map(os.path.exists, paths)) or value.startswith(os.environ.get("WORKSPACE") or os.getcwd())


@step_command.command()
@click.argument("names", nargs=-1)
def secrets(names: Sequence[str]) -> None:
    """Print those of these variables that hold no path."""
    click.echo(" ".join(name for name in names if not _is_path(os.environ.get(name, ""))))


@step_command.command()
@click.argument("out", type=Path)
@click.argument("room", type=int)
@click.option("--history")
def finish(out: Path, room: int, history: str | None) -> None:
    """Make a run's folder ready to be archived: pack many files, and add the page of the history."""
    from jenkins_resilient.reports.bundle import bundle

    if not is_ours(out / SUMMARY, SUMMARY_FILE):
        raise UsageError(f"{out} holds no finished run", "name the --out of one")
    bundle(out, room)
    if history and Path(history).exists():
        from jenkins_resilient.reports.html.history_page import write_history_page
        from jenkins_resilient.store.history.view import HistoryView

        write_history_page(HistoryView(load_settings(history=history)), out)
