"""`jr jenkins`."""

import os
from typing import Any

import click

from jenkins_resilient.cli import step
from jenkins_resilient.cli.connecting import ca_option, connect, current_job
from jenkins_resilient.cli.options import (
    SuiteCommand,
    output_options,
    report_url_option,
    selection_options,
    settings_from,
)
from jenkins_resilient.errors import UsageError
from jenkins_resilient.jenkins.names import full_name
from jenkins_resilient.store.settings_file import DEFAULT_OUT, load_settings


@click.group("jenkins")
def command() -> None:
    """Run each test as its own Jenkins build, or describe a build.

    Jenkins is reached through JENKINS_URL, JENKINS_USER_ID and JENKINS_API_TOKEN.
    """


@command.command("create-job")
@click.argument("job")
@click.option("--repository", metavar="URL", help="Where agents fetch from.  [default: the URL of origin]")
@click.option("--credentials-id", default="", metavar="ID", help="Check out with the Git plugin and this credential.")
@click.option("--label", default="", metavar="EXPRESSION", help="Which agents run the tests.  [default: any]")
@click.option("--setup", default="", metavar="SCRIPT", help="Shell commands that each build runs after its checkout.")
@click.option("--dry-run", is_flag=True, help="Print the XML of a new job, and leave Jenkins alone.")
@ca_option
def create_job(job: str, repository: str | None, dry_run: bool, ca_file: str | None, **options: str) -> None:
    """Create the worker job, or update one that this command created."""
    from jenkins_resilient.jenkins.worker_job import Blueprint, install, job_xml
    from jenkins_resilient.store.git import repository_url

    settings, name = load_settings(ca_file=ca_file), full_name(job)
    blueprint = Blueprint(repository_url(settings.cwd, repository), **options)
    if dry_run:
        click.echo(job_xml(blueprint), nl=False)
        return
    client = connect(settings, name)
    created = client.connection.persist(lambda: install(client, blueprint))
    click.echo(f"{'created' if created else 'updated'} {client.url()}")


@command.command(cls=SuiteCommand)
@click.option("--job", "worker_job", metavar="JOB", help="The worker job.  [default: worker-job in jr.toml]")
@selection_options
@click.option("-j", "--jobs", type=int, metavar="N", help="Builds queued or running at once.  [default: 20]")
@click.option(
    "--queue-timeout", type=float, metavar="S", help="The wait for an executor or a restart.  [default: 1800]"
)
@ca_option
@output_options
@report_url_option
def run(report_url: str, **options: Any) -> int:
    """Run each attempt of each test as a build of the worker job, at the commit that is checked out."""
    settings = settings_from(options)
    if not settings.worker_job:
        raise UsageError("no worker job is named", "give --job, after making one with 'jr jenkins create-job JOB'")
    client = connect(settings, settings.worker_job)
    from jenkins_resilient.reports.console import Console
    from jenkins_resilient.runs.on_jenkins import run_builds

    console = Console()
    record = run_builds(settings, client, console)
    console.summarise(record, settings.out, report_url)
    return record.exit_status


@command.command(hidden=True)
def worker() -> int:
    """What a build of the worker job runs."""
    from jenkins_resilient.runs.worker_build import work

    return work(click.echo)


def _build_number(job: str | None, build: int | None) -> int:
    if build:
        return build
    current = os.environ.get("BUILD_NUMBER", "").strip()
    if not current.isdecimal() or (job and full_name(job) != os.environ.get("JOB_NAME")):
        raise UsageError("no build is named, and this is not a build of that job", "give --build")
    return int(current)


@command.command()
@click.option("--out", metavar="DIR", help="The folder of the finished run.  [default: jr-results]")
@click.option("--job", metavar="JOB", help="[default: JOB_NAME]")
@click.option("--build", type=click.IntRange(1), metavar="N", help="[default: BUILD_NUMBER]")
@click.option("--name", metavar="TEXT", help="Tells one run's line from another's.  [default: from --out]")
@ca_option
def publish(job: str | None, build: int | None, name: str | None, **options: Any) -> None:
    """Put a finished run's summary into a build's description, keeping all other text."""
    from jenkins_resilient.jenkins import description
    from jenkins_resilient.reports.summary import one_line
    from jenkins_resilient.store.outputs import read_results

    settings, target, number = load_settings(**options), current_job(job), _build_number(job, build)
    summary = one_line(read_results(settings.out))
    if name is None:
        name = "" if settings.out.name == DEFAULT_OUT else settings.out.name
    client = connect(settings, target)
    description.publish(client, number, name, summary)
    click.echo(f"{client.url(number)}: {summary}")


command.add_command(step.command)
