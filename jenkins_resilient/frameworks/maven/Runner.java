package jenkinsresilient;

import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/** The main class of a job. It is on the boot class path, so the tests' class path stays as Surefire made it. */
public final class Runner {
    /** How much of a class a job runs. */
    enum Scope {
        TEST,
        METHOD,
        CLASS
    }

    private static final String ANY_PARAMETERS = "([\\[(][\\s\\S]*)?";

    private final Job job;
    private final Journal journal;
    private final Surefire surefire;
    private final Reporter reporter;

    private Runner(Job job, Journal journal) throws Exception {
        this.job = job;
        this.journal = journal;
        surefire = new Surefire(job);
        reporter = new Reporter(journal, surefire);
    }

    public static void main(String[] arguments) throws Exception {
        Job job = new Job(Paths.get(arguments[0]));
        Journal journal = new Journal(job);
        journal.note("begin", -1, Json.object("again", "1".equals(System.getenv("JR_RETRY"))));
        if (job.has("limit")) {
            long limit = Long.parseLong(job.get("limit"));
            after(limit, () -> {
                String reason = "its JVM ran for longer than forkedProcessTimeoutInSeconds, which is " + limit;
                journal.note("expired", -1, Json.object("detail", reason));
                Runtime.getRuntime().halt(1);
            });
        }
        long patience = 30;
        try {
            Runner runner = new Runner(job, journal);
            patience = runner.exitSeconds(patience);
            runner.run();
        } catch (Throwable failure) {
            journal.note("fault", -1, Json.object("detail", Journal.trace(failure)));
        }
        journal.note("done", -1);
        exit(patience);
    }

    private long exitSeconds(long usual) {
        String given = surefire.settings.getProperty("systemExitTimeout", "");
        return given.matches("[1-9][0-9]*") ? Long.parseLong(given) : usual;
    }

    /** Like Surefire, waits neither for the threads that tests left nor for a shutdown hook that hangs. */
    private static void exit(long seconds) {
        after(seconds, () -> Runtime.getRuntime().halt(0));
        Thread.interrupted();
        System.exit(0);
    }

    private static void after(long seconds, Runnable action) {
        Thread timer = new Thread(() -> {
            try {
                Thread.sleep(seconds * 1000);
                action.run();
            } catch (InterruptedException ignored) {
                return;
            }
        });
        timer.setDaemon(true);
        timer.start();
    }

    private void run() throws Exception {
        if (job.has("survey")) {
            new Survey(job, journal, surefire).run();
            if (job.get("survey").equals("methods") && surefire.uses("JUnitPlatformProvider")) {
                run(Scope.CLASS);
            }
        } else if (job.has("label")) {
            // A name that holds a random value, or rows in another order, hide a test from the narrowest selection.
            run(Scope.TEST);
            if (!journal.sawTest(job.get("label"))) {
                run(Scope.METHOD);
                if (!journal.sawMethod(job.get("method"))) {
                    run(Scope.CLASS);
                }
            }
        } else {
            run(job.has("owner") ? Scope.METHOD : Scope.CLASS);
        }
    }

    private void run(Scope scope) throws Exception {
        if (surefire.uses("JUnitPlatformProvider")) {
            List<String> classes = new ArrayList<>();
            job.units.forEach(classes::addAll);
            Object provider = surefire.provider(classes, null, reporter);
            new Platform(job, journal, reporter, surefire.tests, scope).attach(provider);
            surefire.invoke(provider);
            return;
        }
        String methods = null;
        if (scope != Scope.CLASS) {
            if (!surefire.filtersByPattern() || scope == Scope.TEST && !job.has("name")) {
                return;
            }
            methods = scope == Scope.TEST ? literal(job.get("name")) : literal(job.get("method")) + ANY_PARAMETERS;
        }
        // These providers do not say which class led to a test, so each case is a run of its own.
        for (int unit = 0; unit < job.units.size(); unit++) {
            reporter.unit = unit;
            journal.note("open", unit);
            try {
                surefire.invoke(surefire.provider(job.units.get(unit), methods, reporter));
            } catch (Exception failure) {
                journal.note("fault", unit, Json.object("detail", Journal.trace(failure)));
            }
            journal.note("close", unit);
        }
    }

    /** Surefire splits a pattern at commas and at #, whatever quotes them. */
    private static String literal(String name) {
        StringBuilder pattern = new StringBuilder();
        name.codePoints().forEach(point -> pattern.append("\\x{").append(Integer.toHexString(point)).append('}'));
        return pattern.toString();
    }
}
