package jenkinsresilient;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/** The main class of a job. */
public final class Runner {
    private Runner() {}

    public static void main(String[] arguments) throws Exception {
        Job job = new Job(Paths.get(arguments[0]));
        Journal journal = new Journal(job);
        Tracker tracker = new Tracker(job, journal);
        job.map("property").forEach(System::setProperty);
        System.setOut(new PrintStream(new FileOutputStream(FileDescriptor.out), true, "UTF-8"));
        System.setErr(new PrintStream(new FileOutputStream(FileDescriptor.err), true, "UTF-8"));
        if (job.has("assertions")) {
            ClassLoader.getSystemClassLoader().setDefaultAssertionStatus(true);
        }
        if (job.has("limit")) {
            after(job.get("limit"), () -> {
                System.err.println("This JVM ran for longer than forkedProcessTimeoutInSeconds, " + job.get("limit"));
                Runtime.getRuntime().halt(1);
            });
        }
        try {
            run(job, tracker);
        } catch (Throwable failure) {
            tracker.fault(null, failure);
        }
        journal.note("done", null, Json.object());
        // Like the build tools, it does not wait for the threads that tests have left.
        if (job.has("exitLimit")) {
            after(job.get("exitLimit"), () -> Runtime.getRuntime().halt(0));
        }
        Thread.interrupted();
        System.exit(0);
    }

    private static void after(String seconds, Runnable action) {
        Thread timer = new Thread(() -> {
            try {
                Thread.sleep(Long.parseLong(seconds) * 1000);
                action.run();
            } catch (InterruptedException ignored) {
                return;
            }
        });
        timer.setDaemon(true);
        timer.start();
    }

    private static void run(Job job, Tracker tracker) throws Exception {
        List<Unit> rest = new ArrayList<>(job.units.values());
        for (Unit unit : rest) {
            try {
                unit.load();
            } catch (ClassNotFoundException | LinkageError broken) {
                tracker.fault(unit, broken);
                tracker.close(unit);
            }
        }
        for (Tracker.Scope scope : Tracker.Scope.values()) {
            tracker.scope = scope;
            rest.removeIf(unit -> unit.closed);
            rest.forEach(unit -> unit.wanted.removeIf(each -> each.answered));
            drive(job, tracker, new ArrayList<>(rest));
            if (tracker.faulted) {
                return;
            }
            rest.forEach(tracker::close);
        }
    }

    /** Gives each unit to the first driver that takes it. */
    private static void drive(Job job, Tracker tracker, List<Unit> units) throws Exception {
        for (String name : job.list("drivers")) {
            Class<?> type = Class.forName("jenkinsresilient." + name);
            Driver driver = (Driver) type.getDeclaredConstructor(Job.class, Tracker.class).newInstance(job, tracker);
            List<Unit> taken = new ArrayList<>(units);
            taken.removeIf(unit -> !unit.classNames.isEmpty() && unit.classes.stream().noneMatch(driver::takes));
            units.removeAll(taken);
            if (!taken.isEmpty()) {
                driver.run(taken);
            }
        }
    }
}
