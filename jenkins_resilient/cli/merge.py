"""`jr merge`."""

from pathlib import Path
from typing import Any

import click

from jenkins_resilient.cli.options import output_options, report_url_option


@click.command("merge")
@click.option("--plan", type=Path, required=True, metavar="FILE", help="The plan that the shards ran.")
@click.argument("folders", nargs=-1, type=Path, metavar="DIR...")
@output_options
@report_url_option
@click.option("--history", metavar="FILE", help="The history file.  [default: the plan's]")
@click.option("--python", metavar="EXE", help="The interpreter for retries.  [default: the plan's]")
@click.option("--no-retries", is_flag=True, help="Only report, even for a plan made with --shared-environment.")
@click.option("--aborted", is_flag=True, hidden=True, help="The build was aborted, whether or not a shard noticed.")
def command(
    plan: Path, folders: tuple[Path, ...], no_retries: bool, aborted: bool, report_url: str, **options: Any
) -> int:
    """Join the shards' results, prove that none is missing, and write the reports and history."""
    from jenkins_resilient.reports.console import Console
    from jenkins_resilient.runs.merge import merge_shards
    from jenkins_resilient.store.plan_file import read_plan, settings_for

    file, console = read_plan(plan), Console()
    retries = file.shared_environment and not no_retries
    settings = settings_for(file, options, to_run=retries)
    record = merge_shards(file, folders, settings, console, retries=retries, aborted=aborted)
    console.summarise(record, settings.out, report_url)
    return record.exit_status
