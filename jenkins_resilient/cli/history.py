"""`jr history`"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jenkins_resilient.cli.jenkins import pull_command
from jenkins_resilient.cli.options import history_option, json_option, print_json, print_lines
from jenkins_resilient.errors import UsageError
from jenkins_resilient.reports.history import MOST_STORIES, added_line, listing_lines, stories_lines
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import relative
from jenkins_resilient.store.history import import_reports, merge_files
from jenkins_resilient.store.settings_file import load_settings

if TYPE_CHECKING:
    from jenkins_resilient.store.history.view import HistoryView

_files_argument = click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")


@click.group("history")
def history_command() -> None:
    """Show what earlier runs have taught, or add to it."""


def _view(settings: Settings) -> "HistoryView":
    from jenkins_resilient.store.history.view import HistoryView

    return HistoryView(settings)


def _show_stories(view: "HistoryView", text: str, everything: bool, as_json: bool) -> None:
    found = view.find(text)
    stories = view.stories(found if everything or as_json else found[:MOST_STORIES])
    if as_json:
        print_json({"version": 1, "tests": stories, "warnings": view.warnings})
    else:
        print_lines([*stories_lines(stories, len(found)), *(f"\nWarning: {each}" for each in view.warnings)])


@history_command.command()
@click.argument("test", required=False, metavar="[ID]")
@history_option
@click.option("--all", "everything", is_flag=True, help="List every test, not only the first.")
@json_option
def show(test: str | None, history: str | None, everything: bool, as_json: bool) -> None:
    """List each test's runs, flake rate, tier and learned limit.

    Given an id, or a part of one, tell that test's story: since which commit it flakes, and with which messages.
    """
    settings = load_settings(history=history)
    view = _view(settings)
    if test:
        _show_stories(view, test, everything, as_json)
    elif as_json:
        print_json(view.listing)
    elif view.listing.runs:
        print_lines(listing_lines(view.listing, everything))
    else:
        click.echo(f"there is no history in {settings.history} yet; 'jr run' and 'jr history import' add to it")


@history_command.command()
@history_option
@click.option("--out", metavar="DIR", help="The folder for history.html.  [default: jr-results]")
def report(history: str | None, out: str | None) -> None:
    """Write a page that charts the runs and ranks the tests to fix first, with their owners."""
    from jenkins_resilient.reports.html.history_page import write_history_page

    settings = load_settings(history=history, out=out)
    view = _view(settings)
    if not view.tests:
        raise UsageError(f"there is no history in {settings.history}", "run 'jr run' or 'jr history import' first")
    page = write_history_page(view, settings.out)
    print_lines([*(f"Warning: {each}" for each in view.warnings), f"wrote {relative(page, settings.cwd)}"])


def _reports(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = sorted(path.rglob("*.[xX][mM][lL]")) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"there is no .xml file in {path}", "name JUnit XML files, or a folder of them")
        yield from found


@history_command.command("import")
@_files_argument
@history_option
def import_(files: tuple[Path, ...], history: str | None) -> None:
    """Seed history from any tool's JUnit XML files, or folders of them. A report counts once."""
    click.echo(added_line(import_reports(load_settings(history=history).history, _reports(files), time.time())))


@history_command.command()
@_files_argument
@history_option
def merge(files: tuple[Path, ...], history: str | None) -> None:
    """Add the runs in other history files. A run counts once."""
    click.echo(added_line(merge_files(load_settings(history=history).history, files)))


history_command.add_command(pull_command)
