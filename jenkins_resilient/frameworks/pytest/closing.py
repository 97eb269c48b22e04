"""The last word: one session hears the reports of all the others, so that its plugins can write or judge from them."""

import json
import os
from collections.abc import Sequence

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.frameworks.pytest.interpreters import Interpreter, Launcher
from jenkins_resilient.model import Attempt, Problem
from jenkins_resilient.processes.host import Host
from jenkins_resilient.processes.slots import describe_status
from jenkins_resilient.store.files import writing
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.worker.plugin.messages import REPORTS, Close, Ended
from jenkins_resilient.worker.spool import drained_size


def complaint(said: str) -> str:
    """The line of a session's closing output that best says why it failed, after a colon."""
    lines = [line for line in said.splitlines() if line.strip(" =-_")]
    marked = [line for line in lines if line.startswith(("FAIL", "ERROR", "INTERNALERROR"))]
    return "".join(f": {line.strip()}" for line in (marked or lines)[-1:])


def save_crash(launcher: Launcher, test: str, number: int, attempt: Attempt, output: str) -> None:
    """In the form in which the sessions save their reports."""
    crash = {"message": attempt.message, "output": output, "seconds": attempt.seconds}
    path = launcher.folder / f"{REPORTS}crashes"
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps([test, number, crash, [], None]))


def dismiss_unused(host: Host, interpreters: Sequence[Interpreter]) -> None:
    """Sessions that never got a job still end as they should, since their hooks may have started something."""
    for interpreter in interpreters:
        interpreter.link.send(dict(Close(failed=0, tests=[], crashed=[])))
    host.wait_for(lambda: all(interpreter.over for interpreter in interpreters), host.settings.timeout)
    host.dismiss([interpreter.keeper for interpreter in interpreters])


def close(host: Host, last: Interpreter, message: Close, masker: Masker, *, only_coverage: bool) -> list[Problem]:
    host.wait_for(lambda: "facts" in last.heard or last.over, host.settings.timeout)
    if drained_size(last.output) and not last.over:
        os.truncate(last.output, 0)
    last.link.send(dict(message))
    status = host.finish(last, last.output, "pytest").status
    last.link.drain()
    ended = last.heard.get("ended")
    if ended and ended["failure"]:
        ended["failure"]["message"] = masker.text(ended["failure"]["message"])
    return verdict(host, ended, status, last.said(masker), only_coverage=only_coverage)


def verdict(host: Host, ended: Ended | None, status: int, said: str, *, only_coverage: bool) -> list[Problem]:
    """Show what the last session has said. `only_coverage` is for when its other checks ran where the tests did."""
    if said:
        host.notice(said)
    if ended and not (ended["coverage_failed"] if only_coverage else ended["failure"] or status):
        return []
    if ended and ended["failure"]:
        cause = ended["failure"]["message"] + ("" if ended["failure"]["detail"] else complaint(said))
    else:
        cause = f"pytest {describe_status(status)}{complaint(said)}"
    return [Problem(f"after the tests, {cause}", "see the output of pytest above", ExitStatus.RED)]
