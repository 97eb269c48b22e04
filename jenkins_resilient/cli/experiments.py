"""`jr why` and `jr run --repeat`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from jenkins_resilient.cli.options import (
    SuiteCommand,
    framework_options,
    history_option,
    json_option,
    print_json,
    settings_from,
    timeout_option,
)
from jenkins_resilient.errors import UsageError
from jenkins_resilient.policy.diagnosis.explanations import DEFAULT_BUDGET
from jenkins_resilient.reports.closing import closing
from jenkins_resilient.reports.console import RepeatConsole, WhyConsole
from jenkins_resilient.reports.diagnosis import lines, passed_repeats
from jenkins_resilient.reports.screen import open_screen
from jenkins_resilient.runs.repeat import repeat_suite
from jenkins_resilient.runs.why.investigation import explain

_NOT_WITH_REPEAT = ("plan", "shard", "attempts", "target", "tier", "max_failures", "vet", "repeat_time")


def run_repeats(rounds: int | None, busy: bool, options: dict[str, Any]) -> int:

    if rounds is None:
        raise UsageError("--busy goes with --repeat", "give both, as in: jr run ID --repeat 20 --busy")
    if name := next((name for name in _NOT_WITH_REPEAT if options.get(name) is not None), None):
        raise UsageError(f"--repeat does not go with --{name.replace('_', '-')}", "leave one of them out")
    if options["fail_on_flaky"] is False:
        raise UsageError("--repeat does not go with --no-fail-on-flaky", "leave one of them out")
    settings, console = settings_from(options), RepeatConsole(rounds)
    try:
        record = repeat_suite(settings, rounds, console, busy=busy)
    finally:
        console.close()
    open_screen().print([*passed_repeats(record), *closing(record, settings.out)])
    return record.exit_status


@click.command("why", cls=SuiteCommand)
@click.argument("test", metavar="ID")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--budget", type=float, default=DEFAULT_BUDGET, metavar="S", help="Seconds to spend.  [default: 300]")
@click.option("--out", type=Path, metavar="PATH", help="The results to start from.  [default: jr-results]")
@history_option
@timeout_option
@framework_options
@json_option
def why_command(test: str, budget: float, out: Path | None, as_json: bool, **options: Any) -> None:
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
