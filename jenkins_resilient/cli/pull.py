"""`jr history pull`."""

import os
import posixpath
from collections.abc import Sequence
from typing import Any

import click

from jenkins_resilient.cli.connecting import ca_option, connect, current_job, say
from jenkins_resilient.cli.options import history_option
from jenkins_resilient.errors import JrError, UsageError
from jenkins_resilient.jenkins.names import full_name, sibling
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.settings_file import load_settings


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
@ca_option
def command(
    job: str | None, artifact: str, fallbacks: Sequence[str], shared: Sequence[str], optional: bool, **options: Any
) -> None:
    """Add the history that earlier Jenkins builds archived, or seed it from their test reports.

    A job that has none falls back on the branch in CHANGE_TARGET, and then on each --fallback-job.
    """
    settings, artifact = load_settings(None, **options), _artifact_path(artifact)
    try:
        _pull(settings, job, artifact, fallbacks, shared)
    except JrError as error:
        if not optional:
            raise
        say(Masker(os.environ).text(f"no history was pulled: {error}"))


def _pull(settings: Settings, job: str | None, artifact: str, fallbacks: Sequence[str], shared: Sequence[str]) -> None:
    own = connect(settings, current_job(job))
    from jenkins_resilient.jenkins.client import JobClient
    from jenkins_resilient.jenkins.pulling import Puller

    def others(names: Sequence[str]) -> list[JobClient]:
        return [JobClient(own.connection, name) for name in dict.fromkeys(map(full_name, names)) if name != own.name]

    if target := os.environ.get("CHANGE_TARGET"):
        fallbacks = [sibling(own.name, target), *fallbacks]
    Puller(settings.history, artifact, settings.nightly_streak, say).pull(own, others(fallbacks), others(shared))
