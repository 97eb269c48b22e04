package jenkinsresilient;

import org.apache.maven.plugin.MojoExecution;

/** What a goal or a phase is for. Maven 4 calls post-integration-test "after:integration-test", and so on. */
final class Goals {
    private static final String UNIT_TESTS = "(unit-)?test";
    private static final String STARTING = "(pre-|before:)?integration-test";
    private static final String PACKAGING = "(prepare-|before:|after:)?package|" + STARTING;
    private static final String AFTER_INTEGRATION = "(post-|after:)integration-test";
    private static final String STOPPING = AFTER_INTEGRATION + "|after:" + UNIT_TESTS;
    private static final String COVERAGE = ".*(jacoco|cobertura|clover|kover|scoverage).*";

    private Goals() {}

    /** A goal from the command line has no phase, and a phase may end in a priority such as [100]. */
    private static boolean is(String phase, String pattern) {
        return phase != null && phase.matches("(" + pattern + ")(\\[-?\\d+\\])?");
    }

    private static boolean is(MojoExecution goal, String plugin, String name) {
        return goal.getArtifactId().matches(plugin) && goal.getGoal().matches(name);
    }

    static boolean reachesTests(String phase) {
        return is(phase, String.join("|", UNIT_TESTS, PACKAGING, STOPPING, "(before:|after:)?verify"));
    }

    static boolean leavesServicesUp(String phase) {
        return is(phase, STARTING);
    }

    static boolean publishes(String phase) {
        return is(phase, "(before:|after:)?(install|deploy|all|each)|site-deploy");
    }

    static boolean inTestPhase(MojoExecution goal) {
        return is(goal.getLifecyclePhase(), UNIT_TESTS);
    }

    /** Whether integration tests and later modules may need what it makes. */
    static boolean packages(MojoExecution goal) {
        return is(goal.getLifecyclePhase(), PACKAGING) && !readsResults(goal);
    }

    static boolean stopsServices(MojoExecution goal) {
        return is(goal.getLifecyclePhase(), STOPPING) && !readsResults(goal);
    }

    /** It may start a service for the integration tests, or prepare one. */
    static boolean startsServices(MojoExecution goal) {
        return leavesServicesUp(goal.getLifecyclePhase()) && !runsTests(goal) && !is(goal, COVERAGE, ".*");
    }

    static boolean mayServeUnitTests(MojoExecution goal) {
        return !is(goal.getLifecyclePhase(), PACKAGING);
    }

    /** It stops the services of the integration tests, or may need them to be up still. */
    static boolean endsIntegrationTests(MojoExecution goal) {
        boolean inPhase = is(goal.getLifecyclePhase(), STARTING + "|" + AFTER_INTEGRATION);
        return inPhase && (!readsResults(goal) || is(goal, COVERAGE, "dump"));
    }

    static boolean runsTests(MojoExecution goal) {
        return is(goal, "maven-surefire-plugin", "test") || is(goal, "maven-failsafe-plugin", "integration-test");
    }

    static boolean judgesIntegrationTests(MojoExecution goal) {
        return is(goal, "maven-failsafe-plugin", "verify");
    }

    static boolean checksCoverage(MojoExecution goal) {
        return is(goal, COVERAGE, "check.*|verify");
    }

    static boolean readsResults(MojoExecution goal) {
        return checksCoverage(goal) || judgesIntegrationTests(goal) || is(goal, COVERAGE, "report.*|merge|dump");
    }
}
