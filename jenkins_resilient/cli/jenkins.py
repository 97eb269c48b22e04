"""The commands that speak to Jenkins: `jr jenkins` and `jr history pull`."""

import os
import posixpath
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from jenkins_resilient.cli.options import (
    SuiteCommand,
    history_option,
    output_options,
    report_url_option,
    say,
    selection_options,
    settings_from,
)
from jenkins_resilient.cli.step import step_command
from jenkins_resilient.errors import JrError, UsageError
from jenkins_resilient.jenkins.access import full_name, sibling, take_access
from jenkins_resilient.reports.summary import one_line
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.git import repository_url
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import read_results
from jenkins_resilient.store.settings_file import DEFAULT_OUT, load_settings

if TYPE_CHECKING:
    from jenkins_resilient.jenkins.client import JobClient

_ca_option = click.option("--ca-file", metavar="FILE", help="Also trust the certificate authorities in this PEM file.")


def _current_job(given: str | None) -> str:
    if name := given or os.environ.get("JOB_NAME"):
        return name
    raise UsageError("no job is named, and JOB_NAME is not set", "give --job")


def _connect(settings: Settings, job: str) -> "JobClient":
    """From here on, the token is no longer in the environment."""
    access = take_access(os.environ)
    from jenkins_resilient.jenkins.client import JobClient
    from jenkins_resilient.jenkins.connection import Connection

    return JobClient(Connection(access, settings.ca_file), job)


@click.group("jenkins")
def jenkins_command() -> None:
    """Run each test as its own Jenkins build, or describe a build.

    Jenkins is reached through JENKINS_URL, JENKINS_USER_ID and JENKINS_API_TOKEN.
    """


@jenkins_command.command("create-job")
@click.argument("job")
@click.option("--repository", metavar="URL", help="Where agents fetch from.  [default: the URL of origin]")
@click.option("--credentials-id", default="", metavar="ID", help="Check out with the Git plugin and this credential.")
@click.option("--label", default="", metavar="EXPRESSION", help="Which agents run the tests.  [default: any]")
@click.option("--setup", default="", metavar="SCRIPT", help="Shell commands that each build runs after its checkout.")
@click.option("--dry-run", is_flag=True, help="Print the XML of a new job, and leave Jenkins alone.")
@_ca_option
def create_job(job: str, repository: str | None, dry_run: bool, ca_file: str | None, **options: str) -> None:
    """Create the worker job, or update one that this command created."""
    from jenkins_resilient.jenkins.worker_job import Blueprint, install, job_xml

    settings, name = load_settings(ca_file=ca_file), full_name(job)
    blueprint = Blueprint(repository_url(settings.cwd, repository), **options)
    if dry_run:
        click.echo(job_xml(blueprint), nl=False)
        return
    client = _connect(settings, name)
    created = client.connection.persist(lambda: install(client, blueprint))
    click.echo(f"{'created' if created else 'updated'} {client.url()}")


@jenkins_command.command(cls=SuiteCommand)
@click.option("--job", "worker_job", metavar="JOB", help="The worker job.  [default: worker-job in jr.toml]")
@selection_options
@click.option("-j", "--jobs", type=int, metavar="N", help="Builds queued or running at once.  [default: 20]")
@click.option(
    "--queue-timeout", type=float, metavar="S", help="The wait for an executor or a restart.  [default: 1800]"
)
@_ca_option
@output_options
@report_url_option
def run(report_url: str, **options: Any) -> int:
    """Run each attempt of each test as a build of the worker job, at the commit that is checked out."""
    settings = settings_from(options)
    if not settings.worker_job:
        raise UsageError("no worker job is named", "give --job, after making one with 'jr jenkins create-job JOB'")
    client = _connect(settings, settings.worker_job)
    from jenkins_resilient.reports.console import Console
    from jenkins_resilient.runs.on_jenkins import run_builds

    console = Console()
    record = run_builds(settings, client, console)
    console.summarise(record, settings.out, report_url)
    return record.exit_status


@jenkins_command.command(hidden=True)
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


@jenkins_command.command()
@click.option("--out", metavar="DIR", help="The folder of the finished run.  [default: jr-results]")
@click.option("--job", metavar="JOB", help="[default: JOB_NAME]")
@click.option("--build", type=click.IntRange(1), metavar="N", help="[default: BUILD_NUMBER]")
@click.option("--name", metavar="TEXT", help="Tells one run's line from another's.  [default: from --out]")
@_ca_option
def publish(job: str | None, build: int | None, name: str | None, **options: Any) -> None:
    """Put a finished run's summary into a build's description, keeping all other text."""

    settings, target, number = load_settings(**options), _current_job(job), _build_number(job, build)
    summary = one_line(read_results(settings.out))
    if name is None:
        name = "" if settings.out.name == DEFAULT_OUT else settings.out.name
    client = _connect(settings, target)
    client.publish(number, name, summary)
    click.echo(f"{client.url(number)}: {summary}")


def _artifact_path(given: str) -> str:
    path = posixpath.normpath(given.replace("\\", "/"))
    if path.split("/")[0] in ("", ".", "..") or {"*", "?"} & set(path) or not path.isprintable():
        raise UsageError(f"--artifact is {given!r}", "give one file's path relative to the workspace, as archived")
    return path


@click.command("pull")
@history_option
@click.option("--job", metavar="JOB", help="The job whose builds hold the history.  [default: JOB_NAME]")
@click.option("--artifact", metavar="PATH", default=".jr/history.db", show_default=True, help="Its archived path.")
@click.option("--fallback-job", "fallbacks", metavar="JOB", multiple=True, help="Where a new job starts from.")
@click.option("--shared-job", "shared", metavar="JOB", multiple=True, help="A job whose history is always added.")
@click.option("--optional", is_flag=True, help="If Jenkins refuses or does not answer, say so and go on without.")
@_ca_option
def pull_command(
    job: str | None, artifact: str, fallbacks: Sequence[str], shared: Sequence[str], optional: bool, **options: Any
) -> None:
    """Add the history that earlier Jenkins builds archived, or seed it from their test reports.

    A job that has none falls back on the branch in CHANGE_TARGET, and then on each --fallback-job.
    """
    from jenkins_resilient.jenkins.pulling import Puller

    settings, artifact = load_settings(**options), _artifact_path(artifact)
    try:
        own = _connect(settings, _current_job(job))
        if target := os.environ.get("CHANGE_TARGET"):
            fallbacks = [sibling(own.name, target), *fallbacks]
        Puller(settings.history, artifact, settings.nightly_streak, say).pull(own, fallbacks, shared)
    except JrError as error:
        if not optional:
            raise
        say(Masker(os.environ).text(f"no history was pulled: {error}"))


jenkins_command.add_command(step_command)
