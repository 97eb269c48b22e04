"""Drives jr's own policies with public flake rates and CI histories, and checks its reading of other tools' reports.

Usage: python tests/benchmarks/real_data.py DATA [--warm-up RUNS] [--builds BUILDS] [--seed SEED]

DATA holds flake-rates.csv (project,tests,failing_runs,total_runs), ci-history/*.csv.gz (build,test,seconds,failed)
and junit/ with expected.csv. docs/benchmarks.md names their sources.
"""

import argparse
import csv
import gzip
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from jenkins_resilient.model import Attempt, Case, Outcome, Plan, QuarantineEntry, RunRecord, TestResult, Tier, Verdict
from jenkins_resilient.policy.chance.from_history import estimate_from_history
from jenkins_resilient.policy.chance.odds import Budgets
from jenkins_resilient.policy.chance.probability import max_attempts
from jenkins_resilient.policy.history.past import History
from jenkins_resilient.policy.history.planning import informed
from jenkins_resilient.policy.history.recording import with_run
from jenkins_resilient.policy.history.timeouts import drift
from jenkins_resilient.store.junit_reader import fold, read_report

TARGET = 0.999
PLACES = 8
STREAK = 50
NIGHTLY_EVERY = 10
PASS, FAIL = Attempt(Outcome.PASSED, 1.0), Attempt(Outcome.FAILED, 1.0)


def recorded(history, number, k, results, raised=None, **fields):
    record = RunRecord(str(number), "command", float(number), 1.0, k, tuple(results), **fields)
    return with_run(history, record, raised or {}, (), float(number))


def simulated_result(case, failures, allowed):
    if failures >= allowed:
        return TestResult(case.id, Verdict.FAILED, (FAIL,) * allowed, case)
    return TestResult(case.id, Verdict.FLAKY if failures else Verdict.PASSED, (FAIL,) * failures + (PASS,), case)


def green(rates, attempts):
    return float(np.prod(1 - rates**attempts))


def warmed_up(rates, runs, random):
    """History after runs under --target. The policies see only the results, never the rates."""
    plan = Plan("", "command", tuple(Case(str(index)) for index in range(len(rates))), max_attempts(len(rates)))
    history, k = History(), plan.max_attempts
    for number in range(runs):
        raised = informed(plan, history, STREAK, TARGET, number).raised
        failures = (random.geometric(1 - rates) - 1).tolist()
        results = (simulated_result(c, f, raised.get(c.id, k)) for c, f in zip(plan.cases, failures, strict=True))
        history = recorded(history, number, k, results, raised)
    return plan, history


def project_figures(rates, arguments, random):
    plan, history = warmed_up(rates, arguments.warm_up, random)
    k = plan.max_attempts
    worst = [test.id for test in estimate_from_history(history, k, TARGET, Budgets(), ()).tests[:PLACES]]
    entries = tuple(QuarantineEntry(test, "ranked first by jr estimate", date.min, 7) for test in worst)
    raised = informed(replace(plan, quarantine=entries), history, STREAK, TARGET, arguments.warm_up).raised
    predicted = estimate_from_history(history, k, TARGET, Budgets(), worst)
    gating = np.array([case.id not in worst for case in plan.cases]) & (rates > 0)
    attempts = np.array([raised.get(case.id, k) for case in plan.cases])[gating]
    red = np.zeros(arguments.builds, dtype=bool)
    for rate, allowed in zip(rates[gating], attempts, strict=True):
        red |= random.geometric(1 - rate, arguments.builds) > allowed
    return {
        "3 attempts": green(rates, 3),
        "log rule": green(rates, k),
        "+quarantine": green(rates[gating], k),
        "predicted": predicted.success_probability,
        "+target": green(rates[gating], attempts),
        "predicted ": predicted.with_target.success_probability,
        "simulated": 1 - red.mean(),
    }, max(raised.values(), default=k)


