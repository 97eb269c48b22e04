"""How often the regression gate catches a new bug, and how often it makes a healthy project's build red.

Usage: python -m tests.benchmarks.regressions [FLAKE_RATES] [--bugs N] [--histories N] [--seed SEED]

FLAKE_RATES is a CSV file of project,tests,failing_runs,total_runs; docs/benchmarks.md names its source. Every build
goes through the real planning, scheduler and recording, which see only the outcomes of independent attempts. A new
bug strikes a test of 30 s, on any of ten lines.
"""

import argparse
import csv
import math
from collections import defaultdict
from datetime import date
from pathlib import Path
from random import Random
from statistics import fmean

from msgspec.structs import replace

from jenkins_resilient.model import Case, QuarantineEntry, Verdict
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history.planning import informed
from tests.policy.series import Series
from tests.policy.world import FAIL, PASS

CLEAN_RUNS = 50
SECONDS = 30.0
FAILURES = [replace(FAIL, position=line) for line in range(1, 11)]
BUILDS = 200
TARGET = 0.999
PLACES = 8
LEAST_CAUGHT = {0.9: 0.88, 0.5: 0.45, 0.3: 0.18}
LEAST_WITHIN_TEN = 0.8
MOST_RED = 0.001


def at_rates(rates, random):
    return lambda execution: random.choice(FAILURES) if random.random() < rates[execution.id] else PASS


def catches(rate, bugs, random):
    """The shares of bugs caught in their first build and within ten, and of rebuilds that then got through."""
    clean = Series([Case("test")], seconds=SECONDS)
    for _ in range(CLEAN_RUNS):
        clean.build(lambda _: PASS)
    behave, first, within_ten, rebuilds = at_rates({"test": rate}, random), 0, 0, []
    for _ in range(bugs):
        series = Series(clean.plan.cases, history=clean.history, seconds=SECONDS)
        for number in range(10):
            if not (record := series.build(behave)).green:
                first, within_ten = first + (number == 0), within_ten + 1
                rebuilds += [series.build(behave).green] if record.counts[Verdict.REGRESSED] else []
                break
    return first / bugs, within_ten / bugs, fmean(rebuilds)


def whole_suite(series, count):
    """The plan and history with `count` tests that never fail, for which one stands in the simulation."""
    clean = {f"clean {number}": series.history.tests["clean"] for number in range(count - 1)}
    plan = replace(series.plan, cases=(*series.plan.cases, *map(Case, clean)), raised={})
    return plan, replace(series.history, tests=series.history.tests | clean)


def green_but_for_the_gate(plan, history, rates):
    """Exactly, with the worst tests by history in quarantine and the attempts that the target then gives."""
    flakes = {test: sum(past.false_failures) for test, past in history.tests.items()}
    worst = sorted(flakes, key=lambda test: -flakes[test])[:PLACES]
    entries = tuple(QuarantineEntry(test, "among the flakiest", date.min, 7) for test in worst)
    raised = informed(replace(plan, quarantine=entries), history, 50, TARGET, 0.0).raised
    gating = (test for test in rates if test not in worst)
    return math.prod(1 - rates[test] ** raised.get(test, plan.max_attempts) for test in gating)


def project(all_rates, histories, random):
    """The builds that only the gate made red, the repeats in a build, and the chance of green apart from the gate."""
    rates = {"clean": 0.0} | {f"test {number}": rate for number, rate in enumerate(all_rates) if rate}
    behave, red, repeats, chances = at_rates(rates, random), 0, 0, []
    for _ in range(histories):
        series = Series([Case(test, batch="all") for test in rates], max_attempts(len(all_rates)))
        for number in range(1, BUILDS + 1):
            record = series.build(behave)
            red += bool(record.counts[Verdict.REGRESSED]) and not record.counts[Verdict.FAILED]
            repeats += sum(len(test.repeats) for test in record.tests)
            # Working out the target takes longer than a simulated build, so it is not done for each.
            if number in (3, 10) or number % CLEAN_RUNS == 0:
                plan, history = whole_suite(series, all_rates.count(0))
                series.plan = replace(series.plan, raised=informed(plan, history, 50, TARGET, 0.0).raised)
                chances += [green_but_for_the_gate(plan, history, rates)] if number >= CLEAN_RUNS else []
    return red, repeats / (histories * BUILDS), fmean(chances)


def read_projects(path):
    projects = defaultdict(list)
    with path.open() as file:
        for row in csv.DictReader(file):
            if (rate := int(row["failing_runs"]) / int(row["total_runs"])) < 1:
                projects[row["project"]] += [rate] * int(row["tests"])
    return projects


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("flake_rates", type=Path, nargs="?")
    parser.add_argument("--bugs", type=int, default=5000, help="simulated bugs of each rate")
    parser.add_argument("--histories", type=int, default=10, help=f"of {BUILDS} builds each, for each project")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    random, missed = Random(arguments.seed), []
    print(f"{'a bug that fails':18}{'first build':>12}{'within ten':>12}{'green rebuilds':>16}")
    for rate, least in LEAST_CAUGHT.items():
        first, within_ten, lucky = catches(rate, arguments.bugs, random)
        print(f"{rate:<18.0%}{first:12.2%}{within_ten:12.2%}{lucky:16.2%}", flush=True)
        missed += [f"{rate:.0%}"] if first < least or within_ten < LEAST_WITHIN_TEN else []
    if arguments.flake_rates:
        builds = arguments.histories * BUILDS
        print(f"\n{'project':32}{f'red of {builds}':>12}{'repeats':>9}{'green without':>15}{'with the gate':>15}")
        for name, rates in read_projects(arguments.flake_rates).items():
            red, repeats, green = project(rates, arguments.histories, random)
            print(f"{name:32}{red:12}{repeats:9.1f}{green:15.4%}{green - red / builds:15.4%}", flush=True)
            missed += [name] if red / builds > MOST_RED or green - red / builds < TARGET else []
    raise SystemExit(f"short of the aim: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
