package jenkinsresilient;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import javax.inject.Named;
import javax.inject.Singleton;
import org.apache.maven.AbstractMavenLifecycleParticipant;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.execution.MojoExecutionEvent;
import org.apache.maven.execution.MojoExecutionListener;
import org.apache.maven.model.Plugin;
import org.apache.maven.model.PluginExecution;
import org.apache.maven.plugin.Mojo;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.plugin.MojoExecutionException;
import org.apache.maven.project.MavenProject;

/**
 * Runs inside Maven. Each execution of Surefire or Failsafe prepares its fork as always, but that fork is {@link
 * Capture}, which notes how it was started and runs no test.
 */
@Named("jenkins-resilient")
@Singleton
public final class Extension extends AbstractMavenLifecycleParticipant implements MojoExecutionListener {
    private static final List<String> PHASES = Arrays.asList(
            "test",
            "prepare-package",
            "package",
            "pre-integration-test",
            "integration-test",
            "post-integration-test",
            "verify");
    private static final String STOPPING = "post-integration-test";

    private final Path folder = Paths.get(System.getenv("JR_MAVEN_CAPTURES"));
    private final List<String> stoppers = new ArrayList<>();
    private int count;
    private boolean held;

    private static boolean runsTests(String plugin, Collection<String> goals) {
        return plugin.equals("maven-surefire-plugin") && goals.contains("test")
                || plugin.equals("maven-failsafe-plugin") && goals.contains("integration-test");
    }

    private void mark(String name) {
        try {
            Files.write(folder.resolve(name), new byte[0]);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    @Override
    public void afterSessionEnd(MavenSession session) {
        if (session.getResult().hasExceptions()) {
            mark("failed");
        }
    }

    /** Builds as far as the last phase that runs tests, unless the user has named a phase. */
    @Override
    public void afterProjectsRead(MavenSession session) {
        mark("begun");
        if (session.getGoals().stream().anyMatch(PHASES::contains)) {
            session.getGoals().replaceAll(Extension::completed);
            return;
        }
        int last = 0;
        for (MavenProject project : session.getProjects()) {
            for (Plugin plugin : project.getBuildPlugins()) {
                for (PluginExecution execution : plugin.getExecutions()) {
                    if (runsTests(plugin.getArtifactId(), execution.getGoals())) {
                        String usual = execution.getGoals().contains("test") ? "test" : "integration-test";
                        String phase = execution.getPhase() == null ? usual : execution.getPhase();
                        last = Math.max(last, PHASES.indexOf(phase));
                    }
                }
            }
        }
        session.getGoals().add(completed(PHASES.get(last)));
    }

    /** What pre-integration-test starts, a container say, must be stopped again. */
    private static String completed(String goal) {
        return goal.equals("pre-integration-test") || goal.equals("integration-test") ? STOPPING : goal;
    }

    @Override
    public synchronized void beforeMojoExecution(MojoExecutionEvent event) throws MojoExecutionException {
        MojoExecution execution = event.getExecution();
        String plugin = execution.getArtifactId();
        try {
            if (runsTests(plugin, Arrays.asList(execution.getGoal()))) {
                capture(event, Files.createDirectory(folder.resolve(String.valueOf(++count))));
                Mirror.set(event.getMojo(), "skipTests", true);
            } else if (plugin.equals("maven-failsafe-plugin")) {
                Mirror.set(event.getMojo(), "skipTests", true);
            } else if (STOPPING.equals(execution.getLifecyclePhase()) && !plugin.startsWith("jacoco") && !held) {
                held = Hold.possible(event.getSession(), event.getProject());
                if (held) {
                    Hold.untilTested();
                } else {
                    stoppers.add(plugin + ":" + execution.getGoal() + " in " + event.getProject().getArtifactId());
                    Files.write(folder.resolve("stoppers.json"), Json.line(stoppers));
                }
            }
        } catch (Exception failure) {
            throw new MojoExecutionException(String.valueOf(failure.getMessage()), failure);
        }
    }

    private static void capture(MojoExecutionEvent event, Path into) throws Exception {
        Mojo mojo = event.getMojo();
        Object mode = Mirror.get(mojo, "forkMode");
        boolean forks = !"0".equals(Mirror.get(mojo, "forkCount")) && !Arrays.asList("never", "none").contains(mode);
        boolean reuses = !Boolean.FALSE.equals(Mirror.get(mojo, "reuseForks"))
                && !Arrays.asList("always", "pertest").contains(mode);
        Object reporter = Mirror.get(mojo, "statelessTestsetReporter");
        String[] excluded = (String[]) Mirror.get(mojo, "excludedEnvironmentVariables");
        MavenProject project = event.getProject();
        Files.write(into.resolve("execution.json"), Json.line(Json.object(
                "module", project.getBasedir(),
                "coordinates", project.getGroupId() + ":" + project.getArtifactId(),
                "sources", project.getTestCompileSourceRoots(),
                "failsafe", event.getExecution().getGoal().equals("integration-test"),
                "id", event.getExecution().getExecutionId(),
                "version", event.getExecution().getVersion(),
                "reuses", reuses || !forks,
                "jvm", forks ? Mirror.get(mojo, "jvm") : null,
                "excluded", excluded == null ? null : Arrays.asList(excluded),
                "suffix", Mirror.get(mojo, "reportNameSuffix"),
                "phrasedClass", Mirror.ask(reporter, "getUsePhrasedTestCaseClassName"),
                "phrasedMethod", Mirror.ask(reporter, "getUsePhrasedTestCaseMethodName"))));

        // What follows a main class is its arguments, so Capture is handed the whole of the real command line.
        Object argLine = forks ? Mirror.get(mojo, "argLine") : null;
        String ours = String.format(
                "-Xshare:auto -XX:TieredStopAtLevel=1 -XX:+IgnoreUnrecognizedVMOptions -cp \"%s\" %s \"%s\" ",
                System.getenv("JR_MAVEN_JAR"), Capture.class.getName(), into);
        Mirror.set(mojo, "argLine", ours + (argLine == null ? "" : argLine));
        Mirror.set(mojo, "forkMode", "once");
        Mirror.set(mojo, "forkCount", "1");
        Mirror.set(mojo, "reuseForks", true);
        Mirror.set(mojo, "forkNode", null);
        Mirror.set(mojo, "reportsDirectory", into.resolve("reports").toFile());
        Mirror.set(mojo, "summaryFile", into.resolve("summary.xml").toFile());
        markForkNumber(mojo);
        try {
            mojo.execute();
        } catch (Exception failure) {
            // Surefire takes a fork that reports nothing for a crash.
            if (!new File(into.toFile(), "1/fork.json").exists()) {
                throw failure;
            }
        }
    }

    /** Surefire puts this number wherever ${surefire.forkNumber} stands, and each job replaces it with its own. */
    private static void markForkNumber(Mojo mojo) throws Exception {
        String name = "org.apache.maven.plugin.surefire.booterclient.ForkNumberBucket";
        for (Class<?> bucket : Mirror.existing(mojo.getClass().getClassLoader(), name)) {
            ((Collection<?>) Mirror.get(Mirror.get(bucket, "INSTANCE"), "qFree")).clear();
            Mirror.call(bucket, "returnNumber", Integer.valueOf(System.getenv("JR_MAVEN_FORK_MARK")));
        }
    }

    @Override
    public void afterMojoExecutionSuccess(MojoExecutionEvent event) {}

    @Override
    public void afterExecutionFailure(MojoExecutionEvent event) {}
}
