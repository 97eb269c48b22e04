"""The queue and the executors, and the mishaps that can befall them."""

import itertools
import os
import shlex
import threading
import time

from tests.jenkins.standin.agents import run_steps
from tests.jenkins.standin.jobs import Item, Job
from tests.support import JR, Project


class Controller:
    def __init__(self, folder, executors):
        self.folder = folder
        self.executors = executors
        self.labels = {"linux"}
        self.lock = threading.RLock()
        self.jobs = {}
        self.folders = {""}
        self.multibranch = set()
        """Folders that answer a new job with success, and do not keep it."""
        self.queue = []
        self.running = []
        self.cancelled = []
        self.down = False
        """While it restarts, it answers 503 and starts no build."""
        self.vetoes = False
        self.session = os.urandom(4).hex()
        self.crumbs = {}
        self.runner = lambda build: run_steps(build, self.agent_environment)
        """Runs a build in its own thread, and says whether it succeeded."""
        self.on_finish = lambda build: None
        """Called before anyone can see that a build has ended."""
        self.hand_over = 0.0
        """How long an item that has left the queue is nowhere to be seen."""
        self._ids = itertools.count(1)
        self._leaving = 0
        self._threads = []
        self.agent_environment = Project(folder / "bin").env
        self.agent_environment["PATH"] = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        (folder / "bin/jr").write_text(f'#!/bin/sh\nexec {shlex.join(JR)} "$@"\n')
        (folder / "bin/jr").chmod(0o755)

    def add_folder(self, name):
        while name:
            self.folders.add(name)
            name = name.rpartition("/")[0]

    def add_job(self, name, config=b"<project/>"):
        self.add_folder(name.rpartition("/")[0])
        self.jobs[name] = Job(name, config)
        return self.jobs[name]

    def enqueue(self, job, values, delay):
        """Return the item, and whether it is new: equal values join one that is still queued."""
        with self.lock:
            for item in self.queue:
                if item.job is job and item.values == values:
                    return item, False
            self.queue.append(Item(next(self._ids), job, values, time.time() + delay))
            return self.queue[-1], True

    def restart(self, *, crash=False):
        """Go down until `down` is cleared. Running builds vanish; a crash loses the queue too, and reuses its ids."""
        with self.lock:
            self.down, self.session, self.crumbs = True, os.urandom(4).hex(), {}
            for build in self.running:
                build.job.builds.pop(build.number, None)
                build.kill_agent()
            if crash:
                self.queue, self._ids = [], itertools.count(1)

    def dispatch(self):
        with self.lock:
            for item in list(self.queue):
                if item.job.label and item.job.label not in self.labels:
                    item.why = f"There are no nodes with the label ‘{item.job.label}’"
                elif not item.job.concurrent and any(build.job is item.job for build in self.running):
                    item.why = "A build is already in progress"
                elif not self.down and item.due <= time.time() and len(self.running) + self._leaving < self.executors:
                    self.queue.remove(item)
                    self._leaving += 1
                    build = None if self.hand_over else self._begin(item)
                    self._threads.append(threading.Thread(target=self._execute, args=(item, build)))
                    self._threads[-1].start()

    def _begin(self, item):
        with self.lock:
            build = item.job.new_build(values=item.values, queue_id=item.id)
            taken = {other.workspace for other in self.running}
            places = (self.folder / "workspace" / f"{item.job.name}@{number}" for number in itertools.count(1))
            build.workspace = next(place for place in places if place not in taken)
            self.running.append(build)
            self._leaving -= 1
            return build

    def _execute(self, item, build):
        time.sleep(self.hand_over)
        build = build or self._begin(item)
        succeeded = False
        try:
            succeeded = self.runner(build)
        finally:
            with self.lock:
                aborted = build.interrupted.is_set() and not build.agent_died
                build.result = "ABORTED" if aborted else "SUCCESS" if succeeded else "FAILURE"
                build.console += f"Finished: {build.result}\n".encode()
                build.building, build.in_progress, build.ended = False, False, time.time()
                self.running.remove(build)
                self.on_finish(build)

    def end_builds(self):
        self.executors = 0
        while any(thread.is_alive() for thread in self._threads):
            for build in list(self.running):
                build.kill_agent()
            time.sleep(0.01)
