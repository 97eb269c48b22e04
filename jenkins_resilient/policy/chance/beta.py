"""The beta distribution on the standard library: every run ends with it, and importing scipy takes 0.3 s."""

import math

TAILS = (0.025, 0.975)
_MOST_TERMS = 100_000
_WIDEST_LOGIT = 36.0


def log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _below(x: float, a: float, b: float) -> float:
    """The share below x, by the continued fraction in https://dlmf.nist.gov/8.17#v, evaluated as Lentz does."""
    if x > (a + 1) / (a + b + 2):
        return 1 - _fraction(1 - x, b, a)
    return _fraction(x, a, b)


def _fraction(x: float, a: float, b: float) -> float:
    value, upper, lower = 1.0, 1.0, 0.0
    for index in range(1, _MOST_TERMS):
        m, odd = divmod(index, 2)
        term = x * (-(a + m) * (a + b + m) if odd else m * (b - m)) / ((a + index - 1) * (a + index))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if odd and abs(upper * lower - 1) < 1e-12:
            break
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta(a, b)) / (a * value)


def _quantile(share: float, a: float, b: float) -> float:
    # Halving on the scale of logits keeps the digits of a value that is close to 0 or 1.
    low, high = -_WIDEST_LOGIT, _WIDEST_LOGIT
    while high - low > 1e-7:
        middle = (low + high) / 2
        if _below(1 / (1 + math.exp(-middle)), a, b) < share:
            low = middle
        else:
            high = middle
    return 1 / (1 + math.exp(-low))


def interval(a: float, b: float) -> tuple[float, float]:
    """The central 95% of Beta(a, b)."""
    return _quantile(TAILS[0], a, b), _quantile(TAILS[1], a, b)
