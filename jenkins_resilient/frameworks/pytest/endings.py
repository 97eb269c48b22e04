"""Follows one session's checks, and says at its end which of them failed or never ran."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from jenkins_resilient.frameworks.pytest.closing import complaint
from jenkins_resilient.model import Attempt, Outcome, Phase
from jenkins_resilient.worker.plugin import messages
from jenkins_resilient.worker.plugin.messages import Ended, Failure


def _failure(check: str, since: int, message: str, *, doubt: bool) -> Failure:
    return Failure(check=check, since=since, doubt=doubt, final=False, message=message, detail="")


@dataclass(slots=True)
class Checks:
    ran: list[str] = field(default_factory=list)
    """The ids of the tests that it has run."""
    unchecked: int | None = None
    """The first of them whose doings are still to be checked."""
    ended: Ended | None = None
    doubted: set[str] = field(default_factory=set)
    """The checks that it passed, but that have failed after a retry of one of its tests."""
    _failures: dict[str, tuple[Failure, int | None]] = field(default_factory=dict)
    """By check, with the number of tests that had begun by its last failure; None for all."""

    def fail(self, failure: Failure, *, in_a_test: bool = True) -> None:
        if known := self._failures.get(failure["check"]):
            first = known[0]
            chosen = failure if first["doubt"] and not failure["doubt"] else first
            failure = {**chosen, "since": min(first["since"], failure["since"])}
        self._failures[failure["check"]] = failure, len(self.ran) + 1 if in_a_test else None

    def interrupt(self, since: int, message: str) -> None:
        """The checks on the tests from this one on will never see them all."""
        self.fail(_failure(messages.UNCHECKED, since, message, doubt=True), in_a_test=False)

    def cut_short(self) -> bool:
        """The process has died in a test. Say whether the tests before that one were left unchecked."""
        if self.ended or self.unchecked is None or self.unchecked >= len(self.ran):
            return False
        self.interrupt(self.unchecked, "the process died before its fixtures and hooks had checked what its tests did")
        return True

    def end(self, death: str, said: str) -> None:
        """`death` says how the process left after its last test, unless that was cleanly."""
        if self.ended and (failure := self.ended["failure"]):
            message = failure["message"] + ("" if failure["detail"] else complaint(said))
            self.fail({**failure, "message": message, "detail": failure["detail"] or said}, in_a_test=False)
        if death:
            message = f"the process {death} after its last test had ended"
            self.fail({**_failure(messages.EXIT, 0, message, doubt=False), "detail": said}, in_a_test=False)

    def failures(self) -> Iterator[tuple[str, Attempt]]:
        for check, (failure, until) in self._failures.items():
            if tests := tuple(self.ran[failure["since"] : until]):
                yield (
                    check,
                    Attempt(
                        Outcome.CRASHED if check == messages.EXIT else Outcome.FAILED,
                        0.0,
                        phase=Phase.TEARDOWN,
                        message=failure["message"],
                        detail=failure["detail"],
                        final=failure["final"],
                        static=failure["doubt"],
                        shared_with=tests,
                    ),
                )
