package jenkinsresilient;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.lifecycle.LifecycleExecutionException;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.project.MavenProject;

/**
 * What a module starts in pre-integration-test and stops in post-integration-test. Under plain Maven, that is up for
 * the module's integration tests and for no others. Here all modules are built before any test runs, so their services
 * are stopped to make room, and started again when jr asks for them.
 */
final class Services {
    static final int NONE = 0;

    private static final class Module {
        MavenProject project;
        /** Its place in the build, from 1. */
        int number;
        /** With the goals that run tests, whose forks are then recorded again. */
        List<MojoExecution> starting;
        List<MojoExecution> stopping;
        boolean up = true;
        boolean built;
        boolean tested;
        /** The first failure of a goal in `stopping`. */
        LifecycleExecutionException failure;
    }

    private final GoalRunner runner;
    private final Children children = new Children();
    private final Map<MavenProject, Module> modules = new ConcurrentHashMap<>();

    Services(GoalRunner runner) {
        this.runner = runner;
    }

    boolean any() {
        return !modules.isEmpty();
    }

    int neededBy(MavenProject project, MojoExecution tests) {
        Module module = modules.get(project);
        return module != null && Goals.leavesServicesUp(tests.getLifecyclePhase()) ? module.number : NONE;
    }

    /** The module is about to run `plan`. The goals that stop its services are taken out of `waiting`. */
    synchronized void planned(
            MavenSession session, MavenProject project, List<MojoExecution> plan, List<MojoExecution> waiting) {
        if (plan.stream().noneMatch(Goals::startsServices)) {
            return;
        }
        stopAllBut(session, NONE);
        List<MojoExecution> stopping = stopping(plan, waiting);
        if (!stopping.isEmpty()) {
            waiting.removeAll(stopping);
            Module module = new Module();
            module.project = project;
            module.number = session.getProjects().indexOf(project) + 1;
            module.starting = starting(plan);
            module.stopping = stopping;
            modules.put(project, module);
        }
    }

    private static List<MojoExecution> starting(List<MojoExecution> plan) {
        List<MojoExecution> goals = new ArrayList<>();
        int needed = 0;
        for (MojoExecution goal : plan) {
            if (Goals.startsServices(goal)) {
                goals.add(goal);
            } else if (Goals.runsTests(goal) && Goals.leavesServicesUp(goal.getLifecyclePhase())) {
                goals.add(goal);
                needed = goals.size();
            }
        }
        return goals.subList(0, needed);
    }

    /**
     * The goals as far as the last of a plugin that has started something. There are none if one of their plugins also
     * ran before the unit tests, since it may then stop a service that those need and that `starting` does not start.
     */
    private static List<MojoExecution> stopping(List<MojoExecution> plan, List<MojoExecution> waiting) {
        Set<String> starters = plugins(plan, Goals::startsServices);
        Set<String> early = plugins(plan, Goals::mayServeUnitTests);
        List<MojoExecution> goals = waiting.stream().filter(Goals::endsIntegrationTests).collect(Collectors.toList());
        while (!goals.isEmpty() && !starters.contains(goals.get(goals.size() - 1).getArtifactId())) {
            goals.remove(goals.size() - 1);
        }
        return Collections.disjoint(early, plugins(goals, Goals::stopsServices)) ? goals : Collections.emptyList();
    }

    private static Set<String> plugins(List<MojoExecution> goals, Predicate<MojoExecution> wanted) {
        return goals.stream().filter(wanted).map(MojoExecution::getArtifactId).collect(Collectors.toSet());
    }

    /** Its services stay up if they have tests to serve, which then come first and need no second start. */
    synchronized void built(MavenSession session, MavenProject project, boolean hasTests) {
        Module module = modules.get(project);
        if (module != null) {
            module.built = true;
            stopAllBut(session, hasTests ? module.number : NONE);
        }
    }

    synchronized void switchTo(MavenSession session, int number) throws LifecycleExecutionException {
        stopAllBut(session, number);
        for (Module module : modules.values()) {
            if (module.number != number) {
                continue;
            }
            if (!module.tested) {
                // A goal may have failed for lack of the tests' results, and will now run again.
                module.failure = null;
                module.tested = true;
            }
            if (!module.up) {
                module.up = true;
                for (MojoExecution goal : module.starting) {
                    runner.run(session, module.project, goal);
                }
            }
        }
    }

    /** Under -T, a module that is still being built keeps its services. */
    private void stopAllBut(MavenSession session, int number) {
        for (Module module : modules.values()) {
            if (module.up && module.built && module.number != number) {
                stop(session, module, true);
                children.awaitEnd();
            }
        }
    }

    /** Goals of integration-test itself, such as a load test, run only `inFull`. */
    private void stop(MavenSession session, Module module, boolean inFull) {
        for (MojoExecution goal : module.stopping) {
            try {
                if (inFull || Goals.stopsServices(goal)) {
                    runner.run(session, module.project, goal);
                }
            } catch (LifecycleExecutionException failure) {
                module.failure = module.failure == null ? failure : module.failure;
            }
        }
        module.up = false;
    }

    synchronized void stopAll(MavenSession session, boolean passed) {
        modules.values().stream().filter(module -> module.up).forEach(module -> stop(session, module, passed));
    }

    synchronized void checkStops() throws LifecycleExecutionException {
        for (Module module : modules.values()) {
            if (module.failure != null) {
                throw module.failure;
            }
        }
    }
}
