"""`-j auto` beside each tool's own default. Arguments choose among the benchmarks, and ROUNDS=1 makes them short.

The public suites' tests are unchanged, and their failures and flakes are counted beside the times.
"""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
from contextlib import contextmanager

from lxml import etree

from tests.benchmarks import command_peer, go_peer, jest_peer
from tests.benchmarks.harness import JR, ROUNDS, Contender, environment
from tests.benchmarks.public_suites import PYTEST, unpack
from tests.benchmarks.waiting_suite import SECONDS, groups
from tests.support import eventually

# For each: further requirements, paths and pytest's arguments.
WAITING = {
    "pebble==5.2.3": ([], ["test"], []),
    # Left out for both: the tests of ssh, and those of sockets, which share one port and can hang when they collide.
    "pexpect==4.9.0": ([], ["tests"], ["--ignore=tests/test_pxssh.py", "--ignore-glob=tests/test_socket*"]),
    "watchdog==7.1.1": (["pytest-cov", "pytest-timeout", "flaky", "PyYAML"], ["tests"], []),
}
COMPUTING = {"more_itertools==11.2.1": ([], ["tests"], []), "marshmallow==4.0.0": (["simplejson", "tzdata"], [], [])}
ONE_DATABASE = {"walrus==0.9.8": ([], ["walrus/tests"], ["-o", "python_files=*.py", "--ignore-glob=*/__init__.py"])}


def _trouble(contender):
    """How many tests failed and flaked in its last run."""
    if contender.argv[0] == JR[0]:
        results = json.loads((contender.cwd / "jr-results/results.json").read_text())
        verdicts = [test["verdict"] for test in results["tests"]]
        failed = sum(verdict in ("failed", "regressed", "not_run") for verdict in verdicts)
        return f"{failed} failed, {verdicts.count('flaky')} flaky, up to {results['slots']} slots"
    report = contender.cwd / "peer.xml"
    return f"{len(etree.parse(report).xpath('//testcase[failure or error]'))} failed" if report.exists() else ""


def compare(title, folder, others, arguments, env=None):
    """The first of the `others` is the peer. Each round has a first run of ours, and then one with its history."""
    argv = [*JR, "run", "-j", "auto", *arguments]

    def forget():
        shutil.rmtree(folder / ".jr", ignore_errors=True)

    first = Contender("jr run -j auto, first run", argv, folder, env or {}, forget, (0, 1))
    contenders = [*others, first, Contender("jr run -j auto, with history", argv, folder, env or {}, None, (0, 1))]
    rounds = [[(each.time(), _trouble(each)) for each in contenders] for _ in range(ROUNDS)]
    medians = [statistics.median(seconds for seconds, _ in column) for column in zip(*rounds, strict=True)]
    print(f"\n{title} (medians of {ROUNDS})")
    for contender, column, median in zip(contenders, zip(*rounds, strict=True), medians, strict=True):
        said = "; ".join(dict.fromkeys(trouble for _, trouble in column))
        print(f"  {contender.name:<32}{median:7.2f} s {medians[0] / median:6.2f}x  {said}", flush=True)


def public(requirement, extras, paths, args, fixed=(), env=None):
    folder, python = unpack(requirement), environment(PYTEST, "pytest-xdist", requirement, *extras)
    env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}", **(env or {})}
    pytest, ours = [python, "-m", "pytest", "-q", *paths, *args], ["--python", python, *paths, "--", *args]
    Contender("caching bytecode", [*pytest, "--collect-only"], folder, env).time()
    others = [Contender("pytest -n auto", [*pytest, "-n", "auto", "--junitxml=peer.xml"], folder, env, None, (0, 1))]
    for slots in fixed:
        argv = [*JR, "run", f"-j{slots}", "--history", f"fixed-{slots}.db", *ours]
        others.append(Contender(f"jr run -j{slots}", argv, folder, env, None, (0, 1)))
    compare(requirement, folder, others, ours, env)


@contextmanager
def redis():
    """A server of the benchmark's own, on loopback. It gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", port))

    argv = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(is_up)
            yield port
        finally:
            server.terminate()


def go():
    waits = [[f'wait(t, {round(1000 * SECONDS[number])}, "")' for number in group] for group in groups(25)[:8]]
    folder = go_peer.module("auto-go", waits)
    Contender("building", ["go", "test", "-run=^$", "./..."], folder).time()
    peer = Contender("go test", ["go", "test", "-count=1", "./..."], folder)
    compare("200 made-up Go tests that wait, in 8 packages", folder, [peer], [])


def jest():
    waits = [[f"wait({round(1000 * SECONDS[number])}, '')" for number in group] for group in groups(10)[:20]]
    folder = jest_peer.project("auto-jest", waits)
    peer = Contender("jest", ["node_modules/.bin/jest"], folder)
    compare("200 made-up Jest tests that wait, in 20 files", folder, [peer], [])


def scripts():
    folder, names = command_peer.scripts("auto-scripts", [f"sleep {seconds}\n" for seconds in SECONDS[:200]])
    peer = Contender("xargs, one for each CPU", ["sh", "-c", f"ls *.sh | xargs -n1 -P{os.cpu_count()} sh"], folder)
    compare("200 made-up scripts that wait", folder, [peer], ["--command", "sh {}", *names])


def main(names=()):
    def chosen(suites):
        return [(name, *rest) for name, rest in suites.items() if not names or name.partition("==")[0] in names]

    for suite in chosen(WAITING):
        public(*suite)
    for suite in chosen(COMPUTING):
        public(*suite, fixed=sorted({1, os.cpu_count(), os.cpu_count() + 1}))
    for suite in chosen(ONE_DATABASE):
        with redis() as port:
            public(*suite, fixed=[1], env={"WALRUS_REDIS_HOST": "127.0.0.1", "WALRUS_REDIS_PORT": str(port)})
    for benchmark in (go, jest, scripts):
        if not names or benchmark.__name__ in names:
            benchmark()


if __name__ == "__main__":
    main(sys.argv[1:])
