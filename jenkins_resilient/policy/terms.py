"""The terms on which a test runs, from the user's rules."""

import fnmatch
import re
from collections.abc import Sequence
from enum import Enum, auto

from jenkins_resilient.model import Case, Isolation, Rule, Value


class Terms(Value, frozen=True):
    timeout: float
    attempts: int | None = None
    """Set by a rule; otherwise the plan decides."""
    locks: frozenset[str] = frozenset()
    no_retry_output: tuple[str, ...] = ()
    retry_only_output: tuple[str, ...] = ()
    retry_delay: float = 0.0
    alone: bool = False
    examine: bool = True


class Reason(Enum):
    """Why a test would run again."""

    RETRY = auto()
    """It has failed, or its job was lost while it may have been running."""
    REPEAT = auto()
    """To examine it, or for `--vet`, `--repeat` or `jr why`."""
    NEIGHBOUR = auto()
    """For another test's sake."""


def may_run_again(terms: Terms, reason: Reason, *, named: bool = False) -> bool:
    """Whether a test that has run may run once more. `named` says that the user has asked for this very test."""
    if named:
        return True
    return terms.attempts != 1 and (terms.examine or reason is Reason.RETRY)


def _compile(pattern: str) -> re.Pattern[str]:
    """Compile a rule's pattern. Brackets are plain text, and a folder, file or class covers what is in it."""
    plain = pattern.removeprefix("./").rstrip("/")
    forms = (f"{start}{plain}{end}".replace("[", "[[]") for start in ("", "*/") for end in ("", "/*", "::*", "[*"))
    return re.compile("|".join(map(fnmatch.translate, forms)))


def _locks(rule: Rule) -> frozenset[str]:
    return frozenset([rule.lock] if isinstance(rule.lock, str) else rule.lock)


class Rulebook:
    """Later rules override earlier ones; locks and output patterns add up."""

    def __init__(self, rules: Sequence[Rule], timeout: float) -> None:
        self._rules = [(rule, _compile(rule.tests or "*")) for rule in rules]
        self._default = Terms(timeout)

    def matching(self, case: Case) -> list[Rule]:
        """The rules that apply to a test. An id that was masked is matched by its selector too."""
        return [
            rule
            for rule, pattern in self._rules
            if (rule.marker is None or rule.marker in case.markers)
            and any(
                name and pattern.match(name) for name in (case.id, case.parent, "****" in case.id and case.selector)
            )
        ]

    def may_run_whole(self, case: Case, reason: Reason, *, named: bool = False) -> bool:
        """Whether it may run again, and in a container so may each test that a rule names."""
        inside = [rule.tests for rule, _ in self._rules if case.container and (rule.tests or "").startswith(case.id)]
        parts = [Case(test or "", parent=case.id) for test in inside]
        if not all(may_run_again(self.terms(part), reason) for part in parts if part.id != case.id):
            return False
        return may_run_again(self.terms(case), reason, named=named)

    def isolates(self, case: Case) -> bool:
        asked = [rule.isolation for rule in self.matching(case) if rule.isolation]
        return asked[-1:] == [Isolation.TEST]

    def terms(self, case: Case) -> Terms:
        if case.ending or not (self._rules or case.locks or case.attempts):
            return self._default
        timeout, attempts, retry = self._default.timeout, None, case.attempts != 1
        locks = case.locks
        delay, alone, examine = 0.0, False, True
        rules = self.matching(case)
        for rule in rules:
            timeout = rule.timeout or timeout
            attempts = rule.attempts or attempts
            retry = retry if rule.retry is None else rule.retry
            locks |= _locks(rule)
            delay = delay if rule.retry_delay is None else rule.retry_delay
            alone = alone if rule.alone is None else rule.alone
            examine = examine if rule.examine is None else rule.examine
        if case.container:
            # Its tests are not known yet, so it keeps apart as any rule asks that names a test inside it.
            inside = [rule for rule, _ in self._rules if (rule.tests or "").startswith(case.id)]
            locks = locks.union(*map(_locks, inside))
            alone = alone or any(rule.alone for rule in inside)
        never = tuple(rule.no_retry_output for rule in rules if rule.no_retry_output)
        only = tuple(rule.retry_only_output for rule in rules if rule.retry_only_output)
        return Terms(timeout, attempts if retry else 1, locks, never, only, delay, alone, examine)
