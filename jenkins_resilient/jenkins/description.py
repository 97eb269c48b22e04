"""Keeps one line of a build's description, among whatever other people and tools have written there."""

import re

from jenkins_resilient.errors import InfrastructureError
from jenkins_resilient.jenkins.client import JobClient

_MOST_WRITES = 3


def with_line(description: str, name: str, summary: str) -> str:
    """Replace the line that has this name's tag, or add one."""
    # Where an administrator allows HTML in descriptions, the name must still be text.
    name = re.sub(r"[^\w./ -]", "_", name.strip())
    tag = f"[jr {name}] " if name else "[jr] "
    ours = re.compile(rf"^{re.escape(tag)}[^\r\n]*", re.MULTILINE)
    if ours.search(description):
        return ours.sub(lambda _: tag + summary, description, count=1)
    return description + ("\n" if description and not description.endswith("\n") else "") + tag + summary


def publish(job: JobClient, number: int, name: str, summary: str) -> None:
    def settled() -> bool:
        present = job.description(number)
        wanted = with_line(present, name, summary)
        if wanted != present:
            job.describe(number, wanted)
        return wanted == present

    # Jenkins replaces a description whole, so a writer in a parallel branch may have undone ours.
    if not any(job.connection.persist(settled) for _ in range(_MOST_WRITES + 1)):
        raise InfrastructureError(f"the description of {job.url(number)} keeps changing", "publish again")
