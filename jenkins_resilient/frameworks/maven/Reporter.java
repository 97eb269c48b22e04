package jenkinsresilient;

import java.lang.reflect.Method;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/** Hears what the provider would tell Maven, and puts it in the journal. */
final class Reporter {
    /** Each has moved or been merged at some time. */
    private static final String[] LISTENERS = {
        "org.apache.maven.surefire.api.report.TestReportListener",
        "org.apache.maven.surefire.api.report.RunListener",
        "org.apache.maven.surefire.api.report.ConsoleOutputReceiver",
        "org.apache.maven.surefire.api.report.ConsoleStream",
        "org.apache.maven.surefire.report.RunListener",
        "org.apache.maven.surefire.report.ConsoleOutputReceiver",
        "org.apache.maven.surefire.report.ConsoleStream",
        "org.apache.maven.surefire.report.ConsoleLogger",
        "org.apache.maven.plugin.surefire.log.api.ConsoleLogger"
    };

    private static final String[] FACTORIES = {
        "org.apache.maven.surefire.api.report.ReporterFactory", "org.apache.maven.surefire.report.ReporterFactory"
    };

    /** What one thread is doing. Names cannot pair a start with its end: TestNG's change in between. */
    private static final class Track {
        final Deque<Map<String, Object>> running = new ArrayDeque<>();
        Map<String, Object> failed;
        List<Object> overheard;
    }

    interface Action {
        void run() throws Exception;
    }

    volatile int unit;

    private final Journal journal;
    private final Surefire surefire;
    private final ThreadLocal<Track> tracks = ThreadLocal.withInitial(Track::new);
    private final AtomicInteger keys = new AtomicInteger();

    Reporter(Journal journal, Surefire surefire) {
        this.journal = journal;
        this.surefire = surefire;
    }

    Object factory(ClassLoader loader) {
        List<Class<?>> faces = Mirror.existing(loader, LISTENERS);
        Object listener = Mirror.proxy(faces, (self, method, given) -> hear(method, given));
        return Mirror.proxy(
                Mirror.existing(loader, FACTORIES),
                (self, method, given) -> method.getName().startsWith("create") ? listener : null);
    }

    /** Runs an action, and gives the names in the test report that it caused instead of acting on that report. */
    Map<String, Object> overhear(Action action) throws Exception {
        List<Object> entries = tracks.get().overheard = new ArrayList<>();
        try {
            action.run();
        } catch (RuntimeException failure) {
            journal.print(Journal.trace(failure)); // As JUnit does. The result must still reach the journal.
        } finally {
            tracks.get().overheard = null;
        }
        return entries.isEmpty() ? Json.object() : names(entries.get(0));
    }

    private static Map<String, Object> names(Object entry) throws Exception {
        return Json.object(
                "source", Mirror.call(entry, "getSourceName"),
                "sourceText", Mirror.ask(entry, "getSourceText"),
                "qualified", Mirror.ask(entry, "getSourceQualifiedName"),
                "name", Mirror.call(entry, "getName"),
                "nameText", Mirror.ask(entry, "getNameText"));
    }

    private Object hear(Method method, Object[] given) throws Exception {
        switch (method.getName()) {
            case "writeTestOutput":
                print(given);
                break;
            case "info":
            case "warning":
            case "error":
            case "println":
                for (Object said : given) {
                    journal.print(said instanceof Throwable ? Journal.trace((Throwable) said) : said + "\n");
                }
                break;
            case "testStarting":
                report("", given[0]);
                break;
            case "testSucceeded":
                report("passed", given[0]);
                break;
            case "testFailed":
            case "testError":
                report("failed", given[0]);
                break;
            case "testSkipped":
            case "testAssumptionFailure":
                report("skipped", given[0]);
                break;
            default:
        }
        return method.getReturnType() == boolean.class ? (Object) false : null;
    }

    private void print(Object[] given) throws Exception {
        if (given[0] instanceof byte[]) {
            journal.print((byte[]) given[0], (Integer) given[1], (Integer) given[2]);
            return;
        }
        boolean whole = given.length == 1;
        Object text = whole ? Mirror.call(given[0], "getLog") : given[0];
        journal.print(text + ((Boolean) (whole ? Mirror.call(given[0], "isNewLine") : given[1]) ? "\n" : ""));
    }

    private void report(String outcome, Object entry) throws Exception {
        Track track = tracks.get();
        if (track.overheard != null) {
            track.overheard.add(entry);
            return;
        }
        Map<String, Object> test = names(entry);
        String owner = String.valueOf(test.get("source"));
        String name = test.get("name") == null ? "" : (String) test.get("name");
        String method = name.split("[\\[(]", 2)[0];
        test.putAll(Json.object("owner", owner, "method", method, "label", Journal.label(owner + "\n" + name)));
        test.put("shape", Journal.label(owner + "\n" + name.replaceFirst("(?<=\\[)\\d+(?=[\\]:])", "")));
        boolean ofClass = name.isEmpty() || name.equals("null") || name.equals(owner);
        if (outcome.isEmpty()) {
            if (!ofClass) {
                test.put("key", String.valueOf(keys.incrementAndGet()));
                track.running.push(test);
                journal.note("start", unit, test);
            }
            return;
        }
        Object writer = Mirror.call(entry, "getStackTraceWriter");
        boolean failed = outcome.equals("failed");
        Object trace = failed ? Mirror.ask(writer, "writeTraceToString") : null;
        test.put("detail", trace != null ? trace : Mirror.ask(entry, "getMessage"));
        test.put("elapsed", Mirror.call(entry, "getElapsed"));
        test.put("outcome", outcome);
        test.put("static", outcome.equals("skipped") && Survey.disabled(surefire.tests, owner, method));
        if (surefire.uses("TestNGProvider") && Survey.configures(surefire.tests, owner, method)) {
            if (failed) {
                journal.note("fault", unit, test);
            }
        } else if (ofClass) {
            journal.note(failed ? "fault" : "skip", unit, test);
        } else {
            end(track, test, failed);
        }
    }

    private void end(Track track, Map<String, Object> test, boolean failed) {
        Map<String, Object> start = track.running.peek();
        if (start != null && start.get("method").equals(test.get("method"))) {
            track.running.pop();
        } else if (failed && track.failed != null && track.failed.get("label").equals(test.get("label"))) {
            start = track.failed; // JUnit 4 reports the failure of @After as one more of the same test.
        } else if (failed && !surefire.uses("TestNGProvider")) {
            journal.note("fault", unit, test);
            return;
        } else {
            start = Json.object("key", String.valueOf(keys.incrementAndGet()), "label", test.get("label"));
        }
        test.putAll(Json.object("key", start.get("key"), "label", start.get("label")));
        track.failed = failed ? test : null;
        journal.note("end", unit, test);
    }
}
