"""Finds where a command would put its reports, in arguments that click may yet refuse."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise, takewhile
from pathlib import Path


def _last_value(option: str, words: Sequence[str]) -> str | None:
    found = None
    for before, word in pairwise(["", *words]):
        if before == option:
            found = word
        elif word.startswith(f"{option}="):
            found = word.partition("=")[2]
    return found


def _keep_shard(folder: Path) -> None:
    from jenkins_resilient.runs.merge import keep_shard

    keep_shard(folder)


def guarding_reports(arguments: Sequence[str]) -> AbstractContextManager[None]:
    """For the commands that write reports: if one fails, no earlier report stays in their place."""
    words = list(takewhile(lambda word: word != "--", arguments))
    names = [word for word in words if not word.startswith("-")]
    if names[:1] not in (["run"], ["merge"]) and names[:2] != ["jenkins", "run"]:
        return nullcontext()
    from jenkins_resilient.store.stale_reports import withdrawing_on_failure

    rescue = _keep_shard if names[0] == "merge" else None
    return withdrawing_on_failure(Path.cwd(), _last_value("--out", words), _last_value("--junit", words), rescue)
