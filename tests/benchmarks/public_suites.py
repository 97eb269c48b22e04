"""Public projects' own suites, from their source distributions: the same results as plain pytest, and the times."""

import subprocess
import sys
import tarfile

from lxml import etree

from tests.benchmarks.harness import JR, WORKSPACE, Contender, environment, race

PYTEST = "pytest==8.4.2"
PROJECTS = {
    "click==8.5.1": [],
    "flask==3.1.2": ["asgiref", "python-dotenv", "greenlet", "click==8.1.8", "werkzeug==3.1.3"],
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
        with tarfile.open(f"{folder}.tar.gz") as archive:
            archive.extractall(WORKSPACE, filter="data")
    return folder


def results(file):
    def result(case):
        tags = {child.tag for child in case}
        return "failed" if tags & {"failure", "error"} else min(tags & {"skipped", "flakyFailure"}, default="passed")

    return {(case.get("classname"), case.get("name")): result(case) for case in etree.parse(file).iter("testcase")}


def compare(requirement, extras, timed):
    folder = unpack(requirement)
    pytest = [environment(PYTEST, "pytest-xdist", requirement, *extras), "-m", "pytest", "-q"]
    jr = [*JR, "run", "--python", pytest[0], "-j2"]
    plain = Contender("pytest", [*pytest, "--junitxml=plain.xml"], folder, statuses=(0, 1))
    ours = [
        Contender(f"jr run -j2 --isolation {mode}", [*jr, "--isolation", mode], folder, statuses=(0, 1))
        for mode in ("auto", "worker")
    ]
    plain.time()
    expected = results(folder / "plain.xml")
    for contender in ours:
        contender.time()
        found = results(folder / "jr-results/junit.xml")
        differing = sorted(name for name in expected.keys() | found.keys() if expected.get(name) != found.get(name))
        print(f"{requirement}, {contender.name}: {len(expected)} tests, {len(differing)} differ from plain pytest")
        for name in differing[:10]:
            print(f"  {name}: {expected.get(name)} there, {found.get(name)} here")
    if timed:
        xdist = Contender("pytest -n2", [*pytest, "-n2", "--junitxml=xdist.xml"], folder, statuses=(0, 1))
        race(requirement, xdist, *ours)


def main(arguments=()):
    """With --untimed only the results are compared. Other arguments are further projects, as name==version."""
    projects = {name: [] for name in arguments if "==" in name} or PROJECTS
    for requirement, extras in projects.items():
        compare(requirement, extras, "--untimed" not in arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
