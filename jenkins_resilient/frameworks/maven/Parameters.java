package jenkinsresilient;

import org.apache.maven.artifact.versioning.ComparableVersion;
import org.apache.maven.execution.MojoExecutionEvent;
import org.apache.maven.plugin.MojoExecution;

/** The fields of a goal that is about to run. One that its version should have, and does not, is an error. */
final class Parameters {
    private final Object mojo;
    private final MojoExecution goal;

    Parameters(MojoExecutionEvent event) {
        mojo = event.getMojo();
        goal = event.getExecution();
    }

    boolean since(String version) {
        return new ComparableVersion(goal.getVersion()).compareTo(new ComparableVersion(version)) >= 0;
    }

    boolean has(String name) {
        return Mirror.field(mojo, name) != null;
    }

    Object get(String name) throws ReflectiveOperationException {
        return Mirror.get(mojo, name);
    }

    /** Null before the version that brought it. */
    Object get(String name, String since) throws ReflectiveOperationException {
        return since(since) || has(name) ? get(name) : null;
    }

    void set(String name, Object value) throws ReflectiveOperationException {
        Mirror.set(mojo, name, value);
    }

    void set(String name, Object value, String since) throws ReflectiveOperationException {
        if (since(since) || has(name)) {
            set(name, value);
        }
    }
}
