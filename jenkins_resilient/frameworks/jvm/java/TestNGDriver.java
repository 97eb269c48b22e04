package jenkinsresilient;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.testng.IConfigurationListener;
import org.testng.IMethodInstance;
import org.testng.IMethodInterceptor;
import org.testng.ITestContext;
import org.testng.ITestListener;
import org.testng.ITestNGMethod;
import org.testng.ITestResult;
import org.testng.TestNG;

/**
 * TestNG. Every job is given all of the stage's classes, so that a suite's hooks run wherever they are declared. It
 * then runs only its own tests, and those on which they depend.
 */
public final class TestNGDriver implements Driver, IMethodInterceptor, ITestListener, IConfigurationListener {
    private static final String FACTORY = "org\\.testng\\.annotations\\.Factory";

    private final Job job;
    private final Tracker tracker;
    private final Surefire surefire;
    private final Map<String, Unit> units = new HashMap<>();
    private final ThreadLocal<Test> running = new ThreadLocal<>();
    /** The methods of each unit that have not begun. */
    private final Map<Unit, Set<ITestNGMethod>> waiting = new HashMap<>();
    private Unit suite;
    private boolean parallel;
    private volatile boolean finished;

    TestNGDriver(Job job, Tracker tracker) {
        this.job = job;
        this.tracker = tracker;
        surefire = new Surefire(job);
    }

    @Override
    public boolean takes(Class<?> type) {
        for (Class<?> each = type; each != null; each = each.getSuperclass()) {
            if (Unit.isMarked(each, "org\\.testng\\.annotations\\..*")) {
                return !Modifier.isAbstract(type.getModifiers());
            }
        }
        return false;
    }

    @Override
    public void run(List<Unit> given) throws Exception {
        List<String> arguments = new ArrayList<>(job.list("testng"));
        if (given.get(0).classNames.isEmpty()) {
            suite = given.get(0);
        } else {
            given.forEach(unit -> unit.classNames.forEach(name -> units.put(name, unit)));
            arguments.addAll(Arrays.asList("-testclass", String.join(",", stageClasses())));
        }
        TestNG.privateMain(arguments.toArray(new String[0]), this);
        if (!finished) {
            throw new IllegalStateException("TestNG stopped early, and its output says why");
        }
    }

    private List<String> stageClasses() {
        List<String> names = new ArrayList<>();
        for (String name : job.list("classes")) {
            try {
                Unit.runnable(name, job.list("classes")).stream().filter(this::takes).forEach(type -> names.add(name));
            } catch (ClassNotFoundException | LinkageError broken) {
                continue; // The job that has its unit reports it.
            }
        }
        return names;
    }

    /** A factory may make its tests from a class of another unit, or of none. They are then its own unit's. */
    private Unit unitOf(ITestNGMethod method) {
        String owner = method.getRealClass().getName();
        if (suite != null || units.containsKey(owner) || job.list("classes").contains(owner)) {
            return suite != null ? suite : units.get(owner);
        }
        return job.units.values().stream()
                .filter(unit -> unit.classes.stream().anyMatch(type -> Unit.isMarked(type, FACTORY)))
                .findFirst()
                .orElse(null);
    }

    private Test test(ITestNGMethod method, ITestContext context, Object[] parameters) {
        String function = method.getMethodName();
        String row = parameters == null || parameters.length == 0 ? "" : Arrays.deepToString(parameters);
        String signature = context.getName() + "\n" + function;
        String owner = method.getRealClass().getName();
        // Gradle's reports call a row by its number and its values.
        String values = row.isEmpty() ? "" : Arrays.toString(parameters).replaceAll("(?s)^\\[(.*)\\]$", "($1)");
        String title = row.isEmpty() ? function : function + "[" + method.getParameterInvocationCount() + "]" + values;
        return new Test(unitOf(method), owner, function, function + row, title, signature, row);
    }

