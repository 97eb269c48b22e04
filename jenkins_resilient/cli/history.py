"""`jr history`"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from jenkins_resilient.cli import pull
from jenkins_resilient.cli.answers import json_option, print_json, print_lines
from jenkins_resilient.cli.options import history_option
from jenkins_resilient.errors import UsageError
from jenkins_resilient.reports.history import added_line, listing_lines
from jenkins_resilient.store.history import import_reports, load, merge_files
from jenkins_resilient.store.quarantine_file import read_quarantine
from jenkins_resilient.store.settings_file import load_settings

_files_argument = click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")


@click.group("history")
def command() -> None:
    """Show what earlier runs have taught, or add to it."""


@command.command()
@history_option
@click.option("--all", "everything", is_flag=True, help="List every test, not only the first 40.")
@json_option
def show(history: str | None, everything: bool, as_json: bool) -> None:
    """List each test's runs, flake rate, tier and learned limit."""
    settings, now = load_settings(history=history), time.time()
    known, quarantine = load(settings.history), read_quarantine(settings, now)
    if not known.tests and not as_json:
        click.echo(f"there is no history in {settings.history} yet; 'jr run' and 'jr history import' add to it")
        return
    from jenkins_resilient.policy.history.listing import list_history

    answer = list_history(known, quarantine, settings, now)
    if as_json:
        print_json(answer)
    else:
        print_lines(listing_lines(answer, everything))


def _reports(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = sorted(path.rglob("*.[xX][mM][lL]")) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"there is no .xml file in {path}", "name JUnit XML files, or a folder of them")
        yield from found


@command.command("import")
@_files_argument
@history_option
def import_(files: tuple[Path, ...], history: str | None) -> None:
    """Seed history from any tool's JUnit XML files, or folders of them. A report counts once."""
    click.echo(added_line(import_reports(load_settings(history=history).history, _reports(files), time.time())))


@command.command()
@_files_argument
@history_option
def merge(files: tuple[Path, ...], history: str | None) -> None:
    """Add the runs in other history files. A run counts once."""
    click.echo(added_line(merge_files(load_settings(history=history).history, files)))


command.add_command(pull.command)
