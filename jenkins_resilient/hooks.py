"""The setup and teardown commands of jr.toml, which run once for each run."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jenkins_resilient.errors import InfrastructureError, JrError, UsageError
from jenkins_resilient.executors.host import Host, Process
from jenkins_resilient.executors.links import Message
from jenkins_resilient.executors.local import describe_status
from jenkins_resilient.files import excerpt, read_text
from jenkins_resilient.frameworks.protocol import Ended
from jenkins_resilient.outputs import OutputFolder, file_chunks

_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?([A-Za-z_]\w*)=([\"']?)([^\0]*)\2")


def _variables(file: Path) -> dict[str, str]:
    variables = {}
    for number, line in enumerate(re.split(r"\r?\n", read_text(file, 1)), 1):
        if assignment := _ASSIGNMENT.fullmatch(line):
            variables[assignment[1]] = assignment[3]
        elif line.strip() and not line.lstrip().startswith("#"):
            raise UsageError(f"line {number} of what setup wrote to $JR_ENV is not NAME=value", "write one to a line")
    return variables


def _order(host: Host, command: str, output: Path, **env: str) -> Message:
    return host.order(command, host.settings.root, env, output)


def _check(name: str, ended: Ended, out: OutputFolder) -> None:
    log, _ = out.save_log(name, 1, file_chunks(ended.output))
    if ended.status:
        ending = "did not end in time" if ended.timed_out else describe_status(ended.status)
        said = excerpt(out.path / log, 2000).strip() if log else ""
        remedy = f"correct {name} in jr.toml" + (log and f"; its output is in {out.path / log}")
        raise InfrastructureError(f"the {name} command {ending}\n{said}".strip(), remedy)


def _set_up(host: Host, out: OutputFolder, command: str) -> None:
    handed, output = host.path("env"), host.path("output")
    handed.touch()
    # Servers that it leaves running are meant to last until the run ends.
    process = Process(host, _order(host, command, output, JR_ENV=str(handed)), linger=True)
    try:
        ended = host.finish(process, output, "the setup command")
    finally:
        if not process.over:
            host.dismiss([process.keeper])
        # Even after a failure or an abort, teardown needs to know what was started.
        variables = _variables(handed)
        host.environment |= variables
        out.masker.add(variables)
    _check("setup", ended, out)


@contextmanager
def hooks(host: Host, out: OutputFolder, complain: Callable[[JrError], None]) -> Iterator[None]:
    """Teardown runs however the run ends. If jr itself is killed, a keeper runs it."""
    setup, teardown = host.settings.setup, host.settings.teardown
    output = host.path("output")
    heir = host.keeper(lambda _: None) if teardown else None

    def bequeath() -> None:
        if heir and teardown:
            heir.send({"farewell": _order(host, teardown, output)})
            host.wait_for(lambda: bool(heir.socket) or heir.closed, 60)

    try:
        bequeath()
        if setup:
            _set_up(host, out, setup)
            bequeath()
        yield
    finally:
        if heir and teardown:
            try:
                process = Process(host, _order(host, teardown, output))
                _check("teardown", host.finish(process, output, "the teardown command"), out)
            except JrError as error:
                complain(error)
            host.dismiss([heir])
