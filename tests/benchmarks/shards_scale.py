"""How even the shards are, and what planning and merging cost: python -m tests.benchmarks.shards_scale"""

import contextlib
import os
import random
import time

from jenkins_resilient.events import Progress
from jenkins_resilient.model import Attempt, Case, Outcome, Plan, RunRecord, TestResult, Verdict
from jenkins_resilient.policy.shards.splitting import longest_first, lower_bound, split
from jenkins_resilient.runs.merge import merge_shards
from jenkins_resilient.store.masking import Masker
from jenkins_resilient.store.outputs import OutputFolder
from jenkins_resilient.store.plan_file import PLAN_VERSION, PlanFile, read_plan, write_plan
from jenkins_resilient.store.settings_file import load_settings
from tests.benchmarks.harness import fresh_folder

SUITES = 300


def cut_up(chance, count):
    """Shards of 1,000 s, each cut into two to five tests. The best split is known, and hard to find again."""
    cuts = [[0, *sorted(chance.sample(range(1, 1000), chance.randint(1, 4))), 1000] for _ in range(count)]
    return [marks[at] - marks[at - 1] for marks in cuts for at in range(1, len(marks))]


def alike(chance, count):
    """Shards of 1,000 s, each of three tests of about the same length."""
    pairs = [(chance.randint(260, 370), chance.randint(260, 370)) for _ in range(count)]
    return [size for pair in pairs for size in (*pair, 1000 - sum(pair))]


def log_normal(chance, count):
    return [chance.lognormvariate(0, 1.5) for _ in range(count * chance.randint(10, 100))]


def balance():
    print(f"Worst excess of the longest shard over a lower bound, in {SUITES} suites on 2 to 64 shards")
    print("| Durations | Excess |\n|---|--:|")
    for make in (log_normal, cut_up, alike):
        chance, excesses = random.Random(7), []
        for _ in range(SUITES):
            sizes = make(chance, count := chance.randint(2, 64))
            longest = max(sum(sizes[index] for index in shard) for shard in longest_first(sizes, count))
            excesses.append(longest / lower_bound(sizes, count) - 1)
        print(f"| {make.__name__} | {max(excesses):.1%} |")


@contextlib.contextmanager
def timed(cells):
    began = time.process_time()
    yield
    cells.append(f"{time.process_time() - began:.2f} s")


def deliver(file, number, folder):
    """Every tenth test leaves a log."""
    cases = {case.id: case for case in file.plan.cases}
    with OutputFolder(folder, Masker({})) as out:
        tests = []
        for index, test in enumerate(file.shards[number - 1].tests):
            log, _ = out.save_log(test, 1, [b"output\n" * 50] * (index % 10 == 0))
            attempt = Attempt(Outcome.PASSED, file.plan.estimates[test], time.time(), 1, log=log)
            tests.append(TestResult(test, Verdict.PASSED, (attempt,), cases[test]))
        out.write_results(RunRecord("run", "pytest", time.time(), 1.0, 10, tuple(tests), shard=number), "")
    return folder


def cost():
    print("\nCPU time, without Python's start and the framework's collection")
    print("| Tests | Shards | Split and write | Read the plan | Merge, history and reports |\n|--:|--:|--:|--:|--:|")
    for size, count in ((20, 2), (2_000, 8), (20_000, 8), (20_000, 200), (100_000, 8)):
        folder, chance, cells = fresh_folder("shards"), random.Random(1), []
        files = [f"tests/test_module_{index // 25}.py" for index in range(size)]
        cases = [Case(f"{file}::test[{index}]", file) for index, file in enumerate(files)]
        estimates = {case.id: chance.lognormvariate(0, 1.5) for case in cases}
        plan = Plan("run", "pytest", tuple(cases), 10, estimates=estimates)
        with timed(cells):
            file = PlanFile(PLAN_VERSION, 0.0, split(plan, count), plan, ".", {})
            write_plan(file, folder / "plan.json", OutputFolder(folder, Masker(os.environ)))
        with timed(cells):
            file = read_plan(folder / "plan.json")
        folders = [deliver(file, number, folder / str(number)) for number in range(1, count + 1)]
        with timed(cells):
            assert merge_shards(file, folders, load_settings(folder), Progress()).green
        print(f"| {size:,} | {count} | {' | '.join(cells)} |", flush=True)


def main():
    balance()
    cost()


if __name__ == "__main__":
    main()
