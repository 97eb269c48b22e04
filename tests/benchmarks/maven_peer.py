"""jr beside Surefire.

Times both on generated suites; arguments choose among them. `compare PROJECT [MAVEN ARGUMENT...]` instead runs a
project's own suite with both, and lists each test whose name or result differs.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.harness import JR, ROUNDS, Contender, fresh_folder, race, waits
from tests.frameworks.maven.native import first_attempts, surefire_results

POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>bench</groupId><artifactId>bench</artifactId><version>1</version>
  <properties><maven.compiler.release>11</maven.compiler.release></properties>
  <dependencies><dependency>
    <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>5.14.5</version>
    <scope>test</scope>
  </dependency></dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.14.0</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.4</version></plugin>
  </plugins></build>
</project>
"""
WAITS = waits(300, 0.3, 8)
TUNED = {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1"}
FLAKE = ' if (new java.io.File("target/{}.seen").createNewFile()) throw new AssertionError();'


def suite(name, bodies, per_class=10):
    folder = fresh_folder(name)
    (folder / "pom.xml").write_text(POM)
    (sources := folder / "src/test/java").mkdir(parents=True)
    for start in range(0, len(bodies), per_class):
        methods = "".join(
            f"  @org.junit.jupiter.api.Test void t{start + index}() throws Exception {{ {body} }}\n"
            for index, body in enumerate(bodies[start : start + per_class])
        )
        (sources / f"C{start}Test.java").write_text(f"class C{start}Test {{\n{methods}}}\n")
    return folder


def contest(title, folder, slots, *, reuse=True, variants=False):
    """Every run compiles from nothing, as a CI build does."""

    def clean():
        shutil.rmtree(folder / "target", ignore_errors=True)

    def forget():
        clean()
        shutil.rmtree(folder / ".jr", ignore_errors=True)

    mvn = ["mvn", "-B", "test", f"-DforkCount={slots}", "-Dsurefire.rerunFailingTestsCount=2"]
    jr = [*JR, "run", f"-j{slots}"]
    if not reuse:
        mvn, jr = [*mvn, "-DreuseForks=false"], [*jr, "--isolation", "file"]
    others = [Contender("jr run", [*jr, "--history", "kept.db", "--", "test"], folder, before=clean)]
    if variants:
        others.append(Contender("jr run, without history", [*jr, "--", "test"], folder, before=forget))
        others.append(Contender("mvn test, with jr's JIT option for Maven", mvn, folder, TUNED, before=clean))
    race(f"{title}, {slots} at once", Contender("mvn test", mvn, folder, before=clean), *others, rounds=min(ROUNDS, 3))


def waiting_suite():
    bodies = [
        f"Thread.sleep({round(wait * 1000)});" + FLAKE.format(number) * (number % 100 == 50)
        for number, wait in enumerate(WAITS)
    ]
    return suite("maven-waiting", bodies)


def waiting():
    contest("300 waiting tests in 30 classes, 1% flaky, a JVM a slot", waiting_suite(), 8, variants=True)
    print(f"  the waits alone: {sum(WAITS) / 8:.2f} s a slot, and {sum(WAITS[50::100]):.2f} s retried")


def isolated():
    contest("300 waiting tests in 30 classes, 1% flaky, a JVM a class", waiting_suite(), 8, reuse=False)


def trivial():
    contest("5,000 trivial tests in 100 classes", suite("maven-trivial", [""] * 5000, 50), 2)


def compare(project, *arguments):
    project = Path(project).absolute()
    for reports in list(project.glob("**/target/*-reports")):
        shutil.rmtree(reports)
    phase = [] if {"test", "package", "verify"} & set(arguments) else ["test"]
    native = ["mvn", "-B", "-Dmaven.test.failure.ignore", *phase, *arguments]
    Contender("mvn", native, project).time()
    expected = surefire_results(project)
    subprocess.run([*JR, "run", "--attempts", "1", "--", *phase, *arguments], cwd=project, stdout=subprocess.DEVNULL)
    found = first_attempts(json.loads((project / "jr-results/results.json").read_text()))
    print(f"{project.name}: {expected.total()} results from Surefire, {found.total()} from jr")
    for label, only in (("Surefire", expected - found), ("jr", found - expected)):
        for result in sorted(only):
            print(f"  only {label}: {result}")
    return expected == found


if __name__ == "__main__":
    if sys.argv[1:2] == ["compare"]:
        sys.exit(not compare(*sys.argv[2:]))
    for benchmark in (waiting, isolated, trivial):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            benchmark()
