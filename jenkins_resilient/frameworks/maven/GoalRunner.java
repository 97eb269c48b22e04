package jenkinsresilient;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.lifecycle.LifecycleExecutionException;
import org.apache.maven.lifecycle.internal.MojoExecutor;
import org.apache.maven.plugin.MojoExecution;
import org.apache.maven.project.MavenProject;
import org.codehaus.plexus.PlexusContainer;

/** Runs one goal of a module outside of that module's plan. */
final class GoalRunner {
    private final PlexusContainer container;

    GoalRunner(PlexusContainer container) {
        this.container = container;
    }

    void run(MavenSession session, MavenProject project, MojoExecution goal) throws LifecycleExecutionException {
        Thread thread = Thread.currentThread();
        ClassLoader loader = thread.getContextClassLoader();
        MavenProject current = session.getCurrentProject();
        session.setCurrentProject(project);
        thread.setContextClassLoader(project.getClassRealm() == null ? loader : project.getClassRealm());
        try {
            Object executor = container.lookup(MojoExecutor.class);
            Method method = executeMethod();
            List<Object> arguments = new ArrayList<>();
            Collections.addAll(arguments, session, Collections.singletonList(goal));
            // Maven 3 also wants an index of the projects.
            if (method.getParameterCount() == 3) {
                arguments.add(Mirror.make(method.getParameterTypes()[2], session.getProjects()));
            }
            Mirror.forward(executor, method, arguments.toArray());
        } catch (LifecycleExecutionException failure) {
            throw failure;
        } catch (Exception failure) {
            throw new LifecycleExecutionException("Failed to execute goal " + goal + ": " + failure, failure);
        } finally {
            thread.setContextClassLoader(loader);
            session.setCurrentProject(current);
        }
    }

    private static Method executeMethod() throws NoSuchMethodException {
        for (Method method : MojoExecutor.class.getMethods()) {
            if (method.getName().equals("execute") && method.getParameterTypes()[1] == List.class) {
                return method;
            }
        }
        throw new NoSuchMethodException("jr does not know this version of Maven: upgrade jenkins-resilient");
    }
}
