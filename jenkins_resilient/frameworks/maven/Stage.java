package jenkinsresilient;

import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.maven.artifact.versioning.ComparableVersion;
import org.apache.maven.execution.MojoExecutionEvent;
import org.apache.maven.plugin.AbstractMojo;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.project.MavenProject;

/**
 * One execution of Surefire or Failsafe. The goal prepares its fork as always, but the fork is {@link Capture}. jr then
 * runs the tests, and the goal is given their counts to judge as it would its own. Its parameters are its fields.
 */
final class Stage {
    private static final String[] PASSED_ON = {
        "jvm", "forkedProcessTimeoutInSeconds", "skipAfterFailureCount", "rerunFailingTestsCount", "reportNameSuffix"
    };

    private final MojoExecutionEvent event;
    private final AbstractMojo mojo;
    private final boolean failsafe;

    Stage(MojoExecutionEvent event) {
        this.event = event;
        mojo = (AbstractMojo) event.getMojo();
        failsafe = event.getExecution().getGoal().equals("integration-test");
    }

    /** Says whether jr is ending early. */
    boolean run() throws Exception {
        MojoExecution goal = event.getExecution();
        if ((Boolean) Mirror.call(mojo, "isSkipExecution") || isOld(goal) && !hasTestClasses()) {
            return false;
        }
        if (isOld(goal)) {
            throw Questions.refuse(
                    "jr needs " + goal.getArtifactId() + " 2.22 or later, and this build has " + goal.getVersion(),
                    "set the plugin's version in pom.xml");
        }
        if ((Boolean) Mirror.call(mojo, "hasExecutedBefore")) {
            Mirror.set(mojo, "skip", true);
            return false;
        }
        Path folder = Files.createTempDirectory(Questions.FOLDER, "stage");
        Map<String, Object> question = describe(folder);
        boolean stopping = false;
        if (capture(folder, !question.containsKey("mavenFolder"))) {
            Extension.tellOfFlakeLimit(event);
            Map<String, Integer> counts = Questions.ask(question);
            stopping = counts.get("stop") > 0;
            judge(counts);
        }
        Mirror.set(mojo, "skip", true);
        return stopping;
    }

    private static boolean isOld(MojoExecution goal) {
        return new ComparableVersion(goal.getVersion()).compareTo(new ComparableVersion("2.22")) < 0;
    }

    private boolean hasTestClasses() throws ReflectiveOperationException {
        return ((File) Mirror.get(mojo, "testClassesDirectory")).exists();
    }

    private Map<String, Object> describe(Path folder) throws Exception {
        MavenProject project = event.getProject();
        String mode = String.valueOf(Mirror.get(mojo, "forkMode", "once"));
        Object forks = mode.matches("never|none") ? "0" : Mirror.get(mojo, "forkCount");
        boolean reports = !Boolean.TRUE.equals(Mirror.get(mojo, "disableXmlReport"));
        Map<String, Object> fields = Json.object(
                "kind", "stage",
                "folder", folder,
                "module", project.getBasedir(),
                "coordinates", project.getGroupId() + ":" + project.getArtifactId(),
                "id", event.getExecution().getExecutionId(),
                "failsafe", failsafe,
                "sources", project.getTestCompileSourceRoots(),
                "forkCount", Mirror.call(mojo, "convertWithCoreCount", forks),
                "reuseForks", (Boolean) Mirror.get(mojo, "reuseForks") && !mode.matches("always|pertest"),
                "reportsDirectory", reports ? Mirror.get(mojo, "reportsDirectory") : null);
        for (String name : PASSED_ON) {
            fields.put(name, Mirror.get(mojo, name));
        }
        fields.put("testFailureIgnore", Mirror.get(mojo, "testFailureIgnore", false));
        if (fields.get("forkCount").equals(0)) {
            fields.put("mavenOptions", ManagementFactory.getRuntimeMXBean().getInputArguments());
            fields.put("mavenFolder", System.getProperty("user.dir"));
        }
        return fields;
    }

