"""How flake rates are spread over a suite, and what follows for one test.

Some share of the tests can flake. Such a test's first attempts fail at a rate drawn from a beta distribution that they
all have in common. Its retries fail at the same rate, or now and then at one of their own, as after a cold cache.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from jenkins_resilient.policy.history.flakiness import Evidence


class Beta(NamedTuple):
    a: float
    b: float

    def after(self, failed: int, passed: int) -> "Beta":
        return Beta(self.a + failed, self.b + passed)

    @property
    def log_size(self) -> float:
        """The logarithm of the beta function. That of a posterior, less its prior's, is the evidence's likelihood."""
        return math.lgamma(self.a) + math.lgamma(self.b) - math.lgamma(self.a + self.b)

    def moment(self, power: int) -> float:
        """The chance of so many failures in a row."""
        return math.exp(self.after(power, 0).log_size - self.log_size)


class Prior(NamedTuple):
    flaky_share: float
    rates: Beta


_FLAKY_SHARES = tuple(2.0**-power for power in range(15))
"""From all tests to one in 16,000."""
_RATES = tuple(Beta(2.0**a, 2.0**b) for a in range(-2, 5) for b in range(10) if a <= b + 1)
"""From rates that are spread widely to rates that are much alike, with means from 1 in 2,000 up."""
_ANY_RATE = Beta(1.0, 1.0)
_SHARE_UNLIKE = 0.0002
"""The flaky tests that are unlike the others, and may have any rate. One such test often decides a suite's chance, and
its record soon outweighs this share. A larger one would make a few single flakes look dangerous."""
_SHARE_APART = 0.02
"""The tests whose retries have a rate of their own, before any evidence. A few runs of such a test outweigh it."""
_RETRIES_APART = Beta(0.5, 1.5)
_NEGLIGIBLE = 1e-6  # A less likely prior changes no digit that is shown.


class Belief(NamedTuple):
    """One account of a test. Its retries fail as its first attempts do, unless they have a distribution."""

    weight: float
    first: Beta
    retries: Beta | None = None

    def red(self, attempts: int, builds: int = 1) -> float:
        """The chance that it uses up its attempts in so many builds in a row."""
        if self.retries is None:
            return self.first.moment(builds * attempts)
        return self.first.moment(builds) * self.retries.moment(builds * (attempts - 1))


@lru_cache(maxsize=4096)
def unseen_runs(evidence: Evidence) -> Mapping[tuple[int, int], int]:
    """For a number of runs that used up their attempts, and of the failures in them: the ways for that to be.

    Such runs are not in the evidence, so a rate of 50% would read as 25% where the limit is 2. Failed runs only bound
    their number: however many there are, the rate stays at what the runs that passed imply.
    """
    ways = Counter({(0, 0): 1})
    for limit, passed, most in evidence.cut_off:
        before, ways = ways, Counter()
        for lost in range(most + 1):
            for (runs, failures), count in before.items():
                ways[runs + lost, failures + limit * lost] += count * math.comb(passed + lost - 1, lost)
    return ways


def _accounts(evidence: Evidence, rates: Beta) -> Iterator[Belief]:
    """Each account that the evidence allows, with the logarithm of its weight."""
    flakes, clean = evidence.flakes, evidence.passes - evidence.flakes
    for (runs, failures), ways in unseen_runs(evidence).items():
        failed = evidence.failures + failures
        for share, prior in ((1 - _SHARE_APART - _SHARE_UNLIKE, rates), (_SHARE_UNLIKE, _ANY_RATE)):
            alike = prior.after(failed, evidence.passes)
            yield Belief(math.log(ways) + math.log(share) + alike.log_size - prior.log_size, alike)
        first, retries = rates.after(flakes + runs, clean), _RETRIES_APART.after(failed - flakes - runs, flakes)
        apart = first.log_size - rates.log_size + retries.log_size - _RETRIES_APART.log_size
        yield Belief(math.log(ways) + math.log(_SHARE_APART) + apart, first, retries)


def _shares(logs: Sequence[float]) -> tuple[list[float], float]:
    """The shares that these logarithms of weights stand for, and the logarithm of their sum."""
    peak = max(logs)
    weights = [math.exp(log - peak) for log in logs]
    total = sum(weights)
    return [weight / total for weight in weights], peak + math.log(total)


@lru_cache(maxsize=1 << 16)
def beliefs(evidence: Evidence, rates: Beta) -> tuple[list[Belief], float]:
    """What a test that can flake may be like, given its evidence; and the logarithm of that evidence's likelihood."""
    accounts = list(_accounts(evidence, rates))
    shares, likelihood = _shares([account.weight for account in accounts])
    return [Belief(share, *account[1:]) for share, account in zip(shares, accounts, strict=True)], likelihood


def _log_likelihood(evidence: Evidence, prior: Prior) -> float:
    if_flaky = math.log(prior.flaky_share) + beliefs(evidence, prior.rates)[1]
    return (
        if_flaky if evidence.flakes or prior.flaky_share == 1 else math.log(math.exp(if_flaky) + 1 - prior.flaky_share)
    )


@lru_cache(maxsize=1 << 16)
def _red_if_flaky(evidence: Evidence, rates: Beta, attempts: int, builds: int) -> float:
    return sum(belief.weight * belief.red(attempts, builds) for belief in beliefs(evidence, rates)[0])


def red(evidence: Evidence, prior: Prior, attempts: int, builds: int = 1) -> float:
    """The chance that a test uses up its attempts in so many builds in a row."""
    if_flaky = _red_if_flaky(evidence, prior.rates, attempts, builds)
    if evidence.flakes:
        return if_flaky
    return if_flaky * prior.flaky_share * math.exp(beliefs(evidence, prior.rates)[1] - _log_likelihood(evidence, prior))


def fitted_priors(suite: Mapping[Evidence, int]) -> dict[Prior, float]:
    """The priors that are likely, and how likely, given how many tests have each record."""
    flaky = {evidence: count for evidence, count in suite.items() if evidence.flakes}
    clean = {evidence: count for evidence, count in suite.items() if not evidence.flakes}
    logs = {}
    for rates in _RATES:
        of_the_flaky = sum(count * beliefs(evidence, rates)[1] for evidence, count in flaky.items())
        for prior in (Prior(share, rates) for share in _FLAKY_SHARES):
            of_the_clean = sum(count * _log_likelihood(evidence, prior) for evidence, count in clean.items())
            logs[prior] = of_the_flaky + sum(flaky.values()) * math.log(prior.flaky_share) + of_the_clean
    shares = dict(zip(logs, _shares(list(logs.values()))[0], strict=True))
    likely = {prior: share for prior, share in shares.items() if share > _NEGLIGIBLE}
    total = sum(likely.values())
    return {prior: share / total for prior, share in likely.items()}
