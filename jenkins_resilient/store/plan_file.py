"""plan.json: all that the shards and the merge need, in a form that holds on another machine and has no secret."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from jenkins_resilient.errors import UsageError
from jenkins_resilient.model import MOST_ATTEMPTS, Case, Plan, Selection, Value
from jenkins_resilient.policy.shards.splitting import Shard
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.files import read_versioned
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.store.ownership import PLAN_FILE, write_ours
from jenkins_resilient.store.settings_file import load_settings

PLAN_VERSION = 1
_SELECTING = ("paths", "args", "framework", "command", "list_command", "tier", "last_failed")
_RETRYING = ("attempts", "target", "fail_on_flaky", "max_failures", "shared_environment", "vet", "repeat_time")
_FIXED = (*_SELECTING, *_RETRYING, "isolation", "timeout")
_CARRIED = (*_FIXED, "python", "history")
# No argument can hold a NUL, so a pair of them is free to enclose a variable's name; an empty name is the root folder.
_REFERENCE = re.compile("\0([^\0]*)\0")
_REPLAN = "make it again with 'jr plan'"


class PlanFile(Value, frozen=True):
    version: int
    created: float
    shards: tuple[Shard, ...]
    plan: Plan
    folder: str
    """Where the tests are run, from the folder of jr.toml."""
    settings: dict[str, str | tuple[str, ...] | bool | int | float | None]
    tree: str = ""
    """What git calls the content of the commit; empty outside a repository."""
    shared_environment: bool = False
    """The shards make only first attempts, and the merge makes the retries."""
    left_out: tuple[Case, ...] = ()
    """What the plan leaves out, so that a shard can tell it from a test that was never seen."""
    logs: dict[str, str] = {}  # noqa: RUF012
    """The logs of the plan's settled results."""
    selection: Selection | None = None
    """For the merged record."""


def _portable(name: str, text: str, root: Path, masker: Masker) -> str:
    """Refer to the workspace and to secrets by name, since each agent has its own."""
    if root != root.parent:
        text = re.sub(rf"(?<![\w./-]){re.escape(str(root))}(?![^\s/\\\"':;,])", "\0\0", text)
    kept = ""
    if name in ("paths", "python", "history"):
        # A password such as "test" may also be the name of a folder, which is no secret.
        kept = text.partition("::")[0]
        text = text[len(kept) :]
    if masker.text(text) != text:
        secrets = {value: key for key, value in os.environ.items() if masker.text(value) != value}
        pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True))) or "(?!)"
        text = re.sub(pattern, lambda found: f"\0{secrets[found[0]]}\0", text)
    if any(masker.text(piece) != piece for piece in _REFERENCE.split(text)[::2]):
        raise UsageError(
            f"'{name}' holds a part of a secret or is not UTF-8, so it cannot be written to a plan",
            "let the tests read that value from the environment",
        )
    return kept + text


def _local(text: str, root: Path) -> str:
    def value(reference: re.Match[str]) -> str:
        if reference[1] and reference[1] not in os.environ:
            raise UsageError(f"the plan's arguments hold the secret {reference[1]}, which is not set here", "set it")
        return os.environ[reference[1]] if reference[1] else str(root)

    return _REFERENCE.sub(value, text)


def carried(settings: Settings, masker: Masker) -> dict[str, Any]:
    """The settings that select and start the tests."""
    values = {}
    for name in _CARRIED:
        value = getattr(settings, name)
        if isinstance(value, tuple):
            value = tuple(_portable(name, each, settings.root, masker) for each in value)
        elif isinstance(value, str | Path):
            value = _portable(name, str(value), settings.root, masker)
        values[name] = value
    return values


def settings_for(file: PlanFile, given: Mapping[str, Any], *, to_run: bool = True) -> Settings:
    """The plan's settings on this machine. An option may repeat what the plan fixes, but not change it."""
    given = {name: value for name, value in given.items() if value not in (None, ())}
    here = load_settings(**given)
    values: dict[str, Any] = {}
    for name, value in file.settings.items():
        if name == "history" or (to_run and name in _CARRIED):
            if isinstance(value, tuple):
                value = tuple(_local(each, here.root) for each in value)
            values[name] = _local(value, here.root) if isinstance(value, str) else value
    planned = load_settings(here.root / file.folder, **values)
    for name in _FIXED:
        if name in given and getattr(here, name) != getattr(planned, name):
            raise UsageError(f"the plan fixes {name.replace('_', '-')}", "give it to 'jr plan' instead")
    return msgspec.structs.replace(planned, **{name: getattr(here, name) for name in given})


def write_plan(file: PlanFile, path: Path, out: OutputFolder) -> None:
    write_ours(path, PLAN_FILE, out.encode(file))


def read_plan(path: Path) -> PlanFile:
    file = read_versioned(path, PlanFile, PLAN_VERSION, "is no plan of jr", _REPLAN)
    planned = {case.id for case in file.plan.cases}
    assigned = [test for shard in file.shards for test in shard.tests]
    if not file.shards or set(assigned) != planned or not len(assigned) == len(planned) == len(file.plan.cases):
        raise UsageError(f"{path} is damaged: its shards do not hold each test once", _REPLAN)
    if not 1 <= file.plan.max_attempts <= MOST_ATTEMPTS:
        raise UsageError(f"{path} is damaged: it allows {file.plan.max_attempts} attempts", _REPLAN)
    return file
