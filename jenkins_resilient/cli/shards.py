"""`jr plan` and `jr merge`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from jenkins_resilient.cli.options import (
    SuiteCommand,
    jobs_option,
    output_options,
    print_lines,
    report_url_option,
    selection_options,
    settings_from,
)
from jenkins_resilient.errors import ExitStatus, UsageError
from jenkins_resilient.model import Verdict
from jenkins_resilient.reports.console import Console
from jenkins_resilient.reports.wording import counted, duration, first_line, inline, who_leaves_out
from jenkins_resilient.runs.merge import merge_shards
from jenkins_resilient.runs.shards import make_plan
from jenkins_resilient.store.ownership import COUNT_FILE, PLAN_FILE, check_replaceable, write_ours
from jenkins_resilient.store.plan_file import PlanFile, read_plan, settings_for

_MOST_LISTED = 20  # Of shards, and of warnings; more would push the first line off a screen.
_SECONDS_IN = {"": 1, "s": 1, "min": 60, "h": 3600}


def _seconds(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *(s|min|h|)", text.strip().lower())
    if not found or not float(found[1]):
        raise UsageError(f"--within is {text!r}", "give a time above zero, as in '90 s', '5 min' or '1.5 h'")
    return float(found[1]) * _SECONDS_IN[found[2]]


def _lines(file: PlanFile, output: Path) -> Iterator[str]:
    plan = file.plan
    noun = "job" if any(case.container for case in plan.cases) else "test"
    left_out = f"; {who_leaves_out(plan.last_failed)} leaves out {plan.left_out:,}" if plan.left_out else ""
    yield (
        f"Planned {counted(len(plan.cases), noun)} in {counted(len(file.shards), 'shard')}, with up to"
        f" {counted(plan.max_attempts, 'attempt')} each{left_out}: {inline(str(output))}"
    )
    for number, shard in enumerate(file.shards[:_MOST_LISTED], 1):
        expected = f", about {duration(shard.seconds)} of test time" if plan.estimates and shard.tests else ""
        yield f"  shard {number}: {counted(len(shard.tests), noun)}{expected}"
    if untimed := sum(case.id not in plan.estimates for case in plan.cases):
        basis = "the others' durations stand in" if plan.estimates else "the shards are even by count"
        yield f"note: history has no duration for {counted(untimed, noun)}, so {basis}"
    broken = [f"{result.id} could not be loaded" for result in plan.settled if result.verdict is Verdict.FAILED]
    for reason in [*(problem.message for problem in plan.problems), *broken][:_MOST_LISTED]:
        yield f"warning: the merge will not be green: {first_line(reason, 400)}"


@click.command("plan", cls=SuiteCommand)
@click.option("--shards", type=int, required=True, metavar="N", help="How many parts to split the tests into.")
@click.option("--output", type=Path, default="plan.json", show_default=True, metavar="FILE", help="The plan.")
@click.option("--within", metavar="TIME", help="Make only as many shards as history says will end in this time.")
@click.option("--count", is_flag=True, help="Make no empty shard, and write how many there are to FILE.count.")
@jobs_option
@selection_options
def plan_command(shards: int, output: Path, within: str | None, count: bool, **options: Any) -> int:
    """Split the tests into shards of equal duration, for several machines."""

    check_replaceable(output, PLAN_FILE)
    count_file = Path(f"{output}.count")
    console = Console()
    seconds = None if within is None else _seconds(within)
    file = make_plan(settings_from(options), shards, output, console, within=seconds, no_empty=count)
    if count:
        write_ours(count_file, COUNT_FILE, b"%d\n" % len(file.shards))
    print_lines(_lines(file, output))
    for notice in file.plan.notices:
        console.noticed(notice)
    # Any other trouble leaves tests worth running, and is the merge's to report.
    nothing = any(problem.status is ExitStatus.NO_TESTS for problem in file.plan.problems)
    return ExitStatus.NO_TESTS if nothing else ExitStatus.GREEN


@click.command("merge")
@click.option("--plan", type=Path, required=True, metavar="FILE", help="The plan that the shards ran.")
@click.argument("folders", nargs=-1, type=Path, metavar="DIR...")
@output_options
@report_url_option
@click.option("--history", metavar="FILE", help="The history file.  [default: the plan's]")
@click.option("--python", metavar="EXE", help="The interpreter for retries.  [default: the plan's]")
@click.option("--no-retries", is_flag=True, help="Only report, even for a plan made with --shared-environment.")
@click.option("--aborted", is_flag=True, hidden=True, help="The build was aborted, whether or not a shard noticed.")
def merge_command(
    plan: Path, folders: tuple[Path, ...], no_retries: bool, aborted: bool, report_url: str, **options: Any
) -> int:
    """Join the shards' results, prove that none is missing, and write the reports and history."""

    file, console = read_plan(plan), Console()
    retries = file.shared_environment and not no_retries
    settings = settings_for(file, options, to_run=retries)
    record = merge_shards(file, folders, settings, console, retries=retries, aborted=aborted)
    console.summarise(record, settings.out, report_url)
    return record.exit_status