def flake_rates(arguments):
    projects = defaultdict(list)
    with (arguments.data / "flake-rates.csv").open() as file:
        for row in csv.DictReader(file):
            if (rate := int(row["failing_runs"]) / int(row["total_runs"])) < 1:
                projects[row["project"]] += [rate] * int(row["tests"])
    random, reached = np.random.default_rng(arguments.seed), Counter()
    for index, (project, rates) in enumerate(projects.items()):
        figures, most = project_figures(np.array(rates), arguments, random)
        if not index:
            print(f"{'project':30}{'tests':>6}", *(f"{name:>11}" for name in figures), " most attempts")
        print(f"{project:30}{len(rates):6}", *(f"{value:11.4%}" for value in figures.values()), f"{most:3}", flush=True)
        reached.update({name: int(value >= TARGET) for name, value in figures.items()})
    print(f"{f'at {TARGET:.1%}, of {len(projects)}':36}", *(f"{count:11}" for count in reached.values()))


def measured_builds(path):
    builds = defaultdict(dict)
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            failed = row["failed"] != "0"
            attempt = Attempt(Outcome.FAILED if failed else Outcome.PASSED, float(row["seconds"]))
            verdict = Verdict.FAILED if failed else Verdict.PASSED
            builds[int(row["build"])][row["test"]] = TestResult(row["test"], verdict, (attempt,), Case(row["test"]))
    return builds


def plan_for(build, history, number, tier):
    plan = Plan("", "command", tuple(test.case for test in build.values()), 2, tier=tier)
    return informed(plan, history, STREAK, None, number)


def limits(builds):
    history, healthy, ended, drifting = History(), 0, 0, 0
    for number, build in builds.items():
        for test, limit in plan_for(build, history, number, Tier.NIGHTLY).learned.items():
            if build[test].verdict is Verdict.PASSED:
                healthy += 1
                ended += build[test].attempts[0].seconds > limit
        history = recorded(history, number, 2, build.values())
        drifting += sum(drift(history.tests[test]) is not None for test in build)
    print(f"  learned limits, before any grace, end {ended} of {healthy:,} healthy attempts ({ended / healthy:.3%})")
    print(f"  tests called drifting in a build: {drifting / len(builds):.1f} on average")


def tiers(builds):
    history, counts = History(), Counter()
    for index, (number, build) in enumerate(builds.items(), 1):
        tier = Tier.DAILY if index % NIGHTLY_EVERY else Tier.NIGHTLY
        plan = plan_for(build, history, number, tier)
        ran = [build[case.id] for case in plan.cases]
        history = recorded(history, number, 2, ran, tier=tier, left_out=plan.left_out)
        for name, tests in (("all", build.values()), ("ran", ran)) if tier is Tier.DAILY else ():
            failures = sum(test.verdict is Verdict.FAILED for test in tests)
            counts.update({(name, "builds"): int(failures > 0), (name, "failures"): failures})
            counts[name, "seconds"] += sum(test.attempts[0].seconds for test in tests)
    print(
        f"  the daily tier catches {counts['ran', 'builds']} of {counts['all', 'builds']} failing daytime builds and"
        f" {counts['ran', 'failures']} of {counts['all', 'failures']} test failures,"
        f" in {counts['ran', 'seconds'] / counts['all', 'seconds']:.1%} of the test time"
    )


def reports(folder):
    with (folder / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    print(f"{len(rows)} JUnit reports; those read otherwise than by counting their elements:")
    for row in rows:
        verdicts = Counter(test.verdict for test in fold(read_report(folder / row["file"])))
        verdicts["passed"] += verdicts["flaky"]
        read = {name: verdicts[name] for name in ("passed", "failed", "skipped", "flaky")}
        if read != {name: int(row[name]) for name in read}:
            print(f"  {row['file']}: {read}\n    its note: {row['note']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--warm-up", type=int, default=50, help="simulated runs before the measurement")
    parser.add_argument("--builds", type=int, default=200_000, help="simulated builds of each project")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    reports(arguments.data / "junit")
    for path in sorted((arguments.data / "ci-history").glob("*.csv.gz")):
        print(path.name)
        builds = measured_builds(path)
        limits(builds)
        tiers(builds)
    flake_rates(arguments)


if __name__ == "__main__":
    main()
