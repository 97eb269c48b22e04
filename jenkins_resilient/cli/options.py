"""The options that commands share, and how they print answers. A setting's option is named as in jr.toml."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click
import msgspec

from jenkins_resilient.frameworks.traits import built_in
from jenkins_resilient.model import Isolation, Tier
from jenkins_resilient.reports.wording import inline
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.settings_file import load_settings

Callback = TypeVar("Callback", bound=Callable[..., Any])
_FRAMEWORK_ARGS = "jr.args"


class SuiteCommand(click.Command):
    """Keeps what follows `--` apart from the paths, for the framework."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_FRAMEWORK_ARGS] = tuple(args[split + 1 :])
        try:
            return super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            hint = "Options for the framework go after '--', as in: jr run tests -- -k login."
            raise click.UsageError(f"{error.format_message()} {hint}", ctx) from error

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- FRAMEWORK ARGS]"]


def _all_of(*decorators: Callable[[Any], Any]) -> Callable[[Callback], Callback]:
    def decorate(callback: Callback) -> Callback:
        for decorator in reversed(decorators):
            callback = decorator(callback)
        return callback

    return decorate


def _choice(values: Any) -> click.Choice[str]:
    return click.Choice([str(value) for value in values], case_sensitive=False)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
history_option = click.option("--history", metavar="FILE", help="The history file.  [default: .jr/history.db]")
jobs_option = click.option(
    "-j", "--jobs", metavar="N|auto", help="Slots; auto finds them by measurement.  [default: the native tool's]"
)
output_options = _all_of(
    click.option("--out", metavar="DIR", help="The folder for reports and logs.  [default: jr-results]"),
    click.option("--junit", metavar="FILE", help="Also write the JUnit XML here."),
)
report_url_option = click.option("--report-url", default="", hidden=True, help="Where resilientTests will publish it.")
timeout_option = click.option(
    "--timeout", type=float, metavar="S", help="The full limit for one attempt.  [default: 1800]"
)
framework_options = _all_of(
    click.option("--python", metavar="EXE", help="The interpreter that has the tests' pytest."),
    click.option("--framework", metavar="NAME", help=f"One of {', '.join(built_in())}.  [default: recognised]"),
    click.option("--command", metavar="TEMPLATE", help="For the command framework: {} stands for each job."),
    click.option("--list-command", metavar="COMMAND", help="For the command framework: prints one job a line."),
)
selection_options = _all_of(
    click.argument("paths", nargs=-1, metavar="[PATH]..."),
    click.option("--attempts", type=int, metavar="K", help="Attempts for each test.  [default: max(2, ceil(ln n))]"),
    click.option("--target", metavar="P", help="Give known-flaky tests the attempts that this chance of green needs."),
    timeout_option,
    click.option("--isolation", type=_choice(Isolation), help="Which tests share a process.  [default: auto]"),
    click.option("--fail-on-flaky/--no-fail-on-flaky", default=None, help="A flaky test makes the run red."),
    click.option("--max-failures", type=int, metavar="N", help="Stop once N tests have failed for good."),
    click.option("-x", "max_failures", flag_value=1, type=int, default=None, help="The same as --max-failures 1."),
    click.option("--last-failed", is_flag=True, default=None, help="Run only the tests that failed in their last run."),
    click.option(
        "--shared-environment/--no-shared-environment",
        default=None,
        help="Every retry runs alone. Shards leave theirs to the merge.",
    ),
    click.option("--vet/--no-vet", default=None, help="Also repeat new and edited tests that pass."),
    click.option("--repeat-time", type=float, metavar="S", help="The most seconds for a run's repeats."),
    history_option,
    click.option("--tier", type=_choice(Tier), help="daily leaves out long-stable tests.  [default: nightly, all]"),
    framework_options,
)


def settings_from(options: dict[str, Any]) -> Settings:
    """The settings for the current command, from jr.toml and the options above."""
    return load_settings(**options, args=click.get_current_context().meta.get(_FRAMEWORK_ARGS))


def print_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))


def say(text: str) -> None:
    """Print one line, whatever the names in it hold."""
    click.echo(inline(text))


def warn(text: str) -> None:
    click.echo(inline(f"jr: warning: {text}"), err=True)


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))
