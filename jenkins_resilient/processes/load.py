"""Keeps the machine busy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from jenkins_resilient.processes.host import Host, Process
from jenkins_resilient.processes.machine import available_cpus
from jenkins_resilient.worker.spool import drained_size

PROCESSES_PER_CPU = 4
_SPIN = (sys.executable, "-I", "-S", "-c", "print(flush=True)\nwhile True: pass")
_START_SECONDS = 10.0


@contextmanager
def busy_machine(host: Host) -> Iterator[None]:
    outputs = [host.path("load") for _ in range(PROCESSES_PER_CPU * available_cpus())]
    spinners = [Process(host, host.program(_SPIN, host.scratch, {}, output)) for output in outputs]
    try:
        host.wait_for(lambda: all(map(drained_size, outputs)), _START_SECONDS)
        yield
    finally:
        host.dismiss([spinner.keeper for spinner in spinners])
