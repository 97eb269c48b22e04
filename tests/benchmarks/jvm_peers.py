"""jr beside Surefire and Gradle.

Times them on generated suites. Arguments choose among `maven` and `gradle`, and among `clean`, `flaky` and `waiting`.
`compare maven|gradle PROJECT [ARGUMENT...]` instead runs a project's own suite with both, and lists each test whose
name or result differs.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.harness import JR, ROUNDS, Contender, fresh_folder, race, waits
from tests.benchmarks.jvm_reports import first_attempts, reported
from tests.frameworks.conformance.jvm import BUILD, POM

FILES = {"maven": {"pom.xml": POM}, "gradle": {"build.gradle": BUILD, "settings.gradle": ""}}
# Neither has a daemon to start with, as on a CI agent.
NATIVE = {
    "maven": ["mvn", "-B", "test"],
    "gradle": ["gradle", "--no-daemon", "test"],
}
FLAKE = ' if (new java.io.File("{}.seen").createNewFile()) throw new AssertionError();'


def suite(tool, median, *, flaky):
    """200 tests that wait, ten to a class."""
    folder = fresh_folder(f"{tool}-suite")
    for name, text in FILES[tool].items():
        (folder / name).write_text(text)
    (sources := folder / "src/test/java").mkdir(parents=True)
    methods = [
        f"  @org.junit.jupiter.api.Test void t{number}() throws Exception {{ Thread.sleep({round(wait * 1000)});"
        f"{FLAKE.format(number) * (flaky and number % 100 == 50)} }}\n"
        for number, wait in enumerate(waits(200, median, 8))
    ]
    for start in range(0, len(methods), 10):
        (sources / f"C{start}Test.java").write_text(
            f"class C{start}Test {{\n{''.join(methods[start : start + 10])}}}\n"
        )
    return folder


def contenders(tool, folder, *options):
    """Every run compiles from nothing, as a CI build does. A flake's history is forgotten, or it would be examined."""

    def reset():
        for made in ("target", "build", ".gradle", ".jr"):
            shutil.rmtree(folder / made, ignore_errors=True)
        for seen in folder.glob("*.seen"):
            seen.unlink()

    ours = Contender(" ".join(["jr run", *options]), [*JR, "run", *options, "--", "test"], folder, before=reset)
    return Contender(tool, NATIVE[tool], folder, before=reset), ours


def contest(title, tool, folder, *options):
    race(f"{tool}: {title}", *contenders(tool, folder, *options), rounds=min(ROUNDS, 3), untimed=0)


def clean(tool):
    contest("200 tests that pass", tool, suite(tool, 0.03, flaky=False))


def flaky(tool):
    contest("200 tests, 1% flaky", tool, suite(tool, 0.03, flaky=True))


def waiting(tool):
    contest("200 tests that wait for 45 s in all", tool, suite(tool, 0.15, flaky=False), "-j", "auto")


def compare(tool, project, *arguments):
    project = Path(project).absolute()
    for reports in [*project.glob("**/target/*-reports"), *project.glob("**/build/test-results")]:
        shutil.rmtree(reports)
    native = {"maven": ["mvn", "-B", "-fae"], "gradle": ["gradle", "--no-daemon", "--continue", "--no-build-cache"]}[
        tool
    ]
    status = subprocess.call([*native, *arguments], cwd=project, stdout=subprocess.DEVNULL)
    expected = reported(project)
    ours = [*JR, "run", "--framework", tool, "--attempts", "1", "--", *native[2:], *arguments]
    our_status = subprocess.call(ours, cwd=project, stdout=subprocess.DEVNULL)
    found = first_attempts(json.loads((project / "jr-results/results.json").read_text()))
    print(f"{project.name}: {expected.total()} results and status {status} from {tool}", end=", ")
    print(f"{found.total()} and status {our_status} from jr")
    for label, only in ((tool, expected - found), ("jr", found - expected)):
        for result in sorted(only):
            print(f"  only {label}: {result}")
    return expected == found and bool(status) == bool(our_status)


if __name__ == "__main__":
    if sys.argv[1:2] == ["compare"]:
        sys.exit(not compare(*sys.argv[2:]))
    benchmarks = [each for each in (clean, flaky, waiting) if each.__name__ in sys.argv] or [clean, flaky, waiting]
    for tool in [each for each in NATIVE if each in sys.argv] or NATIVE:
        for contender in contenders(tool, suite(tool, 0.001, flaky=False)):
            contender.time()  # This fills the caches.
        for benchmark in benchmarks:
            benchmark(tool)