    /** Runs the goal with {@link Capture} as its one fork, and says whether it has any test class. */
    @SuppressWarnings("unchecked")
    private boolean capture(Path folder, boolean forks) throws Exception {
        // What follows a main class is its arguments, so Capture is handed the whole of the real command line.
        Object argLine = forks ? Mirror.get(mojo, "argLine") : null;
        String ours = String.format(
                "-Xshare:auto -XX:TieredStopAtLevel=1 -XX:+IgnoreUnrecognizedVMOptions -cp \"%s\" %s \"%s\" ",
                System.getenv("JR_BUILD_JAR"), Capture.class.getName(), folder);
        Map<String, Object> changes = Json.object(
                "argLine", ours + (argLine == null ? "" : argLine),
                "forkCount", "1",
                "reuseForks", true,
                "useSystemClassLoader", true,
                "useManifestOnlyJar", true,
                "forkedProcessTimeoutInSeconds", 0,
                "reportsDirectory", folder.resolve("reports").toFile());
        if (!forks) {
            changes.put("environmentVariables", new HashMap<String, String>());
        }
        if (failsafe) {
            changes.put("summaryFile", folder.resolve("summary.xml").toFile());
        }
        if (Mirror.get(mojo, "forkMode", null) != null) {
            changes.put("forkMode", "once");
        }
        if (Mirror.get(mojo, "forkNode", null) != null) {
            changes.put("forkNode", null);
        }
        // Failsafe notes in its context that the summary is this build's, and then adds to it.
        Map<Object, Object> context = mojo.getPluginContext();
        Map<Object, Object> before = new HashMap<>(context);
        Path fork = folder.resolve("fork-0");
        swap(changes);
        try {
            executeWithMarkedFork();
        } catch (Exception failure) {
            // Surefire takes a fork that reports nothing for a crash.
            if (!Files.exists(fork)) {
                throw failure;
            }
        } finally {
            swap(changes);
        }
        if (failsafe) {
            context.keySet().removeIf(key -> !before.containsKey(key) && key.toString().contains("progress"));
        }
        if (!Files.exists(fork)) {
            // Failsafe, and Surefire under testFailureIgnore, keep quiet about a fork that did not start.
            if (Files.exists(folder.resolve("reports"))) {
                throw new IOException("the JVM that " + event.getExecution().getArtifactId() + " forked did not start");
            }
            if (Files.exists(folder.resolve("summary.xml"))) {
                judge(new HashMap<>());
            }
        }
        return Files.exists(fork);
    }

    /** Exchanges the goal's parameters with these. */
    private void swap(Map<String, Object> values) throws ReflectiveOperationException {
        for (Map.Entry<String, Object> entry : values.entrySet()) {
            Object theirs = Mirror.get(mojo, entry.getKey());
            Mirror.set(mojo, entry.getKey(), entry.getValue());
            entry.setValue(theirs);
        }
    }

    /** Surefire puts the number that it draws wherever ${surefire.forkNumber} stands, and each job replaces that. */
    private void executeWithMarkedFork() throws Exception {
        String name = "org.apache.maven.plugin.surefire.booterclient.ForkNumberBucket";
        synchronized (Stage.class) {
            Class<?> bucket = mojo.getClass().getClassLoader().loadClass(name);
            Mirror.call(bucket, "returnNumber", Integer.valueOf(System.getenv("JR_BUILD_FORK_MARK")));
            mojo.execute();
        }
    }

    /** Surefire fails now, by its own rules. Failsafe writes its summary, which verify judges later. */
    private void judge(Map<String, Integer> counts) throws Exception {
        Object[] numbers = new Object[5];
        int next = 0;
        for (String name : "tests errors failed skipped flaky".split(" ")) {
            numbers[next++] = counts.getOrDefault(name, 0);
        }
        Object result = Mirror.method(mojo.getClass(), "handleSummary", 2)
                .getParameterTypes()[0]
                .getConstructor(int.class, int.class, int.class, int.class, int.class)
                .newInstance(numbers);
        Mirror.call(mojo, "handleSummary", result, null);
    }
}
