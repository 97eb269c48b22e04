package jenkinsresilient;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Map;
import java.util.regex.Pattern;

/** Writes each event at once, so that a JVM that dies has already said which test it was in. */
final class Journal {
    private static final Pattern MACHINERY = Pattern.compile("\n\tat (?:\\S*/)?(?:jenkinsresilient"
            + "|(?:sun|jdk\\.internal|java\\.lang)\\.reflect|java\\.util\\.ArrayList(?=\\.forEach)"
            + "|org\\.testng\\.internal|org\\.junit\\.(?:runners?|internal|platform|vintage|jupiter\\.engine))\\.[^\n]*");

    private final FileOutputStream events;
    private final OutputSize written;

    Journal(Job job) throws IOException {
        events = new FileOutputStream(job.get("journal"), true);
        written = new OutputSize(new File(job.get("output")));
    }

    /** The fields that describe a failure in the method `function`. */
    static Map<String, Object> failure(Throwable cause, String function) {
        if (cause == null) {
            return Json.object("message", "it failed without an exception");
        }
        StringWriter text = new StringWriter();
        try {
            cause.printStackTrace(new PrintWriter(text));
        } catch (RuntimeException | StackOverflowError unprintable) {
            text.write(cause.getClass().getName());
        }
        int line = 0;
        for (StackTraceElement frame : cause.getStackTrace()) {
            line = frame.getMethodName().equals(function) ? Math.max(0, frame.getLineNumber()) : line;
        }
        return Json.object(
                "message", text.toString().split("\n\tat ", 2)[0].trim(),
                "detail", MACHINERY.matcher(text.toString()).replaceAll("").trim(),
                "error", cause.getClass().getName(),
                "position", line);
    }

    synchronized void note(String kind, Unit unit, Map<String, Object> fields) {
        Map<String, Object> event = Json.object("kind", kind, "unit", unit == null ? null : unit.name);
        event.put("at", written.get());
        event.putAll(fields);
        try {
            events.write(Json.line(event));
        } catch (IOException failure) {
            // JUnit would log an exception from a listener and go on, and the event may have been a failure.
            System.err.println("jr cannot write its journal: " + failure);
            Runtime.getRuntime().halt(1);
        }
    }
}
