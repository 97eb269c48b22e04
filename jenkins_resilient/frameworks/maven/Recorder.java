package jenkinsresilient;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.maven.execution.MojoExecutionEvent;
import org.apache.maven.plugin.Mojo;
import org.apache.maven.project.MavenProject;
import org.codehaus.plexus.util.xml.Xpp3Dom;

/**
 * Writes down what a goal would have done, in a numbered folder, and has Maven skip it. Surefire and Failsafe prepare
 * their forks as always, but each fork is {@link Capture}, which notes how it was started and runs no test.
 */
final class Recorder {
    private final Path folder;
    private final Set<MavenProject> withTests = ConcurrentHashMap.newKeySet();
    private final Set<MavenProject> withServedTests = ConcurrentHashMap.newKeySet();
    private int count;

    Recorder(Path folder) {
        this.folder = folder;
    }

    boolean hasTests(MavenProject project) {
        return withTests.contains(project);
    }

    /** Whether it has tests that need its {@link Services}. */
    boolean hasServedTests(MavenProject project) {
        return withServedTests.contains(project);
    }

    private Path describe(String name, MojoExecutionEvent event, Map<String, Object> fields) throws IOException {
        MavenProject project = event.getProject();
        fields.putAll(Json.object(
                "module", project.getBasedir(),
                "coordinates", project.getGroupId() + ":" + project.getArtifactId(),
                "id", event.getExecution().getExecutionId(),
                "version", event.getExecution().getVersion()));
        Path into = Files.createDirectory(folder.resolve(String.valueOf(++count)));
        Files.write(into.resolve(name), Json.line(fields));
        return into;
    }

    /** What decides Maven's colour beside the tests' own results. */
    private static Map<String, Object> demands(Parameters given) throws ReflectiveOperationException {
        return Json.object(
                "failIfNoTests", given.get("failIfNoTests"),
                "failOnFlakeCount", given.get("failOnFlakeCount", "3.0.0-M6"),
                "testFailureIgnore", given.get("testFailureIgnore"));
    }

    /** failsafe:verify, whose summary file jr does not write. */
    synchronized void verification(MojoExecutionEvent event) throws Exception {
        Parameters given = new Parameters(event);
        boolean skipped = false;
        for (String name : Arrays.asList("skip", "skipTests", "skipITs")) {
            skipped |= given.has(name) && (Boolean) given.get(name);
        }
        if (!skipped) {
            Map<String, Object> fields = demands(given);
            fields.put("failsafe", true);
            describe("verification.json", event, fields);
        }
        given.set("skip", true);
    }

    /** A check of coverage that would see only some of the tests. */
    synchronized void unchecked(MojoExecutionEvent event) throws Exception {
        Parameters given = new Parameters(event);
        if (!(Boolean) given.get("skip")) {
            String goal = event.getExecution().getMojoDescriptor().getFullGoalName();
            describe("unchecked.json", event, Json.object("goal", goal));
            given.set("skip", true);
        }
    }

