package jenkinsresilient;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.lifecycle.LifecycleExecutionException;

/** Keeps Maven waiting, with some goals still to run, while jr runs the tests and asks for their services. */
final class Hold {
    private static final Pattern SWITCH = Pattern.compile("\\{\"services\": (\\d+)\\}");

    private Hold() {}

    /** Tells jr that the tests may start, and returns when they have ended. */
    static void untilTested(MavenSession session, Services services) throws IOException, LifecycleExecutionException {
        String[] link = System.getenv("JR_LINK").split(":", 2);
        long pid = Long.parseLong(ManagementFactory.getRuntimeMXBean().getName().split("@")[0]);
        try (Socket socket = new Socket("127.0.0.1", Integer.parseInt(link[0]))) {
            BufferedReader in =
                    new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            OutputStream out = socket.getOutputStream();
            out.write(Json.line(Json.object("name", link[1], "pid", pid)));
            while (true) {
                out.write(Json.line(Json.object("held", true)));
                Matcher asked = SWITCH.matcher(String.valueOf(in.readLine()));
                if (!asked.matches()) {
                    return;
                }
                services.switchTo(session, Integer.parseInt(asked.group(1)));
            }
        }
    }
}
