"""Public projects' own suites, from their source distributions: the same results as plain pytest, and the times."""

import statistics
import subprocess
import sys

from lxml import etree

from tests.benchmarks.harness import JR, WORKSPACE, Contender, environment, race

PYTEST = "pytest==8.4.2"
PROJECTS = {
    "click==8.5.1": [],
    "flask==3.1.2": ["asgiref", "python-dotenv", "greenlet", "click==8.1.8", "werkzeug==3.1.3"],
    "jinja2==3.1.6": ["trio"],
    "marshmallow==4.0.0": ["simplejson", "tzdata"],
    "waitress==3.0.2": ["pytest-cov"],
}


def unpack(requirement):
    folder = WORKSPACE / requirement.replace("==", "-")
    if not folder.exists():
        download = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "-q",
            "--no-deps",
            "--no-binary",
            requirement.split("=")[0],
        ]
        subprocess.run([*download, "-d", WORKSPACE, requirement], check=True)
        subprocess.run(["tar", "-xf", f"{folder}.tar.gz", "-C", WORKSPACE], check=True)
    return folder


def results(file):
    def result(case):
        tags = {child.tag for child in case}
        return "failed" if tags & {"failure", "error"} else min(tags & {"skipped", "flakyFailure"}, default="passed")

    return {(case.get("classname"), case.get("name")): result(case) for case in etree.parse(file).iter("testcase")}


def differences(requirement, folder):
    expected, found = results(folder / "plain.xml"), results(folder / "jr-results/junit.xml")
    differing = sorted(name for name in expected.keys() | found.keys() if expected.get(name) != found.get(name))
    print(f"\n{requirement}: {len(expected)} tests, {len(differing)} differ from plain pytest")
    for name in differing[:10]:
        print(f"  {name}: {expected.get(name)} there, {found.get(name)} here")


def compare(requirement, extras, timed):
    folder = unpack(requirement)
    pytest = [environment(PYTEST, "pytest-xdist", requirement, *extras), "-m", "pytest", "-q"]
    jr = [*JR, "run", "--python", pytest[0], "-j2"]
    plain = Contender("pytest", [*pytest, "--junitxml=plain.xml"], folder, statuses=(0, 1))
    ours = Contender("jr run -j2", jr, folder, statuses=(0, 1))
    plain.time()
    ours.time()
    differences(requirement, folder)
    if not timed:
        return None
    xdist = Contender("pytest -n2", [*pytest, "-n2", "--junitxml=xdist.xml"], folder, statuses=(0, 1))
    theirs, seconds = race(requirement, xdist, ours)
    return theirs / seconds


def main(arguments=()):
    """With --untimed only the results are compared. Other arguments are further projects, as name==version."""
    projects = {name: PROJECTS.get(name, []) for name in arguments if "==" in name} or PROJECTS
    ratios = [compare(requirement, extras, "--untimed" not in arguments) for requirement, extras in projects.items()]
    if all(ratios):
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
