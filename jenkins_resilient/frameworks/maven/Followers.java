package jenkinsresilient;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.lifecycle.LifecycleExecutionException;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.project.MavenProject;

/** The goals that follow the tests. They are taken out of each module's plan, and run once the tests have. */
final class Followers {
    private final GoalRunner runner;
    private final Map<MavenProject, List<MojoExecution>> waiting = new LinkedHashMap<>();
    /** A module has several plans if the command line names an aggregating goal, as in "verify sonar:sonar". */
    private final Set<MavenProject> reachedTests = new HashSet<>();

    Followers(GoalRunner runner) {
        this.runner = runner;
    }

    synchronized boolean knows(MavenProject project) {
        return waiting.containsKey(project);
    }

    synchronized boolean any() {
        return waiting.values().stream().anyMatch(goals -> !goals.isEmpty());
    }

    /** Returns the module's goals that wait. One that is removed from that list is no longer run here. */
    synchronized List<MojoExecution> takeFrom(MavenSession session, MavenProject project, List<MojoExecution> plan) {
        List<MavenProject> projects = session.getProjects();
        boolean othersFollow = !project.equals(projects.get(projects.size() - 1));
        int lastNeeded = -1;
        for (int index = 0; index < plan.size(); index++) {
            if (Goals.runsTests(plan.get(index)) || othersFollow && Goals.packages(plan.get(index))) {
                lastNeeded = index;
            }
        }
        List<MojoExecution> taken = waiting.computeIfAbsent(project, unused -> new ArrayList<>());
        List<MojoExecution> kept = new ArrayList<>();
        boolean tested = false;
        for (int index = 0; index < plan.size(); index++) {
            MojoExecution goal = plan.get(index);
            if (Goals.runsTests(goal) || Goals.reachesTests(goal.getLifecyclePhase())) {
                reachedTests.add(project);
            }
            boolean follows = index > lastNeeded
                    || Goals.readsResults(goal)
                    || tested && (Goals.inTestPhase(goal) || Goals.stopsServices(goal));
            (follows && reachedTests.contains(project) && !Goals.runsTests(goal) ? taken : kept).add(goal);
            tested |= Goals.runsTests(goal);
        }
        plan.clear();
        plan.addAll(kept);
        return taken;
    }

    /** Those that have something to stop: a goal that starts a service may itself be waiting. */
    private synchronized List<MojoExecution> takeStoppers(MavenProject project) {
        List<MojoExecution> stoppers = new ArrayList<>();
        List<MojoExecution> goals = waiting.getOrDefault(project, new ArrayList<>());
        for (MojoExecution goal : goals) {
            if (Goals.leavesServicesUp(goal.getLifecyclePhase())) {
                break;
            }
            if (Goals.stopsServices(goal)) {
                stoppers.add(goal);
            }
        }
        goals.removeAll(stoppers);
        return stoppers;
    }

    void stopServices(MavenSession session, MavenProject project) throws LifecycleExecutionException {
        for (MojoExecution goal : takeStoppers(project)) {
            runner.run(session, project, goal);
        }
    }

    /** After a failure, be it a test's or one of these goals', only the services are stopped. */
    void run(MavenSession session, boolean passed) throws LifecycleExecutionException {
        LifecycleExecutionException first = null;
        for (MavenProject project : session.getProjects()) {
            List<MojoExecution> goals = waiting.getOrDefault(project, Collections.emptyList());
            try {
                while (passed && first == null && !goals.isEmpty()) {
                    runner.run(session, project, goals.remove(0));
                }
            } catch (LifecycleExecutionException failure) {
                first = failure;
            }
            try {
                stopServices(session, project);
            } catch (LifecycleExecutionException failure) {
                first = first == null ? failure : first;
            }
        }
        if (first != null) {
            throw first;
        }
    }
}
