package jenkinsresilient;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.List;
import java.util.Map;
import javax.inject.Inject;
import javax.inject.Named;
import javax.inject.Singleton;
import org.apache.maven.AbstractMavenLifecycleParticipant;
import org.apache.maven.MavenExecutionException;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.execution.MojoExecutionEvent;
import org.apache.maven.execution.MojoExecutionListener;
import org.apache.maven.execution.ProjectExecutionEvent;
import org.apache.maven.execution.ProjectExecutionListener;
import org.apache.maven.lifecycle.LifecycleExecutionException;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.plugin.MojoExecutionException;
import org.codehaus.plexus.PlexusContainer;

/**
 * Runs inside Maven. Surefire and Failsafe run no test, but have their forks recorded ({@link Recorder}). The goals
 * that follow the tests are put off ({@link Followers}) until jr has run them, and the modules' {@link Services} take
 * turns meanwhile.
 */
@Named("jenkins-resilient")
@Singleton
public final class Extension extends AbstractMavenLifecycleParticipant
        implements MojoExecutionListener, ProjectExecutionListener {
    private final Path folder = Paths.get(System.getenv("JR_MAVEN_CAPTURES"));
    private final Recorder recorder = new Recorder(folder);
    private final Followers followers;
    private final Services services;
    /** Null until the tests have run. Then the folders of the modules that did not have all their tests run. */
    private List<String> partial;

    @Inject
    public Extension(PlexusContainer container) {
        GoalRunner runner = new GoalRunner(container);
        followers = new Followers(runner);
        services = new Services(runner);
    }

    private void write(String name, Map<String, Object> fields) {
        try {
            Files.write(folder.resolve(name), Json.line(fields));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private Refusal refused(Refusal refusal) {
        write("refusal.json", Json.object("message", refusal.getMessage(), "remedy", refusal.remedy));
        return refusal;
    }

    /** Builds as far as verify, unless the user has named a phase. */
    @Override
    public void afterProjectsRead(MavenSession session) {
        write("begun", Json.object());
        List<String> goals = session.getGoals();
        for (String goal : goals) {
            if (Goals.publishes(goal)) {
                throw refused(new Refusal(
                        "'" + goal + "' would publish the build before it is known to be green",
                        "leave it out, and run 'mvn " + goal + " -DskipTests' after jr"));
            }
        }
        if (goals.stream().noneMatch(Goals::reachesTests)) {
            goals.add("verify");
        }
        // What pre-integration-test starts, a container say, must be stopped again.
        goals.replaceAll(goal -> Goals.leavesServicesUp(goal) ? "post-integration-test" : goal);
    }

    @Override
    public void beforeProjectLifecycleExecution(ProjectExecutionEvent event) {
        List<MojoExecution> plan = event.getExecutionPlan();
        List<MojoExecution> waiting = followers.takeFrom(event.getSession(), event.getProject(), plan);
        services.planned(event.getSession(), event.getProject(), plan, waiting);
    }

    @Override
    public void beforeMojoExecution(MojoExecutionEvent event) throws MojoExecutionException {
        MojoExecution goal = event.getExecution();
        try {
            if (!followers.knows(event.getProject()) && Goals.runsTests(goal)) {
                throw new Refusal("jr cannot put off goals under this --builder", "leave that option out; -T works");
            }
            if (Goals.judgesIntegrationTests(goal)) {
                recorder.verification(event);
            } else if (partial == null && Goals.runsTests(goal)) {
                recorder.tests(event, services.neededBy(event.getProject(), goal));
            } else if (partial != null && Goals.checksCoverage(goal) && lacksTests(event)) {
                recorder.unchecked(event);
            }
        } catch (Refusal refusal) {
            throw refused(refusal);
        } catch (NoSuchFieldException absent) {
            throw refused(new Refusal(
                    absent.getMessage() + ", which " + goal.getArtifactId() + " " + goal.getVersion() + " lacks",
                    "upgrade that plugin if it is old, and otherwise jenkins-resilient"));
        } catch (Exception failure) {
            throw new MojoExecutionException(String.valueOf(failure.getMessage()), failure);
        }
    }

    /** A module without tests of its own can only be checking those of others. */
    private boolean lacksTests(MojoExecutionEvent event) {
        if (recorder.hasTests(event.getProject())) {
            return partial.contains(event.getProject().getBasedir().toString());
        }
        return !partial.isEmpty();
    }

    /** Services that no test will use must not keep their ports from the next module's. */
    @Override
    public void afterProjectExecutionSuccess(ProjectExecutionEvent event) throws LifecycleExecutionException {
        services.built(event.getSession(), event.getProject(), recorder.hasServedTests(event.getProject()));
        if (!recorder.hasTests(event.getProject())) {
            followers.stopServices(event.getSession(), event.getProject());
        }
    }

    @Override
    public void afterSessionEnd(MavenSession session) throws MavenExecutionException {
        boolean built = !session.getResult().hasExceptions();
        if (!built) {
            write("failed", Json.object());
        }
        try {
            boolean goesOn = false;
            try {
                if (built && (followers.any() || services.any())) {
                    Hold.untilTested(session, services);
                }
                // jr writes this file only if the tests have passed.
                Path passed = folder.resolve("passed");
                partial = Files.exists(passed) ? Files.readAllLines(passed) : null;
                services.stopAll(session, partial != null);
                services.checkStops();
                goesOn = partial != null;
            } finally {
                services.stopAll(session, false);
                followers.run(session, goesOn);
            }
        } catch (IOException | LifecycleExecutionException failure) {
            write("failed", Json.object());
            throw new MavenExecutionException(failure.getMessage(), failure);
        }
    }

    @Override
    public void beforeProjectExecution(ProjectExecutionEvent event) {}

    @Override
    public void afterProjectExecutionFailure(ProjectExecutionEvent event) {}

    @Override
    public void afterMojoExecutionSuccess(MojoExecutionEvent event) {}

    @Override
    public void afterExecutionFailure(MojoExecutionEvent event) {}
}