    @Override
    public synchronized List<IMethodInstance> intercept(List<IMethodInstance> all, ITestContext context) {
        parallel = !String.valueOf(context.getCurrentXmlTest().getParallel()).matches("(?i)none|false|null");
        Set<ITestNGMethod> kept = new HashSet<>();
        for (IMethodInstance each : all) {
            Test test = test(each.getMethod(), context, null);
            if (test.unit != null && tracker.admits(test, true) && surefire.selects(test.owner, test.function)) {
                keep(each.getMethod(), all, kept);
            }
        }
        List<IMethodInstance> chosen = new ArrayList<>(all);
        chosen.removeIf(each -> !kept.contains(each.getMethod()));
        kept.forEach(method -> waiting.computeIfAbsent(unitOf(method), unit -> new HashSet<>()).add(method));
        return chosen;
    }

    private static void keep(ITestNGMethod method, List<IMethodInstance> all, Set<ITestNGMethod> kept) {
        if (kept.add(method) && method.getMethodsDependedUpon().length + method.getGroupsDependedUpon().length > 0) {
            all.stream().map(IMethodInstance::getMethod).filter(other -> dependsOn(method, other))
                    .forEach(other -> keep(other, all, kept));
        }
    }

    /** A dependency names the class that declares the method, which may be above the one that runs it. */
    private static boolean dependsOn(ITestNGMethod method, ITestNGMethod other) {
        String qualified = other.getRealClass().getName() + "." + other.getMethodName();
        for (String name : method.getMethodsDependedUpon()) {
            String simple = name.substring(name.lastIndexOf('.') + 1);
            boolean sameClass = method.getRealClass() == other.getRealClass();
            if (matches(name, qualified) || sameClass && simple.equals(other.getMethodName())) {
                return true;
            }
        }
        return Arrays.stream(method.getGroupsDependedUpon())
                .anyMatch(wanted -> Arrays.stream(other.getGroups()).anyMatch(group -> matches(wanted, group)));
    }

    private static boolean matches(String expression, String name) {
        return expression.equals(name) || Pattern.matches(expression.replace("$", "\\$"), name);
    }

    /** TestNG does not say when it has finished with a class, but it has if it goes on to another. */
    private synchronized void begin(ITestNGMethod method) {
        Unit unit = unitOf(method);
        waiting.forEach((other, methods) -> {
            if (other != null && other != unit && methods.isEmpty() && !parallel) {
                tracker.close(other);
            }
        });
        waiting.getOrDefault(unit, new HashSet<>()).remove(method);
    }

    @Override
    public void onTestStart(ITestResult result) {
        begin(result.getMethod());
        running.set(test(result.getMethod(), result.getTestContext(), result.getParameters()));
        tracker.start(running.get());
    }

    /** Some versions skip a test without starting it. */
    private Test ended(ITestResult result) {
        if (running.get() == null) {
            onTestStart(result);
        }
        Test test = running.get();
        running.remove();
        return test;
    }

    @Override
    public void onTestSuccess(ITestResult result) {
        tracker.pass(ended(result));
    }

    @Override
    public void onTestFailedButWithinSuccessPercentage(ITestResult result) {
        tracker.pass(ended(result));
    }

    @Override
    public void onTestFailure(ITestResult result) {
        tracker.fail(ended(result), result.getThrowable(), false);
    }

    @Override
    public void onTestSkipped(ITestResult result) {
        Throwable cause = result.getThrowable();
        if (result.wasRetried()) {
            tracker.fail(ended(result), cause, true);
        } else {
            tracker.skip(ended(result), cause == null ? null : cause.getMessage());
        }
    }

    @Override
    public void onConfigurationFailure(ITestResult result) {
        Unit unit = unitOf(result.getMethod());
        if (unit != null) {
            tracker.open(unit);
        }
        tracker.fault(unit, result.getThrowable());
    }

    @Override
    public void onStart(ITestContext context) {
        finished = false;
    }

    @Override
    public void onFinish(ITestContext context) {
        finished = true;
    }
}
