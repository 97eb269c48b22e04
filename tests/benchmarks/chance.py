"""How near the chance of green comes to the truth, after so many runs at public flake rates.

Usage: python -m tests.benchmarks.chance FLAKE_RATES [--histories N] [--seed SEED]

FLAKE_RATES is a CSV file of project,tests,failing_runs,total_runs; docs/benchmarks.md names its source.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np

from jenkins_resilient.policy.chance.odds import Budgets, Odds
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history.past import Past
from tests.benchmarks.regressions import read_projects

RUNS = (1, 5, 20, 100)
SLACK = 1e-4
"""Reports show no finer difference."""


def past_at(rate, runs, k, random):
    failures = (random.geometric(1 - rate, runs) - 1).tolist() if rate else [0] * runs
    marks = "".join("F" if count >= k else "K" if count else "P" for count in failures).encode()
    return Past(marks=marks, false_failures=bytes(count * (count < k) for count in failures), allowed=bytes([k] * runs))


def trial(rates, runs, random):
    """The error, and whether the interval holds the truth."""
    k = max_attempts(len(rates))
    clean = past_at(0, runs, k, random)
    pasts = {str(index): past_at(rate, runs, k, random) if rate else clean for index, rate in enumerate(rates)}
    chance, truth = Odds(pasts, Budgets(), ()).chance(k), float(np.prod(1 - np.array(rates) ** k))
    return abs(chance.mean - truth), chance.low - SLACK <= truth <= chance.high + SLACK


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("flake_rates", type=Path)
    parser.add_argument("--histories", type=int, default=10, help="for each project and number of runs")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    projects, random = read_projects(arguments.flake_rates).values(), np.random.default_rng(arguments.seed)
    print(f"{'runs':>5}{'mean error':>12}{'truth in the interval':>23}")
    for runs in RUNS:
        errors, held = zip(
            *(trial(rates, runs, random) for rates in projects for _ in range(arguments.histories)), strict=True
        )
        print(f"{runs:5}{fmean(errors):12.3f}{fmean(held):23.1%}", flush=True)


if __name__ == "__main__":
    main()
