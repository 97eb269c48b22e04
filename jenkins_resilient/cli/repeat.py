"""`jr run --repeat`."""

from typing import Any

from jenkins_resilient.cli.options import settings_from
from jenkins_resilient.errors import UsageError
from jenkins_resilient.reports.closing import closing
from jenkins_resilient.reports.diagnosis import passed_repeats
from jenkins_resilient.reports.experiments import RepeatConsole
from jenkins_resilient.reports.screen import open_screen
from jenkins_resilient.runs.repeat import repeat_suite

_AT_ODDS = ("plan", "shard", "attempts", "target", "tier", "max_failures")


def repeat_command(rounds: int | None, busy: bool, options: dict[str, Any]) -> int:
    if rounds is None:
        raise UsageError("--busy goes with --repeat", "give both, as in: jr run ID --repeat 20 --busy")
    if name := next((name for name in _AT_ODDS if options.get(name) is not None), None):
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
