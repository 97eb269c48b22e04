"""Any command: each path, or each line that a listing command prints, is a job."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.errors import UsageError
from jenkins_resilient.frameworks.adapter import (
    Adapter,
    Address,
    Command,
    Ended,
    Event,
    Tools,
    Work,
    fingerprint,
    unloadable,
)
from jenkins_resilient.frameworks.command import report
from jenkins_resilient.frameworks.command.template import CommandTemplate, split
from jenkins_resilient.model import Case, Discovery, Outcome
from jenkins_resilient.store.files import MEGABYTE, excerpt, read_text, relative

_REPORT = "junit.xml"
_MOST_LISTING_MEGABYTES = 64  # About a million jobs. More is no list of tests.
_LONGEST_JOB = 32_000  # Windows limits a whole command line to about this.


class AnyCommand(Adapter):
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._settings = settings = tools.settings
        if settings.command is None:
            raise UsageError("the command framework has no command", "give one, as in --command 'rspec {}'")
        self._template = CommandTemplate([*split(settings.command, "--command", tools), *settings.args])
        self._begun: set[Path] = set()

    def discover(self) -> Discovery:
        if self._settings.paths:
            jobs = list(self._expanded())
        elif self._settings.list_command is not None:
            listing = self._tools.scratch / "listing"
            argv = split(self._settings.list_command, "--list-command", self._tools)
            ended = self._tools.run(Command(tuple(argv), self._settings.cwd), listing)
            if ended.status or ended.timed_out:
                # What it printed before it failed may be a part of the suite, so none of it is run.
                said = excerpt(ended.output, MEGABYTE) or excerpt(listing, MEGABYTE)
                message = f"the listing command exited with status {ended.status}"
                return Discovery((), (unloadable(Case("list-command"), message, said),))
            try:
                lines = re.split(r"[\r\n]+", read_text(listing, _MOST_LISTING_MEGABYTES))
            except UsageError as error:
                message = error.message.replace(str(listing), "the output of --list-command")
                raise UsageError(message, "have it print one job a line, in UTF-8") from error
            jobs = [line if os.path.exists(os.path.join(self._settings.cwd, line)) else line.strip() for line in lines]
        else:
            raise UsageError("there are no jobs for the command", "give paths, or --list-command")
        cases = (self._case(job) for job in jobs if job.strip())
        return Discovery(tuple({case.id: case for case in cases}.values()))

    def _expanded(self) -> Iterator[str]:
        """No shell has expanded the patterns in jr.toml."""
        cwd = self._settings.cwd
        for path in self._settings.paths:
            if os.path.lexists(cwd / path) or not ("*" in path or "?" in path):
                yield path
            elif matches := sorted(glob.glob(path, root_dir=cwd, recursive=True)):
                yield from matches
            else:
                raise UsageError(f"no file matches {path}", "check the pattern")

    def _case(self, job: str) -> Case:
        if "\0" in job or len(job) > _LONGEST_JOB:
            remedy = f"give one job a line, of at most {_LONGEST_JOB:,} characters and without NUL"
            raise UsageError(f"the job that starts with {job[:40]!r} cannot be an argument", remedy)
        name, source, path = job, "", os.path.join(self._settings.cwd, job)
        if os.path.exists(path):
            name = relative(path, self._settings.root).replace(os.sep, "/")
            job = os.path.join(os.curdir, job) if job.startswith("-") else job
            source = fingerprint(path)
        elif job.startswith("-") and self._template.misreads_dashes:
            raise UsageError(f"the job '{job}' would be read as an option", "put -- before {} in --command")
        name = name.encode(errors="backslashreplace").decode()
        return Case(name, selector=job, source=source, container=self._template.reports)

    def command(self, work: Work) -> Command:
        (job,) = work.wanted
        return Command(self._template.fill(job, str(work.folder / _REPORT)), self._settings.cwd)

    def transcribe(self, work: Work, ended: Ended | None) -> Iterator[Event]:
        (job,) = work.wanted
        if work.folder not in self._begun:
            self._begun.add(work.folder)
            yield Event("open" if self._template.reports else "start", job)
        if ended is None:
            return
        self._begun.remove(work.folder)
        died = ended.status < 0 or ended.timed_out
        if self._template.reports:
            yield from report.events(job, work.folder / _REPORT, ended.status, died=died)
        elif not died:
            yield _ending(job, ended)
        if not died:
            yield from (Event("close", job, seconds=ended.seconds), Event("done"))

    def name(self, holder: Case, event: Event) -> Case:
        case = super().name(holder, event)
        # Many tools name the class after the file, which the id has already.
        plain = event.title and (event.classname == event.title or _letters(event.classname) in _letters(holder.id))
        return replace(case, id=f"{holder.id}::{event.title}") if plain else case

    def path(self, case: Case) -> str:
        return Address.of(case).unit

    def reproduce(self, case: Case) -> Sequence[str]:
        place = relative(self._settings.out / "reproduced.xml", self._settings.cwd)
        return self._template.fill(Address.of(case).unit, place)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).lower()


def _ending(job: str, ended: Ended) -> Event:
    """Without a report, the exit status decides."""
    if not ended.status:
        return Event("end", job, outcome=Outcome.PASSED, seconds=ended.seconds)
    last_line = excerpt(ended.output, MEGABYTE).strip().rpartition("\n")[2]
    message = f"the command exited with status {ended.status}" + (last_line and f": {last_line}")
    return Event("end", job, seconds=ended.seconds, message=message)


create = AnyCommand
