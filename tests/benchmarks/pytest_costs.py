"""What a run costs in CPU time when every test fails, and in memory when there are very many."""

import resource
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.benchmarks.harness import ENVIRONMENT, JR, environment
from tests.benchmarks.pytest_peers import PYTEST, suite, trivial


def cpu_seconds(argv, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(argv, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def failing():
    folder, python = suite("failing", ["():\n    assert 1 + 1 == 3"] * 500), environment(PYTEST)
    commands = ([python, "-m", "pytest", "-q"], [*JR, "run", "--python", python, "-j2"])
    theirs, ours = (min(cpu_seconds(argv, folder) for _ in range(3)) for argv in commands)
    print(f"500 failing tests: pytest {theirs:.2f} s of CPU time, jr {ours:.2f} s ({ours / theirs:.2f} times as much)")


def memory():
    """Pages that forks share are counted once."""
    folder = trivial(100_000)
    for name in ("first run", "second run"):
        argv = [*JR, "run", "--python", environment(PYTEST), "-j2"]
        process, peak = psutil.Popen(argv, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in tree))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        assert process.returncode == 0
        print(f"100,000 tests, {name}: the process tree peaks at {peak >> 20} MB")


def main(names=()):
    for benchmark in (failing, memory):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
