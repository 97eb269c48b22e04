package jenkinsresilient;

import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.net.Socket;
import java.util.List;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.project.MavenProject;

/** Keeps Maven waiting before post-integration-test, so that what pre-integration-test started serves the tests. */
final class Hold {
    private Hold() {}

    /** The tests start only once all are known, so no other module may have any still to come. */
    static boolean possible(MavenSession session, MavenProject project) {
        List<MavenProject> projects = session.getProjects();
        List<MavenProject> later = projects.subList(projects.indexOf(project) + 1, projects.size());
        return !(session.isParallel() && projects.size() > 1)
                && later.stream()
                        .flatMap(each -> each.getTestCompileSourceRoots().stream())
                        .noneMatch(root -> new File(root).getParentFile().exists());
    }

    /** Tells jr that the tests may start, and returns when they have ended. */
    static void untilTested() throws IOException {
        String[] link = System.getenv("JR_LINK").split(":", 2);
        long pid = Long.parseLong(ManagementFactory.getRuntimeMXBean().getName().split("@")[0]);
        try (Socket socket = new Socket("127.0.0.1", Integer.parseInt(link[0]))) {
            OutputStream out = socket.getOutputStream();
            out.write(Json.line(Json.object("name", link[1], "pid", pid)));
            out.write(Json.line(Json.object("held", true)));
            socket.getInputStream().read();
        }
    }
}
