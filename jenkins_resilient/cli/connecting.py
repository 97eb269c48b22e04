"""What the commands that speak to Jenkins share."""

import os
from typing import TYPE_CHECKING

import click

from jenkins_resilient.errors import UsageError
from jenkins_resilient.jenkins.access import take_access
from jenkins_resilient.reports.wording import inline
from jenkins_resilient.settings import Settings

if TYPE_CHECKING:
    from jenkins_resilient.jenkins.client import JobClient

ca_option = click.option("--ca-file", metavar="FILE", help="Also trust the certificate authorities in this PEM file.")


def say(text: str) -> None:
    """Print one line, whatever the names in it hold."""
    click.echo(inline(text))


def current_job(given: str | None) -> str:
    if name := given or os.environ.get("JOB_NAME"):
        return name
    raise UsageError("no job is named, and JOB_NAME is not set", "give --job")


def connect(settings: Settings, job: str) -> "JobClient":
    """From here on, the token is no longer in the environment."""
    access = take_access(os.environ)
    from jenkins_resilient.jenkins.client import JobClient
    from jenkins_resilient.jenkins.connection import Connection

    return JobClient(Connection(access, settings.ca_file), job)
