"""What `jr history show` says of a history. This loads scipy."""

from collections.abc import Iterable, Sequence

from jenkins_resilient.model import Finding, QuarantineEntry, Tier, Value
from jenkins_resilient.policy.chance.rates import Rate, rate_of
from jenkins_resilient.policy.history import tiers
from jenkins_resilient.policy.history.flakiness import evidence_of
from jenkins_resilient.policy.history.past import FAILED, FLAKY, History, Past
from jenkins_resilient.policy.history.quarantine import in_quarantine
from jenkins_resilient.policy.history.suggestions import RECENT, findings_about
from jenkins_resilient.policy.history.timeouts import expected_seconds, learned_limit
from jenkins_resilient.settings import Settings


class ListedTest(Value, frozen=True):
    id: str
    runs: int
    failures: int
    """The runs in which it never passed."""
    flakes: int
    """The runs in which it passed after a failure."""
    tier: Tier
    streak: int
    flake_rate: Rate | None
    """None until it has passed."""
    seconds: float | None
    learned_limit: float | None
    recent: str
    last_run: float
    quarantined: bool
    regressed: bool
    """It has yet to show that it is mended."""


class HistoryListing(Value, frozen=True):
    version: int
    runs: int
    tests: tuple[ListedTest, ...]
    """Those with flakes or failures come first."""
    gone: tuple[str, ...]
    """Tests that recent runs no longer held. Their pasts are kept for a while, in case they come back."""
    findings: tuple[Finding, ...]
    warnings: tuple[str, ...]


def _listed(test: str, past: Past, history: History, nightly: bool, quarantined: bool) -> ListedTest:
    letters, evidence = past.letters, evidence_of(past)
    return ListedTest(
        test,
        runs=len(letters),
        failures=letters.count(FAILED),
        flakes=letters.count(FLAKY),
        tier=Tier.NIGHTLY if nightly else Tier.DAILY,
        streak=past.streak,
        flake_rate=rate_of(evidence) if evidence.passes else None,
        seconds=expected_seconds(past),
        learned_limit=None if past.parent else learned_limit(past),
        recent=letters[-RECENT:].decode(),
        last_run=history.times[past.last_run],
        quarantined=quarantined,
        regressed=past.regressed,
    )


def list_tests(
    history: History, tests: Iterable[str], quarantine: Sequence[QuarantineEntry], streak: int
) -> list[ListedTest]:
    nightly, excused = tiers.nightly(history, streak, quarantine), in_quarantine(quarantine)
    return [_listed(test, history.tests[test], history, test in nightly, test in excused) for test in tests]


def list_history(
    history: History, quarantine: Sequence[QuarantineEntry], settings: Settings, now: float
) -> HistoryListing:
    suite = history.suite
    tests = list_tests(history, suite, quarantine, settings.nightly_streak)
    nightly = [test.id for test in tests if test.tier is Tier.NIGHTLY]
    return HistoryListing(
        version=1,
        runs=len(history.times),
        tests=tuple(sorted(tests, key=lambda test: (not test.regressed, -test.flakes, -test.failures, test.id))),
        gone=tuple(test for test, past in history.tests.items() if past.gone and not past.container),
        findings=tuple(findings_about(suite, quarantine, settings.attempts, settings.fail_on_flaky)),
        warnings=tuple(filter(None, [tiers.overdue(history, nightly, now)])),
    )
