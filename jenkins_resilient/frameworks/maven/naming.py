"""What a test is called: in Surefire's XML, which differs by version, and in our ids, which do not."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache

from jenkins_resilient.frameworks.maven.forks import Execution
from jenkins_resilient.frameworks.maven.holders import Holder
from jenkins_resilient.frameworks.maven.journal import Event
from jenkins_resilient.policy.ids import numbered

# TestNG's count of invocations, and the address of an object, change from run to run.
_UNSTEADY = re.compile(r"(?<=\])\(\d+\)$|@[0-9a-f]{4,8}\b|(?<=\$\$Lambda)[$/0-9a-fx]+")
_WORD = re.compile(r"[\w$]")


@cache
def _release(version: str) -> tuple[int, ...]:
    """3.0.0-M4 is (3, 0, 0, 4), and comes before 3.0.0."""
    numbers, _, milestone = version.partition("-M")
    parts = [*map(int, re.findall(r"\d+", numbers)), 0, 0, 0][:3]
    return (*parts, int(milestone) if milestone.isdecimal() else 99)


def xml_names(execution: Execution, event: Event) -> tuple[str, str]:
    """The `classname` and `name` that Surefire's StatelessXmlReporter writes."""
    release = _release(execution.version)
    classname, name = event.source or event.owner, event.name
    suffix = f"({execution.suffix})" if execution.suffix else ""
    if release < (3, 0, 0, 4):
        return classname + suffix, name[: name.rfind("(")] if name.rfind("(") > 0 else name
    if execution.phrased_class:
        classname = event.source_text if event.source_text.strip() else classname
    elif release >= (3, 6):
        classname = event.qualified or event.source_text or classname
    elif release >= (3, 5, 4) and event.source_text:
        classname, suffix = event.source_text, ""
    return classname + suffix, event.name_text if execution.phrased_method and event.name_text.strip() else name


def _plain_id(holder: Holder, event: Event) -> str:
    name = _UNSTEADY.sub("", event.name.removesuffix(f"({event.owner})"))
    # Each method may have a JVM of its own, so the name alone must keep it apart from other methods' tests.
    if not name.startswith(event.method) or _WORD.match(name, len(event.method)):
        name = "::".join(filter(None, (event.method, name)))
    return holder.qualified(event.owner, name)


class Register:
    """Keeps each id with the test that first had it. An id numbers a row, and the next JVM may order the rows anew."""

    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._ids: dict[tuple[str, str], str] = {}
        self._owed: dict[tuple[str, str], set[str]] = {}

    def doubtful(self, holder: Holder, shape: str, rows: Mapping[str, bool], again: bool) -> Collection[str]:
        """Of rows that only their numbers tell apart, by name and whether each failed: those whose pass is no proof.

        If a row fails that was not failing before, the rows may have changed places, and the old failure with them.
        """
        failing = {name for name, failed in rows.items() if failed}
        owed = self._owed.get((holder.id, shape))
        if not again or (owed is not None and failing <= owed):
            self._owed[holder.id, shape] = failing
            return ()
        return () if not failing else rows if owed is None else owed

    def ids(self, holder: Holder, tests: Sequence[Event]) -> Iterator[str]:
        """For the tests of one case in one job."""
        bearers = Counter(test.label for test in tests)
        counts: Counter[str] = Counter()
        for test in tests:
            identity = _plain_id(holder, test)
            counts[identity] += 1
            identity = numbered(identity, counts[identity])
            if self._labels.setdefault(identity, test.label) != test.label:
                identity += f" #{test.label[:8]}"
            yield self._ids.setdefault((holder.id, test.label), identity) if bearers[test.label] == 1 else identity
