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
from jenkins_resilient.reports.console import Console
from jenkins_resilient.runs.whole import run_suite
from jenkins_resilient.store.settings_file import load_settings


@click.command("run", cls=SuiteCommand)
@selection_options
@jobs_option
@output_options
@report_url_option
@click.option("--plan", type=Path, metavar="FILE", help="Run one shard of this plan, made by 'jr plan'.")
@click.option("--shard", type=int, metavar="I", help="Which shard, from 1.")
@click.option("--repeat", type=int, metavar="N", help="Run each test exactly N times; any failure is red.")
@click.option("--busy", is_flag=True, help="With --repeat: keep every CPU busy meanwhile.")
def run_command(
    plan: Path | None, shard: int | None, repeat: int | None, busy: bool, report_url: str, **options: Any
) -> int:
    """Run each test as its own job, and retry failures."""
    if repeat is not None or busy:
        from jenkins_resilient.cli.experiments import run_repeats

        return run_repeats(repeat, busy, options | {"plan": plan, "shard": shard})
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
