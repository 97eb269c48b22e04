package jenkinsresilient;

import java.io.IOException;
import java.util.List;
import javax.inject.Named;
import javax.inject.Singleton;
import org.apache.maven.AbstractMavenLifecycleParticipant;
import org.apache.maven.MavenExecutionException;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.execution.MojoExecutionEvent;
import org.apache.maven.execution.MojoExecutionListener;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.plugin.MojoExecutionException;

/** Runs inside Maven, and has jr run the tests wherever Surefire or Failsafe would. The life cycle stays as it is. */
@Named("jenkins-resilient")
@Singleton
public final class Extension extends AbstractMavenLifecycleParticipant implements MojoExecutionListener {
    /** Maven 4 calls post-integration-test "after:integration-test", and so on. */
    private static final String LEAVES_SERVICES_UP = "(pre-|before:)?integration-test";
    private static final String REACHES_TESTS = "(prepare-|pre-|post-|before:|after:)?(package|integration-test|verify)"
            + "|(after:)?(unit-)?test|.*surefire.*:test(@.*)?|.*failsafe.*:integration-test(@.*)?";
    private static final String PUBLISHES =
            "(before:|after:)?(install|deploy|all|each)|site-deploy|.*:deploy(-file)?(@.*)?";
    private static final String COVERAGE = ".*(jacoco|cobertura|clover|kover|scoverage).*";

    /** jr is ending early, and lets Maven go on only to stop the tests' services. */
    private volatile boolean stopping;

    /** Builds as far as verify, unless the user has named a phase. */
    @Override
    public void afterProjectsRead(MavenSession session) throws MavenExecutionException {
        List<String> goals = session.getGoals();
        for (String goal : goals) {
            if (goal.matches(PUBLISHES)) {
                throw new MavenExecutionException("refused by jr", Questions.refuse(
                        "'" + goal + "' would publish a build of which jr may have run only some tests",
                        "leave it out, and run 'mvn " + goal + " -DskipTests' after jr"));
            }
        }
        if (goals.stream().noneMatch(goal -> goal.matches(REACHES_TESTS))) {
            goals.add("verify");
        }
        goals.replaceAll(goal -> goal.matches(LEAVES_SERVICES_UP) ? "post-integration-test" : goal);
    }

    private static boolean is(MojoExecution goal, String plugin, String name) {
        return goal.getArtifactId().matches(plugin) && goal.getGoal().matches(name);
    }

    @Override
    public void beforeMojoExecution(MojoExecutionEvent event) throws MojoExecutionException {
        MojoExecution goal = event.getExecution();
        Object mojo = event.getMojo();
        if (stopping && !String.valueOf(goal.getLifecyclePhase()).contains("integration-test")) {
            throw new MojoExecutionException("jr has stopped the build");
        }
        try {
            if (is(goal, "maven-surefire-plugin", "test") || is(goal, "maven-failsafe-plugin", "integration-test")) {
                stopping |= new Stage(event).run();
            } else if (is(goal, "maven-failsafe-plugin", "verify")) {
                tellOfFlakeLimit(event);
            } else if (is(goal, COVERAGE, "check.*|verify") && !(Boolean) Mirror.get(mojo, "skip", true)) {
                Mirror.set(mojo, "skip", askAboutCheck(event, goal.getMojoDescriptor().getFullGoalName(), true));
            }
        } catch (ReflectiveOperationException unknown) {
            throw new MojoExecutionException("refused by jr", Questions.refuse(
                    "jr does not know " + goal.getArtifactId() + " " + goal.getVersion() + ": " + unknown,
                    "upgrade jenkins-resilient, or use an earlier version of that plugin"));
        } catch (Exception failure) {
            throw new MojoExecutionException(String.valueOf(failure.getMessage()), failure);
        }
    }

    static void tellOfFlakeLimit(MojoExecutionEvent event) throws Exception {
        if ((Integer) Mirror.get(event.getMojo(), "failOnFlakeCount", 0) > 0) {
            askAboutCheck(event, "failOnFlakeCount", false);
        }
    }

    /** Tells jr of a check that needs all of a module's tests, and says whether to skip it. */
    private static boolean askAboutCheck(MojoExecutionEvent event, String name, boolean skippable)
            throws IOException, InterruptedException {
        return Questions.ask(Json.object(
                "kind", "check", "name", name, "module", event.getProject().getBasedir(), "skippable", skippable))
                .get("skip") > 0;
    }

    /** Under --fail-never a failed build exits with 0, and so does one that a plugin ends with System.exit. */
    @Override
    public void afterSessionEnd(MavenSession session) {
        if (!session.getResult().hasExceptions()) {
            Questions.tell("succeeded", Json.object());
        }
    }

    @Override
    public void afterMojoExecutionSuccess(MojoExecutionEvent event) {}

    @Override
    public void afterExecutionFailure(MojoExecutionEvent event) {}
}
