"""Where an attempt's evidence is, and bounded pieces of it."""

import re
from pathlib import Path

from jenkins_resilient.model import Attempt, Outcome
from jenkins_resilient.reports.wording import uncoloured
from jenkins_resilient.store.artifacts.written import is_artifact
from jenkins_resilient.store.clipping import clip
from jenkins_resilient.store.files import excerpt


def log_name(attempt: Attempt) -> str:
    """A merged record comes from other machines, so a path that could leave the output folder is ignored."""
    return attempt.log if re.fullmatch(r"([\w-][\w.-]*/)*[\w.-]+", attempt.log) else ""


def files_folder(attempt: Attempt) -> str:
    return next(("/".join(file.path.split("/")[:2]) for file in attempt.files if is_artifact(file.path)), "")


def build_url(attempt: Attempt) -> str:
    return attempt.url if re.fullmatch(r"(?i)https?://[!-~]{1,1000}", attempt.url) else ""


def stack(attempt: Attempt) -> str:
    return attempt.detail or attempt.message


def _before(text: str, last: str) -> str:
    before, found, _ = text.rpartition(last)
    return before if found else text


def output(out: Path, attempt: Attempt, most_bytes: int) -> str:
    """The start and the end of what an attempt printed, without the stack with which a failure's log ends."""
    if not log_name(attempt):
        return ""
    if not attempt.failed:
        return excerpt(out / attempt.log, most_bytes)
    text = excerpt(out / attempt.log, most_bytes + 2 * len(attempt.detail + attempt.message))
    start = uncoloured(stack(attempt)).partition("\n[...]\n")[0]
    text = _before(text, f"\n{start}") if start else text
    if start and attempt.outcome is not Outcome.FAILED:
        # A dying process also prints its stack, which would push its last words out of sight.
        text = _before(text, start.partition("\n")[0] + "\n")
    text = clip(text, most_bytes, gap="\n[... the log has the rest ...]\n", head_share=1 / 4)
    # For a plain command, the stack is no more than its output.
    return "" if text.strip() in uncoloured(stack(attempt)) else text


def full_stack(attempt: Attempt) -> str:
    """With the message first where the stack lacks it, as that of a crash or a hang does."""
    told = attempt.message.strip().partition("\n")[0] in stack(attempt)
    return stack(attempt) if told else f"{attempt.message}\n\n{attempt.detail}"
