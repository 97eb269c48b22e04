"""`jr why`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from jenkins_resilient.cli.answers import json_option, print_json
from jenkins_resilient.cli.options import SuiteCommand, framework_options, history_option, settings_from, timeout_option
from jenkins_resilient.policy.diagnosis.explanations import DEFAULT_BUDGET
from jenkins_resilient.reports.console import WhyConsole
from jenkins_resilient.reports.diagnosis import lines
from jenkins_resilient.reports.screen import open_screen
from jenkins_resilient.runs.why.investigation import explain


@click.command("why", cls=SuiteCommand)
@click.argument("test", metavar="ID")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--budget", type=float, default=DEFAULT_BUDGET, metavar="S", help="Seconds to spend.  [default: 300]")
@click.option("--out", type=Path, metavar="PATH", help="The results to start from.  [default: jr-results]")
@history_option
@timeout_option
@framework_options
@json_option
def command(test: str, budget: float, out: Path | None, as_json: bool, **options: Any) -> None:
    """Find out by experiment why a test flakes. The paths narrow down the other tests that may be run."""
    with redirect_stdout(sys.stderr):
        console = WhyConsole()
    try:
        diagnosis = explain(settings_from(options), test, budget, out, console)
    finally:
        console.close()
    if as_json:
        print_json(diagnosis)
    else:
        open_screen().print(lines(diagnosis))
