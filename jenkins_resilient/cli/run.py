"""`jr run`."""

from pathlib import Path
from typing import Any

import click

from jenkins_resilient.cli.options import (
    SuiteCommand,
    jobs_option,
    output_options,
    report_url_option,
    selection_options,
    settings_from,
)
from jenkins_resilient.errors import UsageError
from jenkins_resilient.reports.closing import closing
from jenkins_resilient.reports.console import Console
from jenkins_resilient.reports.screen import open_screen
from jenkins_resilient.runs.whole import run_suite
from jenkins_resilient.store.settings_file import load_settings

_NOT_WITH_REPEAT = ("plan", "shard", "attempts", "target", "tier", "max_failures", "vet", "repeat_time")


def _repeat(rounds: int | None, busy: bool, options: dict[str, Any]) -> int:
    from jenkins_resilient.reports.console import RepeatConsole
    from jenkins_resilient.reports.diagnosis import passed_repeats
    from jenkins_resilient.runs.repeat import repeat_suite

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


@click.command("run", cls=SuiteCommand)
@selection_options
@jobs_option
@output_options
@report_url_option
@click.option("--plan", type=Path, metavar="FILE", help="Run one shard of this plan, made by 'jr plan'.")
@click.option("--shard", type=int, metavar="I", help="Which shard, from 1.")
@click.option("--repeat", type=int, metavar="N", help="Run each test exactly N times; any failure is red.")
@click.option("--busy", is_flag=True, help="With --repeat: keep every CPU busy meanwhile.")
def command(
    plan: Path | None, shard: int | None, repeat: int | None, busy: bool, report_url: str, **options: Any
) -> int:
    """Run each test as its own job, and retry failures."""
    if repeat is not None or busy:
        return _repeat(repeat, busy, options | {"plan": plan, "shard": shard})
    console = Console("" if shard is None else f"shard {shard}")
    if plan is None and shard is None:
        settings = settings_from(options)
        record = run_suite(settings, console)
    elif plan is None or shard is None:
        raise UsageError("--plan and --shard go together", "give both, as in: jr run --plan plan.json --shard 1")
    else:
        from jenkins_resilient.runs.shards import run_shard
        from jenkins_resilient.store.plan_file import read_plan, settings_for

        file = read_plan(plan)
        args = settings_from(options).args
        # Those of jr.toml are not this command's to insist on: the plan may have been given others.
        settings = settings_for(file, options if args == load_settings().args else options | {"args": args})
        if file.shared_environment:
            console.noticed("this shard makes first attempts only; 'jr merge' retries what fails, and has the verdict")
        record = run_shard(file, shard, settings, console)
    console.summarise(record, settings.out, report_url)
    return record.exit_status
