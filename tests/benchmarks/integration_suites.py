"""Public integration suites under `jr run` without options: plain pytest's results, and the CPU time of both.

Each run has a network of its own with only loopback, and its own Redis there. That needs Linux, root and redis-server.
"""

import resource
import sys

from tests.benchmarks.harness import JR, Contender, environment
from tests.benchmarks.public_suites import differences, unpack

PYTEST = "pytest==8.4.2"
PROJECTS = {
    "alembic==1.20.1": ["black", "tzdata"],
    "paramiko==5.1.0": ["pytest-relaxed", "icecream"],
    "pexpect==4.9.0": [],
    "rq==3.1.0": ["psutil", "redis==6.4.0"],
    "watchdog==7.1.1": ["pytest-timeout", "pytest-cov", "flaky", "pyyaml"],
}
# These of pexpect's fail under plain pytest too. Their retries would be counted as the overhead of a healthy run.
LEFT_OUT = "-k 'not test_zsh and not test_existing_spawn'"
IN_A_NETWORK = """
ip link set lo up
redis-server --bind 127.0.0.1 --save '' --dir "$(mktemp -d)" > /dev/null &
server=$!
until redis-cli ping > /dev/null 2>&1; do sleep 0.05; done
"$@"
status=$?
kill $server
exit $status
"""


def cpu_seconds(name, argv, folder, python):
    """The server is not waited for, and so not counted."""
    env = {"PATH": f"{python.parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin", "PYTEST_ADDOPTS": LEFT_OUT}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = ["env", "--default-signal", "unshare", "--net", "sh", "-c", IN_A_NETWORK, "sh", *argv]
    seconds = Contender(name, command, folder, env, statuses=(0, 1)).time()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"  {name:<8}{used:7.2f} s of CPU in {seconds:.1f} s", flush=True)
    return used


def main(names=()):
    """Arguments choose among the projects by name."""
    for requirement, extras in PROJECTS.items():
        if names and requirement.partition("=")[0] not in names:
            continue
        folder, python = unpack(requirement), environment(PYTEST, requirement, *extras)
        print(f"\n{requirement}")
        Contender("collect", [python, "-m", "pytest", "--collect-only"], folder, statuses=(0, 1, 2)).time()
        plain = [python, "-m", "pytest", "-q", "--junitxml=plain.xml", "--continue-on-collection-errors"]
        theirs = cpu_seconds("pytest", plain, folder, python)
        ours = cpu_seconds("jr run", [*JR, "run", "--python", python], folder, python)
        print(f"  {ours / theirs:.2f} times pytest's; the limit is {1.1 * theirs + 0.5:.2f} s")
        differences(requirement, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
