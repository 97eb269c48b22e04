"""Limits learned from passing durations, and the slowdowns that such a limit would otherwise follow in silence."""

import math
from collections.abc import Sequence
from statistics import median_high

from jenkins_resilient.model import LIMIT_FACTOR, WINDOW
from jenkins_resilient.policy.history.past import Past

LEAST_SAMPLES = 10  # Fewer give no usable deviation.
FLOOR = 10.0  # Seconds. A busy agent can stall even a quick test for a few.
_DRIFT_RUNS = 5  # So many must all be slow, since one or two may have met a busy agent.
_DRIFT_BASELINE = 20  # Its earliest runs, so that a creeping change shows too.
_DRIFT_RATIO = 1.5  # Agents differ by less.
_DRIFT_SECONDS = 0.1  # A smaller change is noise, whatever its ratio.


def limit_from(samples: Sequence[float]) -> float | None:
    """Three times max(99th percentile, mean + 4σ), and no less than the floor.

    The bare bound ends about 2% of healthy attempts on real CI machines.
    """
    count = len(samples)
    if count < LEAST_SAMPLES:
        return None
    mean = sum(samples) / count
    deviation = math.sqrt(max(0.0, math.hypot(*samples) ** 2 - count * mean**2) / (count - 1))
    bound = mean + 4 * deviation
    if max(samples) > max(bound, FLOOR / LIMIT_FACTOR):
        bound = max(bound, sorted(samples)[math.ceil(0.99 * count) - 1])
    return round(max(FLOOR, LIMIT_FACTOR * bound), 3)


def learned_limit(past: Past) -> float | None:
    return limit_from(past.durations(past.current))


def learned_waits(past: Past) -> dict[str, float]:
    samples: dict[str, list[float]] = {}
    for _, name, seconds in past.waits:
        samples.setdefault(name, []).append(seconds)
    return {name: limit for name, each in samples.items() if (limit := limit_from(each))}


def expected_seconds(past: Past) -> float | None:
    """Its recent mean duration. That only orders work, so durations from before an edit are better than none."""
    samples = past.durations(LEAST_SAMPLES) or past.durations(WINDOW)
    return round(sum(samples) / len(samples), 4) if samples else None


def drift(past: Past) -> tuple[float, float] | None:
    """Its usual duration at first and now, if it has become steadily slower with no change to its source."""
    if max(past.durations(1), default=0) < _DRIFT_SECONDS:
        return None
    samples = past.durations(past.current)
    if len(samples) < LEAST_SAMPLES + _DRIFT_RUNS:
        return None
    first, latest = samples[:-_DRIFT_RUNS][:_DRIFT_BASELINE], samples[-_DRIFT_RUNS:]
    before, now = median_high(first), median_high(latest)
    steady = min(latest) > sorted(first)[-2]
    return (before, now) if steady and now >= max(_DRIFT_RATIO * before, before + _DRIFT_SECONDS) else None
