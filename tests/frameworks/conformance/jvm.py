from tests.frameworks.conformance.tool import Tool
from tests.support import require

_NOTES = """import java.nio.file.*;

class Notes {
    static boolean memory;

    static void note(String name) throws Exception {
        Path runs = Path.of(System.getenv("RUNS"));
        Files.writeString(runs, name + "\\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }
}
"""
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
  <properties>
    <maven.compiler.release>11</maven.compiler.release>
    <surefire.rerunFailingTestsCount>2</surefire.rerunFailingTestsCount>
  </properties>
  <dependencies><dependency>
    <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>5.14.5</version>
    <scope>test</scope>
  </dependency></dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.14.0</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.4</version></plugin>
    <plugin><artifactId>maven-jar-plugin</artifactId><version>3.4.2</version></plugin>
  </plugins></build>
</project>
"""
BUILD = """buildscript {
    repositories { mavenCentral() }
    dependencies { classpath 'org.gradle:test-retry-gradle-plugin:1.6.6' }
}
apply plugin: 'java'
apply plugin: 'org.gradle.test-retry'
repositories { mavenCentral() }
testing.suites.test { useJUnitJupiter('5.14.5') }
test.retry.maxRetries = 2
"""
# These JVMs live for a second, and the optimising compiler would double what they cost.
_QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


class _Jupiter(Tool):
    fail = 'Assertions.fail("out of stock");'
    skip = "Assumptions.assumeTrue(false);"
    crash = "Runtime.getRuntime().halt(9);"
    hang = "Thread.sleep(Long.MAX_VALUE);"
    leave_file = 'Files.writeString(Path.of(System.getenv("JR_ARTIFACTS"), "flaky.txt"), System.getenv("JR_ATTEMPT"));'
    remember = "Notes.memory = true;"
    recall = 'if (!Notes.memory) throw new IllegalStateException("no memory");'
    row_names = ("1", "2")

    def prepare(self, project):
        project.env["JAVA_TOOL_OPTIONS"] = _QUICK
        project.write("src/test/java/Notes.java", _NOTES)

    def note(self, name):
        return f'Notes.note("{name}");'

    def at_first(self, statement):
        return f'if (System.getenv("JR_ATTEMPT").equals("1")) {{ {statement} }}'

    def _class(self, project, unit, members):
        head = "import java.nio.file.*;\nimport org.junit.jupiter.api.*;\nimport org.junit.jupiter.params.*;\n"
        head += f"@TestMethodOrder(MethodOrderer.OrderAnnotation.class)\nclass {unit}Test {{\n"
        project.write(f"src/test/java/{unit}Test.java", head + "\n".join(members) + "\n}\n")
        return f"{unit}Test"

    def write(self, project, unit, tests, after=""):
        members = [
            f"@Test @Order({number}) void {name}() throws Exception {{ {' '.join(body)} }}"
            for number, (name, body) in enumerate(tests.items())
        ]
        return self._class(project, unit, [*members, f"@AfterAll static void after() {{ {after} }}"])

    def write_rows(self, project, unit, statement):
        marks = '@ParameterizedTest @org.junit.jupiter.params.provider.ValueSource(strings = {"one", "two"})'
        body = f'Notes.note(row); if (row.equals("two")) {{ {statement} }}'
        self._class(project, unit, [marks, f"void row(String row) throws Exception {{ {body} }}"])

    def write_unloadable(self, project, unit):
        self._class(project, unit, ["void broken( {"])


class Maven(_Jupiter):
    name = "maven"
    nothing = ("--", "-Dtest=cartTest#nothing")

    def prepare(self, project):
        require("mvn")
        super().prepare(project)
        project.write("pom.xml", POM)


class Gradle(_Jupiter):
    name = "gradle"
    nothing = ("--", "test", "--tests", "*.nothing")

    def prepare(self, project):
        require("gradle")
        super().prepare(project)
        project.write("settings.gradle", "")
        project.write("build.gradle", BUILD)
        project.write("gradle.properties", f"org.gradle.caching=true\norg.gradle.jvmargs={_QUICK}\n")
