"""`jr run`."""

from typing import Any

import click

from jenkins_resilient.cli.options import SuiteCommand, jobs_option, output_options, selection_options, settings_from
from jenkins_resilient.reports.console import Console
from jenkins_resilient.session import run_suite


@click.command("run", cls=SuiteCommand)
@selection_options
@jobs_option
@output_options
def command(**options: Any) -> int:
    """Run each test as its own job, and retry failures alone."""
    settings, console = settings_from(options), Console()
    record = run_suite(settings, console)
    console.summarise(record, settings.out)
    return record.exit_status
