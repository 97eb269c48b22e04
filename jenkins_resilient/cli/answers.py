"""How the commands that only answer a question print the answer."""

from collections.abc import Iterable

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")


def print_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
