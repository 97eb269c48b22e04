"""`jr quarantine`"""

import time

import click

from jenkins_resilient.cli.options import history_option, json_option, print_json, print_lines, say, warn
from jenkins_resilient.errors import ExitStatus, JrError
from jenkins_resilient.model import FindingKind
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.quarantine import problems
from jenkins_resilient.policy.history.suggestions import findings_about
from jenkins_resilient.reports.history import quarantine_lines
from jenkins_resilient.reports.summary import days_text
from jenkins_resilient.reports.wording import inline
from jenkins_resilient.settings import Settings
from jenkins_resilient.store import quarantine_file
from jenkins_resilient.store.history import load
from jenkins_resilient.store.settings_file import load_settings

_SUGGESTIONS = (FindingKind.QUARANTINE_CANDIDATE, FindingKind.RELEASE_CANDIDATE)


def _history(settings: Settings) -> History:
    """These commands only take advice from history, so they work without it."""
    try:
        return load(settings.history)
    except JrError as error:
        warn(str(error))
        return History()


def _check_known(test: str, history: History) -> None:
    if history.tests and test not in history.tests:
        name = test.rpartition("::")[2]
        near = next((known for known in history.tests if test in known or known.endswith(f"::{name}")), None)
        hint = f"did you mean {near}?" if near else "an entry matches only the whole id, as jr prints it"
        warn(f"history knows no test {test}; {hint}")
    elif test in history.tests and history.tests[test].regressed:
        warn(f"{test} has regressed, so its quarantine may hide a real bug")


@click.group("quarantine")
def quarantine_command() -> None:
    """Keep a few flaky tests from gating, for a few days."""


@quarantine_command.command()
@click.argument("test", metavar="ID")
@click.option("--reason", required=True, metavar="TEXT", help="Why, and where the fix is tracked.")
def add(test: str, reason: str) -> None:
    """Put a test in quarantine. It still runs and is reported."""
    settings = load_settings()
    entry = quarantine_file.add(settings, test, reason, time.time())
    say(f"quarantined {entry.id}, {days_text(entry)}; commit {settings.quarantine_file.name}")
    _check_known(entry.id, _history(settings))


@quarantine_command.command()
@click.argument("test", metavar="ID")
def remove(test: str) -> None:
    """Release a test, so that it gates again."""
    settings = load_settings()
    quarantine_file.remove(settings, test, time.time())
    say(f"released {test}; commit {settings.quarantine_file.name}")


@quarantine_command.command("list")
@history_option
@json_option
def list_(history: str | None, as_json: bool) -> int:
    """Show the quarantine, and the tests that history suggests adding or releasing."""
    settings, now = load_settings(history=history), time.time()
    entries, suite = quarantine_file.read_quarantine(settings, now), _history(settings).suite
    findings = findings_about(suite, entries, settings.attempts, settings.fail_on_flaky)
    suggestions = [each for each in findings if each.kind in _SUGGESTIONS]
    if as_json:
        print_json({"limit": settings.quarantine_limit, "tests": entries, "suggestions": suggestions})
    else:
        print_lines(quarantine_lines(entries, settings.quarantine_limit, suggestions))
    broken = problems(entries, quarantine_file.day_of(now), settings.quarantine_limit)
    for problem in broken:
        click.echo(inline(f"jr: error: {problem.message}; {problem.remedy}"), err=True)
    return ExitStatus.RED if broken else ExitStatus.GREEN
