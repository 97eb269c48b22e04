"""What goes to a worker build, as parameters, and what comes back, as one artifact.

Both ends check which options may travel, since anyone who may build can send parameters. Whatever is executed, or
could name something to execute, is taken from the commit's jr.toml.
"""

import base64
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from jenkins_resilient import __version__
from jenkins_resilient.errors import InfrastructureError, UsageError
from jenkins_resilient.events import AttemptFinished, Job
from jenkins_resilient.frameworks import traits_of
from jenkins_resilient.model import Case, Isolation, Problem, Value
from jenkins_resilient.policy.shards.measured import Measured
from jenkins_resilient.settings import Settings
from jenkins_resilient.store.artifacts.offers import NOT_DELIVERED, Offer, refusing
from jenkins_resilient.store.files import MEGABYTE, relative, replacing
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.store.settings_file import load_settings

FORMAT = 1
TICKET, COMMIT, TEST, ORDER = "JR_ATTEMPT_ID", "JR_COMMIT", "JR_TEST", "JR_ORDER"
PARAMETERS = {
    TICKET: "Unique to this attempt, so that Jenkins never takes two requests for one.",
    COMMIT: "The commit to test.",
    TEST: "The test's name, for people to read.",
    ORDER: "The test, the number of its attempt and its limits: JSON, deflated, in base64.",
}
RESULT = "jr-attempt.zip"
TROUBLE = "jr-worker: "
"""Starts the line of a build's console that says why there is no result."""
_INDEX = "result.json"
_MOST_ORDER_BYTES = 120_000  # Linux lets one environment variable hold 128 KB.
# Far above any real result, and low enough that a damaged one cannot fill the memory or the disk.
_MOST_JSON_BYTES = 64 * MEGABYTE
_MOST_LOG_BYTES = 8 << 30
MOST_RESULT_MEGABYTES = 4096
_COMMIT_IT = "in jr.toml and commit it: a build's parameters never carry a command"


class Selection(Value, frozen=True):
    """How a worker finds the tests that the controller found. Where it is silent, the commit's jr.toml speaks."""

    framework: str
    isolation: Isolation
    slots: int
    folder: str = ""
    """Where in the checkout the tests are run."""
    paths: tuple[str, ...] = ()
    filters: tuple[tuple[str, str], ...] = ()
    """The options that `Traits.filters` allows, each with its value."""


class Order(Value, frozen=True):
    format: int
    selection: Selection
    job: Job


class Result(Value, frozen=True):
    """The logs and files that its attempts name are beside it in the archive."""

    format: int
    ticket: str
    commit: str
    attempts: tuple[AttemptFinished, ...] = ()
    reason: str = ""
    """Why a test has no attempt."""
    problems: tuple[Problem, ...] = ()
    """What went wrong around the attempts, such as a failed teardown."""
    coverage: Measured | None = None


class Unreadable(Exception):
    """The artifact is not a whole result."""


class _Formatted(msgspec.Struct):
    format: int


def _for_the_worker(case: Case) -> Case:
    """The worker lists its tests itself, so their selectors, which are not masked, stay here."""
    return case if case.parent else Case(case.id, case.file, identity=case.identity)


def parameters(ticket: str, commit: str, selection: Selection, job: Job) -> dict[str, str]:
    named = tuple(replace(each, case=_for_the_worker(each.case)) for each in job.assignments)
    data = msgspec.json.encode(Order(FORMAT, selection, Job(job.id, job.slot, named, env=job.env)))
    # Jenkins expands $NAME in values, and base64 has no dollar.
    order = base64.b64encode(zlib.compress(data)).decode()
    first = job.assignments[0].case
    name = first.id if len(job.assignments) == 1 else first.file
    if len(order) > _MOST_ORDER_BYTES:
        message = f"the build for {name[:200]} needs more than the limit of {_MOST_ORDER_BYTES:,} bytes of parameters"
        raise InfrastructureError(message, "name fewer paths, or split that file")
    return {TICKET: ticket, COMMIT: commit, TEST: re.sub(r"[^\w./:\[\] -]", "_", name[:200], flags=re.A), ORDER: order}


def read_order(text: str) -> Order:
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), _MOST_JSON_BYTES)
        if msgspec.json.decode(data, type=_Formatted).format == FORMAT:
            return msgspec.json.decode(data, type=Order)
    except (ValueError, msgspec.DecodeError, zlib.error, RecursionError):
        raise UsageError(f"{ORDER} is missing or damaged", "only 'jr jenkins run' starts this job") from None
    raise UsageError(f"this agent's jr {__version__} cannot read {ORDER}", "install the same jr as the run has")


