"""Every option of a run. `store.settings_file` reads them from jr.toml and from the caller."""

from pathlib import Path
from typing import Literal

import msgspec

from jenkins_resilient.model import DEFAULT_REPEAT_TIME, DEFAULT_TIMEOUT, Isolation, Rule, Tier

FILE_NAME = "jr.toml"


class Settings(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    """The reference in docs/settings.md explains each. Every `Path` is absolute."""

    cwd: Path
    """Where the tests are run, and what `paths` are relative to."""
    root: Path
    """The folder of jr.toml, or else `cwd`."""
    out: Path
    history: Path
    quarantine_file: Path
    junit: Path | None = None
    paths: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    jobs: int | Literal["auto"] | None = None
    attempts: int | None = None
    target: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    abort_timeout: float = 3.0
    isolation: Isolation = Isolation.AUTO
    fail_on_flaky: bool = False
    max_failures: int | None = None
    last_failed: bool = False
    shared_environment: bool = False
    vet: bool = False
    repeat_time: float = DEFAULT_REPEAT_TIME
    secrets: tuple[str, ...] = ()
    keep_tmp_path: bool = False
    tier: Tier = Tier.NIGHTLY
    nightly_streak: int = 50
    quarantine_limit: int = 8
    quarantine_days: int = 7
    framework: str | None = None
    python: str | None = None
    command: str | None = None
    list_command: str | None = None
    setup: str | None = None
    teardown: str | None = None
    worker_job: str | None = None
    queue_timeout: float = 1800.0
    ca_file: Path | None = None
    rule: tuple[Rule, ...] = ()
