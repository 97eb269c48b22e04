"""How hard `jr jenkins run` works the controller, and how soon it fills a free place.

The real command runs against the stand-in, whose builds here only wait and then archive a pass.

    python -m tests.benchmarks.jenkins_builds [--tests 500] [--jobs 50] [--seconds 10] [--latency 0.02]
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from jenkins_resilient.jenkins.worker_job import Blueprint, job_xml
from tests.jenkins.standin import StandIn
from tests.jenkins.support import commit, deliver
from tests.support import Project


def measure(folder, tests, jobs, seconds, latency):
    project, chance = Project(folder / "project"), random.Random(1)
    project.write("test_all.py", "\n".join(f"def test_{number}(): pass" for number in range(tests)))
    commit(project)
    with StandIn(folder / "jenkins", executors=jobs) as jenkins:
        job = jenkins.add_job("worker", job_xml(Blueprint("unused")))
        jenkins.runner = lambda build: build.interrupted.wait(seconds * chance.uniform(0.5, 1.5)) or deliver(build)
        jenkins.latency = latency
        process = project.start("jenkins", "run", "--job", "worker", "-j", jobs, env=jenkins.env)
        output = process.communicate()
    assert (process.returncode, len(job.builds)) == (0, tests), output
    ends = sorted(build.ended for build in job.builds.values())
    triggers = [request.at for request in jenkins.asked("buildWithParameters")]
    # The first end makes room for the first trigger after the initial ones, and so on.
    gaps = [trigger - end for end, trigger in zip(ends, triggers[jobs:], strict=False)]
    print(
        f"{tests} tests, {jobs} at a time, builds of about {seconds:g} s, {1000 * latency:g} ms a request:"
        f" {len(jenkins.requests) / tests:.2f} requests an attempt ({len(jenkins.asked('api/json'))} were polls);"
        f" from an end to the next trigger, median {statistics.median(gaps):.2f} s, longest {max(gaps):.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=10.0, help="a build lasts from half to 1.5 times this")
    parser.add_argument("--latency", type=float, default=0.02, help="seconds that the server takes for each request")
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), **vars(parser.parse_args()))


if __name__ == "__main__":
    main()