def write_result(path: Path, result: Result, out: OutputFolder) -> None:
    attempts = [each for event in result.attempts for each in (event.attempt, *(part for _, part in event.parts))]
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_INDEX, out.encode(result))
        files = {file.path for attempt in attempts for file in attempt.files}
        for name in sorted({*files, *(attempt.log for attempt in attempts)} - {""}):
            archive.write(out.path / name, name)


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, msgspec.DecodeError, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise Unreadable(str(error)) from None


class Parcel:
    """A downloaded result. Nothing in it is ever extracted under a name of its own choosing."""

    def __init__(self, file: IO[bytes]) -> None:
        with _unpacking():
            self._archive = zipfile.ZipFile(file)
            sizes = [member.file_size for member in self._archive.infolist()]
            if self._archive.getinfo(_INDEX).file_size > _MOST_JSON_BYTES or sum(sizes) > _MOST_LOG_BYTES:
                raise Unreadable("it unpacks to more than any result needs")
            data = self._archive.read(_INDEX)
            if msgspec.json.decode(data, type=_Formatted).format != FORMAT:
                raise Unreadable("another version of jr wrote it")
            self.result = msgspec.json.decode(data, type=Result)

    def offer(self, name: str) -> Offer:
        try:
            member = self._archive.getinfo(name)
        except KeyError:
            return Offer(name, 0, partial(refusing, NOT_DELIVERED))
        return Offer(name, member.file_size, lambda: b"".join(self.log(name)))

    def log(self, name: str) -> Iterator[bytes]:
        with _unpacking(), self._archive.open(name) as file:
            while chunk := file.read(MEGABYTE):
                yield chunk


def _check(selection: Selection, top: Path) -> None:
    cwd, traits = top / selection.folder, traits_of(selection.framework)
    for path in (".", *selection.paths):
        place = cwd / path.partition("::")[0]
        # A tool may read further arguments from @FILE.
        if path.startswith(("-", "@")) or "\0" in f"{place}{path}" or not place.resolve().is_relative_to(top):
            raise UsageError(f"worker builds cannot be given the path {path}", "name a path inside the checkout")
        if traits.paths_are_jobs and not ({"*", "?"} & set(path) or (cwd / path).exists()):
            raise UsageError(f"the job '{path}' is not a file of the commit", f"set paths {_COMMIT_IT}")
    for flag, expression in selection.filters:
        if flag not in traits.filters or expression.startswith(("-", "@")):
            message = f"worker builds cannot be given the argument {flag} {expression}".strip()
            travel = f"only {traits.title}'s {' and '.join(traits.filters)} travel; " if traits.filters else ""
            raise UsageError(message, f"{travel}set args {_COMMIT_IT}")


def _filters(args: Sequence[str], known: Sequence[str]) -> tuple[tuple[str, str], ...]:
    words = iter(args)
    return tuple(
        (word[:2], word[2:].removeprefix("=") or next(words, "")) if word[:2] in known else (word, "") for word in words
    )


def _relative(path: str, cwd: Path) -> str:
    file, separator, rest = path.partition("::")
    return (relative(file, cwd) if os.path.isabs(file) else file).replace(os.sep, "/") + separator + rest


def selection_for(settings: Settings, framework: str, slots: int, top: Path) -> Selection:
    """Refuse what a worker could not honour, since it would silently test something else."""
    committed = load_settings(settings.cwd)
    for key in ("command", "list_command", "python"):
        if getattr(settings, key) != getattr(committed, key):
            option = key.replace("_", "-")
            raise UsageError(f"worker builds cannot be given --{option}", f"set {option} {_COMMIT_IT}")
    paths = () if settings.paths == committed.paths else tuple(_relative(path, settings.cwd) for path in settings.paths)
    filters = () if settings.args == committed.args else _filters(settings.args, traits_of(framework).filters)
    folder = settings.cwd.resolve().relative_to(top).as_posix()
    selection = Selection(framework, settings.isolation, slots, folder, paths, filters)
    _check(selection, top)
    return selection


def worker_settings(selection: Selection, top: Path, out: Path) -> Settings:
    _check(selection, top)
    options: dict[str, Any] = {
        "framework": selection.framework,
        "isolation": selection.isolation,
        "jobs": selection.slots,
        "paths": selection.paths,
        "last_failed": False,
        "args": tuple(word for pair in selection.filters for word in pair),
    }
    return load_settings((top / selection.folder).resolve(), out=out, **options)
