"""Vitest and Playwright Test beside their own retries and shards. Arguments choose among the benchmarks."""

import subprocess
import sys

from tests.benchmarks.harness import ENVIRONMENT, JR, Contender, fresh_folder, race
from tests.frameworks.node_packages import PLAYWRIGHT, VITEST, link_packages

WAIT = """
async function wait(milliseconds, marker) {
  await new Promise(resolve => setTimeout(resolve, milliseconds));
  if (marker && process.env.FLAKES && !fs.existsSync(marker)) {
    fs.writeFileSync(marker, '');
    throw new Error('a flake');
  }
}
"""
HEADERS = {
    "vitest": "import fs from 'node:fs';\nimport {test} from 'vitest';\n",
    "playwright": "const fs = require('fs');\nconst {test} = require('@playwright/test');\n",
}
CONFIGS = {
    "vitest": ("vitest.config.mjs", "export default {cacheDir: '.cache', test: {retry: 2, maxWorkers: 2}};"),
    "playwright": ("playwright.config.js", "module.exports = {retries: 2, workers: 2, reporter: 'dot'};"),
}
NATIVE = {"vitest": ["node_modules/.bin/vitest", "run"], "playwright": ["node_modules/.bin/playwright", "test"]}


def project(name, tool, files):
    """`files` has the milliseconds for which each test waits. The first test of the first two files can flake."""
    folder = fresh_folder(name)
    link_packages(folder, VITEST if tool == "vitest" else PLAYWRIGHT)
    (folder / CONFIGS[tool][0]).write_text(CONFIGS[tool][1])
    for index, waits in enumerate(files):
        markers = [f"{index}.seen" * (index < 2), *[""] * len(waits)]
        tests = (f"test('{at}', () => wait({each}, '{markers[at]}'));\n" for at, each in enumerate(waits))
        (folder / f"{index:02}.test.js").write_text(HEADERS[tool] + WAIT + "".join(tests))
    return folder


def _retries(tool):
    folder = project(tool, tool, [[250] * 10] * 10)

    def reset():
        # Without history no flake is examined, which the tool's own retries do not do either.
        for file in (*folder.glob("*.seen"), folder / ".jr" / "history.db"):
            file.unlink(missing_ok=True)

    for title, env in (("no flake", {}), ("two flakes", {"FLAKES": "yes"})):
        theirs = Contender(f"{tool}, 2 retries", NATIVE[tool], folder, env, reset)
        race(f"100 waiting tests, {title}", theirs, Contender("jr run", [*JR, "run"], folder, env, reset))


def vitest():
    _retries("vitest")


def playwright():
    _retries("playwright")


def shards(count=3):
    """Each agent has its turn on this machine, and the slowest decides. For jr, the plan and the merge are added."""
    folder = project("playwright-shards", "playwright", [[1500] * 4] * 4 + [[100] * 4] * 8)
    numbers = range(1, count + 1)

    def seconds(*argv):
        return Contender(" ".join(map(str, argv)), list(argv), folder).time()

    subprocess.run([*JR, "run"], cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
    theirs = max(seconds(*NATIVE["playwright"], f"--shard={number}/{count}") for number in numbers)
    ours = seconds(*JR, "plan", "--shards", count, "--output", "plan.json")
    ours += max(seconds(*JR, "run", "--plan", "plan.json", "--shard", n, "--out", f"shard-{n}") for n in numbers)
    ours += seconds(*JR, "merge", "--plan", "plan.json", *(f"shard-{number}" for number in numbers))
    print(f"\n48 waiting tests in uneven files on {count} agents, one round")
    print(f"  playwright --shard {theirs:.2f} s, jr {ours:.2f} s  {theirs / ours:.2f}x")


def main(names=()):
    for benchmark in (vitest, playwright, shards):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
