package jenkinsresilient;

import java.io.IOException;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.net.Socket;

/** Keeps Maven waiting, with its services up and some goals still to run, while jr runs the tests. */
final class Hold {
    private Hold() {}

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
