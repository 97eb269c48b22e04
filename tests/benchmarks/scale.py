"""How time and the controlling process's memory grow with the suite, and with its output."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.benchmarks.harness import ENVIRONMENT, JR, environment
from tests.benchmarks.pytest_peers import PYTEST, suite, trivial


def measure(folder, *args):
    """Seconds, and the peak resident megabytes of jr's own process."""
    began, peak = time.perf_counter(), 0
    process = subprocess.Popen([*JR, *map(str, args)], cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    while True:
        with suppress(IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        with suppress(subprocess.TimeoutExpired):
            assert process.wait(0.02) == 0, args
            return f"{time.perf_counter() - began:.2f} s, {peak >> 10} MB"


def commands(folder):
    python = ["--python", environment(PYTEST)]
    run = ["run", *python, "-j2"]
    measure(folder, *run)
    yield "run", measure(folder, *run)
    yield "plan --shards 2", measure(folder, "plan", *python, "--shards", 2)
    shards = [measure(folder, "run", "--plan", "plan.json", "--shard", n, "--out", f"shard-{n}") for n in (1, 2)]
    yield "run --plan --shard", shards[0]
    shutil.copy(folder / ".jr/history.db", folder / "other.db")
    yield "merge", measure(folder, "merge", "--plan", "plan.json", "shard-1", "shard-2")
    yield "history show --json", measure(folder, "history", "show", "--json")
    yield "history merge", measure(folder, "history", "merge", "--history", "other.db", ".jr/history.db")
    yield "history import", measure(folder, "history", "import", "--history", "new.db", "jr-results/junit.xml")
    yield "estimate", measure(folder, "estimate")
    yield "quarantine list", measure(folder, "quarantine", "list")


def main():
    sizes = (20, 2000, 20000)
    columns = [dict(commands(trivial(size))) for size in sizes]
    print("| Command | " + " | ".join(f"{size:,} tests" for size in sizes) + " |")
    for name in columns[0]:
        print(f"| `jr {name}` | " + " | ".join(column[name] for column in columns) + " |")
    loud = suite("loud", ["():\n    for _ in range(1024):\n        os.write(1, (b'x' * 1023 + b'\\n') * 1024)"])
    print("1 GB of output:", measure(loud, "run", "--python", environment(PYTEST)))
    shutil.rmtree(loud)
    times = sorted(measure(os.curdir, "estimate", "--n", 500, "--pf", 0.01) for _ in range(11))
    print("jr estimate --n 500 --pf 0.01:", times[5])


if __name__ == "__main__":
    main()
