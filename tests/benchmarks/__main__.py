"""Runs the benchmarks that are named, or all that need no data set."""

import subprocess
import sys

ALL = [
    "pytest_peers",
    "pytest_costs",
    "public_suites",
    "auto_slots",
    "why_peer",
    "command_peer",
    "go_peer",
    "jest_peer",
    "javascript_peers",
    "jvm_peers",
    "scale",
    "history_scale",
    "shards_scale",
    "reports",
    "jenkins_builds",
    "faults",
    "regressions",
]

failed = []
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    if subprocess.call([sys.executable, "-m", f"{__package__}.{name}"]):
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
