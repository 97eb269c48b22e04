"""`jr why` beside detect-test-pollution, on 2,000 generated tests of which one pollutes another."""

import json
import random
import subprocess

from tests.benchmarks.harness import ENVIRONMENT, JR, Contender, environment, race
from tests.benchmarks.pytest_peers import PYTEST, suite

COUNT = 2000


def polluted(polluter, victim):
    bodies = [f"():\n    assert {number} + 1 > {number}" for number in range(COUNT)]
    bodies[polluter] = "():\n    os.environ['CURRENCY'] = 'EUR'"
    bodies[victim] = "():\n    assert 'CURRENCY' not in os.environ"
    return suite("polluted", bodies)


def name(number):
    return f"test_{number - number % 50:05}.py::test_{number}"


def said(contender):
    argv = list(map(str, contender.argv))
    return subprocess.run(argv, cwd=contender.cwd, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout


def main():
    python = environment(PYTEST, "detect-test-pollution==1.2.0")
    for polluter, victim in [(137, COUNT - 1), sorted(random.Random(1).sample(range(COUNT), 2))]:
        folder = polluted(polluter, victim)
        argv = [python.with_name("detect-test-pollution"), "--failing-test", name(victim), "--tests", "."]
        theirs = Contender("detect-test-pollution", argv, folder)
        ours = Contender("jr why", [*JR, "why", name(victim), "--python", python, "--json"], folder)
        assert f"the polluting test is: {name(polluter)}" in said(theirs)
        assert json.loads(said(ours))["with"] == [name(polluter)]
        race(f"{COUNT:,} tests; number {polluter} pollutes number {victim}; no earlier run", theirs, ours)


if __name__ == "__main__":
    main()
