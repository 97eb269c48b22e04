"""Live progress for the commands that run the same tests many times: `jr why` and `--repeat`."""

from collections.abc import Iterator

from jenkins_resilient.model import Attempt, Case, Plan
from jenkins_resilient.reports.closing import label, name
from jenkins_resilient.reports.console import Ticking
from jenkins_resilient.reports.screen import Line, open_screen
from jenkins_resilient.reports.wording import counted, duration, first_line

_LOG_SECONDS = 15.0
_MOST_FAILURES_SHOWN = 10


class _Counting(Ticking):
    def __init__(self) -> None:
        super().__init__(open_screen(), _LOG_SECONDS)
        self._runs = self._failed = 0
        self._state = ""

    def attempted(self, case: Case, number: int, attempt: Attempt) -> None:
        self._runs += not case.container
        self._failed += attempt.failed

    def _status(self, now: float) -> Iterator[Line]:
        counts = f"{counted(self._runs, 'run')} in {duration(now - self._began)}, {self._failed:,} failed"
        yield [label("progress", "dim"), f"{counts}; {self._state}"]

    def close(self) -> None:
        self._screen.clear()


class WhyConsole(_Counting):
    def noticed(self, text: str) -> None:
        self._state = name(text)
        if not self._screen.live:
            self._screen.print([[label("why", "dim"), self._state]])


class RepeatConsole(_Counting):
    def __init__(self, rounds: int) -> None:
        super().__init__()
        self._round, self._rounds = 0, rounds

    def noticed(self, text: str) -> None:
        self._screen.print([[("note: ", "cyan"), first_line(text, 1000)]])

    def planned(self, plan: Plan, slots: int) -> None:
        self._round += 1
        self._state = f"round {self._round:,} of {self._rounds:,}"
        if self._round == 1:
            self._screen.print(
                [[(f"Running {counted(len(plan.cases), 'test')} {counted(self._rounds, 'time')}", "bold")]]
            )

    def attempted(self, case: Case, number: int, attempt: Attempt) -> None:
        super().attempted(case, number, attempt)
        if attempt.failed and self._failed <= _MOST_FAILURES_SHOWN:
            said = f": failed in round {self._round:,}: {first_line(attempt.message, 160)}"
            self._screen.print([[label("attempt", "dim"), name(case.id), (said, "dim")]])
