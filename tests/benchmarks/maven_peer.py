"""jr beside Surefire.

With no arguments, times both on generated suites. `compare PROJECT [MAVEN ARGUMENT...]` runs a project's own suite with
both, and lists each test whose name or result differs.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.harness import JR, Contender, fresh_folder, race, waits
from tests.maven.native import first_attempts, surefire_results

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


def contest(title, folder, slots, *, reuse=True):
    def clean():
        shutil.rmtree(folder / "target", ignore_errors=True)

    def forget():
        clean()
        shutil.rmtree(folder / ".jr", ignore_errors=True)

    options = [f"-DforkCount={slots}", "-Dsurefire.rerunFailingTestsCount=2", *["-DreuseForks=false"] * (not reuse)]
    peer = Contender(f"mvn test, {slots} forks", ["mvn", "-B", "test", *options], folder, before=clean)
    jr = [*JR, "run", f"-j{slots}", *["--isolation", "file"] * (not reuse)]
    race(
        title,
        peer,
        Contender("the same, with the JIT option that jr gives Maven", peer.argv, folder, TUNED, before=clean),
        Contender("jr run, no history", jr, folder, before=forget),
        Contender("jr run", [*jr, "--history", "kept.db"], folder, before=clean),
    )


def waiting():
    seconds = waits(300, 0.5, 8)
    flaky = range(50, 300, 100)
    bodies = [
        f"Thread.sleep({round(wait * 1000)});" + FLAKE.format(number) * (number in flaky)
        for number, wait in enumerate(seconds)
    ]
    folder = suite("maven-waiting", bodies)
    contest("300 waiting tests in 30 classes, 1% flaky, a JVM a slot", folder, 8)
    contest("The same, a JVM a class", folder, 8, reuse=False)
    print(f"  the waits alone: {sum(seconds) / 8:.2f} s a slot, {sum(seconds[each] for each in flaky):.2f} s retried")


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
    subprocess.run([*JR, "run", "--attempts", "1", "--", *arguments], cwd=project, stdout=subprocess.DEVNULL)
    found = first_attempts(json.loads((project / "jr-results/results.json").read_text()))
    print(f"{project.name}: {expected.total()} results from Surefire, {found.total()} from jr")
    for label, only in (("Surefire", expected - found), ("jr", found - expected)):
        for result in sorted(only):
            print(f"  only {label}: {result}")
    return expected == found


if __name__ == "__main__":
    if sys.argv[1:2] == ["compare"]:
        sys.exit(not compare(*sys.argv[2:]))
    for benchmark in (waiting, trivial):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            benchmark()
