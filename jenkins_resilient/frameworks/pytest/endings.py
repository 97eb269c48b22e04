"""A session's checks: the teardowns of its wide fixtures, its hooks and its exit. None of them is a single test's."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from jenkins_resilient.events import Assignment, AttemptFinished, EndingFailed, EndingUnchecked, Event, Job
from jenkins_resilient.frameworks.pytest import reading
from jenkins_resilient.model import Attempt, Outcome, Phase
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.worker.plugin.messages import EXIT, HOOKS, LATE, UNCHECKED, Ended, Failure

_NEED_NO_OTHER_TESTS = (LATE, EXIT)


@dataclass(slots=True)
class Checks:
    """Those of one session."""

    ran: list[str] = field(default_factory=list)
    """The ids of the tests that it has run."""
    has_failed_test: bool = False
    halted: bool = False
    """It has ended at its limit of failures, with tests still to come."""
    unchecked: int | None = None
    """The first of its tests whose doings are still to be checked."""
    ended: Ended | None = None
    _failures: dict[str, tuple[Failure, int | None]] = field(default_factory=dict)
    """By check, with the number of tests that had begun by its last failure; None for all."""

    def fail(self, failure: Failure, *, in_a_test: bool = True) -> None:
        if known := self._failures.get(failure["check"]):
            first = known[0]
            chosen = failure if first["unsure"] and not failure["unsure"] else first
            failure = {**chosen, "since": min(first["since"], failure["since"])}
        self._failures[failure["check"]] = failure, len(self.ran) + 1 if in_a_test else None

    def cut_short(self) -> None:
        """The process has died in a test, which may leave the tests before that one unchecked."""
        if not self.ended and self.unchecked is not None and self.unchecked < len(self.ran):
            message = "the process died before its fixtures and hooks had checked what its tests did"
            self.fail(Failure(check=UNCHECKED, since=self.unchecked, unsure=True, message=message, detail=""))

    def end(self, death: str, said: str, *, interrupted: bool) -> None:
        """`death` says how the process left after its last test, unless that was cleanly.

        If we have `interrupted` a test, our signal may have struck the session's hooks too, so their failure is unsure.
        """
        # Coverage is judged for the run, once no session can add to it.
        if self.ended and (failure := self.ended["failure"]) and not self.ended["coverage_failed"]:
            message = failure["message"] + ("" if failure["detail"] or failure["unsure"] else reading.complaint(said))
            detail, unsure = failure["detail"] or said, failure["unsure"] or interrupted
            self.fail({**failure, "message": message, "detail": detail, "unsure": unsure}, in_a_test=False)
        if death:
            message = f"the process {death} after its last test had ended"
            self.fail(Failure(check=EXIT, since=0, unsure=False, message=message, detail=said), in_a_test=False)

    def failures(self, slot: int) -> Iterator[tuple[Failure, Attempt]]:
        for check, (failure, until) in self._failures.items():
            attempt = Attempt(
                Outcome.CRASHED if check == EXIT else Outcome.FAILED,
                0.0,
                round(time.time(), 3),
                slot,
                phase=Phase.TEARDOWN,
                message=failure["message"],
                detail=failure["detail"],
                # Only a test's failure can explain away that of the session's own check.
                final=check in (HOOKS, LATE, EXIT) and not self.has_failed_test,
                shared_with=tuple(self.ran[failure["since"] : until]),
            )
            if attempt.shared_with:
                yield failure, attempt


class CheckJudge:
    """Many checks need the whole suite. One that has failed on a part of it has no result, and is made on the whole."""

    def __init__(self, out: OutputFolder) -> None:
        self._out = out
        self._names: Counter[str] = Counter()
        self._first_sessions: dict[str, Sequence[str]] = {}
        """For each test, all the tests that its first session's checks saw."""
        self._one_session: list[str] = []
        """With one slot, the tests that plain pytest would have had in its session, which a crash or a halt splits."""
        self._is_halted = False
        """Its checks wait until the rest of its tests have run, which they will unless the build is red."""
        self._waiting_reason = ""

    def _whole_for(self, job: Job, checks: Checks, is_plain: bool) -> Sequence[str]:
        """All the tests that its checks should have seen."""
        if job.retry:
            return max((self._first_sessions.get(test, ()) for test in checks.ran), key=len, default=())
        whole = checks.ran
        if is_plain and job.extensible:
            if any(test in self._first_sessions for test in checks.ran[:1]):
                self._one_session, self._first_sessions = [], {}  # Another round of --repeat has begun.
            self._one_session += checks.ran
            whole, self._is_halted = self._one_session, checks.halted
            if checks.halted and checks.unchecked is not None:
                self._waiting_reason = "the session was halted before its checks had seen all of its tests"
        self._first_sessions.update(dict.fromkeys(checks.ran, whole))
        return whole

    def judge(self, job: Job, checks: Checks, *, is_plain: bool) -> Iterator[Event]:
        if job.retry and checks.has_failed_test:
            return  # That test is not done with yet.
        whole = self._whole_for(job, checks, is_plain)
        for failure, attempt in checks.failures(job.slot):
            check, reason = failure["check"], self._out.masker.text(failure["message"])
            is_partial = len(whole) > len(checks.ran) and check not in _NEED_NO_OTHER_TESTS
            if self._is_halted and check not in _NEED_NO_OTHER_TESTS and (job.retry or check in (HOOKS, UNCHECKED)):
                self._waiting_reason = reason
            elif check == LATE and failure["unsure"]:
                case = reading.ending(f"{attempt.shared_with[-1]} ({check})", 1, check)
                yield EndingUnchecked(job.id, case, attempt.shared_with, reason)
            elif is_partial or failure["unsure"]:
                yield _unchecked(job, whole[0], whole if is_partial else attempt.shared_with, reason)
            else:
                self._names[name := f"{attempt.shared_with[-1]} ({check})"] += 1
                case = reading.ending(name, self._names[name], check)
                yield EndingFailed(job.id, case, self._out.keep(Assignment(case, 1, 0), attempt))
        if self._waiting_reason and not self._is_halted:
            yield _unchecked(job, self._one_session[0], self._one_session, self._waiting_reason)
            self._waiting_reason = ""

    def judge_again(self, job: Job, checks: Checks, ending: Assignment) -> Iterator[Event]:
        """The job has run the tests of an ending again. Other checks may need more tests, and are not heeded."""
        heeded = (ending.case.selector, *_NEED_NO_OTHER_TESTS)
        failures = [
            attempt
            for failure, attempt in checks.failures(job.slot)
            if failure["check"] != UNCHECKED and (ending.case.selector in ("", UNCHECKED) or failure["check"] in heeded)
        ]
        if failures or checks.ended:
            attempt = failures[0] if failures else Attempt(Outcome.PASSED, 0.0, round(time.time(), 3), job.slot)
            yield AttemptFinished(job.id, ending.case.id, self._out.keep(ending, attempt))


def _unchecked(job: Job, first: str, tests: Sequence[str], reason: str) -> Event:
    """It is named after the session's first test, so that all its checks are made in one job."""
    return EndingUnchecked(job.id, reading.ending(f"{first} ({UNCHECKED})", 1, UNCHECKED), tuple(tests), reason)
