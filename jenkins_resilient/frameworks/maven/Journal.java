package jenkinsresilient;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** Writes each event at once, so that a JVM that dies has already said which test it was in. */
final class Journal {
    /** A row's number and the address of an object differ between two runs of the same test. */
    private static final Pattern UNSTEADY =
            Pattern.compile("(?m)^\\[\\d+\\] |(?<=\\])\\(\\d+\\)$|@[0-9a-f]{4,8}\\b|(?<=\\$\\$Lambda)[$/0-9a-fx]+");

    private final long startMillis = System.currentTimeMillis();
    private final long startNanos = System.nanoTime();
    private final FileOutputStream events;
    private final FileOutputStream output = new FileOutputStream(FileDescriptor.out);
    private final OutputSize written;
    private final Set<Object> labels = new HashSet<>();
    private final Set<Object> methods = new HashSet<>();
    private boolean faulted;

    Journal(Job job) throws IOException {
        events = new FileOutputStream(job.folder.resolve("events").toFile());
        written = new OutputSize(job.folder.resolve(job.get("output")).toFile());
    }

    /** Tells a test from the others of its class, in this JVM and the next. Its text may hold secrets. */
    static String label(String text) {
        long hash = 0xcbf29ce484222325L;
        for (char letter : UNSTEADY.matcher(text).replaceAll("").toCharArray()) {
            hash = (hash ^ letter) * 0x100000001b3L;
        }
        return Long.toHexString(hash);
    }

    static String trace(Throwable failure) {
        StringWriter text = new StringWriter();
        try {
            failure.printStackTrace(new PrintWriter(text));
        } catch (RuntimeException | StackOverflowError unprintable) {
            return failure.getClass().getName();
        }
        return text.toString();
    }

    synchronized void note(String kind, int unit, Map<String, Object> fields) {
        faulted |= kind.equals("fault");
        if (kind.equals("end")) {
            labels.add(fields.get("label"));
            methods.add(fields.get("method"));
        }
        // Durations are differences of these times, so a wall clock that is set meanwhile must not move them.
        long time = startMillis + (System.nanoTime() - startNanos) / 1_000_000;
        Map<String, Object> event = Json.object("kind", kind, "unit", unit, "time", time);
        event.put("at", written.get());
        event.putAll(fields);
        if (kind.equals("end")) {
            event.put("files", Artifacts.handOver());
        }
        try {
            events.write(Json.line(event));
        } catch (IOException failure) {
            // JUnit would log an exception from a listener and go on, and the event may have been a failure.
            print("jr cannot write its journal: " + failure + "\n");
            Runtime.getRuntime().halt(1);
        }
    }

    void note(String kind, int unit) {
        note(kind, unit, Json.object());
    }

    /** Whether there is something to say about this test: its own result, or an error of its class. */
    synchronized boolean sawTest(String label) {
        return faulted || labels.contains(label);
    }

    synchronized boolean sawMethod(String method) {
        return faulted || methods.contains(method);
    }

    void print(String text) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        print(bytes, 0, bytes.length);
    }

    void print(byte[] bytes, int offset, int length) {
        try {
            output.write(bytes, offset, length);
        } catch (IOException lost) {
            return; // System.out drops what it cannot write, too.
        }
    }
}
