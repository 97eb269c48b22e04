"""Jest's options and settings that jr cannot follow. Each is refused or announced by name."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jenkins_resilient.errors import UsageError
from jenkins_resilient.store.files import MEGABYTE, excerpt

_REFUSED = {
    **dict.fromkeys(("json", "outputfile"), "jr writes the reports: see --out"),
    **dict.fromkeys(("f", "onlyfailures"), "jr orders the files, from its history"),
    **dict.fromkeys(("watch", "watchall", "listtests", "collecttests", "showconfig"), "run jest itself for that"),
}
# The ways in which a reporter or a results processor makes Jest exit with a failure.
_GATES = re.compile(r"\bgetLastError\b|\b_setError\b|\bprocess\.exit|\.success\s*=[^=]|\bsuccess:")


def check_arguments(arguments: Sequence[str]) -> None:
    for word in arguments:
        option = word.partition("=")[0]
        if option.startswith("-") and (remedy := _REFUSED.get(option.replace("-", "").lower())):
            raise UsageError(f"Jest's {option} cannot be used under jr", remedy)


def _name(module: str) -> str:
    _, inside, package = Path(module).as_posix().rpartition("/node_modules/")
    return "/".join(package.split("/")[: 2 if package.startswith("@") else 1]) if inside else os.path.basename(module)


def _unrun(facts: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """The setting, its module, and the argument that turns it off. Jest's own reporters have no path."""
    yield from (("reporters", each, "--reporters=default") for each in facts["reporters"] if os.path.isabs(each))
    if facts["processor"]:
        yield "testResultsProcessor", facts["processor"], "--testResultsProcessor="


def check_settings(facts: Mapping[str, Any]) -> list[str]:
    """Refuse what would make Jest itself stricter, and return notices for the rest. configuration.cjs has the facts."""
    notices = []
    for setting, module, off in _unrun(facts):
        if _GATES.search(excerpt(Path(module), 4 * MEGABYTE)):
            raise UsageError(
                f"{_name(module)} in Jest's {setting} can fail a run, and jr does not run it",
                f"to do without its check, give: -- {off}",
            )
        notices.append(f"{_name(module)} in Jest's {setting} is not run, as jr writes the reports")
    if sequencer := facts["sequencer"]:
        if facts["limit"] == 1:
            raise UsageError(
                f"jr cannot keep the order of Jest's testSequencer, {_name(sequencer)}, on which a serial run may rely",
                "if the files do not build on each other, give: -- --testSequencer=@jest/test-sequencer",
            )
        notices.append(f"Jest's testSequencer, {_name(sequencer)}, selects the files, but jr orders them")
    return notices
