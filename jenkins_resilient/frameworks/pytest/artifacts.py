"""The files of a pytest attempt, from the folders that its process has named."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from jenkins_resilient.model import Attempt
from jenkins_resilient.store.artifacts.offers import Offer, offers_in
from jenkins_resilient.worker.plugin.messages import Source


def offers(own: str, sources: Sequence[Source], attempt: Attempt) -> Iterator[Offer]:
    """What the test meant to keep comes first, so that a limit strikes `tmp_path`."""
    if own:
        yield from offers_in(Path(own))
    for source in sorted(sources, key=lambda source: source["if_failed"]):
        if attempt.failed or not source["if_failed"]:
            yield from offers_in(Path(source["folder"]), source["name"], source["since"])
