package jenkinsresilient;

import java.util.Comparator;
import java.util.Map;

/** Tells a driver which tests to run, and puts what it hears of them in the journal. */
final class Tracker {
    /** How much a retry runs. A wider scope follows if a narrower one did not find the test. */
    enum Scope {
        TEST,
        METHOD,
        CLASS
    }

    volatile Scope scope = Scope.TEST;
    /** Something has failed outside every unit, so a unit that was not heard of may have tests all the same. */
    volatile boolean faulted;

    private final Journal journal;
    private final Patterns patterns;
    private final boolean retry;
    /** The last failure of a test that merely ran along. */
    private Test unreported;

    Tracker(Job job, Journal journal) {
        this.journal = journal;
        patterns = new Patterns(job);
        retry = job.has("retry");
    }

    /** Whether to run a test, or with `generates` a method whose tests are not known yet. */
    boolean admits(Test test, boolean generates) {
        Unit unit = test.unit;
        if (!unit.methods.isEmpty() && !unit.methods.contains(test.path())
                || !patterns.admit(test)) {
            return false;
        }
        boolean wholeMethod = generates || scope == Scope.METHOD;
        return unit.wanted.isEmpty()
                || scope == Scope.CLASS
                || unit.wanted.stream().anyMatch(
                        each -> wholeMethod ? each.method.equals(test.method) : each.label.equals(test.label));
    }

    synchronized void open(Unit unit) {
        if (!unit.opened) {
            unit.opened = true;
            journal.note("open", unit, Json.object());
        }
    }

    /** Gives a test its keys. In a retry, each of the rows that have one label answers for all of them. */
    private void identify(Test test) {
        Unit unit = test.unit;
        test.identified = true;
        test.began = test.began == 0 ? System.nanoTime() : test.began;
        if (unit == null) {
            return;
        }
        open(unit);
        if (unit.wanted.isEmpty()) {
            test.keys.add(test.key(unit.bearers.merge(test.label, 1, Integer::sum)));
        }
        for (Wanted each : unit.wanted) {
            if (each.label.equals(test.label)) {
                each.answered = true;
                test.keys.add(each.key);
            }
        }
    }

    private void note(String kind, Test test, String key, Map<String, Object> fields) {
        String name = test.unit.qualified(test.owner, test.name);
        Map<String, Object> event = Json.object("test", key, "name", name, "classname", test.owner);
        event.put("title", test.title);
        event.put("data", Json.object("address", test.address, "name", test.name));
        event.putAll(fields);
        journal.note(kind, test.unit, event);
    }

    synchronized void start(Test test) {
        identify(test);
        test.keys.forEach(key -> note("start", test, key, Json.object()));
    }

    void pass(Test test) {
        end(test, Json.object("outcome", "passed"));
    }

    /** With `retried`, the framework is about to run the test again by itself. */
    synchronized void fail(Test test, Throwable cause, boolean retried) {
        Map<String, Object> result = Journal.failure(cause, test.function);
        result.putAll(Json.object("outcome", "failed", "retried", retried));
        end(test, result);
        if (retried && test.unit != null) {
            test.unit.bearers.merge(test.label, -1, Integer::sum);
        } else if (test.keys.isEmpty()) {
            unreported = test;
        }
    }

    /** A skip may be due to a failure that jr has not heard of. That failure then stands in its place. */
    synchronized void skip(Test test, String reason) {
        boolean declared = test.isDisabled();
        if (unreported == null || declared) {
            end(test, Json.object("outcome", "skipped", "message", reason, "static", declared));
        } else {
            String message = "it was skipped after " + unreported.name + " failed: " + unreported.result.get("message");
            end(test, Json.object("outcome", "failed", "phase", "setup", "message", message));
        }
    }

    private synchronized void end(Test test, Map<String, Object> result) {
        if (!test.identified) {
            identify(test);
        }
        test.result = result;
        result.put("seconds", (System.nanoTime() - test.began) / 1_000 / 1e6);
        if (!test.keys.isEmpty()) {
            result.put("files", Artifacts.handOver());
        }
        test.keys.forEach(key -> note("end", test, key, result));
        if (test.unit != null && !Boolean.TRUE.equals(result.get("retried"))) {
            if (retry && test.unit.wanted.isEmpty() && test.unit.bearers.get(test.label) > 1) {
                shareFailure(test);
            }
            test.unit.ended.add(test);
        }
    }

    /** Rows that only their numbers tell apart may have changed places, so they pass a retry only together. */
    private void shareFailure(Test test) {
        for (Test twin : test.unit.ended) {
            if (twin.label.equals(test.label) && twin.hasOutcome("failed") != test.hasOutcome("failed")) {
                Test failed = test.hasOutcome("failed") ? test : twin;
                Test other = failed == test ? twin : test;
                other.result = failed.result;
                note("end", other, other.keys.get(0), failed.result);
            }
        }
    }

    /** A failure of no single test. Without an open unit it is the job's. */
    synchronized void fault(Unit unit, Throwable cause) {
        Map<String, Object> fields = Journal.failure(cause, "");
        if (unit == null || unit.closed) {
            faulted = true;
            journal.note("fault", null, fields);
            return;
        }
        boolean ran = unit.ended.stream().anyMatch(test -> !test.hasOutcome("skipped"));
        fields.put("phase", !unit.opened ? "collect" : ran ? "teardown" : "setup");
        open(unit);
        unit.faulted = true;
        journal.note("fault", unit, fields);
    }

    /** The driver has finished with a unit. It stays open if a wider scope may still find a wanted test. */
    synchronized void close(Unit unit) {
        if (unit.closed) {
            return;
        }
        open(unit);
        if (scope != Scope.TEST) {
            unit.wanted.stream().filter(each -> !each.answered).forEach(each -> answerByMethod(unit, each));
        }
        if (scope != Scope.CLASS && !unit.faulted && !unit.wanted.stream().allMatch(each -> each.answered)) {
            return;
        }
        for (String method : unit.methods) {
            boolean ran = unit.ended.stream().anyMatch(test -> test.path().equals(method));
            if (!ran && !unit.faulted && unit.wanted.isEmpty()) {
                fault(unit, new IllegalArgumentException("no test method is called " + method));
            }
        }
        unit.closed = true;
        journal.note("close", unit, Json.object());
    }

    /** Where a name holds a random value, every test of its method must pass in its place. */
    private void answerByMethod(Unit unit, Wanted wanted) {
        unit.ended.stream()
                .filter(test -> test.method.equals(wanted.method))
                .max(Comparator.comparing(test -> test.hasOutcome("failed") ? 2 : test.hasOutcome("skipped") ? 1 : 0))
                .ifPresent(worst -> {
                    wanted.answered = true;
                    note("end", worst, wanted.key, worst.result);
                });
    }
}
