"""Times whole commands in turn, so that a change in the machine's speed falls on all of them alike."""

import hashlib
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

JR = [str(Path(sys.executable).with_name("jr"))]
ROUNDS = int(os.environ.get("ROUNDS", "5"))
WORKSPACE = Path(os.environ.get("JR_BENCHMARK_DIR", Path(tempfile.gettempdir(), "jr-benchmarks")))
# Python may cache bytecode, as it does by default.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def fresh_folder(name):
    folder = WORKSPACE / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def environment(*requirements):
    """The interpreter of a virtual environment that has just these, made on first use."""
    folder = WORKSPACE / f"env-{hashlib.sha256(repr(requirements).encode()).hexdigest()[:10]}"
    python = folder / "bin" / "python"
    if not (folder / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
        (folder / "complete").touch()
    return python


def waits(count, median, longest, seed=1):
    """Seconds that integration tests spend waiting: log-normal, and capped."""
    generator = random.Random(seed)
    return [round(min(longest, generator.lognormvariate(math.log(median), 1.0)), 3) for _ in range(count)]


@dataclass
class Contender:
    name: str
    argv: list
    cwd: Path
    env: dict = field(default_factory=dict)
    before: object = None
    """Called before each run, untimed: to reset the state that makes tests flake, say."""
    statuses: tuple = (0,)

    def time(self):
        if self.before:
            self.before()
        with tempfile.TemporaryFile() as output:
            began = time.perf_counter()
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            status = subprocess.call(list(map(str, self.argv)), cwd=self.cwd, env=ENVIRONMENT | self.env, **streams)
            seconds = time.perf_counter() - began
            if status not in self.statuses:
                output.seek(0)
                sys.exit(f"{self.name} exited with {status}:\n{output.read()[-3000:].decode(errors='replace')}")
        return seconds


def race(title, peer, *ours, rounds=ROUNDS, untimed=1):
    """Print each median beside the peer's, after `untimed` rounds that fill caches and history. Return them."""
    contenders = [peer, *ours]
    times = [[contender.time() for contender in contenders] for _ in range(rounds + untimed)][untimed:]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    print(f"\n{title} (medians of {rounds})")
    for contender, column, median in zip(contenders, zip(*times, strict=True), medians, strict=True):
        ratio = "" if contender is peer else f"  {medians[0] / median:.2f}x"
        print(f"  {contender.name:<46}{median:7.2f} s  ({min(column):.2f} to {max(column):.2f}){ratio}", flush=True)
    return medians
