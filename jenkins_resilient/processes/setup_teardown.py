"""The setup and teardown commands of jr.toml, which run once for each run, and the variables that setup hands over."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from jenkins_resilient.errors import InfrastructureError, JrError, UsageError
from jenkins_resilient.processes.host import Ended, Host, Process
from jenkins_resilient.processes.slots import describe_status
from jenkins_resilient.store.files import excerpt, read_bytes
from jenkins_resilient.store.outputs import OutputFolder, file_chunks
from jenkins_resilient.worker.messages import ToKeeper
from jenkins_resilient.worker.spool import drained_size

_STATEMENT = re.compile(
    r"""
    [ \t]*(?:
        (?:export[ \t]+)?(?P<name>[A-Za-z_]\w*)=(?:
            (?P<quote>["'])(?P<in_line>.*)(?P=quote)
            | "(?P<in_double>[^"]*)" | '(?P<in_single>[^']*)'
            | (?P<bare>.*?)
        )
        | \#.*
        | (?P<other>.*?)
    )[ \t]*(?:\n|\Z)
    """,
    re.VERBOSE,
)
_NO_TEXT = re.compile("[\0\udc80-\udcff]")
_MOST_TEARDOWNS = 3  # Each SIGTERM of an abort may strike one, and there must be an end.
_MOST_LINES_NAMED = 10
_MOST_LEFTOVERS = 200  # Each adds to the time that masking takes.


@dataclass
class Handed:
    variables: dict[str, str] = field(default_factory=dict)
    bad_lines: list[int] = field(default_factory=list)
    leftovers: list[tuple[str, str]] = field(default_factory=list)
    """Each bad line with the variable before it. It may be the rest of that value, and is as secret as that is."""


def parse(data: bytes) -> Handed:
    """Read NAME=value lines. A value in quotes may span lines, and nothing is expanded or escaped."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    handed, latest, number = Handed(), "", 1
    for found in _STATEMENT.finditer(text):
        if _NO_TEXT.search(found[0]):
            handed.bad_lines.append(number)
        elif found["other"]:
            handed.bad_lines.append(number)
            handed.leftovers.append((latest, found["other"]))
        elif found["name"]:
            latest = found["name"]
            handed.variables[latest] = "".join(filter(None, found.group("in_line", "in_double", "in_single", "bare")))
        number += found[0].count("\n")
    return handed


def _save_log(name: str, output: Path, out: OutputFolder) -> str:
    return out.save_log(name, 1, file_chunks(output))[0] if drained_size(output) else ""


def _check(name: str, ended: Ended, out: OutputFolder, log: str) -> None:
    if ended.status or ended.timed_out:
        ending = "did not end in time" if ended.timed_out else describe_status(ended.status)
        said = excerpt(out.path / log, 2000).strip() if log else ""
        remedy = f"correct {name} in jr.toml" + (log and f"; its output is in {out.path / log}")
        raise InfrastructureError(f"the {name} command {ending}\n{said}".strip(), remedy)


def _take_variables(host: Host, out: OutputFolder, file: Path) -> UsageError | None:
    """Take all that can be read, and return what is wrong with the rest."""
    try:
        handed = parse(read_bytes(file, 1))
    except UsageError as error:
        return UsageError(error.message.replace(str(file), "$JR_ENV"), "have setup append NAME=value lines to it")
    host.environment |= handed.variables
    out.masker.add(handed.variables)
    for name, text in handed.leftovers[:_MOST_LEFTOVERS]:
        out.masker.add({name: text})
    if not handed.bad_lines:
        return None
    first, *others = handed.bad_lines[:_MOST_LINES_NAMED]
    also = f" (nor is line {', '.join(map(str, others))})" if others else ""
    return UsageError(
        f"line {first} of what setup wrote to $JR_ENV is not NAME=value in UTF-8{also}",
        "write one variable to a line, and put a value of several lines in quotes",
    )


def _set_up(host: Host, out: OutputFolder, command: str) -> None:
    handed, output = host.path("env"), host.path("output")
    handed.touch()
    # Servers that it leaves running are meant to last until the run ends.
    process = Process(host, host.program(command, host.settings.root, {"JR_ENV": str(handed)}, output), linger=True)
    try:
        ended = host.finish(process, output, "the setup command")
    finally:
        if not process.over:
            host.dismiss([process.keeper])
        # Even after a failure or an abort, teardown needs to know what was started, and the log must be masked.
        unreadable = _take_variables(host, out, handed)
        log = _save_log("setup", output, out)
    _check("setup", ended, out, log)
    if unreadable:
        raise unreadable


def _tear_down(host: Host, out: OutputFolder, command: str, output: Path) -> None:
    """Jenkins terminates every process that it finds, so a teardown that an abort has struck starts again."""
    try:
        for left in reversed(range(_MOST_TEARDOWNS)):
            process = Process(host, host.program(command, host.settings.root, {}, output), shelter=True)
            try:
                ended = host.finish(process, output, "the teardown command")
            except InfrastructureError:
                if left and process.status is None and (host.interrupts.signal or not process.keeper.pid):
                    continue
                raise
            if not (process.terminated and host.interrupts.signal):
                break
    finally:
        log = _save_log("teardown", output, out)
    _check("teardown", ended, out, log)


@contextmanager
def setup_and_teardown(host: Host, out: OutputFolder, complain: Callable[[JrError], None]) -> Iterator[None]:
    """Teardown runs however the run ends. If jr itself is killed, a keeper that stands by runs it."""
    setup, teardown = host.settings.setup, host.settings.teardown
    output = host.path("output")
    standby = host.keeper(lambda _: None) if teardown else None

    def prepare_for_a_kill() -> None:
        if standby and teardown:
            standby.send(ToKeeper(if_jr_is_killed=host.program(teardown, host.settings.root, {}, output)))
            host.wait_for(lambda: bool(standby.socket) or standby.closed, 60)

    try:
        prepare_for_a_kill()
        if setup:
            _set_up(host, out, setup)
            prepare_for_a_kill()
        yield
    finally:
        if standby and teardown:
            try:
                with host.interrupts.patient():
                    _tear_down(host, out, teardown, output)
            except JrError as error:
                complain(error)
            host.dismiss([standby])
