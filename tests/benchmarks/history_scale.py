"""Times loading and recording with a full window, and reports the size of the file.

Usage: python tests/benchmarks/history_scale.py [TESTS]
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from jenkins_resilient.model import (
    WINDOW,
    Attempt,
    Case,
    Conclusion,
    Outcome,
    Plan,
    RunRecord,
    Suspicion,
    Tally,
    TestResult,
    Verdict,
)
from jenkins_resilient.policy.history.details import Revision, details_of
from jenkins_resilient.policy.history.past import MOST_EXAMINED, Examined, History
from jenkins_resilient.policy.history.recording import with_run
from jenkins_resilient.runs.learning import Learning
from jenkins_resilient.store.history import merge_files, update
from jenkins_resilient.store.settings_file import load_settings

PATTERNS = 200


def cases_of(count):
    cases = []
    for index in range(count):
        module, name = f"tests/integration/billing/test_module_{index // 25}", f"test_an_invoice_is_settled[{index}]"
        test = f"{module}.py::TestInvoices::{name}"
        cases.append(Case(test, f"{module}.py", module.replace("/", "."), name, source=f"{index:016x}"))
    return tuple(cases)


def run_of(cases, number, chance):
    """Durations run from a millisecond to a minute, and one test in fifty flakes."""
    results = []
    for index, case in enumerate(cases):
        attempts = (Attempt(Outcome.PASSED, 0.001 * 1.056 ** (index % PATTERNS) * chance.uniform(0.8, 1.2)),)
        if index % 50 == 0 and chance.random() < 0.1:
            attempts = (Attempt(Outcome.FAILED, 1.0, message=f"TimeoutError: no answer from worker{index}"), *attempts)
        results.append(TestResult(case.id, Verdict.FLAKY if attempts[1:] else Verdict.PASSED, attempts, case))
    return RunRecord(str(number), "pytest", float(number), 1.0, 10, tuple(results))


def full_history(cases, chance):
    """To save time, a few hundred tests go through a whole window and the others copy their pasts."""
    history = History()
    for number in range(WINDOW):
        history = with_run(history, run_of(cases[:PATTERNS], number, chance), {}, None, number)
    # Every test has as many examinations as are kept.
    runs = sorted(history.times, key=history.times.get)[-MOST_EXAMINED:]
    latest = b"".join(Examined(run, Suspicion.EDITED, Conclusion.CLEARED, Tally(0, 6), False).packed() for run in runs)
    pasts = [replace(past, examined=latest) for past in history.tests.values()]
    tests = {case.id: replace(pasts[index % len(pasts)], source=case.source) for index, case in enumerate(cases)}
    # One run in ten is of a broken branch, on which every test fails.
    failure = (Attempt(Outcome.FAILED, 1.0, message="ConnectionRefusedError: the database is down"),)
    broken = tuple(TestResult(case.id, Verdict.FAILED, failure, case) for case in cases)
    details = {}
    for number, key in enumerate(history.times):
        record = run_of(cases, number, chance)
        record = record if number % 10 else replace(record, tests=broken)
        details[key] = details_of(record, Revision(f"{number:040x}", "main"), number)
    return History(tests, history.times, details)


def timed(title, action):
    times = []
    for round_ in range(5):
        prepared = action(round_)
        wall, cpu = time.perf_counter(), time.process_time()
        prepared()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (sorted(column)[2] for column in zip(*times, strict=True))
    print(f"{title:44}{wall:6.2f} s ({cpu:.2f} s of CPU), median of 5")


def main():
    cases, chance = cases_of(int(sys.argv[1]) if sys.argv[1:] else 10_000), random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(Path(folder))
        update(settings.history, lambda _: full_history(cases, chance))
        plan = Plan("", "pytest", cases, 10)

        def load_and_record(round_):
            learning, record = Learning(settings), run_of(cases, WINDOW + round_, chance)
            return lambda: (learning.apply(plan, record.started), learning.conclude(record, record.started))

        def merge_a_fork(round_):
            fork = replace(settings, history=Path(folder, "fork.db"))
            fork.history.write_bytes(settings.history.read_bytes())
            for offset, each in enumerate((fork, settings)):
                record = run_of(cases, 2 * (WINDOW + round_) + offset, chance)
                Learning(each).conclude(record, record.started)
            return lambda: merge_files(settings.history, [fork.history])

        print(f"{len(cases):,} tests with ids of {len(cases[-1].id)} characters, {WINDOW} runs each")
        timed("load, plan, record a run, and find insights", load_and_record)
        timed("merge a copy that has one other run", merge_a_fork)
        print(f"{'size of the file':44}{settings.history.stat().st_size / 1e6:6.1f} MB")


if __name__ == "__main__":
    main()
