"""The Jest framework beside jest.retryTimes. Arguments choose among the benchmarks."""

import json
import sys

from tests.benchmarks.harness import JR, Contender, fresh_folder, race
from tests.benchmarks.waiting_suite import FLAKY, SECONDS, compare, groups
from tests.frameworks.node_packages import JEST, link_packages

HEADER = """const fs = require('fs');

jest.retryTimes(2);

async function wait(milliseconds, marker) {
  await new Promise(resolve => setTimeout(resolve, milliseconds));
  if (marker && !fs.existsSync(marker)) {
    fs.writeFileSync(marker, '');
    throw new Error('a flake');
  }
}
"""


def project(name, files):
    folder = fresh_folder(name)
    link_packages(folder, JEST)
    (folder / "package.json").write_text(json.dumps({"jest": {"reporters": ["default", "jest-junit"]}}))
    for index, bodies in enumerate(files):
        tests = "".join(f"test('{number}', () => {body});\n" for number, body in enumerate(bodies))
        (folder / f"{index:03}.test.js").write_text(HEADER + tests)
    return folder


def jest(slots):
    return f"jest --maxWorkers={slots}, retryTimes(2)", ["node_modules/.bin/jest", f"--maxWorkers={slots}"]


def waiting_test(number):
    marker = f"{number}.seen" * (number in FLAKY)
    return f"wait({round(1000 * SECONDS[number])}, '{marker}')"


def waiting(slots=10):
    folder = project("jest-waiting", [map(waiting_test, group) for group in groups(10)])
    compare("500 waiting tests in 50 files, 1% flaky", folder, slots, *jest(slots))


def trivial():
    folder = project("jest-trivial", [["expect(1).toBe(1)"] * 20] * 100)
    ours = Contender("jr run -j2", [*JR, "run", "-j2"], folder)
    race("2,000 trivial tests in 100 files", Contender(*jest(2), folder), ours)


def main(names=()):
    for benchmark in (waiting, trivial):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
