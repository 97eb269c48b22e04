"""Which tests run on every build, and which have passed for so long that once a night is enough."""

from collections.abc import Collection, Sequence

from jenkins_resilient.model import QuarantineEntry
from jenkins_resilient.policy.history.past import PASSED, SKIPPED, History, Past
from jenkins_resilient.policy.history.recording import DAY

_OVERDUE_DAYS = 3  # A weekend without a nightly run is no fault.


def _proven(container: Past, parts: list[Past], streak: int) -> bool:
    """Whether it and its tests are long stable. Its own record may be short and spotless, as after an import."""
    running = [past for past in parts if not past.letters.endswith(SKIPPED)]
    own = container.streak >= streak or (bool(running) and not container.marks.strip(PASSED))
    return own and all(past.streak >= streak for past in running)


def nightly(history: History, streak: int, quarantine: Sequence[QuarantineEntry]) -> set[str]:
    """The tests and containers in the nightly tier. A test in a container can only be left out along with it.

    A test in quarantine stays daily, so that the evidence for its release builds up.
    """
    parts: dict[str, dict[str, Past]] = {}
    for test, past in history.tests.items():
        if past.parent and not past.gone:
            parts.setdefault(past.parent, {})[test] = past
    listed = {entry.id for entry in quarantine}
    result: set[str] = set()
    for test, past in history.tests.items():
        if not past.parent:
            inside = parts.get(test, {})
            if _proven(past, list(inside.values()), streak) and listed.isdisjoint((test, *inside)):
                result.update((test, *inside))
    return result


def overdue(history: History, tests: Collection[str], now: float) -> str | None:
    """A warning, if some of these nightly tests have not run for days."""
    ages = [(now - history.times[history.tests[test].last_run]) / DAY for test in tests]
    late = [age for age in ages if age >= _OVERDUE_DAYS]
    if not late:
        return None
    which = "1 nightly test has" if len(late) == 1 else f"{len(late):,} nightly tests have"
    return f"{which} not run for {int(min(late))} days or more; schedule 'jr run --tier nightly' with this history"
