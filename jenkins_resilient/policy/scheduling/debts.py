"""The tests that a job has ended without running."""

from collections.abc import Sequence

from jenkins_resilient.errors import ExitStatus
from jenkins_resilient.events import JobEnded, JobLost
from jenkins_resilient.model import Problem
from jenkins_resilient.policy.scheduling.entries import Entry
from jenkins_resilient.policy.scheduling.first_wave import FirstWave
from jenkins_resilient.policy.scheduling.flights import Flight
from jenkins_resilient.policy.scheduling.ledger import Ledger

MOST_LOSSES = 3


class Debts:
    def __init__(self, ledger: Ledger, wave: FirstWave, problems: list[Problem]) -> None:
        self._ledger, self._wave, self._problems = ledger, wave, problems

    def account_for(self, flight: Flight, event: JobEnded | JobLost) -> None:
        """What a job still owes goes back into the queue, or is given up."""
        reason, ledger = event.reason or "its job ended without running it", self._ledger
        if flight.retry:
            # What a retry owes may be the tests in a container, or only those that came after a crash in their file.
            waiting = (*ledger.unsettled.values(), *ledger.endings.values())
            owed = [entry for entry in waiting if entry.case.id in flight.owed or entry.case.parent in flight.owed]
        else:
            owed = [ledger.entries[test] for test in flight.owed]
        if isinstance(event, JobLost):
            self._lose(owed, reason)
        elif flight.retry or not (flight.last or len(owed) > 1):
            for entry in owed:
                entry.losses += 1
                if not flight.last or entry.losses >= (MOST_LOSSES if entry.case.ending else ledger.allowed(entry)):
                    ledger.give_up(entry, reason)
        if flight.retry or not (untried := [entry.case for entry in owed if entry.verdict is None]):
            return
        got_somewhere = flight.last is not None or isinstance(event, JobLost)
        if flight.job.extensible and got_somewhere:
            self._wave.give_back(flight.job.id, untried)
        else:
            # A batch that got nowhere is split, so that whichever test is to blame can be told.
            for cases in [untried] if got_somewhere else [[case] for case in reversed(untried)]:
                self._wave.put_back(cases)

    def _lose(self, entries: Sequence[Entry], reason: str) -> None:
        for entry in entries:
            entry.losses += 1
            if entry.losses >= MOST_LOSSES:
                self._ledger.give_up(entry, f"its job was lost {MOST_LOSSES} times: {reason}")
                if not self._problems:
                    message = f"the job for {entry.case.id} was lost {MOST_LOSSES} times: {reason}"
                    self._problems.append(Problem(message, "check the machine that ran it", ExitStatus.INFRASTRUCTURE))