    synchronized void tests(MojoExecutionEvent event, int services) throws Exception {
        Parameters given = new Parameters(event);
        boolean failsafe = event.getExecution().getGoal().equals("integration-test");
        Object mode = given.has("forkMode") || !given.since("2.14") ? given.get("forkMode") : null;
        Object forkCount = Arrays.asList("never", "none").contains(mode) ? "0" : given.get("forkCount", "2.14");
        boolean forks = !String.valueOf(forkCount).trim().matches("0+(\\.0*)?C?");
        boolean reuses = !Boolean.FALSE.equals(given.get("reuseForks", "2.14"))
                && !Arrays.asList("always", "pertest").contains(mode);
        Object reporter = given.get("statelessTestsetReporter", "3.0.0-M4");
        String[] excluded = (String[]) given.get("excludedEnvironmentVariables", "3.0.0-M4");
        Map<String, Object> fields = failsafe ? Json.object() : demands(given);
        fields.putAll(Json.object(
                "sources", event.getProject().getTestCompileSourceRoots(),
                "failsafe", failsafe,
                "services", services,
                "reuses", reuses || !forks,
                "forkCount", !forks ? "0" : isChosen(event, "forkCount") ? forkCount : null,
                "jvm", forks ? given.get("jvm") : null,
                "mavenOptions", forks ? null : ManagementFactory.getRuntimeMXBean().getInputArguments(),
                "mavenFolder", forks ? null : System.getProperty("user.dir"),
                "excluded", excluded == null || !forks ? null : Arrays.asList(excluded),
                "forkedProcessTimeoutInSeconds", forks ? given.get("forkedProcessTimeoutInSeconds") : null,
                "skipAfterFailureCount", given.get("skipAfterFailureCount", "2.19"),
                "rerunFailingTestsCount", given.get("rerunFailingTestsCount", "2.18"),
                "runOrder", given.get("runOrder"),
                "suffix", given.get("reportNameSuffix"),
                "phrasedClass", Mirror.ask(reporter, "getUsePhrasedTestCaseClassName"),
                "phrasedMethod", Mirror.ask(reporter, "getUsePhrasedTestCaseMethodName")));
        Path into = describe("execution.json", event, fields);

        if (!forks) {
            // Surefire applies these only to a fork.
            given.set("argLine", null);
            given.set("environmentVariables", new HashMap<String, String>());
            given.set("excludedEnvironmentVariables", new String[0], "3.0.0-M4");
        }
        if (mode != null) {
            given.set("forkMode", "once");
        }
        if (failsafe) {
            given.set("summaryFile", into.resolve("summary.xml").toFile());
        }
        if (capture(event, given, into)) {
            withTests.add(event.getProject());
            if (services != Services.NONE) {
                withServedTests.add(event.getProject());
            }
        }
        given.set("skip", true);
    }

    /** Whether the project or the command line sets it, whatever the value. */
    private static boolean isChosen(MojoExecutionEvent event, String name) {
        Xpp3Dom setting = event.getExecution().getConfiguration().getChild(name);
        return setting != null && setting.getValue() != null && !setting.getValue().equals("${" + name + "}")
                || event.getSession().getUserProperties().containsKey(name)
                || event.getProject().getProperties().containsKey(name);
    }

    /** Says whether there is a test to run. */
    private boolean capture(MojoExecutionEvent event, Parameters given, Path into) throws Exception {
        // What follows a main class is its arguments, so Capture is handed the whole of the real command line.
        Object argLine = given.get("argLine");
        String ours = String.format(
                "-Xshare:auto -XX:TieredStopAtLevel=1 -XX:+IgnoreUnrecognizedVMOptions -cp \"%s\" %s \"%s\" ",
                System.getenv("JR_MAVEN_JAR"), Capture.class.getName(), into);
        given.set("argLine", ours + (argLine == null ? "" : argLine));
        given.set("forkCount", "1", "2.14");
        given.set("reuseForks", true, "2.14");
        given.set("forkNode", null, "3.0.0-M5");
        given.set("forkedProcessTimeoutInSeconds", 0);
        given.set("reportsDirectory", into.resolve("reports").toFile());
        if (given.since("2.14")) {
            markForkNumber(event.getMojo());
        }
        Path fork = into.resolve("1/fork.json");
        try {
            event.getMojo().execute();
        } catch (Exception failure) {
            // Surefire takes a fork that reports nothing for a crash.
            if (!Files.exists(fork)) {
                throw failure;
            }
        }
        if (!Files.exists(fork) && hasCrashed(into)) {
            throw new IOException("the JVM that " + event.getExecution().getArtifactId() + " forked did not start");
        }
        return Files.exists(fork);
    }

    /** Failsafe, and Surefire under testFailureIgnore, keep quiet about a fork that failed. */
    private static boolean hasCrashed(Path into) throws IOException {
        Path summary = into.resolve("summary.xml");
        return Files.exists(into.resolve("1"))
                || Files.exists(summary) && new String(Files.readAllBytes(summary), "ISO-8859-1").contains("Exception");
    }

    /** Surefire puts this number wherever ${surefire.forkNumber} stands, and each job replaces it with its own. */
    private static void markForkNumber(Mojo mojo) throws Exception {
        String name = "org.apache.maven.plugin.surefire.booterclient.ForkNumberBucket";
        Class<?> bucket = mojo.getClass().getClassLoader().loadClass(name);
        ((Collection<?>) Mirror.get(Mirror.get(bucket, "INSTANCE"), "qFree")).clear();
        Mirror.call(bucket, "returnNumber", Integer.valueOf(System.getenv("JR_MAVEN_FORK_MARK")));
    }
}
