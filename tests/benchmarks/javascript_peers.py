"""Vitest and Playwright Test beside their own retries and shards. Arguments choose among the benchmarks.

python -m tests.benchmarks.javascript_peers shards
"""

import statistics
import sys

from tests.benchmarks.harness import JR, ROUNDS, Contender, fresh_folder, race, waits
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
    for index, times in enumerate(files):
        markers = [f"{index}.seen" * (index < 2), *[""] * len(times)]
        tests = (f"test('{at}', () => wait({each}, '{markers[at]}'));\n" for at, each in enumerate(times))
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


def _shards(title, files, count=3):
    """The agents have this machine in turn, and the slowest decides. For jr, the plan and the merge are added.

    Both sides use the same configuration. Each round times both, and jr starts Playwright three times on its way where
    --shard starts it once, so a busy machine counts against jr.
    """
    folder = project("playwright-shards", "playwright", files)
    numbers = range(1, count + 1)

    def seconds(*argv):
        return Contender(" ".join(map(str, argv)), list(argv), folder).time()

    def one_round():
        return {
            "playwright --shard, the slowest agent": max(
                seconds(*NATIVE["playwright"], f"--shard={number}/{count}") for number in numbers
            ),
            "jr plan": seconds(*JR, "plan", "--shards", count, "--output", "plan.json"),
            "jr run, the slowest agent": max(
                seconds(*JR, "run", "--plan", "plan.json", "--shard", number, "--out", f"shard-{number}")
                for number in numbers
            ),
            "jr merge": seconds(*JR, "merge", "--plan", "plan.json", *(f"shard-{number}" for number in numbers)),
        }

    seconds(*JR, "run")  # It fills Playwright's cache for both sides, and jr's history.
    rounds = [one_round() for _ in range(ROUNDS)]
    print(f"\n{sum(map(len, files))} waiting tests, {title}, on {count} agents (medians of {ROUNDS})")
    for step in rounds[0]:
        print(f"  {step:<46}{statistics.median(each[step] for each in rounds):7.2f} s")
    theirs = statistics.median(native for native, *_ in map(dict.values, rounds))
    ours = statistics.median(sum(steps) for _, *steps in map(dict.values, rounds))
    print(f"  {'jr in all':<46}{ours:7.2f} s  {theirs / ours:.2f}x", flush=True)


def shards():
    """--shard deals files in the order of their names, so slow files that sort together are its worst case."""
    _shards("with the slow files side by side", [[1500] * 4] * 4 + [[100] * 4] * 8)


def shards_log_normal():
    """The slow files fall where chance puts them."""
    _shards("in files of log-normal length", [[round(1000 * each)] * 4 for each in waits(24, 0.5, 3.0)])


def main(names=()):
    for benchmark in (vitest, playwright, shards, shards_log_normal):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
